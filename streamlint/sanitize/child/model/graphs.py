"""A CUDA graph: capture runs nothing, and each replay makes all the captured accesses, at the captured addresses."""

from __future__ import annotations

from .clocks import Clock, Launch, Stack, Timeline
from .faults import End, Fault, Report
from .memory import Block, Memory
from .regions import SOMEWHERE, Access


class Graph:
    def __init__(self, report: Report, stack: Stack, manages_lifetimes: bool) -> None:
        """`manages_lifetimes`: torch made the graph, and keeps its memory valid by means that are not followed."""
        self.stack = stack
        self.awaited: set[int] = set()
        """Events from outside the capture that each replay waits for."""
        self.replayed: Clock = {}
        self._report, self._manages_lifetimes = report, manages_lifetimes
        self._uses: dict[Block, dict[Access, Launch]] = {}
        self._lost: list[Fault] = []
        self._capturing = True
        self._replays = 0
        self._latest_replay: Stack = []
        self._read_at: dict[Block, int] = {}
        """For each output, the number of replays when it was last used."""
        self._late_reader: dict[Block, Launch] = {}
        """For each output, the latest read that came after a replay whose result nothing had read."""

    def note(self, launch: Launch, block: Block, access: Access) -> None:
        if block not in self._uses:
            self._uses[block] = {}
            block.graphs += (self,)
        self._uses[block].setdefault((*access[:4], access[4] and SOMEWHERE), launch)

    def end_capture(self, timeline: Timeline) -> None:
        self._capturing = False
        timeline.end_capture(self)
        for block, uses in list(self._uses.items()):
            for stream in [stream for stream in block.uses if stream.graph is self]:
                del block.uses[stream]
                stream.tenants.clear()
            if not self._manages_lifetimes and self._allocated(block) and any(access[2] for access in uses):
                block.output_of = self

    def lose(self, block: Block, stack: Stack) -> None:
        """The block is freed. Memory of a graph's own pool stays reserved, so only a predicted fault counts there."""
        uses = self._uses.pop(block, None)
        self._read_at.pop(block, None)
        self._late_reader.pop(block, None)
        if uses and not self._manages_lifetimes and not (self._capturing and self._allocated(block)):
            access, launch = next(iter(uses.items()))
            is_pooled = block.owner is not None and block.owner.graph is not None
            first = End(launch.stack, writes=bool(access[2]))
            self._lost.append(Fault("STL601", first, context={"released": stack}, needs_prediction=is_pooled))

    def replay(self, launch: Launch, timeline: Timeline, memory: Memory) -> None:
        while self._lost:
            fault = self._lost.pop()
            fault.second = End(launch.stack, launch.stream)
            self._report(fault)
        for event in self.awaited:
            launch.stream.wait(timeline.awaited_by(event))
        self._replays, self._latest_replay = self._replays + 1, launch.stack
        for block, uses in list(self._uses.items()):
            for access in uses:
                memory.touch(launch, block, access)
        self.replayed = launch.stream.snapshot()

    def note_use_of_output(self, launch: Launch, block: Block, access: Access) -> None:
        if launch.stack is self._latest_replay or block not in self._uses:
            return
        unread = self._replays - self._read_at.get(block, 0) - 1
        if not access[2]:
            if not self._replays and block not in self._read_at:
                self._report(self._stale(block, launch, "never replayed"))
            elif unread > 0:
                # Warm-up replays go unread too. Only stacking the output on itself shows that each was meant to stay.
                self._late_reader[block] = launch
                self._report(self._stale(block, launch, "overwritten", needs_prediction=True))
            elif launch.operation in ("stack", "cat") and self._late_reader.pop(block, None) is launch:
                self._report(self._stale(block, launch, "overwritten"))
        self._read_at[block] = self._replays

    def discard(self) -> None:
        for block in list(self._uses):
            block.graphs = tuple(graph for graph in block.graphs if graph is not self)
            block.output_of = None if block.output_of is self else block.output_of
        self._uses.clear()

    def _allocated(self, block: Block) -> bool:
        return block.owner is not None and block.owner.graph is self

    def _stale(self, block: Block, read: Launch, variant: str, needs_prediction: bool = False) -> Fault:
        write = [launch for access, launch in self._uses[block].items() if access[2]][-1]
        context = {"replayed": self._latest_replay} if self._replays else {}
        ends = End(write.stack, writes=True), End(read.stack, read.stream)
        return Fault("STL602", *ends, context, variant, needs_prediction)
