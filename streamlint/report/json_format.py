"""The `json` format: ruff's fields, and what a race needs besides."""

from __future__ import annotations

import json
from collections.abc import Sequence

from streamlint import catalog
from streamlint.diagnostics import Diagnostic, Fix, Span
from streamlint.report.terminal import LOG_COMMANDS


def render_json(diagnostics: Sequence[Diagnostic]) -> str:
    return dump([_finding(diagnostic) for diagnostic in diagnostics])


def dump(value: object) -> str:
    """ASCII JSON that a CI runner finds no command in."""
    text = json.dumps(value, indent=2)
    for command in LOG_COMMANDS:
        text = text.replace(command, "#\\u0023" + command[2:])
    return text + "\n"


def _finding(diagnostic: Diagnostic) -> dict[str, object]:
    rule, confirmation = catalog.rules().get(diagnostic.code), diagnostic.confirmation
    return {
        "code": diagnostic.code,
        "name": rule and rule.name,
        "message": diagnostic.message,
        "filename": diagnostic.path,
        **place(diagnostic.span),
        "label": diagnostic.label,
        "related": [
            {"message": label.message, "role": label.role, "filename": label.path, **place(label.span)}
            for label in diagnostic.related
        ],
        "notes": diagnostic.notes,
        "fix": diagnostic.fix and _fix(diagnostic.fix),
        "confirmation": confirmation and {"verdict": confirmation.verdict, "detail": confirmation.detail},
    }


def place(span: Span) -> dict[str, object]:
    return {
        "cell": span.cell,
        "location": {"row": span.line, "column": span.column},
        "end_location": {"row": span.end_line, "column": span.end_column},
    }


def _fix(fix: Fix) -> dict[str, object]:
    return {
        "applicability": "displayonly" if not fix.edits else "safe" if fix.safe else "unsafe",
        "message": fix.message,
        "paste": fix.paste,
        "edits": [{"content": edit.text, **place(edit.span)} for edit in fix.edits],
    }
