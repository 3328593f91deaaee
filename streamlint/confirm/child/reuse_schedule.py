"""One run of a reuse experiment: hands a freed block out again while its last use is held back."""

from __future__ import annotations

from typing import Any

import torch

from .interposing import Operation, Range, addresses, overlap
from .job import Job
from .kit import take_free_memory
from .places import Place, real_path
from .race import Setting
from .scheduling import SMALL_BLOCK, Schedule, cuda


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
        paths = {real_path(file) for file, _ in operation.lines}
        if self._cold or paths & {self.job.path, self.first.path}:
            # Small and large blocks never mix. Only an unseen caller may be presumed to ask for any size.
            pools = {"small" if high - low <= SMALL_BLOCK else "large" for low, high in written}
            segments = [segment for segment in segments if segment["segment_type"] in pools]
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
