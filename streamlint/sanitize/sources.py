"""The source files of a run: which are the user's, and what stands at a position in them."""

from __future__ import annotations

import ast
import os
import re
import tokenize
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

from streamlint.diagnostics import Span

INSTALLED = re.compile(r"/(site|dist)-packages/")
MACHINERY = re.compile(
    r"/(site|dist)-packages/(torch|triton)/|/torchinductor_[^/]*/|/lib/python3[.\d]*/(?!.*-packages/)"
)


class Frame(NamedTuple):
    """As `child.stacks.Place`: a real path, and columns in bytes from 0."""

    path: str
    line: int
    column: int | None
    end_line: int
    end_column: int | None
    function: str


class Spot(NamedTuple):
    """A place as a finding shows it."""

    path: str
    span: Span
    text: str


class Sources:
    def __init__(self, files: Sequence[str], show: Callable[[str], str]) -> None:
        self._linted = {os.path.realpath(file): file for file in files}
        self._show = show
        self._lines: dict[str, list[str]] = {}
        self._statements: dict[str, list[ast.stmt]] = {}

    def own_frames(self, frames: Sequence[Frame]) -> list[Frame]:
        """The frames that are most nearly the user's: in linted files, or else not installed, or else not torch's."""
        tiers = [self._tier(frame.path) for frame in frames]
        return [frame for frame, tier in zip(frames, tiers, strict=True) if tier == min(tiers)]

    def innermost_written(self, frames: Sequence[Frame]) -> Frame | None:
        """Where the user or a library's author made the call, as opposed to torch or the standard library."""
        return next((frame for frame in frames if self._tier(frame.path) < 3), None)

    def spot(self, frame: Frame) -> Spot:
        """An expression over several lines is shown by its first."""
        lines = self._read(frame.path)
        text = lines[frame.line - 1] if 0 < frame.line <= len(lines) else ""
        start, end = len(text) - len(text.lstrip()), len(text.rstrip())
        if frame.column is not None and frame.end_column is not None:
            start = len(text.encode()[: frame.column].decode(errors="ignore"))
            if frame.end_line == frame.line:
                end = len(text.encode()[: frame.end_column].decode(errors="ignore"))
        span = Span(frame.line, start + 1, frame.line, max(start, end) + 1)
        return Spot(self._show(self._linted.get(frame.path, frame.path)), span, text[start:end])

    def statement_at(self, path: str, line: int) -> ast.stmt | None:
        """The innermost one."""
        if path not in self._statements:
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    nodes = list(ast.walk(ast.parse("\n".join(self._read(path)))))
            except (SyntaxError, ValueError, RecursionError):
                nodes = []
            self._statements[path] = [node for node in nodes if isinstance(node, ast.stmt)]
        around = [node for node in self._statements[path] if node.lineno <= line <= (node.end_lineno or 0)]
        return around[-1] if around else None

    def _tier(self, path: str) -> int:
        if path in self._linted:
            return 0
        if not os.path.isabs(path):  # Such as "<string>".
            return 3
        return 4 if MACHINERY.search(path) else 2 if INSTALLED.search(path) else 1

    def _read(self, path: str) -> list[str]:
        if path not in self._lines:
            try:
                with tokenize.open(path) as file:
                    self._lines[path] = file.read().split("\n")
            except (OSError, SyntaxError, ValueError):
                self._lines[path] = []
        return self._lines[path]
