"""The experiment for STL1xx: which stream is current before the flagged code, and which after."""

from __future__ import annotations

import contextlib
import dis
import inspect
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

import torch

from .interposing import Interposer, Operation
from .job import Job
from .kit import streams_now
from .places import Place, Tracer, real_path, watch

State = tuple[int, list[int]]
YIELDS = {dis.opmap.get(name) for name in ("YIELD_VALUE", "YIELD_FROM", "RESUME")}
cuda: Any = torch.cuda


def _name(handle: int) -> str:
    return f"stream {handle:#x}" if handle else "the default stream"


def difference(before: State, after: State) -> str:
    for device, (old, new) in enumerate(zip(before[1], after[1], strict=True)):
        if old != new:
            return f"the current stream of cuda:{device} was {_name(old)} before and {_name(new)} after"
    return f"the current device was cuda:{before[0]} before and cuda:{after[0]} after" * (before[0] != after[0])


class StateWatch(Interposer):
    """Watches one run. `fault` says what went wrong, if anything did."""

    def __init__(self, job: Job, switch: Place, flagged: Place, spare: set[CodeType] | None = None) -> None:
        """With `spare`, one operation after the switch runs out of memory, outside the functions named there."""
        super().__init__()
        self.traces = True
        self.fault = ""
        self.reached = False
        self.unbalanced: set[CodeType] = set()
        """Functions that return on another stream than they began on, such as `__enter__` and `__exit__`."""
        self.failed_at: list[tuple[str, int]] = []
        self._code, self._switch, self._flagged, self._spare = job.code, switch, flagged, spare
        self._before: State | None = None
        self._entered: State | None = None
        self._left: State | None = None
        self._intended: Any = None

    @contextlib.contextmanager
    def around(self) -> Iterator[None]:
        self._before = streams_now() if cuda.is_initialized() else (0, [0] * cuda.device_count())
        try:
            with self.installed():
                yield
        finally:
            # It counts only if the flagged definition itself ended on another stream than it began on.
            if (
                self.reached
                and self._code not in ("STL105", "STL106")
                and (self._left is None or self._left != self._entered)
            ):
                change = difference(self._before, streams_now())
                self.fault = change and change + " an out-of-memory error was raised inside" * bool(self.failed_at)

    def perform(self, operation: Operation) -> Any:
        if not operation.on_gpu:
            return operation()
        if self._intended is not None:
            intended, actual, self._intended = self._intended.cuda_stream, cuda.current_stream().cuda_stream, None
            if intended != actual:
                self.fault = (
                    f"the next launch after {self._flagged.label} ran on {_name(actual)}, not on {_name(intended)}"
                )
        if self._spare is not None and self.reached and not self.failed_at and streams_now() != self._before:  # noqa: SIM102
            if not any(frame.f_code in self._spare for frame in operation.frames):
                self.failed_at = operation.lines
                raise cuda.OutOfMemoryError("raised to see which stream is left current")
        return operation()

    def trace(self, frame: FrameType) -> Tracer | None:
        if self._code == "STL105" and frame.f_back and self._flagged.holds(frame.f_back):
            streams = (value for value in frame.f_locals.values() if isinstance(value, cuda.Stream))
            self._intended = next(streams, self._intended)
        if real_path(frame.f_code.co_filename) not in (self._switch.path, self._flagged.path):
            return None
        on_entry = streams_now() if cuda.is_initialized() else self._before
        in_definition = self._switch.in_definition(frame)
        if in_definition and self._entered is None:
            self._entered = on_entry
        passing = watch(self._switch, self._reach, self._reach)

        def trace(frame: FrameType, event: str, argument: object) -> Tracer:
            if real_path(frame.f_code.co_filename) == self._switch.path:
                passing(frame, event, argument)
            if event == "return" and self.running and on_entry and cuda.is_initialized():
                now = streams_now()
                self._left = now if in_definition else self._left
                if now != on_entry:
                    self.unbalanced.add(frame.f_code)
                    if self._code == "STL106" and self._flagged.in_function(frame) and _is_suspended(frame):
                        self.fault = self.fault or f"{difference(on_entry, now)} line {frame.f_lineno} gave up control"
            return trace

        return trace

    def _reach(self) -> None:
        self.reached = True


def _is_suspended(frame: FrameType) -> bool:
    """Python 3.10 points at the instruction before an `await`, and 3.13 at the one after a `yield`."""
    code = frame.f_code
    is_resumable = code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR)
    return bool(is_resumable) and bool(YIELDS & set(code.co_code[frame.f_lasti : frame.f_lasti + 3 : 2]))
