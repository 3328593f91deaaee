"""Turns the evidence on a hand-off into its verdict. Nothing else drops a finding, and each silence has a named reason.

A fault needs two streams that are known to differ, memory that both ends touch, nothing between them that may wait,
and a caller that can get there. Where one end is only presumed, the rest of the project has to bear it out.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterator
from typing import NamedTuple, Protocol

from streamlint.analysis.checks.activity import Activity, is_computed, is_tensor
from streamlint.analysis.checks.ordering import Launch, Ordering
from streamlint.analysis.domain import regions
from streamlint.analysis.domain.hazards import Basis, Futility, HandOff, Race, Reuse, with_statement
from streamlint.analysis.domain.summary import Certainty, Summary, end_of
from streamlint.analysis.domain.trace import (
    HOST,
    WORKER,
    Access,
    Birth,
    EntryCall,
    Place,
    Protect,
    Skip,
    Stream,
    StreamKind,
    Via,
)
from streamlint.analysis.domain.verdicts import Reason, Verdict
from streamlint.models import hints, python
from streamlint.project.definitions import Definition
from streamlint.source import ir

_MAX_SUMMARIES = 16
_SUMMARY_DEPTH = 2
_NOT_PLAIN = (Via.OPAQUE_CALL, Via.KERNEL)


class Waits(NamedTuple):
    """What other functions of the project do to make one stream wait for another."""

    exist: bool
    stand_alone: bool
    """One of them waits for work that it has not launched itself, so a caller may use it in between."""
    is_complete: bool
    """False if more functions name the stream than were read."""
    name_both: bool = False
    """One of them is certainly between these two streams."""


class Surroundings(Protocol):
    def waits(self, source: Stream, target: Stream, entry_calls: Collection[EntryCall]) -> Waits:
        """Leaves out the functions that `entry_calls` call."""

    def summary(self, definition: Definition) -> Summary: ...

    def namesakes(self, name: str) -> list[Definition]:
        """The project's few methods that a call on an object of unknown class may mean."""

    def ignores_events(self, entry_call: EntryCall) -> bool:
        """Whether the project calls it, and no other function uses the events that it stores."""

    def is_called(self, definition: Definition) -> bool: ...


class Policy:
    """For the hazards of one trace."""

    def __init__(self, activity: Activity, ordering: Ordering, surroundings: Surroundings) -> None:
        self._activity = activity
        self._ordering = ordering
        self._identity = ordering.identity
        self._logic = ordering.logic
        self._around = surroundings

    def callers_may_tell(self, hazard: Race | Reuse) -> bool:
        """Whether running the function under its callers can change the verdict."""
        if hazard.order.holds or (
            isinstance(hazard, Reuse) and hazard.misplaced and hazard.basis is Basis.LEFT_PENDING
        ):
            return False
        if isinstance(hazard, Race) and hazard.futility is Futility.IDLE_STREAM:
            return False
        if {stream.kind for stream in _streams_of(hazard)} == {StreamKind.ENTRY, StreamKind.DEFAULT}:
            # The code knows of other streams, so it has to be right whichever one its caller is on.
            return False
        if (isinstance(hazard, Reuse) and hazard.next_allocation is None) or _is_safe_on_default(hazard):
            return True
        is_handed_in = any(stream.is_argument for stream in _streams_of(hazard)) or hazard.launch.rests_on_flag
        return hazard.basis is not Basis.IN_VIEW or is_handed_in or hazard.launch.storage.origin.birth is Birth.GIVEN

    def judge(self, hazard: Race | Reuse, *, has_unseen_callers: bool) -> HandOff:
        """`has_unseen_callers` if the project calls the entry point from somewhere that could not be followed."""
        if hazard.order.holds:
            return HandOff(hazard, Verdict.ORDERED)
        is_misnamed = (
            isinstance(hazard, Race) and hazard.futility is Futility.IDLE_STREAM and hazard.second.stream is HOST
        )
        reason = (
            (None if is_misnamed else hazard.order.doubt)
            or self._doubt_memory(hazard)
            or self._doubt_streams(hazard)
            or self._doubt_paths(hazard)
        )
        ruling: Reason | str = reason or (
            self._weigh_race(hazard, has_unseen_callers)
            if isinstance(hazard, Race)
            else self._weigh_reuse(hazard, has_unseen_callers)
        )
        if isinstance(ruling, Reason):
            return HandOff(hazard, Verdict.UNVERIFIED, ruling)
        if isinstance(second_look := self._look_into_calls(hazard), Reason):
            return HandOff(hazard, Verdict.UNVERIFIED, second_look)
        return HandOff(hazard, second_look, None, ruling, _assumptions(hazard))

    def _doubt_streams(self, hazard: Race | Reuse) -> Reason | None:
        a, b = _streams_of(hazard)
        if a.is_side and b.is_side and self._identity.may_be_same(a, b):
            return Reason.UNKNOWN_STREAM
        is_meant = isinstance(hazard, Race) and hazard.futility is Futility.NOT_YET_RECORDED
        if not is_meant and not all(
            self._is_its_own(stream, hazard.launch.entry_call)
            for stream in (a, b)
            if stream.kind is StreamKind.SYMBOLIC
        ):
            return Reason.UNKNOWN_STREAM
        devices = {stream.device for stream in (a, b, self._identity.entry)} - {None}
        if (
            (len(devices) > 1 and hazard.launch.storage.device is None)
            or _spans_devices(hazard.launch)
            or self._activity.trace.tours_devices
        ):
            return Reason.UNKNOWN_DEVICE
        return None

    def _is_its_own(self, stream: Stream, entry_call: EntryCall) -> bool:
        """A stream from out of view differs from the caller's only if the author treats it so."""
        activity, entry = self._activity, self._identity.entry
        if stream.is_guess:
            return False
        waits = (edge for edges in activity.edges.values() for edge in edges if not edge.doubt)
        if any(
            stream in (e.source, e.target) and (e.target.kind is not StreamKind.MARK or not stream.is_argument)
            for e in waits
        ):
            return True
        if not stream.is_argument and any(p.stream is stream for found in activity.protections.values() for p in found):
            return True
        return stream.home is not None and any(
            self._around.waits(*pair, ()).name_both for pair in ((entry, stream), (stream, entry))
        )

    def _doubt_memory(self, hazard: Race | Reuse) -> Reason | None:
        storage = hazard.launch.storage
        is_filled = hazard.launch.is_copy and hazard.launch.writes and hazard.basis is Basis.LEFT_PENDING
        if storage.place is not Place.HOST and not is_tensor(storage) and not is_filled:
            return Reason.UNKNOWN_VALUE
        if isinstance(hazard, Reuse):
            return None
        first, second = hazard.first, hazard.second
        if first.is_doubtful or second.is_doubtful:
            return Reason.UNKNOWN_USE
        is_field_of_result = storage.origin.birth is Birth.RETURNED and storage.is_attribute
        if first.via is Via.BIRTH and is_field_of_result and not first.stream.is_side:
            return Reason.UNKNOWN_VALUE
        if (
            first.via is Via.OPAQUE_CALL
            and storage.place is Place.UNKNOWN
            and storage.origin.birth is Birth.STANDING
            and not first.stream.is_side
        ):
            # A call out of view may use old data on the host.
            return Reason.UNKNOWN_VALUE
        # Kernels that share an output write different parts of it.
        is_shared_output = (
            first.via in _NOT_PLAIN and second.via in _NOT_PLAIN and first.writes and first.stream.is_side
        )
        if regions.overlap(first.region, second.region) is None or (
            is_shared_output and (second.writes or first.via is Via.OPAQUE_CALL)
        ):
            return Reason.UNKNOWN_ROWS
        return None

    def _doubt_paths(self, hazard: Race | Reuse) -> Reason | None:
        first, second = (hazard.first, hazard.second) if isinstance(hazard, Race) else (hazard.use, hazard.release)
        mine, theirs = self._logic.abstractions(first.guard), self._logic.abstractions(second.guard)
        # Each end rests on a condition that was simplified away, and the two may exclude each other.
        if mine - theirs and theirs - mine:
            return Reason.TANGLED_PATHS
        return Reason.UNRELATED_BRANCHES if isinstance(hazard, Race) and self._in_unrelated_branches(hazard) else None

    def _weigh_race(self, race: Race, has_unseen_callers: bool) -> Reason | str:
        """A reason for silence, or else the contradiction that stands in for an end out of view, if one is needed."""
        first, second, basis = race.first, race.second, race.basis
        if race.launch.rests_on_flag and (has_unseen_callers or basis not in (Basis.IN_VIEW, Basis.SEQUENCE)):
            return Reason.CALLERS_OUT_OF_VIEW
        if first.stream.kind is StreamKind.COLLECTIVE:
            return self._weigh_collective(race)
        if _is_safe_on_default(race) and (has_unseen_callers or second.site.frame.caller is not None):
            return Reason.CALLERS_OUT_OF_VIEW
        is_fresh_block = first.via is Via.BIRTH and first.storage.origin.birth is Birth.EMPTY
        if is_fresh_block and (has_unseen_callers or self._is_idle_since_fork(race)):
            return Reason.HOLDER_OUT_OF_VIEW
        if basis is Basis.IN_VIEW and has_unseen_callers and self._is_left_to_callers(race.launch):
            return Reason.CALLERS_OUT_OF_VIEW
        if first.via is Via.BIRTH and first.storage.origin.birth is Birth.RETURNED and self._may_be_looked_up(race):
            return Reason.UNKNOWN_VALUE
        if race.futility is not None or basis is Basis.IN_VIEW:
            return ""
        if basis is Basis.SEQUENCE:
            if second.stream is HOST and self._is_awaited_by_a_stream_only(race):
                return ""
            if has_unseen_callers and Via.OPAQUE_CALL in (first.via, second.via):
                return Reason.CALLERS_OUT_OF_VIEW
            if (
                _is_set_up(first)
                and second.stream.is_side
                and first.entry_call.definition != second.entry_call.definition
            ):
                return Reason.OTHER_END_OUT_OF_VIEW
            is_refill = not first.writes and first.site.frame.function is second.site.frame.function
            if second.stream is HOST and has_unseen_callers and not is_refill:
                # A caller can block the host in a hundred ways. Only a function that refills its own upload hides it.
                return Reason.CALLERS_OUT_OF_VIEW
            return self._weigh_sequence(
                first.stream, second.stream, first.entry_call, second.entry_call, has_unseen_callers
            )
        if basis is Basis.LOOKUP and first.stream.is_side:
            if any(each.stream is second.stream for each in self._activity.protections.get(first.storage, ())):
                # Its `record_stream` says that it was made on another stream.
                return ""
            is_forked = self._activity.forks(first.stream, first.entry_call) and first.storage.is_tensor
            return (
                ""
                if is_forked
                and first.storage.origin.skip is None
                and second.via not in _NOT_PLAIN
                and first.storage.container is None
                else Reason.UNKNOWN_VALUE
            )
        if basis in (Basis.RESULT, Basis.LEFT_PENDING):
            return self._weigh_missing_join(race, has_unseen_callers)
        return self._weigh_missing_fork(race, has_unseen_callers)

    def _weigh_collective(self, race: Race) -> Reason | str:
        first, second = race.first, race.second
        if first.rests_on_flag:
            return Reason.CALLERS_OUT_OF_VIEW
        launch = Launch((first.stream,), first.index, first.entry_call)
        by_the_end = self._ordering.between(launch, second.stream, second.entry_call.end, race.paths)
        if (
            race.basis is Basis.SEQUENCE
            and by_the_end.holds
            and second.site.frame.function is not first.site.frame.function
        ):
            return "this function waits for it only afterwards"
        is_kept = first.entry_call.leaves_a_handle_on(first.stream)
        if is_kept and (
            second.via is Via.OPAQUE_CALL
            or self._ordering.presuming(self._logic.without(first.guard, race.paths), first.guard)
        ):
            # The handle is stored for later, and the use is out of view or lies on other paths.
            return Reason.WAITED_ELSEWHERE
        launcher, user = first.site.frame, second.site.frame
        is_next_step = (
            launcher is not user and launcher.function is user.function
        ) or first.entry_call is not second.entry_call
        if race.basis is Basis.RESULT and first.entry_call.is_protocol and first.writes and not is_kept:
            return ""
        return Reason.WAITED_ELSEWHERE if is_next_step or race.basis is not Basis.IN_VIEW else ""

    def _weigh_missing_fork(self, race: Race, has_unseen_callers: bool) -> Reason | str:
        use = race.second
        stream, entry_call, storage = use.stream, use.entry_call, use.storage
        if not stream.is_side:
            return Reason.UNKNOWN_STREAM
        is_certain = race.basis is Basis.ARGUMENT and not has_unseen_callers
        joins = self._activity.joins(stream, entry_call)
        # A host that waits for each stage needs no waits between streams.
        is_joined = any(edge.target is not HOST for edge in joins)
        is_stage = bool(joins) and not is_joined and entry_call.name != WORKER
        if is_stage and has_unseen_callers and race.basis is Basis.ARGUMENT:
            return Reason.CALLERS_OUT_OF_VIEW
        if race.basis is Basis.LASTING:
            if storage.container is None and not storage.is_gradient:
                # The users of an object's own buffer are its methods, and pairing them decides.
                return Reason.OTHER_END_OUT_OF_VIEW
            is_lent = any(protection.stream is stream for protection in self._activity.protections.get(storage, ()))
            if not (
                is_lent
                or use.writes
                or use.is_copy
                or storage.is_gradient
                or (storage.is_presumed_tensor and is_joined)
            ):
                return Reason.OTHER_END_OUT_OF_VIEW
        own = self._identity.waits_for_side_events
        forks = [edge for edge in self._activity.forks(stream, entry_call) if edge.site.node not in own]
        if not is_certain and (stream.is_argument or any(e.index < use.index for e in forks)):
            return Reason.CALLERS_OUT_OF_VIEW
        elsewhere = self._around.waits(race.first.stream, stream, [entry_call])
        if elsewhere.stand_alone:
            return Reason.WAITED_ELSEWHERE
        if is_certain:
            return "" if joins or not stream.is_argument else Reason.CALLERS_OUT_OF_VIEW
        if not elsewhere.is_complete:
            return Reason.CALLERS_OUT_OF_VIEW
        if not elsewhere.exist and stream.is_private:
            return "nothing in the project ever makes {stream} wait"
        return (
            "this function waits for {stream}, but never makes it wait"
            if race.basis is Basis.ARGUMENT and is_joined
            else Reason.WAITED_ELSEWHERE
        )

    def _weigh_missing_join(self, race: Race, has_unseen_callers: bool) -> Reason | str:
        work, use = race.first, race.second
        stream, entry_call = work.stream, work.entry_call
        if not work.writes:
            return Reason.OTHER_END_OUT_OF_VIEW
        is_forgotten = stream in entry_call.recorded and self._around.ignores_events(entry_call)
        if (
            stream in entry_call.promised
            or (stream in entry_call.recorded and not is_forgotten)
            or (stream.is_argument and not self._activity.joins(stream, entry_call))
        ):
            return Reason.WAITED_ELSEWHERE
        if use.stream is HOST and not is_forgotten:
            is_plain_download = (
                race.basis is Basis.RESULT and not stream.is_side and work.storage.origin.entry_call is entry_call
            )
            is_public = entry_call.definition is not None and not entry_call.name.startswith("_")
            if not (is_plain_download and is_public) or has_unseen_callers or entry_call.is_protocol:
                return Reason.OTHER_END_OUT_OF_VIEW
        elsewhere = self._around.waits(stream, use.stream, [entry_call])
        if elsewhere.stand_alone:
            return Reason.WAITED_ELSEWHERE
        if race.basis is Basis.LEFT_PENDING and any(
            edge.index < work.index for edge in self._activity.joins(stream, entry_call)
        ):
            # The next call waits for what this one leaves.
            return Reason.WAITED_ELSEWHERE
        if race.basis is Basis.RESULT and not has_unseen_callers:
            return ""
        if not elsewhere.is_complete:
            return Reason.CALLERS_OUT_OF_VIEW
        if is_forgotten and not elsewhere.exist:
            return "nothing in the project waits for {stream} or for the event that it records"
        if not elsewhere.exist and stream.is_private:
            return "nothing in the project ever waits for {stream}"
        is_forked = race.basis is Basis.RESULT and self._activity.forks(stream, entry_call)
        return "this function makes {stream} wait, but never waits for it" if is_forked else Reason.WAITED_ELSEWHERE

    def _weigh_sequence(
        self, source: Stream, target: Stream, first: EntryCall, second: EntryCall, has_unseen_callers: bool
    ) -> Reason | str:
        if first.name in python.CONSTRUCTORS and not source.is_side and target is not HOST:
            # What a constructor launched has long finished when the methods are called.
            return Reason.OTHER_END_OUT_OF_VIEW
        if source in first.promised or source.is_argument or target.is_argument:
            return Reason.WAITED_ELSEWHERE
        elsewhere = self._around.waits(source, target, [first, second])
        if elsewhere.stand_alone:
            return Reason.WAITED_ELSEWHERE
        entry = self._identity.entry
        relay = ((source, entry), (entry, target)) if source.is_side and target.is_side else ()
        if relay and has_unseen_callers and all(self._around.waits(*leg, [first, second]).exist for leg in relay):
            return Reason.WAITED_ELSEWHERE
        is_partner_called = (
            second.definition is not None
            and second.definition != first.definition
            and not second.is_protocol
            and self._around.is_called(second.definition)
        )
        if not (has_unseen_callers or is_partner_called):
            return ""
        is_shared = any(stream.is_side and not stream.is_private for stream in (source, target))
        if elsewhere.exist or is_shared or not elsewhere.is_complete:
            return Reason.CALLERS_OUT_OF_VIEW
        return "no other function makes the missing wait"

    def _weigh_reuse(self, reuse: Reuse, has_unseen_callers: bool) -> Reason | str:
        use, release, allocation, basis = reuse.use, reuse.release, reuse.allocation, reuse.basis
        storage, entry_call = use.storage, use.entry_call
        if allocation.birth is Birth.RETURNED and (storage.is_attribute or not is_computed(allocation)):
            return Reason.HOLDER_OUT_OF_VIEW
        is_kept = not (storage.is_displaced or release.is_explicit)
        maker = allocation.site.frame.function if allocation.site else None
        if maker and maker.name in python.CONSTRUCTORS and use.site.frame.function is not maker and is_kept:
            # It goes with its object, and whether that is still at work then rests on how the caller's loop ends.
            return Reason.HOLDER_OUT_OF_VIEW
        if basis is Basis.LEFT_PENDING:
            is_pointless = reuse.owner.is_side and reuse.misplaced is not None and _names_current(reuse.misplaced)
            is_forked = self._activity.forks(reuse.owner, entry_call)
            return "nothing else protects it" if is_pointless and not is_forked else Reason.HOLDER_OUT_OF_VIEW
        if basis is Basis.LASTING:
            is_freed = storage.is_gradient or release.is_explicit or use.is_copy
            return (
                ""
                if is_freed and use.entry_call is release.entry_call and not use.writes
                else Reason.HOLDER_OUT_OF_VIEW
            )
        if basis is Basis.IN_VIEW:
            is_left_to_caller = reuse.next_allocation is None and entry_call.leaves_a_handle_on(use.stream)
            if is_left_to_caller and has_unseen_callers:
                return Reason.WAITED_ELSEWHERE
            is_held = allocation.birth is Birth.RETURNED and allocation.block is None and not storage.is_tensor
            return Reason.HOLDER_OUT_OF_VIEW if is_held else ""
        if use.stream.is_side and release.by_caller:
            is_promised = entry_call.leaves_a_handle_on(use.stream) or use.stream.is_argument
            if (
                basis is Basis.RESULT
                or is_promised
                or has_unseen_callers
                or self._around.waits(use.stream, reuse.owner, [entry_call]).exist
            ):
                return Reason.HOLDER_OUT_OF_VIEW
            return ""
        if storage.handover and reuse.next_allocation and reuse.next_allocation.entry_call is entry_call:
            return ""
        if basis is Basis.RESULT and has_unseen_callers:
            return Reason.CALLERS_OUT_OF_VIEW
        if reuse.owner in entry_call.promised:
            return Reason.WAITED_ELSEWHERE
        later = reuse.next_allocation.entry_call if reuse.next_allocation else release.entry_call
        return self._weigh_sequence(use.stream, reuse.owner, entry_call, later, has_unseen_callers)

    def _look_into_calls(self, hazard: Race | Reuse) -> Verdict | Reason:
        """Asks the summaries of the calls that were passed over, at the two ends and between them."""
        if isinstance(hazard, Race):
            ends, source, target = [hazard.first, hazard.second], hazard.first.stream, hazard.second.stream
            start, end = hazard.first.index, hazard.second.index
        else:
            ends, source, target = [hazard.use], hazard.use.stream, hazard.owner
            start, end = (
                hazard.use.index,
                hazard.next_allocation.index if hazard.next_allocation else hazard.release.entry_call.end,
            )
        storage = ends[0].storage
        for skip in (access.skip for access in ends):
            if skip is not None and skip.callee is not None and storage in skip.parameters:
                summary = self._around.summary(skip.callee)
                if skip.parameters[storage] not in summary.reads | summary.writes:
                    return summary.incomplete or Verdict.ORDERED
        maker = storage.origin.skip
        for skip in (*(end.skip for end in ends), maker if ends[0].via is Via.BIRTH else None):
            if skip is not None and skip.callee and any(each.links for each in self._summaries([skip.callee])):
                # It deals with streams, so it may not do its work on the current one.
                return Reason.CALL_OUT_OF_VIEW
        rests_on_maker = isinstance(hazard, Reuse) or ends[0].via is Via.BIRTH
        if maker and maker.callee and rests_on_maker and not self._around.summary(maker.callee).makes_result:
            return Reason.UNKNOWN_VALUE
        skips = [
            e
            for e in self._activity.trace.events
            if isinstance(e, Skip) and start < e.index < end and self._logic.both(e.guard, hazard.paths)
        ]
        # The calls that make or use the tensor are among them: they may wait before they return.
        for skip in [*skips, *([maker] if maker and ends[0].via is Via.BIRTH else [])]:
            if (
                isinstance(hazard, Reuse)
                and skip.callee
                and skip.parameters.get(storage) in self._around.summary(skip.callee).keeps
            ):
                return Reason.HOLDER_OUT_OF_VIEW
            callees = [skip.callee] if skip.callee else self._around.namesakes(skip.name)
            is_current = any(stream is source for _, stream in skip.streams)
            for summary in self._summaries(callees):
                if any(link.orders(end_of(source), end_of(target)) for link in summary.links):
                    return Reason.CALL_OUT_OF_VIEW
                if (
                    is_current
                    and summary.blocks_host is Certainty.ALWAYS
                    and skip is not maker
                    and skip is not ends[-1].skip
                ):
                    return Reason.MAY_BLOCK
        return Verdict.FAULTY

    def _summaries(self, callees: list[Definition]) -> Iterator[Summary]:
        pending = deque((callee, 1) for callee in callees)
        for _ in range(_MAX_SUMMARIES):
            if pending:
                callee, depth = pending.popleft()
                yield (summary := self._around.summary(callee))
                pending += ((inner, depth + 1) for inner in summary.callees if depth < _SUMMARY_DEPTH)

    def _is_awaited_by_a_stream_only(self, race: Race) -> bool:
        """The reader waits for the download's event, with a stream where it takes the host."""
        first, second = race.first, race.second
        return first.writes and any(
            first.index < mark.index and mark.source is first.stream
            for wait in self._activity.edges[second.entry_call]
            if wait.index < second.index and wait.site.frame is second.site.frame
            for mark in self._activity.recordings.get(wait.source, ())
        )

    def _is_idle_since_fork(self, race: Race) -> bool:
        """A fresh block is at risk only if work that the side stream has not waited for has just freed it."""
        first, second = race.first, race.second
        forks = [
            edge.index for edge in self._activity.forks(second.stream, second.entry_call) if edge.index < second.index
        ]
        made = (storage.origin for storage in self._activity.trace.allocations if storage.is_tensor)
        return bool(forks) and not any(
            forks[-1] < origin.index < first.index and origin.birth is not Birth.EMPTY and origin.block is None
            for origin in made
        )

    def _is_left_to_callers(self, launch: Access) -> bool:
        """A stream that is passed in, and that the function never orders with another, may be its caller's own."""
        stream, call = launch.stream, launch.entry_call
        waits = (*self._activity.forks(stream, call), *self._activity.joins(stream, call))
        return stream.is_argument and all(edge.target is HOST for edge in waits)

    def _may_be_looked_up(self, race: Race) -> bool:
        """A call out of view may only fetch an old tensor, so more has to show that the fork is missing."""
        stream, call = race.second.stream, race.second.entry_call
        if not race.forks or race.futility is not None:
            return False
        is_own = stream.is_private or bool(self._activity.joins(stream, call))
        return not is_own or (bool(self._activity.forks(stream, call)) and race.second.via is not Via.OPERATION)

    def _in_unrelated_branches(self, race: Race) -> bool:
        """Each end runs under a condition that the other lacks, and settings often exclude each other."""
        first, second = race.first, race.second
        # A result that one end makes and the other uses ties them together, and two calls are free to differ.
        is_result = first.via is Via.BIRTH and first.storage.origin.birth is not Birth.EMPTY
        if is_result or first.entry_call is not second.entry_call:
            return False
        pairs = ((first.branch, second.branch), (second.branch, first.branch))
        return all(self._ordering.presuming(self._logic.without(*pair), race.paths) for pair in pairs)


def _is_set_up(access: Access) -> bool:
    """A buffer or table that is made from no input is made once, and long before the work starts."""
    if access.via is not Via.BIRTH or access.stream.is_side:
        return False
    ancestors = [access.storage]
    for storage in ancestors:
        ancestors += (source for source in storage.origin.sources if source not in ancestors)
    return not any(each.origin.birth in (Birth.GIVEN, Birth.RETURNED) or each.is_gradient for each in ancestors)


def _is_safe_on_default(hazard: Race | Reuse) -> bool:
    """Only a caller on a side stream makes it a fault."""
    a, b = _streams_of(hazard)
    return StreamKind.ENTRY in (a.kind, b.kind) and (a.follows_default or b.follows_default)


def _streams_of(hazard: Race | Reuse) -> tuple[Stream, Stream]:
    return (
        (hazard.first.stream, hazard.second.stream) if isinstance(hazard, Race) else (hazard.use.stream, hazard.owner)
    )


def _spans_devices(access: Access) -> bool:
    """One `with` that enters two streams from out of view sets those of two devices."""
    block = access.block
    if block is None or block.parent is None or access.stream.kind is not StreamKind.SYMBOLIC:
        return False
    inner, outer = with_statement(block, access.site), with_statement(block.parent, access.site)
    return inner.statement is outer.statement and inner.node is not outer.node


def _assumptions(hazard: Race | Reuse) -> tuple[str, ...]:
    storage = hazard.launch.storage
    if (
        storage.is_presumed_tensor
        and not storage.is_tensor
        and hints.LIKE_A_TENSOR.search(storage.name)
        and not storage.origin.sources
    ):
        return (f"`{storage.name}` is taken to be a tensor from its name",)
    return ()


def _names_current(record: Protect) -> bool:
    """`record_stream(current_stream())` inside the block was meant for the stream outside it."""
    node = record.site.node
    return isinstance(node, ir.Call) and any(isinstance(argument, ir.Call) for argument in node.args)
