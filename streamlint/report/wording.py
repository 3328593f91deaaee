"""Phrases that the output formats share."""

from __future__ import annotations

from streamlint.diagnostics import Confirmation, Diagnostic, Span

_VERDICTS = {
    "confirmed": "confirmed",
    "observed": "observed",
    "not-reproduced": "not-reproduced (the finding stands)",
    "could-not-run": "could-not-run",
}


def position(path: str, span: Span) -> str:
    cell = "" if span.cell is None else f"cell {span.cell}:"
    return f"{path}:{cell}{span.line}:{span.column}"


def cell_prefix(span: Span) -> str:
    return "" if span.cell is None else f"cell {span.cell}, line {span.line}: "


def verdict(confirmation: Confirmation) -> str:
    name = _VERDICTS[confirmation.verdict]
    return f"{name}: {confirmation.detail}" if confirmation.detail else name


def advice(diagnostic: Diagnostic) -> list[str]:
    """Notes, fix and verdict as plain lines, for formats that show no source."""
    lines = [f"note: {note}" for note in diagnostic.notes]
    if diagnostic.fix:
        lines.append(f"fix: {diagnostic.fix.message}")
        lines += [f"    {line}" for line in pasted_lines(diagnostic.fix.paste)]
    if diagnostic.confirmation:
        lines.append(f"confirm: {verdict(diagnostic.confirmation)}")
    return lines


def pasted_lines(paste: str) -> list[str]:
    return paste.rstrip("\n").split("\n") if paste else []
