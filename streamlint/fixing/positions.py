"""Follows places in a file through a set of edits."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from streamlint.diagnostics import Edit, Span
from streamlint.fixing.edits import Position, end_of, in_order, start_of


class Shift:
    def __init__(self, edits: Iterable[Edit]) -> None:
        self._edits = in_order(edits)

    def leads_to(self, old: Span, new: Span) -> bool:
        """Whether what started at `old` may now start at `new`."""
        first, last = self._moved(old)
        return old.cell == new.cell and first <= start_of(new) <= last

    def rewrites(self, old: Span) -> bool:
        return any(start_of(span) < end_of(old) and start_of(old) < end_of(span) for span, _, _ in self._placed(old))

    def is_inserted(self, new: Span) -> bool:
        return any(
            start_of(old) == end_of(old) and start <= start_of(new) < end for old, start, end in self._placed(new)
        )

    def _moved(self, span: Span) -> tuple[Position, Position]:
        """Where the start of a span lies after the edits; a range if an edit touches it."""
        place = start_of(span)
        touching: list[Position] = []
        moved = place
        for old, new_start, new_end in self._placed(span):
            if start_of(old) > place:
                break
            if end_of(old) >= place:
                touching += [new_start, new_end]
            else:
                moved = _shifted(place, end_of(old), new_end)
        return (touching[0], touching[-1]) if touching else (moved, moved)

    def _placed(self, near: Span) -> Iterator[tuple[Span, Position, Position]]:
        """The old span of each edit in the same cell, with the start and end of its new text."""
        old_end = new_end = (1, 1)
        for edit in self._edits:
            if edit.span.cell == near.cell:
                line, column = _shifted(start_of(edit.span), old_end, new_end)
                *ended, rest = edit.text.split("\n")
                old_end, new_end = end_of(edit.span), (line + len(ended), len(rest) + (1 if ended else column))
                yield edit.span, (line, column), new_end


def _shifted(place: Position, old_end: Position, new_end: Position) -> Position:
    """Moves a place that follows an edit along with that edit's end."""
    line, column = place
    return line + new_end[0] - old_end[0], column + new_end[1] - old_end[1] if line == old_end[0] else column
