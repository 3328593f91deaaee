"""Turns a finding into the job that `child.job.Job` reads, or says why it has no experiment."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from streamlint.diagnostics import Diagnostic, Span
from streamlint.source.notebook import Notebook, read_notebook
from streamlint.source.text import SourceError

OLD_TORCH_ONLY = {"STL401": "1.1 and older", "STL402": "1.2 and older"}
NEED_BOTH_ENDS = ("race", "graph-input", "graph-output")


class NoExperiment(Exception):
    """The message is the reason."""


def describe(diagnostic: Diagnostic) -> dict[str, Any]:
    code, evidence = diagnostic.code, diagnostic.evidence
    if code.startswith("STL5"):
        raise NoExperiment("C++ and CUDA sources would have to be built; only Python findings are run.")
    if code in OLD_TORCH_ONLY:
        raise NoExperiment(f"The fault is in torch {OLD_TORCH_ONLY[code]}, and experiments need torch 2.1 or later.")
    if evidence is None or (evidence.kind in NEED_BOTH_ENDS and evidence.second is None):
        raise NoExperiment("The finding names no pair of accesses that could be tested.")
    locator = _Locator(diagnostic.path)
    first, second = evidence.first, evidence.second
    return {
        "code": code,
        "message": diagnostic.message,
        # A refused capture shows in one plain run, as a stream that is left switched does.
        "kind": "stream-state" if evidence.kind == "graph-capture" else evidence.kind,
        "entry": evidence.entry,
        "flagged": locator.locate(diagnostic.path, diagnostic.span),
        "first": [*locator.locate(first.path, first.span), first.on_host, first.by_caller],
        "second": second and [*locator.locate(second.path, second.span), second.on_host, second.by_caller],
        "callers": [locator.locate(*caller) for site in (first, second) if site for caller in site.callers],
        "methods": evidence.methods,
        "parameters": dict(evidence.parameters),
        "notebooks": {path: notebook.text for path, notebook in locator.notebooks.items()},
    }


class _Locator:
    def __init__(self, home: str) -> None:
        self._home = os.path.realpath(home)
        self.notebooks: dict[str, Notebook] = {}

    def locate(self, shown_path: str, span: Span) -> list[Any]:
        path = os.path.realpath(shown_path)
        if not os.path.isfile(path):
            raise NoExperiment(f"{shown_path} is not a file on disk.")
        label = f"line {span.line}" + (f" of {os.path.basename(path)}" if path != self._home else "")
        if path.lower().endswith(".ipynb"):
            notebook = self._notebook(path)
            in_cell = notebook.locate(span)
            label = f"line {in_cell.line} of cell {in_cell.cell}"
            if in_cell.cell not in notebook.cells:
                raise NoExperiment(f"There is no Python cell {in_cell.cell}; has the notebook changed?")
            span = notebook.span_in_text(in_cell)
        return [path, span.line, span.column, span.end_line, span.end_column, label]

    def _notebook(self, path: str) -> Notebook:
        if path not in self.notebooks:
            try:
                self.notebooks[path] = read_notebook(Path(path).read_bytes())
            except (OSError, SourceError) as error:
                raise NoExperiment(f"{path} cannot be read: {error}.") from error
        return self.notebooks[path]
