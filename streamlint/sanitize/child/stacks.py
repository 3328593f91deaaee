"""Where the program is. A stack holds no frame, since that would keep the frame's tensors alive."""

from __future__ import annotations

import functools
import itertools
import os
import sys
from collections.abc import Iterable
from types import CodeType, FrameType
from typing import Any

from .model.clocks import Stack

Place = tuple[str, int, int | None, int, int | None, str]
"""The file, the line, the byte offset in it, the same for the end, and the function."""

FOLLOWED = ("torch", "triton", "cupy", "cupy_backends")
OURS = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))) + os.sep


def capture(frame: FrameType | None) -> Stack:
    stack = []
    while frame is not None:
        stack.append((frame.f_code, frame.f_lasti))
        frame = frame.f_back
    return stack


def is_inside(package: str, filename: str) -> bool:
    return any(filename.startswith(folder + os.sep) for folder in getattr(sys.modules.get(package), "__path__", ()))


@functools.cache
def is_followed(filename: str) -> bool:
    """Whether the file belongs to a library whose use of CUDA the hooks report."""
    return filename.startswith(OURS) or any(is_inside(package, filename) for package in FOLLOWED)


def is_ours(code: CodeType) -> bool:
    return code.co_filename.startswith(OURS)


def outside_torch(stack: Stack) -> Stack:
    """The stack from the program's own call on."""
    return list(itertools.dropwhile(lambda at: is_ours(at[0]) or is_inside("torch", at[0].co_filename), stack))


def line_of(code: CodeType, offset: int) -> int:
    return next((line for start, end, line in code.co_lines() if line and start <= offset < end), code.co_firstlineno)


def describe(stack: Stack) -> list[Place]:
    return [
        _place(code, offset)
        for code, offset in stack
        if not is_ours(code) and not code.co_filename.startswith("<frozen")
    ]


def _place(code: CodeType, offset: int) -> Place:
    positions: Iterable[Any] = getattr(code, "co_positions", list)()  # Python 3.10 records no columns.
    line, end_line, column, end_column = next(itertools.islice(positions, max(offset, 0) // 2, None), (None,) * 4)
    line = line or line_of(code, offset)
    path = code.co_filename if code.co_filename.startswith("<") else os.path.realpath(code.co_filename)
    return path, line, column, end_line or line, end_column, code.co_name
