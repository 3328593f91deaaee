"""When the evidence is enough to speak. Where a wait may have happened, the answer is no."""

from __future__ import annotations

from bisect import bisect_left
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
_MAX_WAIT_DEPTH = 3
Link = tuple[str, str]
"""(the lane waited for, the lane that waits), by label."""


def label(lane: Lane) -> str:
    """A name for a lane that is the same in the traces of different entry points."""
    if lane.kind in (LaneKind.ENTRY, LaneKind.DEFAULT):
        return "<entry>"
    if not lane.is_side:
        return f"<{lane.kind.name}>"
    name = lane.path[-1] if lane.path[:1] == ("self",) and isinstance(lane.path[-1], str) else lane.name
    return name.rpartition(".")[2].removesuffix("_ctx").removesuffix("_context")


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
    def __init__(
        self, logic: Logic, trace: Trace, waiting_functions: list[tuple[str, frozenset[str]]] | None = None
    ) -> None:
        self.logic = logic
        self.trace = trace
        self.waiting_functions = waiting_functions or []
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
        if target.is_side and not source.is_side:
            # Nobody calls a general synchronise just to get a side stream started.
            sources, targets = {label(source)}, {label(target)}
        return any(waited in sources and waiter in targets for waited, waiter in links)

    def caller_expects_result(self, lane: Lane, handover: Access) -> bool:
        """Whether a caller would take what it is handed to be ready, though `lane` made it."""
        opener = handover.storage.origin.block
        block = opener.site.statement if opener and opener.site.frame is handover.site.frame else None
        is_inside_block = block is not None and block.start < handover.site.node.start < block.end
        if (
            (lane.is_argument and (handover.turn, lane) not in self._joins)
            or self.is_joined_in_text(lane, handover.turn)
            or (is_inside_block and (handover.turn, lane) not in self._forks)
        ):
            return False
        return (
            lane.kind is LaneKind.CREATED
            or handover.turn.name in python.PROTOCOL_METHODS
            or (handover.turn, lane) in self._forks | self._joins
        )

    def is_joined_in_text(self, lane: Lane | None, turn: Turn) -> bool:
        """Whether another function of the file waits, launches nothing on a stream, and mentions this one (or any)."""
        steps = [] if lane is None else [*lane.path, label(lane)]
        names = {step.rpartition(".")[2] for step in steps if isinstance(step, str)} - {"self", ""}
        names = names - {"stream"} or names
        return any(name != turn.name and (lane is None or names & words) for name, words in self.waiting_functions)

    def joins(self, access: Access) -> list[Edge]:
        """The waits of the caller's stream or the host for the access's stream, in the same call."""
        waits = self._waits[access.turn]
        return [
            e
            for e in waits
            if (e.source is access.lane or (access.lane.is_guess and label(e.source) == label(access.lane)))
            and not e.target.is_side
            and e.target.kind is not LaneKind.MARK
        ]

    def lacks_fork(self, access: Access) -> bool:
        """Whether a side stream starts work with no wait at all, though starting it is this code's job."""
        lane, block = access.lane, access.block
        if self.trace.is_small:
            return True
        waits = (e for e in self._waits[access.turn] if e.target is lane and e.source is not lane)
        if block is None or lane.is_optional or any(edge.index < access.index for edge in waits):
            return False
        function = block.site.frame.function
        text = block.site.module.source.text
        before_block = text[function.node.start if function else 0 : block.site.node.start]
        if f"{label(lane)}.wait_" in before_block or f"{lane.name}.wait_" in before_block:
            return False
        joins = self.joins(access)
        if any(edge.site.frame is block.site.frame for edge in joins):
            return True
        is_own = lane.kind is LaneKind.CREATED or (lane.path[:1] == ("self",) and f".{label(lane)} = " in text)
        return (is_own or bool(joins)) and not lane.is_guess and label(lane) not in self.trace.forked_in_text

    def forks_too_early(self, first: Access, second: Access) -> bool:
        """Whether one function forks, then computes, then uses the result on the side stream."""
        is_direct = second.block is not None and second.block.site.frame is first.site.frame
        return is_direct and first.storage.container is None and first.storage.is_tensor and bool(self.joins(second))

    def lacks_join(self, first: Access, second: Access) -> bool:
        """Whether a stream is forked for some work, and its result used with no wait for it since."""
        waits = self._waits[first.turn] + (self._waits[second.turn] if second.turn is not first.turn else [])
        is_joined = any(edge.source is first.lane and first.index < edge.index < second.index for edge in waits)
        return not is_joined and (first.turn, first.lane) in self._forks

    def tries_to_order(self, first: Access, target: Lane, before: int, turn: Turn) -> bool:
        """Whether there is a fitting wait on any path at all. In a large file, conditions that look unrelated often
        are not."""
        if self.trace.is_small or self.trace.two_valued:
            return False
        carriers = {first.lane}
        for edge in self._waits[first.turn] + (self._waits[turn] if turn is not first.turn else []):
            is_carried = edge.source in carriers or (edge.turn is not first.turn and not edge.source.is_side)
            if first.index < edge.index < before and is_carried and edge.source is not edge.target:
                if edge.target is target or (edge.target is HOST and edge.turn is not first.turn):
                    return True
                carriers.add(edge.target)
        return False

    def knows_protocol(self, first: Turn, second: Turn) -> bool:
        """Whether a caller can be expected to make the two calls with nothing in between."""
        return (
            self.trace.is_small
            or self.trace.has_small_class
            or {first.name, second.name} <= python.PROTOCOL_METHODS | {"__init__"}
        )

    @cached_property
    def _waits(self) -> dict[Turn, list[Edge]]:
        found = defaultdict(list)
        for event in self.trace.events:
            if isinstance(event, Edge) and (not event.is_doubt or event.source.kind is LaneKind.PAST):
                found[event.turn].append(event)
        return found

    def is_idle_option(self, lane: Lane, turn: Turn) -> bool:
        """An optional stream argument that nothing waits for, or on, is meant to be the current stream."""
        return lane.is_optional and (turn, lane) not in self._forks and (turn, lane) not in self._joins

    def last_launch(self, lane: Lane, before: int) -> int:
        work = self._launches.get(lane, [])
        position = bisect_left(work, before, key=lambda launch: launch[0])
        return work[position - 1][0] if position else 0

    @cached_property
    def _launches(self) -> dict[Lane, list[tuple[int, Turn]]]:
        found = defaultdict(list)
        for event in self.trace.events:
            if isinstance(event, Access):
                found[event.lane].append((event.index, event.turn))
        for origin in (storage.origin for storage in self.trace.allocations):
            for _, lane in origin.lanes if origin.birth is not Birth.EMPTY else ():
                found[lane].append((origin.index, origin.turn))
        return {lane: sorted(work, key=lambda launch: launch[0]) for lane, work in found.items()}

    @cached_property
    def _joins(self) -> set[tuple[Turn, Lane]]:
        return {(e.turn, e.source) for e in self.trace.events if isinstance(e, Edge) and not e.is_doubt}

    @cached_property
    def _forks(self) -> set[tuple[Turn, Lane]]:
        return {(e.turn, e.target) for e in self.trace.events if isinstance(e, Edge) and not e.is_doubt}

    @cached_property
    def bare_waits(self) -> dict[str, set[Link]]:
        """For each call, its waits that concern no work of its own."""
        launches: dict[tuple[Turn, Lane], list[int]] = defaultdict(list)
        for lane, work in self._launches.items():
            for index, turn in work:
                launches[turn, lane].append(index)
        recorded: dict[Lane, list[Edge]] = defaultdict(list)
        found: dict[str, set[Link]] = defaultdict(set)
        for edge in self.trace.events:
            if not isinstance(edge, Edge) or python.LIKE_SHUTDOWN.search(edge.turn.name) or edge.turn.is_setup:
                continue
            if edge.target.kind is LaneKind.MARK:
                recorded[edge.target].append(edge)
            elif (not edge.is_doubt or edge.source.kind is LaneKind.PAST) and edge.site.frame.depth <= _MAX_WAIT_DEPTH:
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
