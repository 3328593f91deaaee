"""One run of a race or reuse experiment: serialised, stalled at the first access, or stalled and ordered."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import torch

from .interposing import Interposer, Operation, Range, addresses, capturing, overlap, tensors_in
from .job import Job
from .kit import take_free_memory
from .observing import observe
from .places import Place, Tracer, watch
from .programs import Enough
from .race import MOST_STALLS, Setting, Trial

CYCLES_PER_MS = 2_000_000
MOST_VISITS, MOST_WATCHED, MOST_RANGES = 200, 48, 512
cuda: Any = torch.cuda


@dataclass
class Visit:
    """One execution of the first access."""

    number: int
    stream: Any
    gate: Any = None
    """If it is held back: the event that marks the end of the stall."""
    since: float = field(default_factory=time.perf_counter)
    reads: set[Range] = field(default_factory=set)
    writes: set[Range] = field(default_factory=set)
    borrowed: dict[Range, Any] = field(default_factory=dict)
    """The blocks that it uses although another stream allocated them, each with that stream."""

    @property
    def held(self) -> bool:
        return self.gate is not None and not self.gate.query()


def _mark(stream: Any) -> Any:
    event = cuda.Event(enable_timing=True)
    event.record(stream)
    return event


class Schedule(Interposer):
    """Stalls the first access. Subclasses look after the other end."""

    def __init__(self, job: Job, first: Place, second: Place | None, setting: Setting, cold: bool) -> None:
        super().__init__()
        self.job, self.first, self.second, self.setting = job, first, second, setting
        self.trial = Trial()
        self.watched: dict[str, Any] = {}
        """What the flagged lines computed."""
        self.visits: list[Visit] = []
        self._open: Visit | None = None
        self._finishes: list[tuple[Any, Any]] = []
        self._cold = cold

    def finish(self, roots: dict[str, Any]) -> Trial:
        """Call it once the device is idle, with what the program produced."""
        self.trial.values = {f"`{name}`": value for name, value in observe(roots).items()}
        self.trial.computed = observe(self.watched)
        self.trial.overtaken |= any(done.elapsed_time(gate) > 0 for done, gate in self._finishes)
        self.trial.met = sorted(set(self.trial.met))
        return self.trial

    def visit(self, stream: Any, operation: Operation | None = None) -> Visit:
        """Consecutive operations of the first access on one stream share a visit, and a stall while it lasts."""
        visit = self._open
        if visit is None or visit.stream != stream:
            if not self._cold and self.trial.visits >= MOST_VISITS:
                raise Enough
            visit = self._open = Visit(self.trial.visits, stream)
            self.trial.visits += 1
            older, recent = self.visits[:-MOST_STALLS], self.visits[-MOST_STALLS:]
            self.visits = [*(old for old in older if old.held), *recent, visit]
        if visit.number in self.setting.visits and not visit.held:
            with cuda.stream(stream):
                cuda._sleep(int(self.setting.stall_ms * CYCLES_PER_MS))
            visit.gate = _mark(stream)
            self.trial.stalled_at += [operation.lines] if operation else []
        return visit

    def leave_visit(self) -> None:
        self._open = None

    def meet(self, visit: Visit) -> None:
        if visit.number not in self.trial.met:
            self.trial.met.append(visit.number)
            self.trial.gap_ms = max(self.trial.gap_ms, 1000 * (time.perf_counter() - visit.since))

    def note_finish(self, visit: Visit, stream: Any) -> None:
        """Something has just been queued on `stream`, or done on the host (None), that should follow the visit."""
        if not visit.held:
            return
        if stream is None:
            self.trial.overtaken = True
        elif stream.device == visit.stream.device:
            self._finishes.append((_mark(stream), visit.gate))
        else:  # Events of two devices have no common clock.
            done = _mark(stream)
            while visit.held and not done.query():
                time.sleep(0.0005)
            self.trial.overtaken |= visit.held

    def execute(self, operation: Operation) -> Any:
        if self.setting.mode != "serial" or not cuda.is_initialized() or capturing():
            return operation()
        cuda.synchronize()  # Other libraries' launches do not pass through here.
        result = operation()
        cuda.synchronize()
        return result

    def keep_result(self, place: Place, operation: Operation, result: Any) -> None:
        """Copies what a flagged line computed, on the stream that computed it."""
        if place.is_caller or operation.only_allocates or operation.is_collective or len(self.watched) >= MOST_WATCHED:
            return
        kept = result if isinstance(result, (int, float)) else next(tensors_in(result), None)
        if isinstance(kept, torch.Tensor):
            if operation.on_gpu and not kept.is_cuda:  # A download may still be on its way: copy its source.
                kept = next(tensor for tensor in operation.inputs if tensor.is_cuda)
            elif operation.function.is_view and not operation.fresh(result):
                return
            kept = kept.detach().clone() if kept.numel() <= 1 << 22 else kept.detach().sum()
        count = sum(name.endswith(place.label) for name in self.watched)
        self.watched[f"result {count + 1} of {place.label}"] = kept

    def is_at(self, place: Place, other: Place | None, operation: Operation) -> bool:
        if not place.is_caller:
            return any(map(place.holds, operation.frames))
        at_other = other is not None and not other.is_caller and any(map(other.holds, operation.frames))
        return not at_other and not any(map(place.in_definition, operation.frames))


class RaceSchedule(Schedule):
    second: Place

    def __init__(self, job: Job, first: Place, second: Place, setting: Setting, cold: bool) -> None:
        super().__init__(job, first, second, setting, cold)
        self.traces = setting.mode == "serial" or bool(setting.opaque)
        self._courier: Any = None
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
        tracers = [watch(hooks[end][0], frame, *hooks[end][1:]) for end in self._traceable[code]]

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
        if "second" in self.setting.opaque and self.setting.mode == "ordered":
            self._order(self._elsewhere(self._second_stream()), self._second_stream())

    def _left_second(self) -> None:
        if "second" not in self.setting.opaque:
            return
        self.leave_visit()
        earlier = self._elsewhere(self._second_stream())
        for visit in earlier:
            self.note_finish(visit, self._second_stream())
        for visit in earlier[-1:]:
            self.meet(visit)
        if self.setting.mode == "serial" or (self.setting.mode == "ordered" and self.job.code == "STL403"):
            cuda.synchronize()


class ReuseSchedule(Schedule):
    """Whenever the owning stream allocates and writes, it also gets the flagged block if that is free.

    The block comes from the real allocator, so whatever protects it in the program protects it here.
    """

    def __init__(self, job: Job, first: Place, second: Place | None, setting: Setting, cold: bool) -> None:
        super().__init__(job, first, second, setting, cold)
        self._owners: dict[int, Any] = {}

    def perform(self, operation: Operation) -> Any:
        if not operation.on_gpu:
            return self.execute(operation)
        stream = cuda.current_stream()
        borrowed = self._borrowed(operation, stream)
        at_first = self.is_at(self.first, None, operation)
        if at_first:
            self.trial.reached.add("first")
        if at_first and borrowed:
            visit = self.visit(stream, operation)
            visit.borrowed |= {block: owner for block, (_, owner) in borrowed.items()}
            self.meet(visit)
        else:
            self.leave_visit()
        if self.setting.mode == "ordered" and (at_first or (self.setting.whole_lines and self._is_stalled(stream))):
            for tensor, _ in borrowed.values():
                tensor.record_stream(stream)
        result = self.execute(operation)
        fresh = [tensor for tensor in operation.fresh(result) if tensor.is_cuda]
        self._owners |= {tensor.untyped_storage().data_ptr(): stream for tensor in fresh}
        if at_first and borrowed:
            self.keep_result(self.first, operation, result)
        if fresh and not operation.only_allocates:
            self._reallocate(operation, stream, {addresses(tensor) for tensor in fresh})
        return result

    def _is_stalled(self, stream: Any) -> bool:
        return any(visit.stream == stream and visit.held for visit in self.visits)

    def _borrowed(self, operation: Operation, stream: Any) -> dict[Range, tuple[torch.Tensor, Any]]:
        found = {}
        for tensor in (tensor for tensor in operation.read() if tensor.is_cuda):
            owner = self._owners.get(tensor.untyped_storage().data_ptr(), cuda.default_stream(tensor.device))
            if owner != stream:
                found[addresses(tensor)] = tensor, owner
        return found

    def _reallocate(self, operation: Operation, stream: Any, written: set[Range]) -> None:
        exposed = [
            (visit, block)
            for visit in self.visits
            for block, owner in visit.borrowed.items()
            if owner == stream and visit.held
        ]
        if not exposed:
            return
        wanted = {block for _, block in exposed}
        segments = [segment for segment in cuda.memory_snapshot() if segment["stream"] == stream.cuda_stream]
        if overlap(wanted, _free_blocks(segments)):
            for piece in take_free_memory([s for s in segments if s["device"] == stream.device.index]):
                start, end = addresses(piece)
                for low, high in wanted:
                    if low < end and start < high:
                        piece[max(low, start) - start : high - start].fill_(self.setting.poison)
                        written.add((low, high))
        for visit, block in exposed:
            if overlap({block}, written):
                self.note_finish(visit, stream)
                del visit.borrowed[block]
                self.trial.reused_at.append(operation.lines)


def _free_blocks(segments: list[dict[str, Any]]) -> set[Range]:
    free = set()
    for segment in segments:
        address = segment["address"]
        for block in segment["blocks"]:
            if block["state"] == "inactive":
                free.add((address, address + block["size"]))
            address += block["size"]
    return free


def schedule_for(job: Job, first: Place, second: Place | None, setting: Setting, cold: bool) -> Schedule:
    if job.kind == "race" and second is not None:
        return RaceSchedule(job, first, second, setting, cold)
    return ReuseSchedule(job, first, second, setting, cold)
