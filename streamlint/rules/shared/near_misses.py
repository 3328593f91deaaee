"""Finds the wait that a reader would take to order a race, and says why it does not."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Race
from streamlint.analysis.domain.trace import HOST, Access, Edge, EmptyWait, Stream, StreamKind, Via
from streamlint.rules.shared.wording import Words

_WRITTEN_WAIT = re.compile(r"\.(wait\w*|synchronize|query)\(")


class NearMiss(NamedTuple):
    rank: int
    """The lower, the more likely it was meant for this race."""
    distance: int
    site: Site
    flaw: str


def nearest(race: Race, words: Words) -> NearMiss | None:
    return min(_all(race, words), key=lambda miss: miss[:2], default=None)


def _all(race: Race, words: Words) -> Iterator[NearMiss]:
    first, second = race.first, race.second
    frames = {site.frame for end in (first, second) for site in end.site.outward()}
    recordings: dict[Stream, Edge] = {}
    for event in race.entry.trace.events:
        if isinstance(event, Edge) and event.target.kind is StreamKind.MARK:
            recordings[event.target] = event
            continue
        if not isinstance(event, (Edge, EmptyWait)) or not _WRITTEN_WAIT.search(event.site.text):
            continue
        is_between = first.index < event.index < second.index
        if not is_between and not any(site.frame in frames for site in list(event.site.outward())[:2] if site.node.end):
            continue
        if isinstance(event, EmptyWait):
            is_its_own = event.target is second.stream and any(mark.source is first.stream for mark in event.marks)
            found = (0, "the event has not been recorded yet") if is_between and is_its_own else None
        else:
            found = _flaw(race, words, event, recordings.get(event.source, event)) if event.is_written else None
        if found is not None:
            yield NearMiss(found[0], abs(second.index - event.index), event.site, found[1])


def _noun(access: Access) -> str:
    return "write" if access.writes else "use" if access.via is Via.OPAQUE_CALL else "read"


def _flaw(race: Race, words: Words, wait: Edge, cover: Edge) -> tuple[int, str] | None:
    """`cover` is the recording of the awaited event, or else the wait itself."""
    first, second, awaited = race.first, race.second, cover.source
    earlier, later = _noun(first), _noun(second)
    is_between = first.index < wait.index < second.index
    if awaited is first.stream and wait.target in (second.stream, HOST):
        if is_between and cover.index < first.index:
            return 0, f"its event was recorded before the {earlier}"
        if is_between:
            return 1, "it is not made on this path"
        if wait.index > second.index:
            is_late = wait.entry_call is second.entry_call and not _stands_above(wait.site, second.site)
            return (2, f"it comes after the {later}") if is_late else None
        is_in_view = first.via is not Via.BIRTH or first.site is first.storage.origin.site
        return (3, f"it comes before the {earlier}") if is_in_view and wait.entry_call is first.entry_call else None
    if not is_between or awaited is wait.target:
        return None
    if awaited is first.stream and second.stream is HOST:
        return 1, f"it holds back {words.stream(wait.target)}, not the host"
    if awaited is second.stream and wait.target is first.stream:
        return 2, f"it makes {words.stream(first.stream)} wait, not {words.stream(second.stream)}"
    if wait.target in (second.stream, HOST) and awaited.kind not in (StreamKind.ANY, StreamKind.PAST):
        if awaited.kind is first.stream.kind is StreamKind.COLLECTIVE:
            return 2, "it waits for another collective"
        if awaited.kind is not StreamKind.COLLECTIVE and wait.site.module is words.focus.module:
            return 4, f"it waits for {words.stream(awaited)}, not for {words.stream(first.stream)}"
    return None


def _stands_above(wait: Site, use: Site) -> bool:
    """Such a wait follows the use only as part of the next pass or call."""
    mine, theirs = wait.seen_from(use), use.seen_from(wait)
    return mine is not None and theirs is not None and mine.node.end <= theirs.node.start
