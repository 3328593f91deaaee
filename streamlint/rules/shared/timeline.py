"""The steps between the two ends of a race, for `--timeline`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from streamlint.analysis.frames import Site
from streamlint.analysis.trace import ANY, HOST, Access, Edge, EmptyWait, Lane, LaneKind, Trace
from streamlint.diagnostics import HOST_LANE, Fix, Step
from streamlint.rules.shared.wording import Words, shorten

_MAX_WAITS_BEFORE = 2
_MAX_WAITS_BETWEEN = 6
_ORDERING_CALL = re.compile(r"\.(wait\w*|synchronize|record_stream|query)\(")


class Wait(NamedTuple):
    site: Site
    waiter: Lane
    awaited: Lane
    flaw: str = ""
    """Why it leaves the race open, if it joins just the two lanes concerned."""


def waits_between(trace: Trace, first: Access, waiter: Lane, end: int) -> list[Wait]:
    """The waits from `first` up to the index `end` that involve its lane or `waiter`."""
    found = []
    for wait, covered in _waits(trace, (first.lane, waiter), first.index, end):
        if wait.awaited is first.lane and wait.waiter in (waiter, HOST) and _ORDERING_CALL.search(wait.site.text):
            wait = wait._replace(flaw="not on this path" if covered > first.index else "recorded too early")
        elif wait.awaited is first.lane and wait.waiter is HOST:
            # A blocking operation on another path, which nobody wrote as a wait.
            continue
        found.append(wait)
    return found


def _waits(trace: Trace, lanes: tuple[Lane, Lane], start: int, end: int) -> Iterator[tuple[Wait, int]]:
    """Each wait, with the index up to which it covers the awaited lane."""
    recordings: dict[Lane, Edge] = {}
    for event in trace.events:
        if isinstance(event, Edge) and event.target.kind is LaneKind.MARK:
            recordings[event.target] = event
        elif not start < event.index < end:
            continue
        elif isinstance(event, EmptyWait) and event.marks and event.target in lanes:
            yield Wait(event.site, event.target, event.marks[0].source, "not recorded yet"), 0
        elif isinstance(event, Edge) and not event.is_doubt:
            cover = recordings.get(event.source, event)
            if cover.source is not ANY and (cover.source in lanes or event.target in lanes):
                yield Wait(event.site, event.target, cover.source), cover.index


class Timeline:
    def __init__(self, trace: Trace, words: Words) -> None:
        self._trace = trace
        self._words = words
        self._steps: list[Step] = []

    @property
    def steps(self) -> tuple[Step, ...]:
        return tuple(self._steps)

    def _title(self, lane: Lane) -> str:
        return HOST_LANE if lane is HOST else self._words.stream(lane).replace("`", "").removeprefix("the ")

    def operation(self, lane: Lane, site: Site, text: str = "", *, racing: bool = True) -> None:
        step = Step("operation", self._title(lane), text or shorten(site.text), site.span.line, racing=racing)
        self._steps.append(step)

    def waits_before(self, first: Access, other: Lane) -> None:
        """Only those that were written as waits: an earlier blocking copy has nothing to do with the race."""
        waits = [wait for wait, _ in _waits(self._trace, (first.lane, other), first.turn.start, first.index)]
        self._add([wait for wait in waits if _ORDERING_CALL.search(wait.site.text)], _MAX_WAITS_BEFORE)

    def waits_between(self, first: Access, other: Lane, end: int) -> None:
        self._add(waits_between(self._trace, first, other, end), _MAX_WAITS_BETWEEN)

    def _add(self, waits: list[Wait], most: int) -> None:
        unique = {(wait.site.position, wait.waiter, wait.awaited): wait for wait in waits}
        for wait in list(unique.values())[-most:]:
            text = shorten(wait.site.text) + (f"  ({wait.flaw})" if wait.flaw else "")
            self._steps.append(
                Step("wait", self._title(wait.waiter), text, wait.site.span.line, self._title(wait.awaited))
            )

    def missing_wait(self, waiter: Lane, awaited: Lane, site: Site, fix: Fix) -> None:
        lines = (line.strip() for line in fix.paste.split("\n") if _ORDERING_CALL.search(line))
        text = next(lines, "a wait")
        self._steps.append(Step("missing-wait", self._title(waiter), text, site.span.line, self._title(awaited)))
