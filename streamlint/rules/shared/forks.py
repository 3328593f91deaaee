"""Places the wait with which a side stream starts."""

from __future__ import annotations

from collections.abc import Iterator

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Basis, Race
from streamlint.analysis.domain.trace import HOST, Access, Birth, Edge, Place, Via
from streamlint.rules.shared import availability, branches, operands, placing, scope, spelling, syntax, workers
from streamlint.rules.shared.naming import Expression
from streamlint.rules.shared.placing import Insertion
from streamlint.source import ir


def candidates(race: Race) -> Iterator[Insertion]:
    """Waits before the stream block of the later access, if the earlier one comes before that block."""
    first, second, block = race.first, race.second, race.second.block
    if block is None or not second.stream.is_side or first.index > block.index or not placing.runs_on_current(second):
        return
    if workers.are_apart(first.site, second.site) and not first.stream.is_side:
        # The other thread has a current stream of its own.
        return
    is_outer = any(stream is first.stream for _, stream in block.outer)
    for switch in _switches(race):
        places = _above_loops(race, switch)
        for site in [*_above_branches(race, places[0]), *places]:
            waiter = spelling.stream(race, site, second.stream, block)
            if is_outer:
                awaited = spelling.current_stream(site, first.stream, block, waiter)
            else:
                awaited = spelling.stream(race, site, first.stream, first.block)
            if not (waiter and awaited) or not placing.is_steady(site, switch, waiter.text, awaited.text):
                continue
            if lines := availability.guarded_wait(
                race, site, f"{waiter.text}.wait_stream({awaited.text})", waiter, awaited
            ):
                yield Insertion(site, lines, replaces=_early_fork(race, site, waiter) if "\n" not in lines else None)


def lone_allocation(race: Race) -> Site | None:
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


def after_allocation(race: Race, site: Site) -> Iterator[Insertion]:
    waiter = spelling.stream(race, site, race.second.stream)
    awaited = spelling.current_stream(site, race.first.stream, race.second.block, waiter)
    if not (waiter and awaited and syntax.is_simple(site.statement)):
        return
    if lines := availability.guarded_wait(race, site, f"{waiter.text}.wait_stream({awaited.text})", waiter):
        yield Insertion(site, lines, after=True)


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


def _above_loops(race: Race, site: Site) -> list[Site]:
    if workers.are_apart(race.first.site, race.second.site):
        return [site]
    places = placing.above_loops(site, _renewing_forks(race, site), may_suspend=True)
    if race.basis is Basis.IN_VIEW or _is_passed_whole(race):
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
