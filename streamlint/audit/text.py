"""The audit for a terminal, grouped by stream."""

from __future__ import annotations

import os
from collections.abc import Iterator

from streamlint.audit.listing import Audit, Item, grouped, is_same_file, line_name
from streamlint.diagnostics import Moment, Step
from streamlint.report.document import Documents
from streamlint.report.terminal import Palette, printable
from streamlint.report.text import render_concise
from streamlint.report.timeline import draw_lanes, draw_timeline
from streamlint.report.wording import position

_STYLES = {"ordered": "added", "faulty": "problem", "unverified": "related"}
_TITLES = {
    "producer": "from",
    "consumer": "to",
    "release": "freed",
    "event": "event",
    "guard": "guard",
    "possible-guard": "maybe",
    "futile-guard": "futile",
}
_LEGEND = "o work   +--> a wait"
_LONGEST_LINE = 100


def render_text(audit: Audit, documents: Documents, palette: Palette, *, concise: bool, timeline: bool) -> str:
    blocks = []
    groups = grouped(audit.items, lambda item: (item.record.path, item.account.scope, item.account.stream))
    for items in groups.values():
        lines = [palette.paint("strong", printable(_heading(items)))]
        for item in items:
            lines += [_one_line(item, palette)] if concise else ["", _headline(item, palette)]
            if timeline:
                lines += _timeline(item, palette)
            elif not concise:
                lines += _sources(item, documents, palette)
            if not concise:
                lines += _remarks(item)
        blocks.append("\n".join(lines) + "\n")
    if audit.other_findings:
        findings = render_concise(audit.other_findings, palette, timeline=False)
        blocks.append(f"{palette.paint('strong', '== other findings')}\n{findings}")
    return "\n".join(blocks)


def _heading(items: list[Item]) -> str:
    record, account, _ = items[0]
    made = next((item.account.made for item in items if item.account.made), None)
    origin = f", made on {line_name(made.path, made.span, record.path)}" if made else ""
    return f"== {account.stream} in {account.scope} ({record.path}){origin}"


def _headline(item: Item, palette: Palette) -> str:
    record = item.record
    verdict = palette.paint(_STYLES[record.verdict], record.verdict)
    return (
        f"{printable(position(record.path, record.span))}: {verdict} {record.kind}: {printable(item.account.message)}"
    )


def _one_line(item: Item, palette: Palette) -> str:
    return "; ".join([_headline(item, palette), *map(printable, (_why(item), *item.notes))])


def _why(item: Item) -> str:
    record, account = item.record, item.account
    if finding := account.finding:
        return f"{account.explanation} ({line_name(finding.path, finding.span, record.path)})"
    return f"{account.explanation} ({record.reason})" if record.reason else account.explanation


def _remarks(item: Item) -> Iterator[str]:
    if not any(moment.role == "guard" for moment in item.account.moments):
        yield f"  why: {printable(_why(item))}"
    yield from (f"  also: {printable(text)}" for text in item.also)
    yield from (f"  note: {printable(note)}" for note in item.notes)


def _sources(item: Item, documents: Documents, palette: Palette) -> Iterator[str]:
    moments = item.account.moments
    places = ["" if moment.is_presumed else _number(moment, item.record.path) for moment in moments]
    width = max(map(len, places))
    for moment, place in zip(moments, places, strict=True):
        frame = palette.paint("frame", f"{printable(place):>{width}} |")
        call = None if moment.is_presumed else moment.call
        via = f"  (via {line_name(call.path, call.span, item.record.path)})" if call else ""
        via += "  (as a side effect)" * moment.is_incidental
        yield f"  {_TITLES[moment.role]:<6} {frame} {printable(_source(moment, documents) + via)}"


def _number(moment: Moment, home: str) -> str:
    file = "" if is_same_file(moment.path, home) else f"{os.path.basename(moment.path)}:"
    return f"{file}{'' if moment.span.cell is None else f'cell {moment.span.cell}:'}{moment.span.line}"


def _source(moment: Moment, documents: Documents) -> str:
    if moment.is_presumed:
        return f"({moment.message})"
    line = documents.part(moment.path, moment.span.cell).line(moment.span.line).strip()
    is_whole = moment.span.line == moment.span.end_line and 0 < len(line) <= _LONGEST_LINE
    return line if is_whole and not line.endswith(("(", "[", ",")) else moment.code


def _timeline(item: Item, palette: Palette) -> list[str]:
    finding = item.account.finding
    if finding and finding.timeline:
        return draw_timeline(finding, palette)[1:]
    return draw_lanes([_step(moment, item.record.path) for moment in item.account.moments], _LEGEND, palette)


def _step(moment: Moment, home: str) -> Step:
    if moment.is_presumed:
        return Step("operation", moment.lane, f"({moment.message})", 0)
    remarks = [] if is_same_file(moment.path, home) else [f"in {os.path.basename(moment.path)}"]
    remarks += [_TITLES[moment.role]] * (moment.role not in ("producer", "consumer", "event"))
    text = f"{moment.code} ({', '.join(remarks)})" if remarks else moment.code
    return Step(
        "wait" if moment.awaited_lane else "operation", moment.lane, text, moment.span.line, moment.awaited_lane
    )
