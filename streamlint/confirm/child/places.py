"""Recognises the flagged places in running code, from the frames' source positions. No code is rewritten."""

from __future__ import annotations

import ast
import copy
import functools
import os
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

from .job import CannotRun, Job, Location, one_line

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
OPERATIONS = (ast.Call, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Subscript, ast.Await, ast.Yield, ast.YieldFrom)
HAND_OVERS = (ast.Return, ast.Yield, ast.YieldFrom)
Tracer = Callable[[FrameType, str, Any], Any]

real_path = functools.cache(os.path.realpath)


def parse(job: Job, path: str) -> ast.Module:
    try:
        return ast.parse(job.text(path), path)
    except (OSError, SyntaxError, ValueError) as error:
        raise CannotRun(f"{sys.executable} cannot read {os.path.basename(path)}: {one_line(error)}.") from error


def stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def extent(node: Any) -> tuple[tuple[int, int], tuple[int, int]]:
    start = min((part.lineno, part.col_offset) for part in (node, *getattr(node, "decorator_list", ())))
    return start, (node.end_lineno, node.end_col_offset)


def _enclosing(node: ast.AST, start: tuple[int, int], end: tuple[int, int]) -> list[ast.AST]:
    """The nodes that contain a range, outermost first."""
    for child in ast.iter_child_nodes(node):
        if not hasattr(child, "lineno"):
            if inner := _enclosing(child, start, end):
                return inner
        elif extent(child)[0] <= start and end <= extent(child)[1]:
            return [child, *_enclosing(child, start, end)]
    return []


class Place:
    """One end of a finding: an operation, or the unseen caller behind a parameter, a `yield` or a function's end."""

    def __init__(self, job: Job, location: Location) -> None:
        self.path, self.label, self.on_host = location.path, location.label, location.on_host
        lines = job.text(self.path).split("\n")

        def in_bytes(line: int, column: int) -> tuple[int, int]:
            return line, len("".join(lines[line - 1 : line])[: column - 1].encode())

        start, end = in_bytes(location.line, location.column), in_bytes(location.end_line, location.end_column)
        tree = parse(job, self.path)
        nodes = _enclosing(tree, start, end) or _enclosing(tree, start, start)
        if not nodes:
            raise CannotRun(f"There is no code at {self.label}; has the file changed?")
        self.definitions = [node for node in nodes if isinstance(node, DEFINITIONS)]
        self.function = next((node for node in reversed(nodes) if isinstance(node, FUNCTIONS)), None)
        self.statement = next(node for node in reversed(nodes) if isinstance(node, ast.stmt))
        self.is_parameter = any(isinstance(node, ast.arg) for node in nodes)
        node = next(node for node in reversed(nodes) if _is_operation(node))
        hands_over = location.by_caller or isinstance(node, HAND_OVERS)
        self.is_caller = self.is_parameter or (bool(self.definitions) and hands_over)
        self._is_handed_over = any(isinstance(n, HAND_OVERS) and n.value is node for n in nodes) and bool(self.function)
        self.start, self.end = extent(node)
        self._is_header = hasattr(node, "body")
        if self._is_header:
            self.end = min(self.end, extent(getattr(node, "body")[0])[0])  # noqa: B009
        self.lines = range(self.start[0], self.end[0] + 1 - (self._is_header and self.end[0] > self.start[0]))
        self._seen: dict[tuple[CodeType, int], bool] = {}

    def readings(self) -> list[Place]:
        """In `return a + b` the access may be the addition, or the caller's use of the sum."""
        as_caller = copy.copy(self)
        as_caller.is_caller = True
        return [self, as_caller] if self._is_handed_over and not self.is_caller else [self]

    def holds(self, frame: FrameType) -> bool:
        """Whether the instruction that the frame is executing belongs to this place."""
        code = frame.f_code
        if real_path(code.co_filename) != self.path:
            return False
        key = code, frame.f_lasti
        if key not in self._seen:
            self._seen[key] = self._covers(code, frame.f_lasti, frame.f_lineno)
        return self._seen[key]

    def _covers(self, code: CodeType, offset: int, line: int | None) -> bool:
        positions = list(getattr(code, "co_positions", list)())
        if not positions or offset < 0 or None in positions[offset // 2]:
            return line in self.lines  # Python 3.10 records no columns.
        line, end_line, column, end_column = positions[offset // 2]
        return self.start <= (line, column) < self.end and (self._is_header or (end_line, end_column) <= self.end)

    def may_hold(self, code: CodeType) -> bool:
        return real_path(code.co_filename) == self.path and any(line in self.lines for _, _, line in code.co_lines())

    def in_definition(self, frame: FrameType) -> bool:
        """Whether the frame runs code of the top-level function or class around this place."""
        return bool(self.definitions) and self._runs(frame, self.definitions[0])

    def in_function(self, frame: FrameType) -> bool:
        return self.function is not None and self._runs(frame, self.function)

    def _runs(self, frame: FrameType, definition: ast.AST) -> bool:
        code = frame.f_code
        start, end = extent(definition)
        return (
            start[0] <= code.co_firstlineno <= end[0]
            and code.co_name != "<module>"
            and real_path(code.co_filename) == self.path
        )


def _is_operation(node: ast.AST) -> bool:
    if isinstance(node, ast.Subscript):
        return isinstance(node.ctx, ast.Load)
    return isinstance(node, (*OPERATIONS, ast.stmt))


def watch(place: Place, inside: Callable[[], None], left: Callable[[], None]) -> Tracer:
    """A tracer for one frame. It calls `inside` before each line of the place, and `left` after the last."""
    was_inside = False

    def trace(frame: FrameType, event: str, argument: object) -> None:
        nonlocal was_inside
        if event == "line" and frame.f_lineno in place.lines:
            was_inside = True
            inside()
        elif was_inside and event in ("line", "return"):
            was_inside = False
            left()

    return trace
