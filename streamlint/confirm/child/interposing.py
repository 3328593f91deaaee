"""Sits between the user's code and torch for one run, in every thread, and sees each tensor operation."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ...attach.threads import in_new_threads
from .observing import is_plain
from .places import Tracer, stack

MAY_COPY = {"to", "contiguous", "reshape", "flatten", "pin_memory"}
"""Declared as views, but they reach a mode whole under `inference_mode`, and then they can launch work."""
NO_WORK = {"record_stream", "is_pinned", "_unsafe_view", "is_same_size"}
Range = tuple[int, int]


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        if is_plain(value) and value.numel():
            yield value
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from tensors_in(item)


def addresses(tensor: torch.Tensor) -> Range:
    span = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True)) + 1
    return tensor.data_ptr(), tensor.data_ptr() + span * tensor.element_size()


def overlap(some: set[Range], others: set[Range]) -> bool:
    return any(low < other_high and other_low < high for low, high in some for other_low, other_high in others)


class Operation(NamedTuple):
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    name: str
    inputs: list[torch.Tensor]
    on_gpu: bool
    frames: list[FrameType]

    def __call__(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    @property
    def lines(self) -> list[tuple[str, int]]:
        return [(frame.f_code.co_filename, frame.f_lineno) for frame in self.frames]

    @property
    def is_collective(self) -> bool:
        return "c10d" in self.function.namespace

    @property
    def only_allocates(self) -> bool:
        return self.name.startswith(("empty", "new_empty"))

    def read(self) -> list[torch.Tensor]:
        return [] if self.name.startswith("new_") or self.name.endswith("_like") else self.inputs

    def overwritten(self) -> list[torch.Tensor]:
        """The arguments that it changes in place."""
        if self.is_collective:
            return self.inputs  # Their schemas do not say.
        schema = self.function._schema.arguments
        given = {**dict(zip((argument.name for argument in schema), self.args, strict=False)), **self.kwargs}
        changed = [argument.name for argument in schema if argument.alias_info and argument.alias_info.is_write]
        return list(tensors_in([given.get(name) for name in changed]))

    def fresh(self, result: Any) -> list[torch.Tensor]:
        old = {tensor.untyped_storage().data_ptr() for tensor in self.inputs}
        return [tensor for tensor in tensors_in(result) if tensor.untyped_storage().data_ptr() not in old]


class Interposer:
    """Subclasses decide what happens around an operation, and which frames to trace."""

    def __init__(self) -> None:
        self.running = False
        self.traces = False

    def perform(self, operation: Operation) -> Any:
        return operation()

    def capture(self, operation: Operation) -> Any:
        """In place of `perform`, while a graph captures the operation."""
        return operation()

    def trace(self, frame: FrameType) -> Tracer | None:
        return None

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        self.running = True
        leave_threads = in_new_threads(self._in_this_thread)
        try:
            with self._in_this_thread():
                yield
        finally:
            self.running = False
            leave_threads()

    @contextlib.contextmanager
    def _in_this_thread(self) -> Iterator[None]:
        # Backward passes stay on the calling thread, so that their operations show under the flagged line.
        with torch.autograd.set_multithreading_enabled(False), _Mode(self):
            previous = sys.gettrace()
            sys.settrace(self._on_call if self.traces else previous)
            try:
                yield
            finally:
                sys.settrace(previous)

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Tracer | None:
        return self.trace(frame) if self.running else None


def capturing() -> bool:
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()  # type: ignore[no-untyped-call]


class _Mode(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, interposer: Interposer) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._interposer = interposer

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.__name__.partition(".")[0]
        idle = not hasattr(func, "_schema") or name in NO_WORK or (func.is_view and name not in MAY_COPY)
        if idle or torch.Tag.inplace_view in func.tags or not self._interposer.running:
            return func(*args, **kwargs)
        arguments = [*args, *kwargs.values()]
        inputs = list(tensors_in(arguments))
        on_gpu = any(tensor.is_cuda for tensor in inputs) or any(
            isinstance(argument, torch.device) and argument.type == "cuda" for argument in arguments
        )
        operation = Operation(func, args, kwargs, name, inputs, on_gpu, list(stack(sys._getframe(1))))
        return self._interposer.capture(operation) if on_gpu and capturing() else self._interposer.perform(operation)
