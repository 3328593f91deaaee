"""Lints a notebook's cells as one module, and moves the findings back into the cells."""

from __future__ import annotations

import re
from dataclasses import fields, is_dataclass, replace
from typing import Any

from streamlint.diagnostics import Diagnostic, Span, Step
from streamlint.options import AnalysisOptions
from streamlint.project.modules import Project
from streamlint.python_checker import check_python
from streamlint.source.notebook import Notebook, read_notebook
from streamlint.source.text import SourceError

_CODES = {"unreadable": "STL901", "syntax": "STL902", "limit": "STL903"}
_PROSE_FIELDS = ("message", "label", "notes")
# "line 7 of other.py" is not in the notebook, and what stands in backticks is the author's code.
_LINE_MENTION = re.compile(r"`[^`]*`|\bline (\d+)\b(?! of | in )")


def check_notebook(path: str, data: bytes, options: AnalysisOptions, project: Project) -> list[Diagnostic]:
    try:
        notebook = read_notebook(data)
    except SourceError as error:
        return [Diagnostic(_CODES[error.kind], error.cause, path, error.span)]
    findings = check_python(path, notebook.text.encode("utf-8", "replace"), options, project)
    return [_Mover(notebook, path).move(finding) for finding in findings]


class _Mover:
    """Rewrites every position of a finding that lies in the notebook; those in imported files stay."""

    def __init__(self, notebook: Notebook, path: str) -> None:
        self._notebook = notebook
        self._path = path

    def move(self, value: Any, path: str | None = None, field: str = "") -> Any:
        if isinstance(value, Span):
            return self._notebook.locate(value) if path == self._path else value
        if isinstance(value, Step):
            return replace(value, line=self._place(value.line).line) if value.line > 0 else value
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

    def _place(self, line: int) -> Span:
        return self._notebook.locate(Span(line, 1, line, 1))

    def _reworded(self, mention: re.Match[str]) -> str:
        if mention[1] is None:
            return mention[0]
        place = self._place(int(mention[1]))
        return f"line {place.line} of cell {place.cell}"
