"""The text that spans refer to, for any kind of file."""

from __future__ import annotations

import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Literal

from streamlint.diagnostics import Edit
from streamlint.native import SUFFIXES
from streamlint.native.text import decode as decode_leniently
from streamlint.report.comments import Layout, scan_native, scan_python
from streamlint.source.text import Source, SourceError, decode, encoding_of

Language = Literal["python", "notebook", "native"]


def language_of(path: str) -> Language:
    if path.lower().endswith(".ipynb"):
        return "notebook"
    return "native" if path.endswith(tuple(SUFFIXES)) else "python"


class Part:
    """A whole file, or one cell of a notebook."""

    def __init__(self, text: str, native: bool = False) -> None:
        self.text = text
        self.native = native
        self.lines = text.removesuffix("\n").split("\n") if text else []

    def line(self, number: int) -> str:
        return self.lines[number - 1] if 1 <= number <= len(self.lines) else ""

    def edited(self, edits: Iterable[Edit]) -> str:
        """The text after edits that do not overlap."""
        source, pieces, done = Source("", self.text), [], 0
        for edit in sorted(edits, key=lambda edit: edit.span):
            pieces += [self.text[done : source.offset(edit.span.line, edit.span.column)], edit.text]
            done = source.offset(edit.span.end_line, edit.span.end_column)
        return "".join(pieces) + self.text[done:]

    @cached_property
    def layout(self) -> Layout:
        return scan_native(self.text) if self.native else scan_python(self.text)

    def enclosing_lines(self, number: int) -> Iterator[int]:
        """The first lines of the statements that a line is indented under, innermost first."""
        starts = self.layout.statement_starts
        depth = None
        for index in reversed(range(bisect_right(starts, number))):
            line = self.line(starts[index])
            code = line.lstrip()
            if not code or code.startswith(("#", "//", "/*", "{")):
                continue
            indent = len(line[: -len(code)].rpartition("\f")[2].expandtabs())
            if depth is not None and indent < depth:
                yield starts[index]
            depth = indent if depth is None else min(depth, indent)
            if depth == 0:
                return


def read_parts(path: str, data: bytes) -> dict[int | None, Part]:
    """A file's parts by `Span.cell`. A file that does not decode gives what can be shown of it."""
    language = language_of(path)
    try:
        if language == "notebook":
            from streamlint.source.notebook import read_notebook

            notebook = read_notebook(data)
            return {cell: Part(notebook.cell_text(cell)) for cell in notebook.cells}
        if language == "python":
            return {None: Part(decode(data))}
    except SourceError:
        pass
    return {None: Part(decode_leniently(data), native=language == "native")}


def source_encoding(data: bytes) -> str:
    """The codec of a Python file's text after any BOM; UTF-8 if its coding line names none that works."""
    encoding = encoding_of(data).removesuffix("-sig")
    try:
        return encoding if "#".encode(encoding) == b"#" else "utf-8"
    except (LookupError, ValueError):
        return "utf-8"


class Documents:
    """Reads each file once, from `contents` or else from disk."""

    def __init__(self, contents: Mapping[str, bytes] | None = None) -> None:
        self._contents = contents or {}
        self._parts: dict[str, dict[int | None, Part]] = {}

    def part(self, path: str, cell: int | None) -> Part:
        """Empty if there is no such file or cell."""
        if path not in self._parts:
            self._parts[path] = read_parts(path, self.data(path))
        return self._parts[path].get(cell) or Part("")

    def data(self, path: str) -> bytes:
        return self._contents[path] if path in self._contents else _read_regular_file(path)


def _read_regular_file(path: str) -> bytes:
    try:
        # Opening a pipe would block.
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read()
    except OSError:
        pass
    return b""
