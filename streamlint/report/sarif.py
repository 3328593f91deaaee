"""The `sarif` format, version 2.1.0."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from streamlint import __version__, catalog
from streamlint.diagnostics import Diagnostic, Edit, Fix, Span
from streamlint.report import wording
from streamlint.report.json_format import dump

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"

_Object = dict[str, object]


def render_sarif(diagnostics: Sequence[Diagnostic]) -> str:
    codes = sorted({diagnostic.code for diagnostic in diagnostics})
    run = {
        "tool": {"driver": {"name": "streamlint", "version": __version__, "rules": [_rule(code) for code in codes]}},
        "columnKind": "unicodeCodePoints",
        "results": [_result(diagnostic, codes.index(diagnostic.code)) for diagnostic in diagnostics],
    }
    return dump({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _rule(code: str) -> _Object:
    rule = catalog.rules().get(code)
    if rule is None:
        return {"id": code}
    introduction = re.split(r"\n## (?!Why it matters)", rule.page)[0].replace("## Why it matters\n", "")
    return {
        "id": code,
        "name": rule.name,
        "shortDescription": _message(rule.summary),
        "fullDescription": _message(" ".join(introduction.split())),
        "help": {"text": rule.page, "markdown": rule.page},
        "defaultConfiguration": {"level": "error"},
        "properties": {"tags": ["correctness", "cuda"]},
    }


def _result(diagnostic: Diagnostic, rule_index: int) -> _Object:
    span, related = diagnostic.span, list(enumerate(diagnostic.related, 1))
    lines = [
        _plain(wording.cell_prefix(span) + diagnostic.message),
        # GitHub shows a related location only if the message links to it.
        *(f"[{_link_text(wording.cell_prefix(label.span) + label.message)}]({number})" for number, label in related),
        *map(_plain, wording.advice(diagnostic)),
    ]
    result: _Object = {
        "ruleId": diagnostic.code,
        "ruleIndex": rule_index,
        "level": "error",
        "message": _message("\n".join(lines)),
        "locations": [_location(diagnostic.path, span, diagnostic.label)],
    }
    if related:
        result["relatedLocations"] = [
            {"id": number, **_location(label.path, label.span, label.message)} for number, label in related
        ]
    if diagnostic.fix and diagnostic.fix.edits and span.cell is None:
        result["fixes"] = [_fix(diagnostic.path, diagnostic.fix)]
    if confirmation := diagnostic.confirmation:
        result["properties"] = {"confirmation": {"verdict": confirmation.verdict, "detail": confirmation.detail}}
    return result


def _message(text: str) -> _Object:
    """Single braces would be read as placeholders."""
    return {"text": text.replace("{", "{{").replace("}", "}}")}


def _plain(text: str) -> str:
    """SARIF has no escape for text such as `hooks[0](1)`, which reads as a link; a space parts it."""
    return text.replace("](", "] (")


def _link_text(text: str) -> str:
    return re.sub(r"[\\\[\]]", r"\\\g<0>", text)


def _location(path: str, span: Span, message: str) -> _Object:
    # A cell's line is no line of the notebook's file, so the result sits at its top.
    region = _region(span) if span.cell is None else {"startLine": 1}
    location: _Object = {"physicalLocation": {"artifactLocation": _artifact(path), "region": region}}
    if message:
        location["message"] = _message(_plain(message))
    if span.cell is not None:
        location["properties"] = {"cell": span.cell, "cellRegion": _region(span)}
    return location


def _artifact(path: str) -> _Object:
    """Files under the working folder get relative addresses, which is how code scanning finds them in a repository."""
    absolute = Path(os.path.abspath(path))
    if absolute.is_relative_to(Path.cwd()):
        return {"uri": quote(os.fsencode(absolute.relative_to(Path.cwd()).as_posix()))}
    return {"uri": absolute.as_uri()}


def _region(span: Span) -> dict[str, int]:
    return {"startLine": span.line, "startColumn": span.column, "endLine": span.end_line, "endColumn": span.end_column}


def _fix(path: str, fix: Fix) -> _Object:
    edits = sorted(fix.edits, key=lambda edit: edit.span)
    return {
        "description": _message(_plain(fix.message)),
        "artifactChanges": [{"artifactLocation": _artifact(path), "replacements": list(map(_replacement, edits))}],
        "properties": {"applicability": "safe" if fix.safe else "unsafe"},
    }


def _replacement(edit: Edit) -> _Object:
    return {"deletedRegion": _region(edit.span), "insertedContent": {"text": edit.text}}
