"""The steps between the two ends of a race, for `--timeline`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.trace import ANY, HOST, Access, Edge, EmptyWait, Stream, StreamKind, Trace, Wait
from streamlint.diagnostics import HOST_LANE, Fix, Step
from streamlint.rules.shared.wording import Words, shorten

_MAX_WAITS_BEFORE = 2
_MAX_WAITS_BETWEEN = 6
_ORDERING_CALL = re.compile(r"\.(wait\w*|synchronize|record_stream|query)\(")


class ShownWait(NamedTuple):
    site: Site
    waiter: Stream
    awaited: Stream
    flaw: str = ""
    """Why it leaves the race open, if it joins just the two streams concerned."""


def waits_between(trace: Trace, first: Access, waiter: Stream, end: int) -> list[ShownWait]:
    """The waits from `first` up to the index `end` that involve its stream or `waiter`."""
    found = []
    for wait, covered in _waits(trace, (first.stream, waiter), first.index, end):
        if wait.awaited is first.stream and wait.waiter in (waiter, HOST) and _ORDERING_CALL.search(wait.site.text):
            wait = wait._replace(flaw="not on this path" if covered > first.index else "recorded too early")
        elif wait.awaited is first.stream and wait.waiter is HOST:
            # A blocking operation on another path, which nobody wrote as a wait.
            continue
        found.append(wait)
    return found


def _waits(trace: Trace, streams: tuple[Stream, Stream], start: int, end: int) -> Iterator[tuple[ShownWait, int]]:
    """Each wait, with the index up to which it covers the awaited stream."""
    recordings: dict[Stream, Edge] = {}
    for event in trace.events:
        if isinstance(event, Edge) and event.target.kind is StreamKind.MARK:
            recordings[event.target] = event
        elif not start < event.index < end:
            continue
        elif isinstance(event, EmptyWait) and event.marks and event.target in streams:
            yield ShownWait(event.site, event.target, event.marks[0].source, "not recorded yet"), 0
        elif isinstance(event, Edge) and event.kind is not Wait.IMPLIED and event.doubt is None:
            cover = recordings.get(event.source, event)
            if cover.source is not ANY and (cover.source in streams or event.target in streams):
                yield ShownWait(event.site, event.target, cover.source), cover.index


class Timeline:
    def __init__(self, trace: Trace, words: Words) -> None:
        self._trace = trace
        self._words = words
        self._steps: list[Step] = []

    @property
    def steps(self) -> tuple[Step, ...]:
        return tuple(self._steps)

    def _title(self, stream: Stream) -> str:
        return HOST_LANE if stream is HOST else self._words.stream(stream).replace("`", "").removeprefix("the ")

    def operation(self, stream: Stream, site: Site, text: str = "", *, racing: bool = True) -> None:
        step = Step("operation", self._title(stream), text or shorten(site.text), site.span.line, racing=racing)
        self._steps.append(step)

    def waits_before(self, first: Access, other: Stream) -> None:
        """Only those that were written as waits: an earlier blocking copy has nothing to do with the race."""
        waits = [wait for wait, _ in _waits(self._trace, (first.stream, other), first.entry_call.start, first.index)]
        self._add([wait for wait in waits if _ORDERING_CALL.search(wait.site.text)], _MAX_WAITS_BEFORE)

    def waits_between(self, first: Access, other: Stream, end: int) -> None:
        self._add(waits_between(self._trace, first, other, end), _MAX_WAITS_BETWEEN)

    def _add(self, waits: list[ShownWait], most: int) -> None:
        unique = {(wait.site.position, wait.waiter, wait.awaited): wait for wait in waits}
        for wait in list(unique.values())[-most:]:
            text = shorten(wait.site.text) + (f"  ({wait.flaw})" if wait.flaw else "")
            self._steps.append(
                Step("wait", self._title(wait.waiter), text, wait.site.span.line, self._title(wait.awaited))
            )

    def missing_wait(self, waiter: Stream, awaited: Stream, site: Site, fix: Fix) -> None:
        lines = (line.strip() for line in fix.paste.split("\n") if _ORDERING_CALL.search(line))
        text = next(lines, "a wait")
        self._steps.append(Step("missing-wait", self._title(waiter), text, site.span.line, self._title(awaited)))
