"""Happens-before over a trace's waits, path by path."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Hashable, Iterable

from streamlint.analysis.logic import FALSE, TRUE, Guard, Logic
from streamlint.analysis.trace import ANY, HOST, PAST, Edge, Lane, LaneKind, Turn
from streamlint.models import streams

_ANY_ITEM = ("[]", "*")


class _Spread:
    """Who has seen the work launched on some lanes up to one point, and from when."""

    __slots__ = ("history", "position", "seen")

    def __init__(self, lanes: Iterable[Lane], position: int, paths: Guard) -> None:
        self.position = position
        self.seen = dict.fromkeys(lanes, paths)
        self.history = {lane: [(-1, paths)] for lane in self.seen}


class Ordering:
    """Edges are added in program order. Questions may be asked at any time, about what has been added."""

    def __init__(self, logic: Logic, entry: Lane, lanes: list[Lane], *, default_is_entry: bool = True) -> None:
        self.logic = logic
        self.entry = entry
        self._default_is_entry = default_is_entry
        self._lanes = lanes
        self._edges: list[Edge] = []
        self._indices: list[int] = []
        self._spreads: dict[Hashable, _Spread] = {}
        self._aliases: dict[Lane, tuple[Lane, ...]] = {}

    def canonical(self, lane: Lane) -> Lane:
        return self.entry if lane.kind is LaneKind.DEFAULT and self._default_is_entry else lane

    def may_be(self, lane: Lane) -> tuple[Lane, ...]:
        """The lane, and the lanes with work on them that may be the very same stream."""
        found = self._aliases.get(lane)
        if found is None:
            others = [self.entry, *(other for other in self._lanes if other.entered)] if lane.is_side else []
            found = self._aliases[lane] = (
                self.canonical(lane),
                *(other for other in others if _may_alias(lane, other)),
            )
        return found

    def may_be_same(self, a: Lane, b: Lane) -> bool:
        return self.canonical(a) in self.may_be(b) or self.canonical(b) in self.may_be(a)

    def add(self, edge: Edge) -> None:
        self._edges.append(edge)
        self._indices.append(edge.index)

    def ordered(
        self,
        sources: tuple[Lane, ...],
        launched: int,
        turn: Turn | None,
        target: Lane,
        before: int,
        paths: Guard = TRUE,
        *,
        exact: bool = True,
    ) -> Guard:
        """The paths on which work launched on `sources` has finished when `target` starts work launched at `before`.

        `turn` is the call that launched it, or None if it was the caller. Only `paths` are looked at.
        Unless `exact`, the first ordered ones found will do.
        """
        start = bisect_left(self._indices, launched)
        spread = self._spreads.get((sources, start, turn, paths))
        if spread is None:
            spread = self._spreads[sources, start, turn, paths] = _Spread(map(self.canonical, sources), start, paths)
        target = self.canonical(target)
        logic, seen, edges = self.logic, spread.seen, self._edges
        known = self._known(spread, target, before)
        while (
            spread.position < len(edges)
            and edges[spread.position].index < before
            and (known != paths if exact else not known)
        ):
            edge = edges[spread.position]
            spread.position += 1
            if edge.source is ANY or (edge.source is PAST and edge.turn is not turn):
                carried = logic.both(edge.guard, paths)
            else:
                carried = logic.both(
                    edge.guard, logic.any_of(seen.get(lane, FALSE) for lane in self.may_be(edge.source))
                )
            for lane in self.may_be(edge.target) if carried else ():
                widened = logic.either(seen.get(lane, FALSE), carried)
                if widened != seen.get(lane, FALSE):
                    seen[lane] = widened
                    spread.history.setdefault(lane, []).append((edge.index, widened))
                    if lane is target or lane is HOST:
                        known = logic.either(known, widened)
        return known

    def _known(self, spread: _Spread, target: Lane, before: int) -> Guard:
        # What the host has seen is over before anything that it launches later.
        known = FALSE
        for lane in (target, HOST):
            history = spread.history.get(lane, [])
            position = bisect_left(history, (before, FALSE))
            known = self.logic.either(known, history[position - 1][1]) if position else known
        return known


def _may_alias(a: Lane, b: Lane) -> bool:
    if a is b or LaneKind.SYMBOLIC not in (a.kind, b.kind):
        return False
    if a.kind is not LaneKind.SYMBOLIC:
        return _ANY_ITEM in b.path
    if b.kind is LaneKind.ENTRY:
        name = next((step for step in reversed(a.path) if isinstance(step, str)), "")
        return not a.entered or bool(streams.LIKE_THE_CALLERS_STREAM.search(name))
    if b.kind is LaneKind.CREATED:
        return not a.entered or _ANY_ITEM in a.path
    if a.is_guess or b.is_guess:
        return True
    # Two attributes of one object, or two parameters of one function, are two streams.
    differences = [at for at, (x, y) in enumerate(zip(a.path, b.path, strict=False)) if x != y]
    return not differences or differences[0] == 0 or _ANY_ITEM in (a.path[differences[0]], b.path[differences[0]])
