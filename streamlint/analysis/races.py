"""Finds pairs of accesses that nothing orders."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from streamlint.analysis import regions
from streamlint.analysis.doubt import Doubt, is_computed, is_tensor
from streamlint.analysis.hazards import Futility, Race
from streamlint.analysis.logic import TRUE, Logic
from streamlint.analysis.ordering import Ordering
from streamlint.analysis.trace import (
    HOST,
    Access,
    Birth,
    Edge,
    EmptyWait,
    Lane,
    LaneKind,
    Origin,
    Place,
    Protect,
    Storage,
    Trace,
    Turn,
    Via,
)
from streamlint.source import ir

MAX_HISTORY = 24
MAX_RACES = 50


class RaceFinder:
    def __init__(self, trace: Trace, ordering: Ordering, doubt: Doubt) -> None:
        self.trace = trace
        self.ordering = ordering
        self.doubt = doubt
        self.logic = ordering.logic
        self.history: dict[Storage, list[Access]] = {}
        self.suspect_waits: dict[Turn, list[Edge | EmptyWait]] = defaultdict(list)
        self.recorded: dict[Storage, list[Protect]] = defaultdict(list)
        for event in trace.events:
            if isinstance(event, Protect):
                self.recorded[event.storage].append(event)
        self.symbolic = tuple(lane for lane in trace.lanes if lane.kind is LaneKind.SYMBOLIC)

    def find(self) -> Iterator[Race]:
        count = 0
        for event in self.trace.events:
            if isinstance(event, Edge):
                self.ordering.add(event)
                if not event.is_doubt and (
                    event.source is event.target or LaneKind.DEFAULT in (event.source.kind, event.target.kind)
                ):
                    self.suspect_waits[event.turn].append(event)
            elif isinstance(event, EmptyWait):
                self.suspect_waits[event.turn].append(event)
            elif isinstance(event, Access) and count < MAX_RACES:
                race = self._check(event)
                if race is not None:
                    count += 1
                    yield race
                    # Carry on as if the missing wait were there, so that one cause gives one report.
                    self.ordering.add(
                        Edge(event.index - 1, TRUE, event.site, event.turn, race.first.lane, event.lane, True)
                    )

    def _check(self, access: Access) -> Race | None:
        storage = access.storage
        history = self.history.get(storage)
        if history is None:
            history = self.history[storage] = _births(self.logic, storage, storage.origin)
        race = None
        if access.lane.kind is not LaneKind.COLLECTIVE and any(earlier.lane is not access.lane for earlier in history):
            # A stale read explains more than an overwritten one, so writes come first.
            candidates = sorted(history, key=lambda earlier: (not earlier.writes, -earlier.index))
            race = next(filter(None, (self._race(earlier, access) for earlier in candidates)), None)
        if race is None and access.lane.is_side and storage.origin.turn is not access.turn:
            race = self._race_with_unseen_writer(access)
        if access.lane is not HOST and access.via is not Via.HANDOFF:
            same = (access.lane, access.writes, access.region, access.guard)
            history[:] = [a for a in history[-MAX_HISTORY:] if (a.lane, a.writes, a.region, a.guard) != same]
            history.append(access)
        return race

    def _race(self, first: Access, second: Access) -> Race | None:
        if (
            first.lane is second.lane
            or first.site is second.site
            or not (first.writes or second.writes)
            or not self._may_conflict(first, second)
        ):
            return None
        is_presumed = (
            first.via is Via.BIRTH and first.storage.origin.birth is not Birth.COMPUTED and _is_presumed(first)
        )
        paths = self.doubt.directly(self.logic.both(first.guard, second.guard), first.turn, second.turn)
        if not paths or self.logic.is_vague(paths) or not self._is_unordered(first, second, paths, is_presumed):
            return None
        race = self._explained(Race(first, second), paths)
        if race.futility is None and not self._is_credible(first, second, is_presumed):
            return None
        caller_acts = first.turn is not second.turn or second.via is Via.CALLER or is_presumed
        if (
            caller_acts
            and race.futility is None
            and self.doubt.caller_may_order(first.lane, second.lane, first.turn, second.turn)
        ):
            return None
        return race

    def _may_conflict(self, first: Access, second: Access) -> bool:
        if self.ordering.may_be_same(first.lane, second.lane) or not regions.overlap(first.region, second.region):
            return False
        if any(self.doubt.is_idle_option(access.lane, access.turn) for access in (first, second)):
            return False
        if first.lane.kind is LaneKind.COLLECTIVE:
            launcher, user = first.site.frame, second.site.frame
            is_next_step = launcher is not user and launcher.function is user.function
            is_next_step |= first.turn is not second.turn and first.turn.name == second.turn.name
            return second.via not in (Via.COLLECTIVE, Via.HANDOFF, Via.CALLER) and not is_next_step
        if first.via is Via.UNRESOLVED_CALL:
            # Kernels that share an output write different parts of it, and a call on old data may run on the host.
            is_shared_output = first.writes and second.via is Via.UNRESOLVED_CALL and second.lane.is_side
            if is_shared_output or (
                first.storage.place is Place.UNKNOWN
                and first.storage.origin.birth is Birth.STANDING
                and not first.lane.is_side
            ):
                return False
        if second.via is Via.CALLER and not self.doubt.caller_expects_result(first.lane, second):
            return False
        if second.lane is HOST and first.storage.is_running_total and second.region and not second.writes:
            return False
        if second.lane is HOST and second.writes and first.turn.name != second.turn.name:
            # Where staging and uploading are separate methods, waiting between them is the caller's part.
            return False
        return not (first.storage.place is Place.UNKNOWN and first.storage.may_be_host)

    def _is_unordered(self, first: Access, second: Access, paths: int, is_presumed: bool) -> bool:
        sources: tuple[Lane, ...] = (first.lane,)
        if is_presumed:
            # The caller may have been running on any stream that it names.
            sources += tuple(lane for lane in self.symbolic if not self.ordering.may_be_same(lane, second.lane))
        # A call that was given no tensor may have looked up an old one, which any earlier wait covers.
        turn, launched = (None, first.turn.start) if is_presumed else (first.turn, first.index)
        if first.via is Via.BIRTH and first.storage.origin.birth is Birth.EMPTY:
            # Only earlier work of its stream can still be using a fresh block.
            launched = max(self.doubt.last_launch(first.lane, first.index), first.turn.start)
        return self.doubt.is_unordered(
            paths,
            self.ordering.ordered(
                sources, launched, turn, second.lane, second.index, paths, exact=bool(self.trace.two_valued)
            ),
        )

    def _is_credible(self, first: Access, second: Access, is_presumed: bool) -> bool:
        """Plain operations on both ends speak for themselves. With less, a fork or a join has to be missing whole."""
        storage, doubt = first.storage, self.doubt
        is_result = first.via is Via.BIRTH and storage.origin.birth is Birth.RETURNED
        if not is_tensor(storage) or (is_result and storage.is_attribute and first.lane is self.ordering.entry):
            return False
        if is_presumed and _spans_devices(second):
            return False
        forgotten = self.logic.abstractions(first.guard), self.logic.abstractions(second.guard)
        if first.lane.is_side and forgotten[0] - forgotten[1] and forgotten[1] - forgotten[0]:
            # Each end rests on a condition that was simplified away, and the two may exclude each other.
            return False
        if self.trace.is_small or first.library or second.library:
            return not (is_presumed and first.lane.is_side)
        if doubt.tries_to_order(first, second.lane, second.index, second.turn):
            return False
        may_exclude = forgotten[1] - forgotten[0]
        if may_exclude and not is_presumed and not (second.lane.is_side and doubt.lacks_fork(second)):
            return False
        if _share_block(first, second):
            return False
        if is_presumed:
            is_part_of_result = is_result and (storage.container is not None or not storage.is_tensor)
            return (
                not first.lane.is_side
                and not is_part_of_result
                and (not second.lane.is_side or doubt.lacks_fork(second))
            )
        if first.turn is not second.turn and not doubt.knows_protocol(first.turn, second.turn):
            return False
        if self.trace.module not in (first.site.module, second.site.module) and not is_result:
            return False
        if not is_result and Via.UNRESOLVED_CALL not in (first.via, second.via):
            return True
        if first.via is second.via is Via.UNRESOLVED_CALL:
            return False
        if first.lane.is_side and first.writes:
            return doubt.lacks_join(first, second)
        if second.lane.is_side and first.writes:
            is_part_of_result = is_result and storage.container is not None and not storage.is_tensor
            return not is_part_of_result and (doubt.lacks_fork(second) or doubt.forks_too_early(first, second))
        return first.site.module is second.site.module and second.via is not Via.UNRESOLVED_CALL

    def _race_with_unseen_writer(self, access: Access) -> Race | None:
        """Long-lived data is usually at rest. It is not if the author tried to wait for it, or records it, or computes
        on it between a missing fork and a join."""
        storage, turn, doubt = access.storage, access.turn, self.doubt
        if storage.place is Place.HOST or any(lane.is_side for _, lane in storage.origin.lanes):
            return None
        is_lent = any(p.turn is turn and p.lane is access.lane for p in self.recorded.get(storage, ()))
        is_input = storage.is_tested_as_tensor and access.via is Via.UNRESOLVED_CALL and not self.trace.is_small
        is_unforked = (is_lent or is_input) and bool(doubt.joins(access)) and doubt.lacks_fork(access)
        if not (self.suspect_waits[turn] or is_unforked) or not is_tensor(storage):
            return None
        origin = Origin(Birth.STANDING, turn.start, turn.guard, [(TRUE, self.ordering.entry)], access.site, turn)
        first = _births(self.logic, storage, origin, is_wanted=True)[0]
        if self.ordering.may_be_same(first.lane, access.lane):
            return None
        if not self._is_unordered(first, access, access.guard, is_presumed=True):
            return None
        race = self._explained(Race(first, access), access.guard)
        return race if race.futility is not None or is_unforked else None

    def _explained(self, race: Race, paths: int) -> Race:
        """Finds the wait that was meant to order the two, if there is one."""
        first, second = race.first, race.second
        for wait in self.suspect_waits[second.turn]:
            if not self.logic.both(wait.guard, paths):
                continue
            if isinstance(wait, EmptyWait):
                if wait.target is second.lane and any(
                    m.source is first.lane and m.turn is wait.turn and m.index < second.index for m in wait.marks
                ):
                    race.futile_wait, race.futility = wait, Futility.NOT_YET_RECORDED
            elif wait.index < first.index:
                continue
            elif wait.source is wait.target:
                if wait.source.is_side and wait.source in (first.lane, second.lane):
                    race.futile_wait, race.futility = wait, Futility.ON_ITSELF
            elif (
                self.ordering.canonical(wait.source) is wait.source
                and self.ordering.canonical(wait.target) is wait.target
            ):
                ends = (wait.source.kind, wait.target), (wait.source, wait.target.kind)
                is_fork = ends[0] == (LaneKind.DEFAULT, second.lane) and first.lane is self.ordering.entry
                is_join = ends[1] == (first.lane, LaneKind.DEFAULT) and second.lane is self.ordering.entry
                if is_fork or is_join:
                    race.futile_wait, race.futility = wait, Futility.DEFAULT_STREAM
        return race


def _spans_devices(access: Access) -> bool:
    """One `with` that enters two streams sets those of two devices, and the caller's is one of them."""
    opener = access.block.site.seen_from(access.site) if access.block else None
    if opener is None or not isinstance(opener.statement, ir.With):
        return False
    return sum("stream" in opener._replace(node=item).text for item, _ in opener.statement.items) > 1


def _share_block(first: Access, second: Access) -> bool:
    """Whether both are in one `with` statement, whose stream alternates: such code has a scheme of its own."""
    block = second.block or first.block
    statement = block.site.statement if block else None
    if block is None or not isinstance(statement, ir.With):
        return False
    return all(
        any(
            s.module is block.site.module and statement.start < s.node.start < statement.end
            for s in access.site.outward()
        )
        for access in (first, second)
    ) and (first.block is None or second.block is None or first.block.site.position == second.block.site.position)


def _is_presumed(birth: Access) -> bool:
    origin = birth.storage.origin
    return origin.birth is Birth.GIVEN or (origin.birth is Birth.RETURNED and not is_computed(origin))


def _births(logic: Logic, storage: Storage, origin: Origin, *, is_wanted: bool = False) -> list[Access]:
    """The write that made a tensor. A fresh `empty()` counts: its block may still be in use on that stream."""
    if origin.site is None or storage.place is Place.HOST or (origin.birth is Birth.STANDING and not is_wanted):
        return []
    return [
        Access(
            origin.index,
            logic.both(origin.guard, guard),
            origin.site,
            origin.turn,
            lane,
            storage,
            (),
            True,
            Via.BIRTH,
            origin.block,
            None,
        )
        for guard, lane in origin.lanes
        if origin.birth is not Birth.EMPTY or lane.kind is not LaneKind.SYMBOLIC
    ]
