"""Decides whether edits did what their fixes promised."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from streamlint.diagnostics import Diagnostic, Edit, Span
from streamlint.fixing.edits import Position, end_of, in_order, start_of

_NOT_CHECKED = ("STL901", "STL902", "STL903", "STL905")
_LINE_NUMBER = re.compile(r"(?:\blines? |:)\d+")


def gist(finding: Diagnostic) -> tuple[str, ...]:
    """What a finding says, apart from where."""
    texts = (finding.message, *(label.message for label in finding.related))
    return finding.code, *(_LINE_NUMBER.sub("", text) for text in texts)


def did_their_job(
    targets: Sequence[Diagnostic], edits: Sequence[Edit], before: Sequence[Diagnostic], after: Sequence[Diagnostic]
) -> bool:
    """The targets are gone, the file can still be checked, and the inserted code is not itself at fault.

    Other findings may have come to light.
    """
    failures_before = {finding.code for finding in before if finding.code in _NOT_CHECKED}
    if any(finding.code in _NOT_CHECKED and finding.code not in failures_before for finding in after):
        return False
    by_gist: dict[tuple[str, ...], list[Span]] = {}
    for finding in after:
        by_gist.setdefault(gist(finding), []).append(finding.span)
    ordered = in_order(edits)
    for target in targets:
        if candidates := by_gist.get(gist(target)):
            first, last = _moved(target.span, ordered)
            if any(span.cell == target.span.cell and first <= start_of(span) <= last for span in candidates):
                return False
    known = set(map(gist, before))
    return not any(
        _in_inserted_text(finding.span, ordered)
        for finding in after
        if gist(finding) not in known and not (finding.fix and finding.fix.edits)
    )


def _in_inserted_text(span: Span, edits: Sequence[Edit]) -> bool:
    placed = _placed(edits, span.cell)
    return any(start_of(old) == end_of(old) and start <= start_of(span) < end for old, start, end in placed)


def _moved(span: Span, edits: Sequence[Edit]) -> tuple[Position, Position]:
    """Where the start of a span lies after the edits; a range if an edit touches it."""
    place = start_of(span)
    touching: list[Position] = []
    moved = place
    for old, new_start, new_end in _placed(edits, span.cell):
        if start_of(old) > place:
            break
        if end_of(old) >= place:
            touching += [new_start, new_end]
        else:
            moved = _shifted(place, end_of(old), new_end)
    return (touching[0], touching[-1]) if touching else (moved, moved)


def _placed(edits: Sequence[Edit], cell: int | None) -> Iterator[tuple[Span, Position, Position]]:
    """Each edit's old span, with the start and end of its new text."""
    old_end = new_end = (1, 1)
    for edit in edits:
        if edit.span.cell == cell:
            line, column = _shifted(start_of(edit.span), old_end, new_end)
            *ended, rest = edit.text.split("\n")
            old_end, new_end = end_of(edit.span), (line + len(ended), len(rest) + (1 if ended else column))
            yield edit.span, (line, column), new_end


def _shifted(place: Position, old_end: Position, new_end: Position) -> Position:
    """Moves a place that follows an edit along with that edit's end."""
    line, column = place
    return line + new_end[0] - old_end[0], column + new_end[1] - old_end[1] if line == old_end[0] else column
