"""Picks from a trace the two ends of a hand-off, and the waits that carry its order."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Race, Reuse
from streamlint.analysis.domain.trace import (
    HOST,
    Access,
    Birth,
    Edge,
    EmptyWait,
    Event,
    Protect,
    Stream,
    StreamKind,
    Via,
    Wait,
)
from streamlint.analysis.domain.verdicts import Reason
from streamlint.diagnostics import Label, Moment, MomentRole
from streamlint.rules.shared import wording
from streamlint.rules.shared.audit.lanes import Lanes

_Timed = tuple[int, Moment]
_GIVING_UP = (Reason.BUDGET, Reason.TANGLED_PATHS)
_FROM_OUTSIDE = (Birth.GIVEN, Birth.STANDING)


def streams_of(hazard: Race | Reuse) -> tuple[Stream, Stream]:
    """The stream whose work has to end first, and the one that has to wait for it."""
    if isinstance(hazard, Race):
        return hazard.first.stream, hazard.second.stream
    return hazard.use.stream, hazard.owner


class Moments:
    def __init__(self, hazard: Race | Reuse, lanes: Lanes) -> None:
        self._hazard = hazard
        self._lanes = lanes
        self._events = hazard.entry.trace.events

    def all(self, *, with_guards: bool) -> tuple[Moment, ...]:
        timed = sorted([*self._ends(), *(self._guards() if with_guards else ())], key=lambda each: each[0])
        return tuple(dict.fromkeys(moment for _, moment in timed))

    def _ends(self) -> Iterator[_Timed]:
        hazard = self._hazard
        if isinstance(hazard, Race):
            yield self._access("producer", hazard.first)
            yield self._access("consumer", hazard.second)
            return
        allocation, release, owner = hazard.allocation, hazard.release, hazard.owner
        is_presumed = allocation.site is None or allocation.birth in _FROM_OUTSIDE
        message = f"{'taken to be ' * is_presumed}allocated on {self._lanes.phrase(owner)}"
        made = self._end("producer", allocation.site or hazard.use.site, message, owner, is_presumed)
        yield min(allocation.index, hazard.use.index), made
        yield self._access("consumer", hazard.use)
        if not release.by_caller and release.site.node.end:
            yield release.index, self._end("release", release.site, "freed", owner, False)

    def _access(self, role: MomentRole, access: Access) -> _Timed:
        origin, where = access.storage.origin, self._lanes.phrase(access.stream)
        is_old = access.via is Via.BIRTH and (access.site is not origin.site or origin.birth in _FROM_OUTSIDE)
        is_presumed = is_old or access.via is Via.CALLER
        verb = "written" if access.writes else "read"
        if access.via is Via.BIRTH and origin.birth is Birth.EMPTY:
            verb = "allocated"
        message = f"{verb} {'by' if access.stream is HOST else 'on'} {where}"
        if is_presumed:
            message = f"taken to be {message} {'before' if is_old else 'after'} the call"
        return access.index, self._end(role, access.site, message, access.stream, is_presumed)

    def _end(self, role: MomentRole, site: Site, message: str, stream: Stream, is_presumed: bool) -> Moment:
        is_in_view = bool(self._lanes.shown(site).node.end)
        site = self._lanes.shown(site if is_in_view else self._hazard.place)
        moment = self._moment(role, site, message, stream)
        return replace(moment, span=wording.first_line_of(site), is_presumed=is_presumed or not is_in_view)

    def _guards(self) -> Iterator[_Timed]:
        hazard = self._hazard
        order = hazard.order
        role: MomentRole = "guard" if order.holds else "possible-guard"
        # Where the analysis gave up, any statement may stand in for the guard.
        if isinstance(order.guard, Edge) and (order.guard.is_written or order.doubt not in _GIVING_UP):
            for edge in self._chain(order.guard):
                yield from self._wait(role, edge)
        elif isinstance(order.guard, Protect):
            yield self._protection(role, order.guard)
        if isinstance(hazard, Reuse) and hazard.misplaced and not order.holds:
            yield self._protection("futile-guard", hazard.misplaced)
        elif isinstance(hazard, Race) and hazard.futile_wait:
            yield from self._wait("futile-guard", hazard.futile_wait)

    def _chain(self, last: Edge) -> list[Edge]:
        """The waits through which the earlier end's work reaches `last`; only that one, if no way is plain."""
        hazard = self._hazard
        start = hazard.first if isinstance(hazard, Race) else hazard.use
        ways: dict[Stream, list[Edge]] = {start.stream: []}
        for edge in self._events:
            is_between = start.index <= edge.index < last.index
            if is_between and isinstance(edge, Edge) and edge.doubt is None and edge.source in ways:
                ways.setdefault(edge.target, [*ways[edge.source], edge])
        way = [*ways.get(last.source, ()), last]
        return [edge for edge in way if edge.target.kind is not StreamKind.MARK]

    def _wait(self, role: MomentRole, wait: Edge | EmptyWait) -> Iterator[_Timed]:
        lanes = self._lanes
        if isinstance(wait, EmptyWait):
            recordings = wait.marks[:1]
        else:
            recordings = [e for e in self._events if isinstance(e, Edge) and e.target is wait.source][:1]
            recordings *= wait.source.kind is StreamKind.MARK
        for recording in filter(self._is_in_view, recordings):
            if recording.source.kind is not StreamKind.COLLECTIVE:
                message = f"records an event on {lanes.phrase(recording.source)}"
                yield recording.index, self._moment("event", recording.site, message, recording.source)
        if not self._is_in_view(wait):
            return
        named = next((each.source for each in (*recordings, wait) if isinstance(each, Edge)), None)
        is_vague = named is None or named.kind in (StreamKind.ANY, StreamKind.PAST, StreamKind.MARK)
        awaited = streams_of(self._hazard)[0] if named is None or is_vague else named
        if isinstance(wait, Edge) and wait.doubt is not None:
            message = f"may make {lanes.phrase(wait.target)} wait for {lanes.phrase(awaited)}"
        else:
            message = f"makes {lanes.phrase(wait.target)} wait for {lanes.phrase(named or awaited)}"
        is_incidental = isinstance(wait, Edge) and wait.kind is not Wait.WRITTEN
        moment = self._moment(role, wait.site, message + ", as a side effect" * is_incidental, wait.target)
        yield wait.index, replace(moment, awaited_lane=lanes.title(awaited), is_incidental=is_incidental)

    def _protection(self, role: MomentRole, event: Protect) -> _Timed:
        message = f"keeps the memory from reuse until {self._lanes.phrase(event.stream)} is done with it"
        return event.index, self._moment(role, event.site, message, event.stream)

    def _is_in_view(self, event: Event) -> bool:
        return bool(self._lanes.shown(event.site).node.end)

    def _moment(self, role: MomentRole, site: Site, message: str, stream: Stream) -> Moment:
        lanes = self._lanes
        site = lanes.shown(site)
        path, code = site.module.source.path, lanes.code(site)
        return Moment(role, path, site.span, site.frame.name, code, message, lanes.title(stream), call=self._call(site))

    def _call(self, site: Site) -> Label | None:
        outer = site.seen_from(self._hazard.place)
        if outer is None or outer.frame is site.frame or not outer.node.end:
            return None
        return wording.label(outer, f"calls `{site.frame.name}`", "call")
