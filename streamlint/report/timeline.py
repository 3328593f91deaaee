"""Draws a race as lanes: one for the host and one per stream, with time running down."""

from __future__ import annotations

from collections.abc import Sequence

from streamlint.diagnostics import HOST_LANE, Diagnostic, Step
from streamlint.report.terminal import Palette, display_width, printable

_NARROWEST_LANE = 8
_LEGEND = "X the two ends of the race   o other work   +--> a wait   +..> the missing wait"


def draw_timeline(diagnostic: Diagnostic, palette: Palette) -> list[str]:
    if not diagnostic.timeline:
        return []
    lanes = draw_lanes(diagnostic.timeline, _LEGEND, palette, _one_line_fix(diagnostic))
    return [palette.paint("strong", "timeline:"), *lanes]


def draw_lanes(steps: Sequence[Step], legend: str, palette: Palette, fix: str = "") -> list[str]:
    names = dict.fromkeys([HOST_LANE, *(lane for step in steps for lane in (step.awaited_lane, step.lane) if lane)])
    columns, header = {}, ""
    for name in names:
        columns[name] = display_width(header)
        title = printable(name)
        header += title + " " * max(2, _NARROWEST_LANE - display_width(title))
    gutter = max(len("line"), *(len(str(step.line)) for step in steps))
    lines = [f"  {'line':>{gutter}}  {header.rstrip()}"]
    for step in steps:
        missing = step.kind == "missing-wait"
        number = "" if missing or not step.line else step.line
        text = f"missing: {fix or step.text}" if missing else step.text
        row = f"{_lanes(step, columns)}   {printable(' '.join(text.split()))}"
        painted = palette.paint("added", row) if missing else palette.paint("problem", row) if step.racing else row
        lines.append(f"  {number:>{gutter}}  {painted}".rstrip())
    return [*lines, f"  {'':{gutter}}  {palette.paint('frame', legend)}"]


def _one_line_fix(diagnostic: Diagnostic) -> str:
    paste = diagnostic.fix.paste.strip() if diagnostic.fix else ""
    return "" if "\n" in paste else paste


def _lanes(step: Step, columns: dict[str, int]) -> str:
    cells = [" "] * (max(columns.values()) + 1)
    for column in columns.values():
        cells[column] = "|"
    waiting = columns[step.lane or HOST_LANE]
    awaited = columns.get(step.awaited_lane, waiting)
    if step.kind == "operation":
        cells[waiting] = "X" if step.racing else "o"
        return "".join(cells)
    # The arrow runs the way that order flows: from the awaited lane to the one that waits.
    cells[awaited] = "+"
    for column in range(min(waiting, awaited) + 1, max(waiting, awaited)):
        cells[column] = "." if step.kind == "missing-wait" else "-"
    if awaited < waiting:
        cells[waiting - 1] = ">"
    elif awaited > waiting:
        cells[waiting + 1] = "<"
    return "".join(cells)
