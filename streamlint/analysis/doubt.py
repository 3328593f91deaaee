"""When the evidence is enough to speak. Where a wait may have happened, the answer is no."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

from streamlint.analysis.logic import FALSE, Guard, Logic
from streamlint.analysis.trace import (
    ANY,
    HOST,
    Access,
    Birth,
    Edge,
    Lane,
    LaneKind,
    Origin,
    Place,
    Storage,
    Trace,
    Turn,
)
from streamlint.models import python

_MAX_ANCESTORS = 24
Link = tuple[str, str]
"""(the lane waited for, the lane that waits), by label."""


def label(lane: Lane) -> str:
    """A name for a lane that is the same in the traces of different entry points."""
    if lane.kind in (LaneKind.ENTRY, LaneKind.DEFAULT):
        return "<entry>"
    return lane.name.rpartition(".")[2] if lane.is_side else f"<{lane.kind.name}>"


def is_tensor(storage: Storage) -> bool:
    """Whether anything in the whole trace shows that a value is a tensor on a device."""
    if storage.place is Place.UNKNOWN and storage.may_be_host:
        return False
    pending, seen = [storage], {storage}
    while pending and len(seen) < _MAX_ANCESTORS:
        value = pending.pop()
        if value.place is Place.UNKNOWN and value.may_be_host:
            continue
        if value.is_tensor or value.is_tested_as_tensor:
            return True
        if not value.is_attribute and value.origin.birth in (Birth.COMPUTED, Birth.RETURNED):
            pending += (source for source in value.origin.sources if source not in seen)
            seen.update(value.origin.sources)
    return False


def is_computed(origin: Origin) -> bool:
    """Whether a call out of view was given a tensor, and so presumably made its result."""
    return any(map(is_tensor, origin.sources))


class Doubt:
    def __init__(self, logic: Logic, trace: Trace) -> None:
        self.logic = logic
        self.trace = trace
        self._direct: dict[tuple[Guard, Turn, Turn], Guard] = {}
        self.elsewhere: set[Link] = set()
        """The bare waits of the file's other entry points."""

    def directly(self, paths: Guard, first: Turn, second: Turn) -> Guard:
        """Of some paths, those on which the caller makes no other call between two, if there are any."""
        if first is second:
            return paths
        key = paths, first, second
        if key not in self._direct:
            for turn in self.trace.turns:
                if turn.is_optional and first.start < turn.start < second.start:
                    paths = self.logic.without(paths, turn.guard) or paths
            self._direct[key] = paths
        return self._direct[key]

    def is_unordered(self, paths: Guard, ordered: Guard) -> bool:
        logic = self.logic
        if logic.is_vague(paths) or (logic.both(paths, ordered) and not self.trace.two_valued):
            return False
        for unfinished in dict.fromkeys(self.trace.cut_short):
            paths = logic.without(paths, unfinished)
        if not paths:
            return False
        ordered = logic.both(paths, ordered)
        if ordered == FALSE:
            return True
        for atom in dict.fromkeys(self.trace.two_valued):
            for side in (atom, atom ^ 1):
                if logic.both(paths, side) and not logic.both(ordered, side):
                    return True
        return False

    def caller_may_order(self, source: Lane, target: Lane, *callees: Turn) -> bool:
        """Whether some other method exists just to make this wait, so that the caller can be expected to call it."""
        names = {turn.name for turn in callees}
        links = self.elsewhere.union(*(links for name, links in self.bare_waits.items() if name not in names))
        sources, targets = {label(source), label(ANY)}, {label(target), label(HOST)}
        return any(waited in sources and waiter in targets for waited, waiter in links)

    @cached_property
    def bare_waits(self) -> dict[str, set[Link]]:
        """For each call, its waits that concern no work of its own."""
        launches: dict[tuple[Turn, Lane], list[int]] = defaultdict(list)
        for event in self.trace.events:
            if isinstance(event, Access):
                launches[event.turn, event.lane].append(event.index)
        for storage in self.trace.allocations:
            for _, lane in storage.origin.lanes:
                launches[storage.origin.turn, lane].append(storage.origin.index)
        recorded: dict[Lane, list[Edge]] = defaultdict(list)
        found: dict[str, set[Link]] = defaultdict(set)
        for edge in self.trace.events:
            if not isinstance(edge, Edge) or python.LIKE_SHUTDOWN.search(edge.turn.name) or edge.turn.is_setup:
                continue
            if edge.target.kind is LaneKind.MARK:
                recorded[edge.target].append(edge)
            elif not edge.is_doubt or edge.source.kind is LaneKind.PAST:
                sources = [mark.source for mark in recorded.get(edge.source, ())] or [edge.source]
                for source in sources:
                    is_older = any(mark.turn is not edge.turn for mark in recorded.get(edge.source, ()))
                    if edge.target.is_side and not source.is_side:
                        is_bare = not launches[edge.turn, edge.target]
                    else:
                        is_bare = is_older or all(index > edge.index for index in launches[edge.turn, source])
                    if is_bare:
                        found[edge.turn.name].add(
                            (label(ANY if source.kind is LaneKind.PAST else source), label(edge.target))
                        )
        return found
