"""Builds the fix for a race between two streams: one wait, which orders no more than the race needs."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, pairwise

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Basis, Race
from streamlint.analysis.domain.trace import HOST, Access, Birth, Edge, Place, Protect, StreamKind, Via
from streamlint.analysis.domain.values import Role, Symbol
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Fix
from streamlint.rules.shared import (
    availability,
    branches,
    edits,
    events,
    naming,
    operands,
    placing,
    race_advice,
    scope,
    spelling,
    syntax,
    workers,
)
from streamlint.rules.shared.naming import Expression
from streamlint.rules.shared.placing import Insertion
from streamlint.rules.shared.wording import Words, quoted
from streamlint.source import ir
from streamlint.source.walking import blocks


def missing_wait(findings: Findings, race: Race, words: Words) -> Fix:
    first, second = race.first, race.second
    if first.stream.kind is StreamKind.COLLECTIVE:
        return _await_collective(findings, race, words)
    waiter, awaited = words.definite(second.stream), words.definite(first.stream)
    advice = f"make {waiter} wait for {awaited}"
    if race.basis is Basis.LEFT_PENDING:
        return Fix(race_advice.left_pending(findings, race, words))
    for recording in events.recordings(race):
        for_event = f"make {waiter} wait for the event recorded at {placing.line_of(findings, recording.site)}"
        if fix := placing.fix_for(findings, f"{for_event},", _event_waits(race, recording)):
            return fix
        if first.stream.is_side and _relaunch(race, recording.index):
            return Fix(f"{for_event}; waiting for {awaited} itself would also wait for its later work")
    if allocation := _lone_allocation(race):
        reason = "a later wait would also hold it back for the work in between"
        fix = placing.fix_for(findings, advice, _forks_after(race, allocation))
        return fix or Fix(f"{advice} right after the allocation at {placing.line_of(findings, allocation)}; {reason}")
    if text := race_advice.in_place_of_an_edit(findings, race, words):
        return Fix(text)
    if fix := placing.fix_for(findings, advice, chain(_forks(race), _joins(race))):
        return fix
    return Fix(race_advice.plain_wait(findings, race, words, is_relaunched=_relaunch(race, first.index) is not None))


def _await_collective(findings: Findings, race: Race, words: Words) -> Fix:
    if text := race_advice.on_early_read(findings, race, words):
        return Fix(text)
    if fix := placing.fix_for(findings, "wait for the collective", _collective_waits(race)):
        return fix
    handle = operands.result(race.first.site)
    action = f"call `wait()` on {quoted(handle.text)}" if handle else "keep the collective's handle, and `wait()` on it"
    return Fix(f"{action} before {words.tensor(race.second)} is used")


def _collective_waits(race: Race) -> Iterator[Insertion]:
    def is_its_handle(symbol: Symbol) -> bool:
        return symbol.role is Role.WORK and any(mark.site is race.first.site for mark in symbol.marks or ())

    kept = operands.result(race.first.site)
    for site in _before_second(race):
        work = naming.spell(race, site, is_its_handle)
        if (
            work is None
            and kept
            and syntax.always_precedes(kept, site)
            and syntax.siblings(kept) is syntax.siblings(site)
        ):
            work = Expression(kept.text) if _is_set_once_between(kept, site) else None
        if work is not None and not placing.comes_too_early(race, site):
            is_optional = work.may_be_none or scope.may_be_none(site, work.text, is_known_to=_may_be_blocking(race))
            lines = edits.guarded(site, f"{work.text}.wait()", Expression(work.text, is_optional))
            twin = None if is_optional else placing.later_twin(site, work.text, "wait")
            yield Insertion(site, lines, replaces=twin)


def _may_be_blocking(race: Race) -> bool:
    """With `async_op=flag`, other callers get None for a handle."""
    call = race.first.site.node
    flag = dict(call.keywords).get("async_op") if isinstance(call, ir.Call) else None
    return flag is not None and not isinstance(flag, ir.Const)


def _is_set_once_between(kept: Site, site: Site) -> bool:
    return not any(kept.node.end < each.node.start < site.node.start for each in scope.bindings(site, kept.text))


def _event_waits(race: Race, recording: Edge) -> Iterator[Insertion]:
    second = race.second
    if not placing.runs_on_current(second):
        return
    for site in chain(_hand_overs(race, recording.index), _before_second(race)):
        event = events.spell(race, recording, site)
        if event is None or placing.comes_too_early(race, site):
            continue
        saved = spelling.saved_stream(site, second.stream)
        line = f"{saved.text}.wait_event({event.text})" if saved else f"{event.text}.wait()"
        if lines := _guarded(race, site, line, event):
            yield Insertion(site, lines, replaces=placing.later_twin(site, event.text, "wait"))


def _hand_overs(race: Race, after: int) -> Iterator[Site]:
    """Where the author takes the tensor over, for all of its later users."""
    second = race.second
    frames = {site.frame for site in second.site.outward()}
    for event in placing.between(race):
        if not isinstance(event, Protect) or event.stream is not second.stream or event.index < after:
            continue
        if event.storage in (second.storage, second.storage.container):
            for site in event.site.outward():
                if site.frame not in frames and site.statement and not placing.is_inside(site, race.first.block):
                    yield site
    handover = second.storage.handover
    if handover is not None and not second.stream.is_side and not placing.is_inside(handover, race.first.block):
        yield handover


def _before_second(race: Race) -> list[Site]:
    second = race.second
    places = placing.before_access(second, race.first.site)
    if second.via is Via.CALLER:
        places = [
            site for site in places[:1] if isinstance(site.statement, ir.Return) or second.storage.handover == site
        ]
    return [site for site in places if second.block or not placing.is_inside(site, race.first.block)]


def _guarded(race: Race, site: Site, line: str, *used: Expression) -> str | None:
    side = race.first if race.first.stream.is_side else race.second
    return availability.guarded(site, line, availability.launch_of(side.block, side.site), side.stream, *used)


def _relaunch(race: Race, after: int) -> Access | None:
    """The first stream's next piece of work, if that starts before the second access."""
    first = race.first
    later = (event for event in placing.between(race) if isinstance(event, Access) and event.index > after)
    return next((each for each in later if each.stream is first.stream and each.block is not first.block), None)


def _lone_allocation(race: Race) -> Site | None:
    """The `empty()` that a block fills, if it needs none of the work that is launched between the two."""
    first, second, block = race.first, race.second, race.second.block
    if first.via is not Via.BIRTH or first.storage.origin.birth is not Birth.EMPTY or block is None or not race.forks:
        return None
    accesses = [event for event in race.entry.trace.events if isinstance(event, Access)]
    inside = [each for each in accesses if each.block is block and each.stream is second.stream]
    if first.index > block.index or any(each.via not in (Via.OPERATION, Via.TRANSFER, Via.BIRTH) for each in inside):
        return None

    def is_since(site: Site | None, index: int) -> bool:
        return first.index < index < block.index and site is not None and site.statement is not first.site.statement

    needed = {each.storage for each in inside if each.storage.place is not Place.HOST}
    work = [each for each in accesses if each.stream is first.stream and is_since(each.site, each.index)]
    if any(each.storage in needed for each in work) or any(is_since(e.origin.site, e.origin.index) for e in needed):
        return None
    is_at_home = syntax.in_frame(block.site, first.site) is not None or block.site.frame.enclosing is first.site.frame
    return first.site if is_at_home and any(each.via is not Via.BIRTH for each in work) else None


def _forks_after(race: Race, site: Site) -> Iterator[Insertion]:
    waiter = spelling.stream(race, site, race.second.stream)
    awaited = spelling.current_stream(site, race.first.stream, race.second.block, waiter)
    if not (waiter and awaited and syntax.is_simple(site.statement)):
        return
    if lines := _guarded(race, site, f"{waiter.text}.wait_stream({awaited.text})", waiter):
        yield Insertion(site, lines, after=True)


def _forks(race: Race) -> Iterator[Insertion]:
    """Waits before the stream block of the later access, if the earlier one comes before that block."""
    first, second, block = race.first, race.second, race.second.block
    if block is None or not second.stream.is_side or first.index > block.index or not placing.runs_on_current(second):
        return
    if workers.are_apart(first.site, second.site) and not first.stream.is_side:
        # The other thread has a current stream of its own.
        return
    is_outer = any(stream is first.stream for _, stream in block.outer)
    for switch in _switches(race):
        places = _above_loops(race, switch, is_fork=True)
        for site in [*_above_branches(race, places[0]), *places]:
            waiter = spelling.stream(race, site, second.stream, block)
            if is_outer:
                awaited = spelling.current_stream(site, first.stream, block, waiter)
            else:
                awaited = spelling.stream(race, site, first.stream, first.block)
            if not (waiter and awaited) or not placing.is_steady(site, switch, waiter.text, awaited.text):
                continue
            if lines := _guarded(race, site, f"{waiter.text}.wait_stream({awaited.text})", waiter, awaited):
                yield Insertion(site, lines, replaces=_early_fork(race, site, waiter) if "\n" not in lines else None)


def _switches(race: Race) -> list[Site]:
    """The switch and the calls that lead to it, without those in helpers that switch for everyone."""
    second, block = race.second, race.second.block
    assert block is not None
    working = {site.frame for site in second.site.outward()}
    sites = [site for site in block.site.outward() if site.statement and not placing.comes_too_early(race, site)]
    own = [site for site in sites if site.frame in working or not _switches_for_others(site)]
    is_given = second.stream.is_argument or (own and _takes_its_stream(own[0]))
    if is_given and race.basis is Basis.IN_VIEW and len(own) > 1 and placing.is_shared(own[0]):
        is_outside = all(site.frame is not own[0].frame for site in race.first.site.outward())
        return own[1:] if is_outside else own
    return own


def _switches_for_others(site: Site) -> bool:
    """A plain setter also switches back, and a wait in it would join the two streams."""
    function = site.frame.function
    is_setter = function is not None and not function.code.is_generator and not isinstance(site.statement, ir.With)
    return _takes_its_stream(site) and (is_setter or placing.is_shared(site))


def _takes_its_stream(switch: Site) -> bool:
    function = switch.frame.function
    names = scope.names_in(switch.node) - {syntax.instance_name(switch)}
    return function is not None and any(parameter.name in names for parameter in function.code.parameters)


def _early_fork(race: Race, site: Site, waiter: Expression) -> Site | None:
    """The author's own wait, where it merely comes before the write."""
    waits = {
        edge.site.statement
        for edge in race.entry.trace.events
        if isinstance(edge, Edge)
        and (edge.source, edge.target) == (race.first.stream, race.second.stream)
        and edge.site.frame is site.frame
        and edge.site.text.startswith(f"{waiter.text}.wait_stream(")
    }
    return placing.earlier_twin(site, waiter.text, waits.__contains__)


def _above_loops(race: Race, site: Site, *, is_fork: bool) -> list[Site]:
    if workers.are_apart(race.first.site, race.second.site):
        return [site]
    renewals = _renewing_forks(race, site) if is_fork else _launches(race)
    places = placing.above_loops(site, renewals, may_suspend=is_fork)
    if not is_fork or race.basis is Basis.IN_VIEW or _is_passed_whole(race):
        return places
    # What a loop fetches may be computed as it goes.
    tensor = operands.operand(race.second, site)
    return [place for place in places if place is site or (tensor and placing.is_steady(place, site, tensor.text))]


def _above_branches(race: Race, site: Site) -> Iterator[Site]:
    """The `if` around a fork, where a later block on the same stream lacks one too and runs without that branch."""
    for _, node in syntax.nesting(site)[:-1]:
        branch = syntax.at(site, node)
        if not isinstance(node, ir.If) or syntax.loops_around(branch) != syntax.loops_around(site):
            continue
        is_renewed = placing.happens_in(race.first, site, node) or any(
            (inside := syntax.in_frame(each, site)) and syntax.contains(node, inside.node)
            for each in _renewing_forks(race, site)
        )
        if not is_renewed and _is_followed_by_unforked_block(race, branch):
            yield branch


def _is_followed_by_unforked_block(race: Race, branch: Site) -> bool:
    side = race.second.stream
    for event in race.entry.trace.events:
        if event.index < race.second.index or syntax.in_frame(event.site, branch) is None:
            continue
        if isinstance(event, Edge) and event.target is side and event.is_written:
            break
        if isinstance(event, Access) and event.stream is side and event.block is not None:
            switch = syntax.in_frame(event.block.site, branch)
            is_borrowed = event.storage.place is not Place.HOST and event.storage.origin.index < race.second.index
            if switch and switch.node.start > branch.node.end and is_borrowed:
                return not branches.only_at(switch, branch)
    return False


def _is_passed_whole(race: Race) -> bool:
    """An argument is ready before any loop, under whatever name or view the loop reaches it."""
    storage = race.first.storage
    return storage.origin.birth is Birth.GIVEN and storage.container is None and race.first.site.statement is None


def _launches(race: Race) -> list[Site]:
    """A tensor that is computed from nothing in view leaves no access in the trace, only its allocation."""
    trace, stream = race.entry.trace, race.first.stream
    origins = (each.origin for each in trace.allocations if any(own is stream for _, own in each.origin.streams))
    accesses = (event for event in trace.events if isinstance(event, Access) and event.stream is stream)
    return [race.first.site, *(each.site for each in accesses), *(each.site for each in origins if each.site)]


def _renewing_forks(race: Race, site: Site) -> list[Site]:
    """The first stream's work that the second would have to wait for anew."""
    first, second, events = race.first, race.second, race.entry.trace.events
    accesses = [event for event in events if isinstance(event, Access)]
    # A loop that synchronises by itself has seen to its own work.
    is_synchronised = any(
        isinstance(edge, Edge) and edge.is_written and edge.target is HOST and placing.happens_in(edge, site, loop)
        for loop in syntax.loops_around(site)[-1:]
        for edge in events
    )
    shared = {first.storage} if is_synchronised else {each.storage for each in accesses if each.stream is second.stream}
    origins = (each.origin for each in shared if any(stream is first.stream for _, stream in each.origin.streams))
    return [origin.site for origin in origins if origin.site] + [
        each.site
        for each in accesses
        if each.stream is first.stream
        and each.storage in shared
        and (each.writes or not (is_synchronised and first.writes))
    ]


def _joins(race: Race) -> Iterator[Insertion]:
    first = race.first
    relaunch = _relaunch(race, first.index) if first.stream.is_side else None
    is_pipeline = relaunch is not None and relaunch.site.position == first.site.position
    site = _before_relaunch(race, relaunch) if relaunch else None
    # Outside the tests that the use is under, the wait would also hold up the paths that need none.
    if site is not None and (is_pipeline or not branches.only_at(race.second.site, site)):
        yield from _joins_before(race, site)
        if is_pipeline:
            return
    late = [each for site in _before_second(race) for each in _joins_before(race, _above_other_uses(race, site))]
    yield from (each for each in late if not _reaches_into_object(race, each.site))
    if relaunch is None:
        yield from (each for site in _hand_overs(race, first.index) for each in _joins_before(race, site))
    if relaunch is None and not _overlaps(race):
        yield from _joins_after_block(race)
    yield from late


def _above_other_uses(race: Race, use: Site) -> Site:
    """The `if` around the use, where another of its branches uses the tensor too."""
    second = race.second
    others = [
        inside.node
        for event in race.entry.trace.events
        if isinstance(event, Access) and event.storage is second.storage and event.stream is second.stream
        if (inside := syntax.in_frame(event.site, use))
    ]
    for (_, node), (own, _) in pairwise(syntax.nesting(use)):
        is_plain = isinstance(node, ir.If) and not placing.happens_in(race.first, use, node)
        branch = syntax.at(use, node)
        if is_plain and syntax.loops_around(branch) == syntax.loops_around(use):
            rest = (statement for block in blocks(node) if block is not own for statement in block)
            if any(syntax.contains(statement, other) for statement in rest for other in others):
                return branch
    return use


def _before_relaunch(race: Race, relaunch: Access) -> Site | None:
    """In a pipeline, a wait that comes before the next launch keeps the overlap."""
    launch, use = relaunch.site.seen_from(race.second.site), race.second.site.seen_from(relaunch.site)
    pair = syntax.side_by_side(launch, use) if launch and use else None
    if pair is None or race.second.block is not None or not syntax.loops_around(pair[0]):
        return None
    # The launch that is awaited has to come from an earlier pass, or from further up.
    site, first = pair[0], race.first.site.seen_from(pair[0])
    if first is not None and first.frame is site.frame and syntax.contains(site.node, first.node):
        return None if isinstance(site.node, (ir.For, ir.While)) else site
    return site


def _joins_before(race: Race, use: Site) -> Iterator[Insertion]:
    first, second = race.first, race.second
    if placing.comes_too_early(race, use) and not syntax.loops_around(use):
        return
    for site in _above_loops(race, use, is_fork=False):
        awaited = spelling.entered_again(race, site) or spelling.stream(race, site, first.stream, first.block)
        waiter = spelling.current_stream(site, second.stream, first.block, None if second.stream.is_side else awaited)
        if not placing.runs_on_current(second):
            waiter = spelling.stream(race, site, second.stream)
            is_callers = not first.stream.is_side and second.block is None
            awaited = spelling.current_stream(site, first.stream, beside=waiter) if is_callers else None
        if not (awaited and waiter) or not placing.is_steady(site, use, awaited.text):
            continue
        if lines := _guarded(race, site, f"{waiter.text}.wait_stream({awaited.text})", waiter, awaited):
            yield Insertion(site, lines)


def _reaches_into_object(race: Race, site: Site) -> bool:
    """Whether the stream is another object's own, which had better join it for all of its callers."""
    found = spelling.stream(race, site, race.first.stream, race.first.block)
    owner, dot, _ = found.text.partition(".") if found else ("", "", "")
    return bool(dot) and owner != syntax.instance_name(site)


def _overlaps(race: Race) -> bool:
    """Whether a wait straight after the block would hold up other work, of this caller or of others."""
    block, second = race.first.block, race.second
    if block is not None and race.basis is Basis.IN_VIEW and placing.is_shared(block.site):
        return True
    others = (event for event in placing.between(race) if isinstance(event, Access) and event.stream is second.stream)
    return any(each.site.statement is not second.site.statement for each in others)


def _joins_after_block(race: Race) -> Iterator[Insertion]:
    first, second, block = race.first, race.second, race.first.block
    if block is None or not any(stream is second.stream for _, stream in block.outer):
        return
    for site in block.site.outward():
        if not isinstance(site.statement, ir.With) or not site.statement.end or syntax.can_jump_out(site.statement):
            continue
        if second.via is not Via.CALLER and placing.happens_in(second, site, site.statement):
            return
        awaited = spelling.stream(race, site, first.stream, block)
        waiter = spelling.current_stream(site, second.stream, block, awaited)
        if (
            awaited
            and waiter
            and (lines := _guarded(race, site, f"{waiter.text}.wait_stream({awaited.text})", awaited))
        ):
            yield Insertion(site, lines, after=True)
