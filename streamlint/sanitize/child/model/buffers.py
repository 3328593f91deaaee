"""Memory that the caching allocator did not hand out: pinned host buffers, and other libraries' arrays."""

from __future__ import annotations

import bisect
import contextlib
import ctypes
import weakref

from .clocks import HOST, Launch, Stack
from .faults import Report, race
from .memory import Block
from .regions import Access

COMPARED_BYTES = 1 << 16


class Buffer(Block):
    is_exported = False
    """NumPy has its address, so the host can write it without a call that is followed."""

    def __init__(self, start: int, end: int, holder: weakref.ref[object]) -> None:
        super().__init__(None, start)
        self.end, self.holder = end, holder

    def is_being_written(self) -> bool:
        return any(use[0][2] for stream in list(self.uses) for use in self.uses_after(stream, stream.finished))


class Buffers:
    """Found by any address inside them, since a view that went through NumPy or DLPack has a storage of its own."""

    def __init__(self) -> None:
        self.by_start: dict[int, Buffer] = {}
        self._starts: list[int] = []

    def find(self, address: int) -> Buffer | None:
        position = bisect.bisect_right(self._starts, address)
        for start in self._starts[max(position - 1, 0) : position]:
            if (buffer := self.by_start.get(start)) and start <= address < buffer.end:
                return buffer
        return None

    def adopt(self, start: int, size: int, holder: object) -> Buffer:
        """Follows the memory for as long as `holder` lives."""

        def forget(reference: weakref.ref[object]) -> None:
            if (buffer := self.by_start.get(start)) and buffer.holder is reference:
                del self.by_start[start]
                with contextlib.suppress(ValueError):
                    self._starts.remove(start)

        if start not in self.by_start:
            bisect.insort(self._starts, start)
        self.by_start[start] = buffer = Buffer(start, start + size, weakref.ref(holder, forget))
        return buffer


class Uploads:
    """Notices writes through a `memoryview`, a file read or native code, by the change in an upload's source."""

    def __init__(self, report: Report) -> None:
        self.pending: dict[Buffer, tuple[Launch, int, bytes]] = {}
        self._report = report

    def watch(self, launch: Launch, buffer: Buffer, access: Access) -> None:
        self._compare(buffer, launch.stack)
        if buffer.is_exported and launch.stream.graph is None and not buffer.is_being_written():
            size = min(access[1] - access[0], COMPARED_BYTES)
            self.pending[buffer] = launch, access[0], ctypes.string_at(access[0], size)

    def compare_all(self, stack: Stack) -> None:
        """To be called before the host learns that anything is over."""
        for buffer in list(self.pending):
            self._compare(buffer, stack)

    def _compare(self, buffer: Buffer, stack: Stack) -> None:
        watched, holder = self.pending.pop(buffer, None), buffer.holder()
        if watched is None or holder is None or watched[0].precedes(HOST):
            return
        upload, address, content = watched
        if ctypes.string_at(address, len(content)) == content:
            self.pending[buffer] = watched
        else:
            fault = race(upload, False, Launch(HOST, stack, "write"), True, True)
            fault.variant = "changed"
            self._report(fault)
