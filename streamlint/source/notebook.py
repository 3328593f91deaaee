"""Reads a Jupyter notebook as one module, and writes edits back into its JSON."""

from __future__ import annotations

import codecs
import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from streamlint.diagnostics import Edit, Span
from streamlint.source.limits import MAX_NOTEBOOK_BYTES
from streamlint.source.text import Source, SourceError, unify_line_ends

if TYPE_CHECKING:
    from streamlint.source.cell import Cell

_CELL_TYPES = ("code", "markdown", "raw")
_JSON = json.JSONDecoder()
_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_SURROGATE = re.compile("[\ud800-\udfff]")
_FIRST_TWO_LINES = re.compile(r".*\n?.*")


class Notebook:
    """Cells are numbered from 1, counting those of every type, as ruff does."""

    def __init__(self, document: str, has_bom: bool, sources: dict[int, str], damage: list[SourceError]) -> None:
        self._document = document
        self._has_bom = has_bom
        self._sources = sources
        self.damage = damage
        """One for each cell whose JSON is not that of a cell."""
        self.cells = list(sources)
        """The numbers of the Python cells."""

    @cached_property
    def text(self) -> str:
        """The Python cells in order, as one module. Those in `errors` are left out."""
        return _without_coding_line("".join(cell.code for cell in self._translated))

    @property
    def errors(self) -> list[SourceError]:
        """One for each Python cell that cannot be analysed."""
        return [cell.error for cell in self._translated if cell.error]

    def cell_text(self, cell: int) -> str:
        """The cell as it was written, with "\\n" line ends; empty if it is not a Python cell."""
        return unify_line_ends(self._sources.get(cell, ""))

    def locate(self, span: Span) -> Span:
        """A span of `text` as a span of the cell in which it starts."""
        if span.cell is not None or not self.cells:
            return span
        cell, in_code = self._cell_at(span)
        return cell.locate(in_code)

    def span_in_text(self, span: Span) -> Span:
        """The reverse of `locate`. Raises ValueError if the span names no Python cell."""
        index = self.cells.index(span.cell or 0)
        return _shifted(self._translated[index].span_in_code(span), self._lines_before[index])

    def locate_edit(self, edit: Edit) -> Edit | None:
        """An edit of `text` as an edit of one cell; None if there is no such edit."""
        cell, in_code = self._cell_at(edit.span)
        return cell.locate_edit(Edit(in_code, edit.text))

    def as_written(self, code: str, line: int) -> str:
        """A quotation from a line of `text`, without the call that stands for displaying a value."""
        cell, in_code = self._cell_at(Span(line, 1, line, 1))
        return cell.unwrapped(code) if cell.displays_on(cell.locate(in_code).line) else code

    @cached_property
    def _translated(self) -> list[Cell]:
        from streamlint.source.cell import Cell
        from streamlint.source.stack import run_with_deep_stack

        return run_with_deep_stack(lambda: [Cell(number, self.cell_text(number)) for number in self.cells])

    @cached_property
    def _lines_before(self) -> list[int]:
        return list(accumulate((cell.code.count("\n") for cell in self._translated[:-1]), initial=0))

    def _cell_at(self, span: Span) -> tuple[Cell, Span]:
        index = max(bisect_right(self._lines_before, span.line - 1) - 1, 0)
        return self._translated[index], _shifted(span, -self._lines_before[index])

    def with_edits(self, edits: Iterable[Edit]) -> bytes:
        """The file with edits applied, which must not overlap. All but the lines that change stays byte for byte."""
        by_cell: dict[int, list[Edit]] = {}
        for edit in edits:
            if edit.span.cell is None or edit.span.cell not in self._sources:
                raise ValueError(f"an edit names cell {edit.span.cell}, which is not a Python cell")
            by_cell.setdefault(edit.span.cell, []).append(edit)
        document = self._document
        cells = list(_values(document, _member(document, _skip(document, 0), "cells")[0])) if by_cell else []
        for cell in sorted(by_cell, reverse=True):
            start, end = _member(document, cells[cell - 1][0], "source")
            edited = _apply(self._sources[cell], by_cell[cell])
            document = document[:start] + _source_json(document[start:end], edited) + document[end:]
        return document.encode("utf-8-sig" if self._has_bom else "utf-8")


def read_notebook(data: bytes) -> Notebook:
    """Raises SourceError if `data` is not a notebook."""
    if len(data) > MAX_NOTEBOOK_BYTES:
        raise SourceError(f"the notebook is larger than {MAX_NOTEBOOK_BYTES:,} bytes", None, "limit")
    try:
        document = data.decode("utf-8-sig")
        # Editors create a new notebook as an empty file.
        root = json.loads(document) if document.strip() else {"cells": []}
    except UnicodeDecodeError as error:
        raise _damaged(f"byte {error.start} is not valid UTF-8") from None
    except json.JSONDecodeError as error:
        span = Span(error.lineno, error.colno, error.lineno, error.colno)
        raise _damaged(f"it is not valid JSON ({error.msg})", span) from None
    except (RecursionError, ValueError):
        raise SourceError("the notebook's JSON nests too deeply or has an overlong number", None, "limit") from None
    return Notebook(document, data.startswith(codecs.BOM_UTF8), *_python_sources(root))


def _damaged(cause: str, span: Span | None = None) -> SourceError:
    return SourceError(f"not a readable notebook: {cause}", span, "unreadable")


def _python_sources(root: object) -> tuple[dict[int, str], list[SourceError]]:
    """The sources by cell, and what is wrong with the cells that are damaged."""
    if _get(root, "worksheets") is not None:
        raise _damaged("it is in format 3; convert it with `jupyter nbconvert --to notebook`")
    cells = _get(root, "cells")
    if not isinstance(cells, list):
        raise _damaged('it has no list of "cells"')
    metadata = _get(root, "metadata")
    if not _is_python(_get(metadata, "kernelspec", "language") or _get(metadata, "language_info", "name")):
        return {}, []
    sources, causes = {}, {}
    for number, cell in enumerate(cells, 1):
        kind, source = _get(cell, "cell_type"), _get(cell, "source")
        if kind not in _CELL_TYPES:
            causes[number] = f'its "cell_type" is none of {", ".join(_CELL_TYPES)}'
        elif kind == "code" and _is_python(_get(cell, "metadata", "vscode", "languageId")):
            lines = source if isinstance(source, list) else [source]
            if all(isinstance(line, str) for line in lines):
                sources[number] = "".join(lines)
            else:
                causes[number] = 'its "source" is not text'
    return sources, [SourceError(cause, Span(1, 1, 1, 1, number), "unreadable") for number, cause in causes.items()]


def _get(value: object, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _is_python(language: object) -> bool:
    return not (language and isinstance(language, str)) or "python" in language.lower()


def _shifted(span: Span, lines: int) -> Span:
    return replace(span, line=span.line + lines, end_line=span.end_line + lines)


def _without_coding_line(text: str) -> str:
    """The text is linted as UTF-8, so a coding line must not claim otherwise."""
    return _FIRST_TWO_LINES.sub(lambda lines: re.sub(r"(#.*)coding", r"\1Coding", lines[0]), text, count=1)


def _apply(written: str, edits: list[Edit]) -> str:
    source = Source("", unify_line_ends(written))
    parts = []
    position = 0
    for edit in sorted(edits, key=lambda each: each.span):
        span = edit.span
        start = source.offset(span.line, span.column)
        parts.append(source.text[position:start])
        # An edit may start on the line after the last one, which in a cell has no line end.
        if span.line > source.text.count("\n") + 1 and not "".join(parts).endswith("\n"):
            parts.append("\n")
        parts.append(edit.text)
        position = max(position, source.offset(span.end_line, span.end_column))
    edited = "".join(parts) + source.text[position:]
    return edited.replace("\n", "\r\n") if "\r\n" in written else edited


def _source_json(old: str, text: str) -> str:
    """`text` as a JSON value, laid out and escaped like the value `old`."""
    escapes = old.isascii() and "\\u" in old

    def quoted(line: str) -> str:
        return json.dumps(line, ensure_ascii=escapes or bool(_SURROGATE.search(line)))

    if not old.startswith("["):
        return quoted(text)
    items = list(_values(old, 0))
    opening, closing = (old[: items[0][0]], old[items[-1][1] :]) if items else ("[", "]")
    separator = old[items[0][1] : items[1][0]] if len(items) > 1 else "," + opening[1:]
    spellings = {json.loads(old[start:end]): old[start:end] for start, end in items}
    return opening + separator.join(spellings.get(line) or quoted(line) for line in _LINE.findall(text)) + closing


def _skip(document: str, position: int) -> int:
    gap = _BETWEEN_VALUES.match(document, position)
    return gap.end() if gap else position


def _values(document: str, opening: int) -> Iterator[tuple[int, int]]:
    """The ranges of the items of the valid JSON array at `opening`; for an object, of its keys and values in turn."""
    start = _skip(document, opening + 1)
    while document[start] not in "]}":
        end = _JSON.raw_decode(document, start)[1]
        yield start, end
        start = _skip(document, end)


def _member(document: str, opening: int, name: str) -> tuple[int, int]:
    ranges = list(_values(document, opening))
    keys = [json.loads(document[start:end]) for start, end in ranges[::2]]
    return dict(zip(keys, ranges[1::2], strict=True))[name]
