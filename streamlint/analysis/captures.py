"""Finds streams that are forked during graph capture and not joined before it ends."""

from __future__ import annotations

from collections.abc import Iterator

from streamlint.analysis.doubt import Doubt
from streamlint.analysis.hazards import Fault, StateHazard
from streamlint.analysis.ordering import Ordering
from streamlint.analysis.trace import Access, Edge, Trace


def unjoined_forks(trace: Trace, ordering: Ordering, doubt: Doubt) -> Iterator[StateHazard]:
    logic = ordering.logic
    for capture in trace.captures:
        start, end = capture.start, capture.end
        if end is None:
            continue
        inside = [event for event in trace.events if start.index < event.index < end.index]
        forks = [e for e in inside if isinstance(e, Edge) and not e.is_doubt and e.target.is_side and e.target.entered]
        for guard, origin in capture.lanes:
            for fork in forks:
                lane = fork.target
                paths = logic.both(logic.both(guard, fork.guard), end.guard)
                paths = logic.both(paths, ordering.ordered((origin,), start.index, start.turn, lane, fork.index + 1))
                if not paths or ordering.may_be_same(lane, origin):
                    continue
                work = [
                    e.index for e in inside if isinstance(e, Access) and e.lane is lane and logic.both(e.guard, paths)
                ]
                joined = ordering.ordered((lane,), max([fork.index, *work]), fork.turn, origin, end.index, paths)
                if doubt.is_unordered(paths, joined):
                    yield StateHazard(Fault.UNJOINED_FORK, fork.site, fork.turn, start.site, lane, detail=end.site)
