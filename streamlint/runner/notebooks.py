"""Lints a notebook's cells as one module, and moves the findings back into the cells."""

from __future__ import annotations

import re
from dataclasses import fields, is_dataclass, replace
from typing import Any

from streamlint.diagnostics import Diagnostic, Fix, Span, Step
from streamlint.options import AnalysisOptions
from streamlint.project.modules import Project
from streamlint.project.seeds import may_have_seeds
from streamlint.python_checker import Checked, check_python
from streamlint.source.notebook import Notebook, read_notebook
from streamlint.source.text import SourceError

_CODES = {"unreadable": "STL901", "syntax": "STL902", "limit": "STL903"}
_VERDICTS = {"unreadable": "cannot be read", "syntax": "cannot be parsed", "limit": "is not analysed"}
_PROSE_FIELDS = ("message", "label", "notes", "explanation")
# "line 7 of other.py" is not in the notebook, and what stands in backticks is the author's code.
_LINE_MENTION = re.compile(r"`[^`]*`|\bline (\d+)\b(?! of | in )")


def check_notebook(path: str, data: bytes, options: AnalysisOptions, project: Project) -> Checked:
    try:
        notebook = read_notebook(data)
    except SourceError as error:
        return Checked([Diagnostic(_CODES[error.kind], error.cause, path, error.span)], [])
    findings, hand_offs = check_python(
        path, notebook.text.encode("utf-8", "replace"), options, project, is_indexed=False
    )
    move = _Mover(notebook, path).move
    return Checked([*_broken_cells(notebook, path, options), *map(move, findings)], list(map(move, hand_offs)))


def _broken_cells(notebook: Notebook, path: str, options: AnalysisOptions) -> list[Diagnostic]:
    """Code with no streams in it is left to other tools, however broken. A damaged cell may hide any code."""
    written = "\n".join(map(notebook.cell_text, notebook.cells))
    errors = notebook.errors if may_have_seeds(written.encode("utf-8", "replace"), options.wrapper_names) else []
    return [
        Diagnostic(_CODES[error.kind], f"the cell {_VERDICTS[error.kind]}: {error.cause}", path, error.span)
        for error in (*notebook.damage, *errors)
    ]


class _Mover:
    """Rewrites every position of a finding that lies in the notebook; those in imported files stay."""

    def __init__(self, notebook: Notebook, path: str) -> None:
        self._notebook = notebook
        self._path = path

    def move(self, value: Any, path: str | None = None, field: str = "") -> Any:
        if isinstance(value, Span):
            return self._notebook.locate(value) if path == self._path else value
        if isinstance(value, Step):
            if value.line <= 0:
                return value
            return replace(
                value, line=self._place(value.line).line, text=self._notebook.as_written(value.text, value.line)
            )
        if isinstance(value, Fix):
            return self._move_fix(value)
        if isinstance(value, str):
            return _LINE_MENTION.sub(self._reworded, value) if field in _PROSE_FIELDS and path == self._path else value
        if isinstance(value, tuple):
            if field == "callers":
                return tuple((caller, self.move(span, caller)) for caller, span in value)
            return tuple(self.move(item, path, field) for item in value)
        if is_dataclass(value) and not isinstance(value, type):
            path = getattr(value, "path", path)
            return replace(value, **{f.name: self.move(getattr(value, f.name), path, f.name) for f in fields(value)})
        return value

    def _move_fix(self, fix: Fix) -> Fix:
        """A fix is advice only unless all of its edits fit the cells."""
        edits = tuple(filter(None, map(self._notebook.locate_edit, fix.edits)))
        message = self.move(fix.message, self._path, "message")
        return replace(fix, message=message, edits=edits if len(edits) == len(fix.edits) else ())

    def _place(self, line: int) -> Span:
        return self._notebook.locate(Span(line, 1, line, 1))

    def _reworded(self, mention: re.Match[str]) -> str:
        if mention[1] is None:
            return mention[0]
        place = self._place(int(mention[1]))
        return f"line {place.line} of cell {place.cell}"
