"""What the runs of race and reuse experiments share: serialising, stalling the first access, and keeping time."""

from __future__ import annotations

import contextlib
import time
from dataclasses import dataclass, field
from typing import Any

import torch

from .interposing import Interposer, Operation, Range, capturing, tensors_in
from .job import Job
from .kit import poison
from .observing import observe
from .places import Place
from .programs import Enough
from .race import MOST_STALLS, Setting, Trial

CYCLES_PER_MS = 2_000_000
MOST_WATCHED = 48
ENOUGH_VISITS, MOST_VISITS = 60, 600
"""When to end a loop: the first if the two ends have met by then."""
SMALL_BLOCK = 1 << 20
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


def _warm_up_allocator(byte: int) -> None:
    """A stream's first allocation goes to the driver, which orders all streams. Give each some memory now."""
    with contextlib.suppress(cuda.OutOfMemoryError):
        for priority, size in ((0, 1), (-1, 1), (0, 2 * SMALL_BLOCK)):
            for _ in range(32):
                with cuda.stream(cuda.Stream(priority=priority)):
                    torch.empty(size, dtype=torch.uint8, device="cuda")
    poison(byte)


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
        self._cold, self._has_stalled = cold, False

    def finish(self, roots: dict[str, Any]) -> Trial:
        """Call it once the device is idle, with what the program produced."""
        self.trial.values = {f"`{name}`": value for name, value in observe(roots).items()}
        self.trial.computed = observe(self.watched)
        self.trial.overtaken |= any(done.elapsed_time(gate) > 0 for done, gate in self._finishes)
        return self.trial

    def visit(self, stream: Any, operation: Operation | None = None) -> Visit:
        """Consecutive operations of the first access on one stream share a visit, and a stall while it lasts."""
        visit = self._open
        if visit is None or visit.stream != stream:
            if not self._cold and self.trial.visits >= (ENOUGH_VISITS if self.trial.met else MOST_VISITS):
                raise Enough
            visit = self._open = Visit(self.trial.visits, stream)
            self.trial.visits += 1
            older, recent = self.visits[:-MOST_STALLS], self.visits[-MOST_STALLS:]
            self.visits = [*(old for old in older if old.held), *recent, visit]
        if visit.number in self.setting.visits and not visit.held:
            if self._cold and not self._has_stalled:
                _warm_up_allocator(self.setting.poison)
            self._has_stalled = True
            with cuda.stream(stream):
                cuda._sleep(int(self.setting.stall_ms * CYCLES_PER_MS))
            visit.gate = _mark(stream)
            self.trial.stalled_at += [operation.lines] if operation else []
        return visit

    def leave_visit(self) -> None:
        self._open = None

    def meet(self, visit: Visit) -> None:
        self.trial.met.setdefault(visit.number, 1000 * (time.perf_counter() - visit.since))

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
