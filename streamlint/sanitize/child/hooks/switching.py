"""Changes of the current stream."""

from __future__ import annotations

import dis
import inspect
import sys
from types import CodeType
from typing import Any

import torch

from .. import stacks
from ..model.clocks import Stack, Stream, Switch
from ..model.faults import End, Fault
from ..model.switches import OpenSwitch
from .patching import Function
from .process import C, Process

RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
SCOPE_DRIVERS = {"__enter__", "__aenter__", "call_fixture_func"}
"""They advance a generator whose `yield` stands for a block: a context manager's, or a pytest fixture's."""
cuda: Any = torch.cuda


class Switching:
    def __init__(self, process: Process) -> None:
        self._process = process

    def install(self) -> None:
        patch = self._process.patch
        patch.around(C, "_cuda_setStream", self._set)
        patch.around(C, "_accelerator_setStream", self._set)
        patch.before(cuda, "set_stream", self._set_in_python)
        if hasattr(cuda.Stream, "__enter__"):
            patch.around(cuda.Stream, "__enter__", lambda enter, stream: self._set(enter, stream, scope="__enter__"))
            patch.around(cuda.Stream, "__exit__", lambda leave, *args: self._set(leave, *args, scope="__exit__"))
        patch.after(cuda.StreamContext, "__init__", self._built)
        patch.before(cuda.StreamContext, "__enter__", self._entered)

    def _set(self, setter: Function, *args: Any, scope: str = "", **kwargs: Any) -> Any:
        process = self._process
        device = kwargs.get("device_index", getattr(args[0], "device_index", None) if args else None)
        previous = process.patch.guarded(process.current_stream)(device) if cuda.is_initialized() else None
        result = setter(*args, **kwargs)
        if previous:
            process.patch.guarded(self._switched)(previous, scope)
        return result

    def _switched(self, previous: Stream, scope: str) -> None:
        stack = self._process.here()
        own = stacks.outside_torch(stack) or stack
        in_torch = {scope, *(code.co_name for code, _ in stack[: len(stack) - len(own)])}
        code = own[0][0]
        is_block = "__enter__" in in_torch
        is_driven = any(caller.co_name in SCOPE_DRIVERS for caller, _ in own[1:3])
        entry = OpenSwitch(
            Switch(previous, self._process.current_stream(previous.device), stack),
            _place(own),
            is_scoped=is_block
            or code.co_name in ("__enter__", "setUp")
            or bool(code.co_flags & RESUMABLE and is_driven),
            generator=code if is_block and code.co_flags & RESUMABLE and not is_driven else None,
        )
        self._process.thread.switches.switch(entry, is_context_exit="__exit__" in in_torch)

    def _set_in_python(self, stream: Any) -> None:
        if stream is None and (own := stacks.outside_torch(stack := self._process.here())):
            self._process.thread.switches.restore_nothing((own[0][0].co_filename, -1), stack)

    def _built(self, result: None, context: Any, stream: Any = None) -> None:
        if stream is not None:
            vars(context)["_never_entered"] = _Reminder(self._process, self._process.here())

    def _entered(self, context: Any) -> None:
        if reminder := vars(context).get("_never_entered"):
            reminder.process = None


class _Reminder:
    """Dies with its stream context. One may be built for a branch that is not taken, unless it is dropped at once."""

    def __init__(self, process: Process, stack: Stack) -> None:
        self.process: Process | None = process
        self._stack = stack

    def __del__(self) -> None:
        if self.process and not sys.is_finalizing():
            built, dropped = (stacks.outside_torch(stack) for stack in (self._stack, self.process.here()))
            at_once = (
                bool(built and dropped) and built[0][0] is dropped[0][0] and _is_discarded(*built[0], dropped[0][1])
            )
            self.process.journal.fault(Fault("STL105", End(self._stack), needs_prediction=not at_once))


def _is_discarded(code: CodeType, built: int, dropped: int) -> bool:
    """Whether the value was thrown away by its own expression, as by a statement or by `and`."""
    opname = dis.opname[code.co_code[dropped]]
    return "POP" in opname and stacks.line_of(code, built) == stacks.line_of(code, dropped)


def _place(stack: Stack) -> tuple[str, int]:
    return stack[0][0].co_filename, stacks.line_of(*stack[0])
