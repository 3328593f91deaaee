"""One run of a race experiment: sees the second access overtake the first, or makes it wait."""

from __future__ import annotations

from types import FrameType
from typing import Any

from .interposing import Operation, Range, addresses, capturing, overlap
from .job import Job
from .places import Place, Tracer, watch
from .race import Setting
from .scheduling import Schedule, Visit, cuda

MOST_RANGES = 512


class RaceSchedule(Schedule):
    second: Place

    def __init__(self, job: Job, first: Place, second: Place, setting: Setting, cold: bool) -> None:
        super().__init__(job, first, second, setting, cold)
        self.traces = setting.mode == "serial" or bool(setting.opaque)
        self._courier: Any = None
        self._on_second_line = False
        self._traceable: dict[object, list[str]] = {}

    def perform(self, operation: Operation) -> Any:
        stream = cuda.current_stream() if operation.on_gpu else None
        at_second = self.is_at(self.second, self.first, operation) and not operation.only_allocates
        at_first = operation.on_gpu and self._is_first(operation, at_second)
        reads = {addresses(tensor) for tensor in operation.read()}
        writes = {addresses(tensor) for tensor in operation.overwritten()}
        rivals = self._rivals(stream, reads, writes) if at_second else []
        if self.setting.mode == "ordered" and at_second:
            everything = self.setting.whole_lines and not self.second.is_caller
            self._order(self._elsewhere(stream) if everything else rivals, stream)
        if at_first:
            result = self._perform_first(operation, stream, reads, writes)
            if self._on_second_line:  # Both ends share a line, as in `x.to("cpu", non_blocking=True).tolist()`.
                self._inside_second()
        else:
            if operation.on_gpu or rivals:
                self.leave_visit()
            result = self.execute(operation)
        if at_second:
            self._note("second")
            fresh = {addresses(tensor) for tensor in operation.fresh(result)}
            for visit in self._rivals(stream, reads, writes | fresh):
                self.meet(visit)
                self.note_finish(visit, stream)
        if at_second or (at_first and not self.setting.leftovers):
            self.keep_result(self.second if at_second else self.first, operation, result)
        return result

    def _is_first(self, operation: Operation, at_second: bool) -> bool:
        if self.setting.leftovers:
            return not at_second
        if self.job.code == "STL207" and not operation.is_collective:
            return False
        return self.is_at(self.first, self.second, operation)

    def _perform_first(self, operation: Operation, stream: Any, reads: set[Range], writes: set[Range]) -> Any:
        self._note("first")
        self.trial.only_allocates &= operation.only_allocates
        if self.job.code == "STL207":
            # A collective starts after the stream that issues it. Issuing it from a stalled stream of its own
            # makes the collective late, as a slow peer would, and nothing else.
            self._courier = self._courier or cuda.Stream(priority=-1)
            self._courier.wait_stream(stream)
            stream = self._courier
        visit = self.visit(stream, operation)
        with cuda.stream(stream):
            result = self.execute(operation)
        if len(visit.reads) + len(visit.writes) < MOST_RANGES and not operation.only_allocates:
            visit.reads |= reads
            visit.writes |= writes | {addresses(tensor) for tensor in operation.fresh(result)}
        return result

    def _note(self, end: str) -> None:
        self.trial.reached.add(end)
        self.trial.launched.add(end)

    def _elsewhere(self, stream: Any) -> list[Visit]:
        return [visit for visit in self.visits if stream is None or visit.stream != stream]

    def _rivals(self, stream: Any, reads: set[Range], writes: set[Range]) -> list[Visit]:
        """The visits that touched the same memory from another stream, where at least one side writes."""
        if "first" in self.setting.opaque:
            return self._elsewhere(stream)
        return [
            visit
            for visit in self._elsewhere(stream)
            if overlap(visit.writes, reads | writes) or overlap(visit.reads, writes)
        ]

    def _order(self, visits: list[Visit], stream: Any) -> None:
        if visits and self.job.code == "STL207":
            cuda.synchronize()  # The collective's own stream is out of reach.
        for awaited in {visit.stream for visit in visits}:
            if stream is None:
                awaited.synchronize()
            else:
                stream.wait_stream(awaited)

    def trace(self, frame: FrameType) -> Tracer | None:
        code = frame.f_code
        if code not in self._traceable:
            ends = {"first": self.first, "second": self.second}
            self._traceable[code] = [end for end, place in ends.items() if place.may_hold(code) and not place.is_caller]
        if not self._traceable[code]:
            return None
        hooks = {
            "first": (self.first, self._inside_first, self._left_first),
            "second": (self.second, self._inside_second, self._left_second),
        }
        tracers = [watch(*hooks[end]) for end in self._traceable[code]]

        def trace(frame: FrameType, event: str, argument: object) -> Tracer:
            if self.running and not capturing():
                for tracer in tracers:
                    tracer(frame, event, argument)
            return trace

        return trace

    def _inside_first(self) -> None:
        self.trial.reached.add("first")
        if "first" in self.setting.opaque:
            self.visit(cuda.current_stream())

    def _left_first(self) -> None:
        if "first" in self.setting.opaque:
            self.leave_visit()
            if self.setting.mode == "serial":
                cuda.synchronize()

    def _second_stream(self) -> Any:
        """None where no torch stream carries the access: on the host, or in another library."""
        return None if self.second.on_host or self.job.code == "STL403" else cuda.current_stream()

    def _inside_second(self) -> None:
        self.trial.reached.add("second")
        if "second" not in self.setting.opaque:
            return
        self._on_second_line = True
        if self.setting.mode == "ordered":
            self._order(self._elsewhere(self._second_stream()), self._second_stream())
        elif self._second_stream() is None:  # The rest of the line may wait, which would hide what it began with.
            for visit in self.visits:
                self.note_finish(visit, None)

    def _left_second(self) -> None:
        if "second" not in self.setting.opaque:
            return
        self._on_second_line = False
        self.leave_visit()
        earlier = self._elsewhere(self._second_stream())
        for visit in earlier:
            self.note_finish(visit, self._second_stream())
        for visit in earlier[-1:]:
            self.meet(visit)
        if self.setting.mode == "serial" or (self.setting.mode == "ordered" and self.job.code == "STL403"):
            cuda.synchronize()
