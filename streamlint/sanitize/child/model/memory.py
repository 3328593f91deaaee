"""Remembers the accesses to each block of memory, and finds the pairs that nothing orders."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .clocks import COLLECTIVE, HOST, Launch, Stack, Stream
from .faults import Report, race
from .regions import READ, WRITE, Access, overlap

if TYPE_CHECKING:
    from .graphs import Graph

Use = tuple[Access, Launch]
MOST_USES = 512
"""For one block and stream. Beyond it the oldest are forgotten, which keeps memory flat."""
MOST_PARTS = 32
"""Among them: accesses by index, each of which holds a copy of its indices."""


class Block:
    """One allocation, from when it is handed out until it is freed.

    Most blocks never meet a second stream, and are always read or written whole. Such an access has nothing to be
    compared with, so it may be left in `read` or `written`. It is filed among the `uses` when someone asks for them.
    """

    size = 0
    """The length of the accesses in `read` and `written`, which begin at `start`."""
    read: Launch | None = None
    written: Launch | None = None
    allocated: Stack | None = None
    recorded: tuple[tuple[Stream, Stack], ...] = ()
    """The calls of `record_stream`."""
    graphs: tuple[Graph, ...] = ()
    """The graphs that have its address."""
    output_of: Graph | None = None
    parts = 0

    def __init__(self, owner: Stream | None, start: int = 0) -> None:
        self.owner, self.start = owner, start
        """The stream whose pool it is from. Host memory and other libraries' memory have none."""
        self.born = owner.tick if owner else 0
        self.sole_user = owner if owner and owner.graph is None else None
        """The owner, until another stream or a capture uses it."""
        self._uses: dict[Stream, dict[Access, Launch]] = {}

    @property
    def uses(self) -> dict[Stream, dict[Access, Launch]]:
        """For each stream, the latest launch of each access, oldest first."""
        read, written, self.read, self.written = self.read, self.written, None, None
        if read or written:
            unfiled = [(launch, mode) for launch, mode in ((read, READ), (written, WRITE)) if launch]
            for launch, mode in reversed(unfiled) if read and written and written.tick < read.tick else unfiled:
                mine = self._uses.setdefault(launch.stream, {})
                access = self.start, self.start + self.size, mode, None, None
                mine.pop(access, None)
                mine[access] = launch
        return self._uses

    def is_used(self) -> bool:
        return bool(self.written or self.read or self._uses)

    def uses_after(self, stream: Stream, tick: int) -> list[Use]:
        """Latest first."""
        while True:
            try:
                latest_first = reversed(self.uses.get(stream, {}).items())
                return list(itertools.takewhile(lambda use: use[1].tick > tick, latest_first))
            except RuntimeError:  # Another thread has added one.
                continue


@dataclass(eq=False)
class Release:
    """A block was freed before its owner had waited for these uses."""

    block: Block
    stack: Stack
    uses: list[Use]
    was_at_risk: bool = False
    """The owner has since allocated, and could have been given the block."""


class Memory:
    def __init__(self, report: Report) -> None:
        self.blocks: dict[int, Block] = {}
        """What the caching allocator has handed out, by address."""
        self._report = report

    def touch(self, launch: Launch, block: Block, access: Access) -> None:
        stream = launch.stream
        if stream is not block.sole_user:
            block.sole_user = None
        uses = block.uses
        if stream in uses:
            mine = uses[stream]
            if mine.pop(access, None) is None and (len(mine) >= MOST_USES or access[4]):
                _forget_some(block, mine)
            mine[access] = launch
        else:
            uses[stream] = {access: launch}
        if len(uses) > 1:
            self.check(launch, block, access)
        owner = block.owner
        if access[2] and owner and (owner is not stream or owner.releases):
            self._check_earlier_tenants(launch, block, owner, access)
        if stream.graph:
            stream.graph.note(launch, block, access)
        elif block.output_of:
            block.output_of.note_use_of_output(launch, block, access)

    def check(self, launch: Launch, block: Block, access: Access, is_certain: bool = True) -> None:
        """Compares an access with the earlier ones. For the host that is all: what is launched later follows it."""
        stream = launch.stream
        for other in list(block.uses):
            if other is stream or other.graph is not stream.graph or (known := stream.knows(other)) >= other.tick:
                continue
            is_latest = is_certain
            for theirs, earlier in block.uses_after(other, known):
                clashes = theirs[2] != access[2] or access[2] == WRITE
                if clashes and (overlaps := overlap(theirs, access)) is not False:
                    fault = race(earlier, theirs[2] != READ, launch, access[2] != READ, overlaps)
                    fault.needs_prediction = not is_latest  # The wait that orders the latest orders these too.
                    is_latest = is_latest and bool(fault.unsure)
                    self._report(fault)

    def free(self, address: int, here: Callable[[], Stack], under_collectives: bool = False) -> Release | None:
        """A collective keeps its tensors alive. That fails only `under_collectives`: where a storage is resized."""
        block = self.blocks.pop(address, None)
        if block is None or block.owner is None:
            return None
        owner = block.owner
        if block.sole_user:
            if block.is_used():
                owner.tenants.append((owner.tick, block))
            return None
        for graph in block.graphs:
            graph.lose(block, here())
        uses = block.uses
        if owner in uses:
            owner.tenants.append((owner.tick, block))
            if len(uses) == 1:
                return None
        # The allocator holds a block back until each recorded stream has got as far as it has been told to by now.
        guards = [owner, *(stream for stream, _ in block.recorded)]
        pending = [
            use
            for user in list(uses)
            if user.graph is owner.graph
            for use in block.uses_after(user, max(guard.knows(user) for guard in guards))
            if under_collectives or use[1].source != COLLECTIVE
        ]
        if not pending:
            return None
        owner.releases.append(release := Release(block, here(), pending))
        return release

    def _check_earlier_tenants(self, launch: Launch, block: Block, owner: Stream, access: Access) -> None:
        stream = launch.stream
        if stream.graph is not owner.graph:
            return
        for release in list(owner.releases):
            pending = [use for use in release.uses if not (use[1].precedes(stream) or use[1].precedes(owner))]
            hits = [use for use in pending if overlap(use[0], access)]
            for position, (theirs, earlier) in enumerate(hits):
                self._report_reuse(release, earlier, theirs, launch, "again" if position else "")
            if pending and not hits and not release.was_at_risk and block.allocated is launch.stack:
                release.was_at_risk = True
                self._report_reuse(release, pending[0][1], pending[0][0], launch, "spared")
            if hits or all(use[1].precedes(owner) for use in release.uses):
                withdraw(release)
        # The allocator counts on its own stream's order, which a write from another stream does not have.
        known = stream.knows(owner)
        if known < block.born and not any(use[2] for use in list(block.uses.get(owner, ()))):
            for tick, tenant in reversed(list(owner.tenants)):
                if tick <= known:
                    break
                for theirs, earlier in tenant.uses_after(owner, known):
                    if overlap(theirs, access):
                        fault = race(earlier, True, launch, True, True)
                        fault.first, fault.variant = fault.first._replace(writes=bool(theirs[2])), "fresh"
                        fault.context |= {"allocated": block.allocated} if block.allocated else {}
                        self._report(fault)
                        return

    def _report_reuse(self, release: Release, use: Launch, how: Access, write: Launch, variant: str) -> None:
        """A block that was "spared" got no new tenant this time; "again" is an earlier use of one that did."""
        block = release.block
        fault = race(use, bool(how[2]), write, True, True)
        fault.code, fault.variant, fault.needs_prediction = "STL301", variant, bool(variant)
        fault.context.pop("futile wait", None)
        fault.context["released"] = release.stack
        if block.allocated:
            fault.context["allocated"] = block.allocated
        for stream, stack in block.recorded:
            if stream is block.owner:
                fault.code, fault.context["recorded"] = "STL302", stack
        self._report(fault)


def withdraw(release: Release) -> None:
    owner = release.block.owner or HOST
    try:  # noqa: SIM105
        owner.releases.remove(release)
    except (ValueError, IndexError, RuntimeError):  # Another thread was quicker.
        pass


def _forget_some(block: Block, uses: dict[Access, Launch]) -> None:
    block.parts += 1
    if len(uses) < MOST_USES and block.parts < MOST_PARTS:
        return
    block.parts = 0
    pending = [access for access, launch in list(uses.items()) if launch.tick > launch.stream.finished]
    kept = {*[access for access in pending if not access[4]][-MOST_USES // 2 :]}
    kept.update([access for access in pending if access[4]][-MOST_PARTS:])
    for access in list(uses):
        if access not in kept:
            uses.pop(access, None)
