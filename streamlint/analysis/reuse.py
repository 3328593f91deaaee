"""Finds memory that the caching allocator can hand out again while another stream still uses it.

Releasing a tensor only marks its block. The fault comes when the stream that allocated it next allocates and
writes, without having waited for the other stream's use.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator

from streamlint.analysis.doubt import Doubt, is_computed, is_tensor
from streamlint.analysis.hazards import Reuse
from streamlint.analysis.logic import Guard
from streamlint.analysis.ordering import Ordering
from streamlint.analysis.trace import (
    HOST,
    Access,
    Birth,
    Lane,
    LaneKind,
    Origin,
    Protect,
    Reallocation,
    Release,
    Storage,
    Trace,
    Turn,
    Via,
)

_MAX_USES = 8
_MAX_ALLOCATIONS_TRIED = 6


class ReuseFinder:
    def __init__(self, trace: Trace, ordering: Ordering, doubt: Doubt, *, caller_continues: bool) -> None:
        self.trace = trace
        self.ordering = ordering
        self.doubt = doubt
        self.logic = ordering.logic
        self.caller_continues = caller_continues
        self.uses: dict[Storage, list[Access]] = defaultdict(list)
        self.protections: dict[Storage, list[Protect]] = defaultdict(list)
        self.allocations: dict[Lane, list[tuple[int, Guard, Origin]]] = defaultdict(list)

    def find(self) -> Iterator[Reuse]:
        if not any(isinstance(event, Release) for event in self.trace.events):
            return
        self._index()
        current: dict[Storage, Origin] = {}
        for event in self.trace.events:
            if isinstance(event, Reallocation):
                current[event.storage] = event.origin
            elif isinstance(event, Release) and is_tensor(event.storage):
                hazard = self._check(event, current.get(event.storage, event.storage.origin))
                if hazard is not None:
                    yield hazard

    def _index(self) -> None:
        blocks = [(storage, storage.origin) for storage in self.trace.allocations if is_tensor(storage)]
        for event in self.trace.events:
            if isinstance(event, Access) and event.lane is not HOST and event.lane.kind is not LaneKind.COLLECTIVE:
                self.uses[event.storage].append(event)
            elif isinstance(event, Reallocation):
                blocks.append((event.storage, event.origin))
            elif isinstance(event, Protect):
                # Which part of an unknown value holds which memory cannot be told.
                storage: Storage | None = event.storage
                self.protections[event.storage].append(event)
                while storage is not None and not storage.is_attribute and (storage := storage.container) is not None:
                    self.protections[storage].append(event)
        for storage, origin in blocks:
            writes = (use.index for use in self.uses[storage] if use.writes and use.index > origin.index)
            written = next(writes, None) if origin.birth is Birth.EMPTY else origin.index
            for guard, lane in origin.lanes if written else ():
                self.allocations[self.ordering.canonical(lane)].append((written or 0, guard, origin))
        for allocations in self.allocations.values():
            allocations.sort(key=lambda allocation: allocation[0])

    def _protections_of(self, storage: Storage | None) -> Iterator[Protect]:
        while storage is not None:
            yield from self.protections.get(storage, ())
            storage = storage.container

    def _check(self, release: Release, allocation: Origin) -> Reuse | None:
        logic, ordering = self.logic, self.ordering
        storage = release.storage
        if allocation.birth is Birth.RETURNED and (storage.is_attribute or not is_computed(allocation)):
            return None
        if allocation.birth is Birth.RETURNED and not self.trace.is_small and allocation.block is None:
            # In a long function, something else is likely to hold what a call out of view returned.
            return None
        uses = [use for use in self.uses[release.storage] if allocation.index < use.index < release.index]
        for guard, owner in allocation.lanes:
            if (
                allocation.birth is Birth.EMPTY
                and not any(use.lane is owner for use in uses)
                and owner.kind is LaneKind.SYMBOLIC
            ):
                # Allocating under an unknown stream, and doing nothing else there, picks the owner on purpose.
                continue
            foreign = [
                use
                for use in uses
                if not ordering.may_be_same(use.lane, owner)
                and not use.library
                and not self.doubt.is_idle_option(use.lane, use.turn)
            ]
            for use in foreign[:2] + foreign[2:][-_MAX_USES:]:
                paths = logic.both(logic.both(guard, use.guard), release.guard)
                protections = [p for p in self._protections_of(release.storage) if logic.both(p.guard, paths)]
                if not paths or any(ordering.canonical(p.lane) is not ordering.canonical(owner) for p in protections):
                    continue
                for following in self._reusers(use, release, ordering.canonical(owner), paths):
                    return Reuse(use, release, allocation, owner, following, next(iter(protections), None))
        return None

    def _reusers(self, use: Access, release: Release, owner: Lane, paths: Guard) -> Iterator[Origin | None]:
        """The allocations that can take the block too early. None stands for the unseen caller's."""
        allocations = self.allocations[owner]
        later = allocations[bisect_right(allocations, release.index, key=lambda allocation: allocation[0]) :]
        tried = 0
        for written, guard, origin in later:
            if origin.index > release.index and (both := self.logic.both(paths, guard)):
                if self._is_too_early(use, owner, written, origin.turn, both, release):
                    yield origin
                tried += 1
                if tried == _MAX_ALLOCATIONS_TRIED:
                    break
        turn = release.turn
        if (
            owner is self.ordering.entry
            and (self.caller_continues or turn is not self.trace.turns[0])
            and self._is_too_early(use, owner, turn.end, turn, paths, release)
        ):
            yield None

    def _is_too_early(self, use: Access, owner: Lane, when: int, turn: Turn, paths: Guard, release: Release) -> bool:
        paths = self.doubt.directly(paths, use.turn, turn)
        if not self.doubt.is_unordered(
            paths,
            self.ordering.ordered(
                (use.lane,), use.index, use.turn, owner, when, paths, exact=bool(self.trace.two_valued)
            ),
        ):
            return False
        if (
            release.by_caller
            and use.storage.origin.birth is Birth.GIVEN
            and (use.lane.is_argument or self.doubt.is_joined_in_text(None, use.turn))
        ):
            return False
        if self.doubt.tries_to_order(use, owner, when, turn):
            return False
        if release.by_caller and use.lane.is_side and use.storage.origin.birth is not Birth.GIVEN:
            return False
        if use.turn is not turn and not self.doubt.knows_protocol(use.turn, turn) and use.turn.name != turn.name:
            return False
        if use.via is Via.CALLER and owner.is_guess:
            return False
        if use.via is Via.CALLER and not self.doubt.caller_expects_result(owner, use):
            return False
        caller_acts = use.turn is not turn or release.by_caller
        return not (caller_acts and self.doubt.caller_may_order(use.lane, owner, use.turn, turn))
