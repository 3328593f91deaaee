"""Draws source lines with labelled spans under them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from streamlint.diagnostics import Span
from streamlint.report.document import Part
from streamlint.report.terminal import Palette, display_width, printable, printable_source

_LONGEST_LINE = 160
_LONGEST_SPAN = 4
_LONGEST_GAP = 2
_DEFINITION = re.compile(r"\s*(?:async\s+)?def\s")


@dataclass(frozen=True)
class Mark:
    span: Span
    text: str
    primary: bool = False


@dataclass(frozen=True, order=True)
class _Underline:
    start: int
    end: int
    primary: bool
    text: str


def draw_excerpt(part: Part, marks: Sequence[Mark], gutter: int, palette: Palette) -> list[str]:
    underlines: dict[int, list[_Underline]] = defaultdict(list)
    for mark in dict.fromkeys(marks):
        for number, underline in _underlines(part, mark):
            underlines[number].append(underline)
    blank = palette.paint("frame", " " * gutter + " |")
    drawn, previous = [blank], None
    for number in _lines_to_show(part, marks, set(underlines)):
        if previous is not None and number > previous + 1:
            drawn.append(palette.paint("frame", "..."))
        previous = number
        for index, (source, rows) in enumerate(_windows(part.line(number), sorted(underlines[number]), palette)):
            frame = blank if index else palette.paint("frame", f"{number:>{gutter}} |")
            drawn += [f"{frame} {source}".rstrip(), *(f"{blank} {row}" for row in rows)]
    return [*drawn, blank]


def _underlines(part: Part, mark: Mark) -> Iterator[tuple[int, _Underline]]:
    """A span over several lines is underlined on each, or on its first and last if it is long."""
    span = mark.span
    last = min(span.end_line - (span.end_column == 1), len(part.lines))
    numbers = [number for number in range(span.line + 1, last + 1) if part.line(number).strip()]
    numbers = [span.line, *(numbers if len(numbers) < _LONGEST_SPAN else numbers[-1:])]
    for number in numbers:
        line = part.line(number)
        start = min(span.column - 1, len(line)) if number == span.line else len(line) - len(line.lstrip())
        end = min(span.end_column - 1, len(line)) if number == span.end_line else len(line.rstrip())
        yield number, _Underline(start, max(start, end), mark.primary, mark.text if number == numbers[-1] else "")


def _lines_to_show(part: Part, marks: Sequence[Mark], underlined: set[int]) -> list[int]:
    starts = {mark.span.line for mark in marks}
    wanted = underlined | {number - 1 for number in starts if part.line(number - 1).strip()}
    # Where the ends lie in different functions, the reader needs their names.
    definitions = set() if part.native else {_definition_above(part, number) for number in starts}
    if len(definitions) > 1:
        wanted |= {number for number in definitions if number}
    shown: list[int] = []
    for number in sorted(wanted):
        first = shown[-1] + 1 if shown and number - shown[-1] <= _LONGEST_GAP + 1 else number
        shown += range(first, number + 1)
    return shown


def _definition_above(part: Part, number: int) -> int | None:
    return next((start for start in part.enclosing_lines(number) if _DEFINITION.match(part.line(start))), None)


def _windows(line: str, underlines: list[_Underline], palette: Palette) -> Iterator[tuple[str, list[str]]]:
    """The line and the rows under it. A very long line is cut to the stretches that are underlined."""
    while True:
        left = 0
        if len(line) > _LONGEST_LINE and underlines and underlines[0].end > _LONGEST_LINE:
            left = max(underlines[0].start - _LONGEST_LINE // 4, 0)
        right = left + _LONGEST_LINE
        lead = "..." if left else ""
        rows = []
        while underlines and (underlines[0].start < right or right >= len(line)):
            underline, *underlines = underlines
            start = display_width(printable_source(lead + line[left : underline.start]))
            end = display_width(printable_source(lead + line[left : min(underline.end, right)]))
            row = f"{('^' if underline.primary else '-') * max(end - start, 1)} {printable(underline.text)}".rstrip()
            rows.append(" " * start + palette.paint("problem" if underline.primary else "related", row))
        yield printable_source(lead + line[left:right]) + ("..." if right < len(line) else ""), rows
        if not underlines:
            return
