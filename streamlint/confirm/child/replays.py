"""The experiments for STL601 and STL602: what a graph's replay computes, beside what the program meant it to."""

from __future__ import annotations

import ast
import contextlib
import weakref
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import torch

from .interposing import Interposer, Operation, addresses, overlap, tensors_in
from .observing import value_of
from .places import Place, Tracer, watch
from .values import clearly_differ, contrast

MOST_ALLOCATIONS = 256
MOST_RESULTS = 16


class ReplayWatch(Interposer):
    """Watches one run. `fault` says what went wrong, if anything did."""

    def __init__(self, first: Place, second: Place) -> None:
        super().__init__()
        self.traces = True
        self.fault = ""
        self.reached = False
        self._first, self._second = first, second
        self._graph: Any = None
        """The graph in whose capture the first place ran."""
        self._capturing: Any = None
        self._written: list[torch.Tensor] = []
        self._replay_methods: dict[type, Any] = {}

    @contextlib.contextmanager
    def around(self) -> Iterator[None]:
        kinds = (torch.cuda.CUDAGraph, getattr(getattr(torch, "accelerator", None), "Graph", None))
        with contextlib.ExitStack() as patches:
            for kind in filter(None, kinds):
                self._patch(kind, patches)
            with self.installed():
                yield

    def _patch(self, kind: Any, patches: contextlib.ExitStack) -> None:
        begin, replay = kind.capture_begin, kind.replay
        self._replay_methods[kind] = replay

        def begin_capture(graph: Any, *args: Any, **kwargs: Any) -> None:
            begin(graph, *args, **kwargs)
            self._capturing = graph

        def watched_replay(graph: Any) -> None:
            with self._aside():
                self.replay() if graph is self._graph and not self.fault else replay(graph)

        for name, method in (("capture_begin", begin_capture), ("replay", watched_replay)):
            patches.callback(setattr, kind, name, getattr(kind, name))
            setattr(kind, name, method)

    def capture(self, operation: Operation) -> Any:
        result = operation()
        if any(map(self._first.holds, operation.frames)):
            self._graph = self._capturing
            self.captured(operation, result)
        self._written += operation.fresh(result)
        return result

    def trace(self, frame: FrameType) -> Tracer | None:
        if not self._second.may_hold(frame.f_code):
            return None
        due: list[Callable[[FrameType], None]] = []
        passing = watch(self._second, lambda: due.append(self.before_second), lambda: due.append(self.after_second))

        def trace(frame: FrameType, event: str, argument: object) -> Tracer:
            passing(frame, event, argument)
            if due and self._graph is not None and self.running and not self.fault:
                self.reached = True
                with self._aside():
                    due[0](frame)
            due.clear()
            return trace

        return trace

    @contextlib.contextmanager
    def _aside(self) -> Iterator[None]:
        was_running, self.running = self.running, False
        try:
            with torch.no_grad():
                yield
        finally:
            self.running = was_running

    def _really_replay(self) -> None:
        next(replay for kind, replay in self._replay_methods.items() if isinstance(self._graph, kind))(self._graph)

    def _blame(self, expected: list[torch.Tensor], observed: list[torch.Tensor], what: str) -> None:
        for right, wrong in zip(map(value_of, reversed(expected)), map(value_of, reversed(observed)), strict=True):
            if not self.fault and clearly_differ(right, wrong):
                self.fault = f"{what}: {contrast(right, wrong)}"

    def captured(self, operation: Operation, result: Any) -> None:
        raise NotImplementedError

    def replay(self) -> None:
        raise NotImplementedError

    def before_second(self, frame: FrameType) -> None:
        raise NotImplementedError

    def after_second(self, frame: FrameType) -> None:
        """Only a rebinding has an afterwards."""


class InputWatch(ReplayWatch):
    """STL601. The second place rebinds or frees a tensor that the first uses."""

    def __init__(self, first: Place, second: Place) -> None:
        super().__init__(first, second)
        self._used: dict[tuple[int, int], tuple[weakref.ref[Any], int, Any]] = {}
        """By addresses: the storage, its size, and the tensor's type."""
        self._changed: dict[int, set[tuple[int, int]]] = {}
        """By the id of each graph: the addresses that it writes, at the first place or any other."""
        self._old: list[torch.Tensor] = []
        self._new: list[torch.Tensor] = []
        self._takers: list[torch.Tensor] = []

    def capture(self, operation: Operation) -> Any:
        result = super().capture(operation)
        changed = (*operation.overwritten(), *operation.fresh(result))
        self._changed.setdefault(id(self._capturing), set()).update(map(addresses, changed))
        return result

    def captured(self, operation: Operation, result: Any) -> None:
        for tensor in (*operation.inputs, *operation.overwritten(), *operation.fresh(result)):
            storage = tensor.untyped_storage()
            self._used[addresses(tensor)] = weakref.ref(storage), storage.nbytes(), tensor.dtype

    def before_second(self, frame: FrameType) -> None:
        bound = _evaluate(_targets(self._second.statement), frame)
        if not self._old and overlap(set(map(addresses, bound)), set(self._used)):
            self._old = [tensor.detach() for tensor in bound]

    def after_second(self, frame: FrameType) -> None:
        self._new = _evaluate(_targets(self._second.statement), frame)
        if [tensor.shape for tensor in self._new] != [tensor.shape for tensor in self._old]:
            self._old, self._new = [], []  # Nothing takes its place, so let it be freed.

    def replay(self) -> None:
        pairs = [(old, new) for old, new in zip(self._old, self._new, strict=False) if addresses(old) != addresses(new)]
        self._take_freed_memory()
        self._really_replay()
        if not pairs and not self._takers:
            return
        plain = [tensor.clone() for tensor in self._written]
        for old, new in pairs:
            if overlap({addresses(old)}, self._changed[id(self._graph)]):
                self._blame([old], [new], f"the replay wrote the old tensor, not the one bound at {self._second.label}")
            elif not self.fault:
                kept = old.clone()
                old.copy_(new)
                self._really_replay()
                self._blame(
                    self._written, plain, f"the replay read the old tensor, not the one bound at {self._second.label}"
                )
                old.copy_(kept)
                self._really_replay()
        for taker in self._takers:
            filled = taker.fill_(0).clone()
            self._really_replay()
            self._blame([filled], [taker], "the replay overwrote a new tensor that was given the freed memory")
            self._blame(plain, self._written, "the replay read a new tensor that was given the freed memory")

    def perform(self, operation: Operation) -> Any:
        self._take_freed_memory()
        return operation()

    def _take_freed_memory(self) -> None:
        """Before the program can, so that it still holds the right values for one replay."""
        for place, (storage, size, dtype) in list(self._used.items()):
            if storage() is None:
                del self._used[place]
                self._takers += _allocate_over(place, size, dtype)


class OutputWatch(ReplayWatch):
    """STL602. The second place uses a tensor that the first writes."""

    def __init__(self, first: Place, second: Place) -> None:
        super().__init__(first, second)
        self._outputs: list[torch.Tensor] = []
        self._results: list[list[torch.Tensor]] = []
        """What the outputs held after each of the latest replays."""
        self._is_read = self._was_previous_read = True

    def captured(self, operation: Operation, result: Any) -> None:
        self._outputs = [
            tensor.detach() for tensor in (*operation.overwritten(), *operation.fresh(result))
        ] or self._outputs

    def perform(self, operation: Operation) -> Any:
        if self._count(operation.read()):
            if not self.fault and any(map(self._second.holds, operation.frames)):
                self.reached = True
                with self._aside():
                    self._judge(1)
            self._is_read = True
        return operation()

    def replay(self) -> None:
        self._really_replay()
        self._was_previous_read, self._is_read = self._is_read, False
        self._results = [*self._results[-MOST_RESULTS:], [tensor.clone() for tensor in self._outputs]]

    def before_second(self, frame: FrameType) -> None:
        """The statement may launch nothing: it may return a list, or print it."""
        parts = [node for node in ast.walk(self._second.statement) if isinstance(node, (ast.Name, ast.Attribute))]
        names = {ast.unparse(node): node for node in parts if isinstance(node.ctx, ast.Load) and _is_plain_name(node)}
        if count := max((self._count(_evaluate([node], frame)) for node in names.values()), default=0):
            self._judge(count)

    def _count(self, tensors: list[torch.Tensor]) -> int:
        outputs = set(map(addresses, self._outputs))
        return sum(overlap({addresses(tensor)}, outputs) for tensor in tensors)

    def _judge(self, references: int) -> None:
        if torch.cuda.is_current_stream_capturing():
            return
        where = self._second.label
        if not self._results:
            # Capture leaves the memory as it was, which after an earlier run may be the right answer.
            unwritten = [tensor.zero_().clone() for tensor in self._outputs]
            self._really_replay()
            self._blame(self._outputs, unwritten, f"{where} used the output before any replay")
        for earlier in self._results[-max(references, 1 + (not self._was_previous_read)) : -1]:
            self._blame(earlier, self._outputs, f"a later replay had overwritten the output that {where} used")


def _targets(statement: ast.stmt) -> list[ast.expr]:
    targets = getattr(statement, "targets", None) or [getattr(statement, "target", None)]
    return [part for target in filter(None, targets) for part in getattr(target, "elts", [target])]


def _is_plain_name(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) or (isinstance(node, ast.Attribute) and _is_plain_name(node.value))


def _evaluate(nodes: list[ast.expr], frame: FrameType) -> list[torch.Tensor]:
    """The device tensors that these names hold."""
    found: list[torch.Tensor] = []
    for node in nodes:
        with contextlib.suppress(Exception):  # It may not be bound.
            value = eval(ast.unparse(node), frame.f_globals, frame.f_locals)
            found += tensors_in(list(value.values()) if isinstance(value, dict) else value)
    return [tensor for tensor in found if tensor.is_cuda]


def _allocate_over(place: tuple[int, int], size: int, dtype: torch.dtype) -> list[torch.Tensor]:
    """Asks the real allocator until it hands out the freed memory."""
    held = []
    for _ in range(MOST_ALLOCATIONS):
        held.append(torch.empty(size // dtype.itemsize, dtype=dtype, device="cuda"))
        if overlap({addresses(held[-1])}, {place}):
            return held[-1:]
    return []
