"""The steps between the two ends of a race, for `--timeline`."""

from __future__ import annotations

from streamlint.analysis.frames import Site
from streamlint.analysis.trace import ANY, HOST, Edge, Lane, LaneKind, Trace
from streamlint.diagnostics import HOST_LANE, Step
from streamlint.rules.shared.wording import shorten, stream_name

_MAX_WAITS = 6


def lane_title(lane: Lane) -> str:
    return HOST_LANE if lane is HOST else stream_name(lane).strip("`").removeprefix("the ")


def operation(lane: Lane, site: Site, text: str = "", *, racing: bool = True) -> Step:
    return Step("operation", lane_title(lane), text or shorten(site.text), site.span.line, racing=racing)


def missing_wait(waiter: Lane, awaited: Lane, site: Site) -> Step:
    return Step("missing-wait", lane_title(waiter), "no wait", site.span.line, lane_title(awaited))


def waits(trace: Trace, lanes: tuple[Lane, Lane], start: int, end: int) -> list[Step]:
    """The waits in a stretch of the trace that involve either lane."""
    recorded = {e.target: e.source for e in trace.events if isinstance(e, Edge) and e.target.kind is LaneKind.MARK}
    steps = []
    for edge in trace.events:
        if isinstance(edge, Edge) and start < edge.index < end and not edge.is_doubt and edge.target not in recorded:
            source = recorded.get(edge.source, edge.source)
            if source is not ANY and (source in lanes or edge.target in lanes):
                steps.append(
                    Step(
                        "wait",
                        lane_title(edge.target),
                        shorten(edge.site.text),
                        edge.site.span.line,
                        lane_title(source),
                    )
                )
    return list(dict.fromkeys(steps))[-_MAX_WAITS:]
