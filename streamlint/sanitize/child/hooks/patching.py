"""Wraps functions and methods of torch and other libraries, without ever letting a fault of ours reach the program."""

from __future__ import annotations

import ctypes
import functools
import gc
import inspect
import sys
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

import torch

from .. import stacks
from ..journal import Journal

Function = Callable[..., Any]


def assign(owner: Any, name: str, value: object) -> None:
    try:
        setattr(owner, name, value)
    except TypeError:  # A type written in C, such as `torch.Event`, whose methods have no other hook.
        gc.get_referents(vars(owner))[0][name] = value
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))


class Patcher:
    """A name that this release of the library lacks is passed over."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def guarded(self, function: Function) -> Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                return function(*args, **kwargs)
            except Exception:
                self._journal.error()

        return call

    def around(self, owner: Any, name: str, wrapper: Function) -> None:
        """Calls `wrapper(original, *args, **kwargs)` in place of the original. It must guard its own work."""
        original = getattr(owner, name, None)
        if original is not None:

            @functools.wraps(original)
            def call(*args: Any, **kwargs: Any) -> Any:
                return wrapper(original, *args, **kwargs)

            assign(owner, name, call)

    def before(self, owner: Any, name: str, action: Function) -> None:
        """Calls `action(*args, **kwargs)` first."""
        act = self.guarded(action)

        def wrapper(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            act(*args, **kwargs)
            return original(*args, **kwargs)

        self.around(owner, name, wrapper)

    def after(self, owner: Any, name: str, action: Function) -> None:
        """Calls `action(result, *args, **kwargs)` once the original has returned."""
        act = self.guarded(action)

        def wrapper(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            act(result, *args, **kwargs)
            return result

        self.around(owner, name, wrapper)


def hide_from_compiler() -> None:
    """Under `torch.compile`, Dynamo would take each hook for a function of the program's, and compile it."""
    frames: Any = torch._C._dynamo.eval_frame
    package = __name__.rpartition(".hooks.")[0]
    members = [
        value for name, module in list(sys.modules.items()) if name.startswith(package) for value in _members(module)
    ]
    pending = [value.__code__ for value in members if stacks.is_ours(value.__code__)]
    while pending:
        code = pending.pop()
        pending += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        if hasattr(frames, "set_code_exec_strategy"):
            frames.set_code_exec_strategy(code, frames._FrameExecStrategy(*[frames._FrameAction.SKIP] * 2))
        else:
            frames.skip_code(code)


def _members(owner: Any) -> Iterator[Any]:
    for value in list(vars(owner).values()):
        if isinstance(value, type):
            yield from filter(inspect.isfunction, vars(value).values())
        elif inspect.isfunction(value):
            yield value
