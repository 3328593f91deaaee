"""Vector clocks for the streams and the host.

Nothing here takes a lock, because torch reports from threads that hold locks of its own. No step reads and then writes
a clock across a call, where the interpreter could switch threads.
"""

from __future__ import annotations

import collections
from types import CodeType
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from .graphs import Graph
    from .memory import Block, Release

Stack = list[tuple[CodeType, int]]
"""The running code objects with their instruction offsets, innermost first."""
Clock = dict["Stream", int]
"""For each stream, how many of its launches are known to be over."""

REMEMBERED_TENANTS = 256
REMEMBERED_RELEASES = 64


class Exposure(NamedTuple):
    """Native code ran here, or got a stream's raw handle, and may have waited for its launches up to `tick`."""

    stack: Stack
    tick: float


class Switch(NamedTuple):
    """A call that made `stream` current in place of `previous`."""

    previous: Stream
    stream: Stream
    stack: Stack


class Stream:
    def __init__(self, device: int, handle: int, graph: Graph | None = None) -> None:
        self.device, self.handle = device, handle
        self.graph = graph
        """While a stream captures, a stand-in takes its place that is compared only with those of the same graph."""
        self.tick = 0
        self.finished = 0
        """The last launch that the host has waited for. Whatever is launched from now on comes after it."""
        self.clock: Clock = {}
        self.exposure: Exposure | None = None
        self.futile_wait: Stack | None = None
        """The stream's latest wait, if it ordered nothing."""
        self.tenants: collections.deque[tuple[int, Block]] = collections.deque(maxlen=REMEMBERED_TENANTS)
        """Blocks that went back to this stream's pool, each with the tick at that time."""
        self.releases: collections.deque[Release] = collections.deque(maxlen=REMEMBERED_RELEASES)
        """Those among them that another stream may still be using."""

    def knows(self, other: Stream) -> int:
        """The last launch of `other` that is over before this stream's next one begins."""
        return self.tick if other is self else max(self.clock.get(other, 0), other.finished)

    def snapshot(self) -> Clock:
        return {**self.clock, self: self.tick}

    def wait(self, clock: Clock) -> None:
        mine = self.clock
        for stream, tick in clock.items():
            if stream.graph is self.graph and (stream not in mine or mine[stream] < tick):
                mine[stream] = tick


class Launch:
    """Something queued on a stream."""

    __slots__ = ("stream", "tick", "stack", "operation", "switch", "source")

    def __init__(
        self, stream: Stream, stack: Stack, operation: str, switch: Switch | None = None, source: str = ""
    ) -> None:
        stream.tick = self.tick = stream.tick + 1
        self.stream, self.stack, self.operation, self.switch = stream, stack, operation, switch
        self.source = source
        """COLLECTIVE, or the name of a library that launches on streams of its own choice, or nothing."""

    def precedes(self, stream: Stream) -> bool:
        return self.tick <= stream.knows(self.stream)


COLLECTIVE = "collective"
HOST = Stream(-1, -1)
"""It waits for nothing itself, so it knows exactly what is `finished`."""


def host_waits(clock: Clock) -> None:
    for stream, tick in clock.items():
        if stream.finished < tick:
            stream.finished = tick


class Timeline:
    """The streams and events of one process. The host is one clock, shared by its threads."""

    def __init__(self) -> None:
        self.streams: dict[int, Stream] = {}
        self.events: dict[int, tuple[Stream, Clock]] = {}
        self._displaced: dict[Stream, Stream] = {}

    def stream(self, device: int, handle: int) -> Stream:
        key = handle or ~device  # Every device's default stream has the handle 0.
        return self.streams.get(key) or self.streams.setdefault(key, Stream(device, handle))

    def record(self, event: int, stream: Stream) -> None:
        self.events[event] = stream, stream.snapshot()

    def wait(self, event: int, stream: Stream) -> None:
        if event not in self.events:
            return
        recorder, clock = self.events[event]
        if recorder.graph is not stream.graph:
            if stream.graph is not None:
                stream.graph.awaited.add(event)
            elif recorder in self._displaced:
                stream = self.begin_capture(stream, recorder.graph)
        stream.wait(self.awaited_by(event) if stream.graph is None else clock)

    def awaited_by(self, event: int) -> Clock:
        """What is over once the event is. One that a graph records stands for that graph's latest replay."""
        recorder, clock = self.events.get(event, (HOST, {}))
        return clock if recorder.graph is None else recorder.graph.replayed

    def everything_on(self, device: int | None) -> Clock:
        """What is over once a device is idle; for None, once all are."""
        waiter = Stream(-1, -1)
        for stream in [*self.streams.values(), *self._displaced.values()]:
            if stream.graph is None and device in (None, stream.device):
                waiter.wait(stream.snapshot())
        return waiter.clock

    def begin_capture(self, stream: Stream, graph: Graph | None) -> Stream:
        stand_in = Stream(stream.device, stream.handle, graph)
        self._displaced[stand_in] = stream
        self.streams[stream.handle or ~stream.device] = stand_in
        return stand_in

    def end_capture(self, graph: Graph) -> None:
        for stand_in in [stream for stream in self._displaced if stream.graph is graph]:
            self.streams[stand_in.handle or ~stand_in.device] = self._displaced.pop(stand_in)
