"""Events, waits and synchronisation. Torch's GPU trace reports them from C++ too: autograd's, NCCL's, `.item()`'s."""

from __future__ import annotations

from typing import Any

import torch

from .. import stacks
from ..model.clocks import Stream
from ..model.faults import End, Fault
from .process import C, Process

cuda: Any = torch.cuda


class Ordering:
    def __init__(self, process: Process) -> None:
        self._process, self._timeline = process, process.timeline

    def install(self, trace: Any) -> None:
        patch = self._process.patch
        for registry, callback in (
            (trace.EventRecordCallbacks, self._record),
            (trace.EventWaitCallbacks, self._wait),
            (trace.EventDeletionCallbacks, lambda event: self._timeline.events.pop(event, None)),
            (trace.EventSynchronizationCallbacks, self._synchronize_event),
            (trace.StreamSynchronizationCallbacks, self._synchronize_stream),
            (trace.DeviceSynchronizationCallbacks, self._synchronize_device),
        ):
            registry.add_callback(patch.guarded(callback))
        # The trace leaves out queries, and waits for an event that was never recorded.
        for kind in {cuda.Event, getattr(torch, "Event", cuda.Event)}:
            patch.after(kind, "query", self._queried_event)
        for kind in (cuda.Stream, torch.Stream):
            patch.after(kind, "query", self._queried_stream)
        patch.before(cuda.Event, "wait", self._wait_in_python)

    def _stream(self, handle: int) -> Stream:
        # Torch makes a stream's device current before it reports.
        return self._timeline.streams.get(handle) or self._timeline.stream(C._cuda_getDevice(), handle)

    def _record(self, event: int, handle: int) -> None:
        self._timeline.record(event, self._stream(handle))

    def _wait(self, event: int, handle: int) -> None:
        stream, thread = self._stream(handle), self._process.thread
        recorder = self._timeline.events.get(event, (None,))[0]
        stream.futile_wait = self._process.here() if recorder is stream and handle else None
        self._timeline.wait(event, stream)
        if thread.on_wait and recorder is not stream:
            thread.on_wait(self._stream(handle))

    def _wait_in_python(self, event: Any, stream: Any = None) -> None:
        if not event_handle(event):
            waiter = self._process.current_stream() if stream is None else self._process.stream_of(stream)
            waiter.futile_wait = self._process.here() if waiter.handle else None

    def _synchronize_event(self, event: int) -> None:
        if not self._process.thread.is_muted:
            self._process.host_waits(self._timeline.awaited_by(event))

    def _synchronize_stream(self, handle: int) -> None:
        if not self._process.thread.is_muted and not self._is_capturing(stream := self._stream(handle)):
            self._process.host_waits(stream.snapshot())

    def _synchronize_device(self) -> None:
        if not self._process.thread.is_muted and not self._is_capturing(stream := self._process.current_stream()):
            self._process.host_waits_for_device(stream.device)

    def _queried_event(self, is_done: bool, event: Any) -> None:
        if is_done:
            self._synchronize_event(event_handle(event))

    def _queried_stream(self, is_idle: bool, stream: Any) -> None:
        if is_idle and stream.device.type == "cuda":
            self._process.host_waits(self._process.stream_of(stream).snapshot())

    def _is_capturing(self, stream: Stream) -> bool:
        if stream.graph:
            stack = self._process.here()
            if stacks.outside_torch(stack):
                self._process.journal.fault(Fault("STL603", End(stack), context={"captured": stream.graph.stack}))
        return stream.graph is not None


def event_handle(event: Any) -> int:
    """0 until the event is first recorded."""
    return int(event.cuda_event if isinstance(event, cuda.Event) else getattr(event, "event_id", 0))
