"""Before a hazard is reported, looks into the project calls that were passed over on the way: one may hold the wait."""

from __future__ import annotations

from bisect import insort
from typing import NamedTuple

from streamlint.analysis import calls
from streamlint.analysis.caller import Caller
from streamlint.analysis.hazards import Hazard, Race, Reuse
from streamlint.analysis.logic import TooComplexError
from streamlint.analysis.machine import Machine
from streamlint.analysis.program import Program
from streamlint.analysis.trace import ANY, HOST, Access, Birth, Edge, Origin, Skip, Trace
from streamlint.analysis.values import Class, Function, Partial
from streamlint.source import ir
from streamlint.source.text import SourceError

MAX_CALLS_PER_HAZARD = 8


class Summary(NamedTuple):
    blocks_host: bool
    """On every path, it waits for the current stream."""
    may_wait: bool
    touches_tensors: bool


class SecondLook:
    def __init__(self, program: Program) -> None:
        self.program = program
        self._summaries: dict[ir.Node, Summary] = {}

    def amend(self, trace: Trace, hazards: list[Hazard]) -> bool:
        """Adds to the trace what the calls near the hazards turn out to do. Returns whether that was anything."""
        skips = [event for event in trace.events if isinstance(event, Skip)]
        chosen: dict[Skip, None] = {}
        for hazard in hazards:
            if isinstance(hazard, (Race, Reuse)):
                start, end = _stretch(hazard)
                between = [skip for skip in skips if skip.index > start and skip.started < end]
                chosen.update(dict.fromkeys(between[:2] + between[2:][2 - MAX_CALLS_PER_HAZARD :]))
        changes = [self._amend_call(trace, skip) for skip in chosen]
        return any(changes)

    def _amend_call(self, trace: Trace, skip: Skip) -> bool:
        summary = self._summary(skip.function)
        if not summary.touches_tensors:
            trace.events[:] = [
                e for e in trace.events if not (isinstance(e, Access) and skip.started < e.index < skip.index)
            ]
            if skip.result is not None:
                skip.result.origin = Origin(Birth.STANDING, -1, skip.guard, [], None, skip.turn)
        sources = [ANY] if summary.may_wait else [lane for _, lane in skip.lanes] if summary.blocks_host else []
        for source in sources:
            for index in (skip.started, skip.index):
                insort(
                    trace.events,
                    Edge(index, skip.guard, skip.site, skip.turn, source, HOST, True),
                    key=lambda e: e.index,
                )
        return bool(sources) or not summary.touches_tensors

    def _summary(self, function: Function) -> Summary:
        if function.node not in self._summaries:
            try:
                self._summaries[function.node] = self._run(function)
            except (SourceError, TooComplexError):
                self._summaries[function.node] = Summary(blocks_host=False, may_wait=True, touches_tensors=True)
        return self._summaries[function.node]

    def _run(self, original: Function) -> Summary:
        m = Machine(self.program, thorough=True)
        caller = Caller(m)
        owner = original.owner and Class(original.owner.module, original.owner.node)
        function = Function(original.module, original.node, owner)
        instance = m.unknown()
        instance.cls = owner
        is_bound = owner is not None and "staticmethod" not in calls.decorator_names(m, function)
        caller.turn(function.name, lambda: caller.call(Partial(function, [instance] * is_bound)))
        edges = [event for event in m.trace.events if isinstance(event, Edge)]
        # A blocking call in some branch of a helper is chance, not design, so it counts only if it cannot be avoided.
        blocked = m.logic.any_of(edge.guard for edge in edges if edge.source is m.entry and edge.target is HOST)
        returned = m.completed
        return Summary(
            blocks_host=bool(blocked) and not m.logic.without(returned, blocked),
            may_wait=any(
                edge.source is ANY and not edge.is_doubt and not m.logic.without(returned, edge.guard) for edge in edges
            )
            or any(edge.source.is_side and not edge.is_doubt and not edge.source.entered for edge in edges),
            touches_tensors=bool(m.trace.allocations) or any(isinstance(e, (Access, Skip)) for e in m.trace.events),
        )


def _stretch(hazard: Race | Reuse) -> tuple[int, int]:
    if isinstance(hazard, Race):
        return hazard.first.index, hazard.second.index
    return hazard.use.index, (hazard.next_allocation or hazard.release).index
