"""The `github` format: one workflow command per finding, which GitHub Actions shows as an annotation."""

from __future__ import annotations

from collections.abc import Sequence

from streamlint.diagnostics import Diagnostic
from streamlint.report import wording
from streamlint.report.terminal import printable

_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = {**_IN_MESSAGE, **str.maketrans({":": "%3A", ",": "%2C"})}


def render_github(diagnostics: Sequence[Diagnostic]) -> str:
    return "".join(map(_command, diagnostics))


def _command(diagnostic: Diagnostic) -> str:
    span = diagnostic.span
    properties: dict[str, object] = {"title": f"streamlint ({diagnostic.code})", "file": diagnostic.path}
    # A cell's line is no line of the notebook's file, and columns are allowed only within one line.
    if span.cell is None and span.line == span.end_line:
        properties |= {"line": span.line, "col": span.column, "endLine": span.line, "endColumn": span.end_column}
    elif span.cell is None:
        properties |= {"line": span.line, "endLine": span.end_line}
    lines = [
        f"{wording.position(diagnostic.path, span)}: {diagnostic.code} {diagnostic.message}",
        *(f"{wording.position(label.path, label.span)}: {label.message}" for label in diagnostic.related),
        *wording.advice(diagnostic),
    ]
    settings = ",".join(f"{key}={printable(str(value).translate(_IN_PROPERTY))}" for key, value in properties.items())
    message = "\n".join(map(printable, lines)).translate(_IN_MESSAGE)
    return f"::error {settings}::{message}\n"
