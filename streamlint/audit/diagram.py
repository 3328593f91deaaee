"""Lays out the hand-offs of one class or function: a lane for each stream, and a row for each line that takes part."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from streamlint.audit.listing import ENDS, VERDICTS, Item, ends_of, in_reading_order, is_same_file
from streamlint.diagnostics import HOST_LANE, Moment

_FIRST_LANES = (HOST_LANE, "default stream", "caller's stream")


@dataclass
class Row:
    """A line of source, or the heading of a function."""

    moment: Moment
    is_heading: bool = False
    users: list[int] = field(default_factory=list)
    """The hand-offs that it takes part in, by their place among the items, the worst verdict first."""


class Point(NamedTuple):
    lane: int
    row: int
    is_presumed: bool = False


class Mark(NamedTuple):
    """A wait, an event's recording, a `record_stream` or a release."""

    role: str
    row: int
    lane: int
    awaited_lane: int | None


class Diagram:
    """Rows are in the order of the source, since the methods of a class are called in no one order."""

    def __init__(self, items: Sequence[Item]) -> None:
        drawn = [_as_drawn(item) for item in items]
        moments = [moment for each in drawn for moment in each]
        names = dict.fromkeys(name for moment in moments for name in (moment.awaited_lane, moment.lane) if name)
        self.lanes = [name for name in _FIRST_LANES if name in names]
        self.lanes += [name for name in names if name not in _FIRST_LANES]
        self.rows: list[Row] = []
        self._row_numbers: dict[tuple[str, int | None, int], int] = {}
        self._add_rows(moments, items[0].record.path)
        self.links = [[self._point(moment) for moment in each if moment.role in ENDS] for each in drawn]
        self.marks: dict[Mark, list[int]] = {}
        for number in sorted(range(len(items)), key=lambda number: VERDICTS.index(items[number].record.verdict)):
            for moment in drawn[number]:
                lane, row, _ = self._point(moment)
                if number not in self.rows[row].users:
                    self.rows[row].users.append(number)
                if moment.role not in ENDS:
                    awaited = self.lanes.index(moment.awaited_lane) if moment.awaited_lane else None
                    self.marks.setdefault(Mark(moment.role, row, lane, awaited), []).append(number)

    def _add_rows(self, moments: list[Moment], home: str) -> None:
        function = None
        for moment in sorted(moments, key=lambda m: (not is_same_file(m.path, home), m.path, in_reading_order(m.span))):
            if _line_of(moment) not in self._row_numbers:
                if function != (function := (moment.path, moment.function)):
                    self.rows.append(Row(moment, is_heading=True))
                self._row_numbers[_line_of(moment)] = len(self.rows)
                self.rows.append(Row(moment))

    def _point(self, moment: Moment) -> Point:
        return Point(self.lanes.index(moment.lane), self._row_numbers[_line_of(moment)], moment.is_presumed)


def _as_drawn(item: Item) -> list[Moment]:
    """An end that is out of view has no line to show, so it goes beside the other end."""
    ends = ends_of(item.account)
    seen = next((end for end in ends if not end.is_presumed), ends[0])
    beside = [replace(seen, role=end.role, lane=end.lane, is_presumed=True) if end.is_presumed else end for end in ends]
    accounts = (item.account, *item.account.siblings)
    return beside + [moment for account in accounts for moment in account.moments if moment.role not in ENDS]


def _line_of(moment: Moment) -> tuple[str, int | None, int]:
    return moment.path, moment.span.cell, moment.span.line
