"""Places the wait for a side stream's result."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Basis, Race
from streamlint.analysis.domain.trace import Access, Protect, Via
from streamlint.rules.shared import availability, branches, placing, spelling, syntax, workers
from streamlint.rules.shared.placing import Insertion
from streamlint.source import ir
from streamlint.source.walking import blocks


def candidates(race: Race) -> Iterator[Insertion]:
    first = race.first
    relaunch = next_launch(race, first.index) if first.stream.is_side else None
    is_pipeline = relaunch is not None and relaunch.site.position == first.site.position
    site = _before_relaunch(race, relaunch) if relaunch else None
    # Outside the tests that the use is under, the wait would also hold up the paths that need none.
    if site is not None and (is_pipeline or not branches.only_at(race.second.site, site)):
        yield from _joins_before(race, site)
        if is_pipeline:
            return
    late = [each for site in before_use(race) for each in _joins_before(race, _above_other_uses(race, site))]
    yield from (each for each in late if not _reaches_into_object(race, each.site))
    if relaunch is None:
        yield from (each for site in hand_overs(race, first.index) for each in _joins_before(race, site))
    if relaunch is None and not _overlaps(race):
        yield from _joins_after_block(race)
    yield from late


def before_use(race: Race) -> list[Site]:
    second = race.second
    places = placing.before_access(second, race.first.site)
    if second.via is Via.CALLER:
        places = [
            site for site in places[:1] if isinstance(site.statement, ir.Return) or second.storage.handover == site
        ]
    return [site for site in places if second.block or not placing.is_inside(site, race.first.block)]


def hand_overs(race: Race, after: int) -> Iterator[Site]:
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


def next_launch(race: Race, after: int) -> Access | None:
    """The first stream's next piece of work, if that starts before the second access."""
    first = race.first
    later = (event for event in placing.between(race) if isinstance(event, Access) and event.index > after)
    return next((each for each in later if each.stream is first.stream and each.block is not first.block), None)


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
    for site in _above_loops(race, use):
        awaited = spelling.entered_again(race, site) or spelling.stream(race, site, first.stream, first.block)
        waiter = spelling.current_stream(site, second.stream, first.block, None if second.stream.is_side else awaited)
        if not placing.runs_on_current(second):
            waiter = spelling.stream(race, site, second.stream)
            is_callers = not first.stream.is_side and second.block is None
            awaited = spelling.current_stream(site, first.stream, beside=waiter) if is_callers else None
        if not (awaited and waiter) or not placing.is_steady(site, use, awaited.text):
            continue
        if lines := availability.guarded_wait(
            race, site, f"{waiter.text}.wait_stream({awaited.text})", waiter, awaited
        ):
            yield Insertion(site, lines)


def _above_loops(race: Race, site: Site) -> list[Site]:
    if workers.are_apart(race.first.site, race.second.site):
        return [site]
    return placing.above_loops(site, _launches(race), may_suspend=False)


def _launches(race: Race) -> list[Site]:
    """A tensor that is computed from nothing in view leaves no access in the trace, only its allocation."""
    trace, stream = race.entry.trace, race.first.stream
    origins = (each.origin for each in trace.allocations if any(own is stream for _, own in each.origin.streams))
    accesses = (event for event in trace.events if isinstance(event, Access) and event.stream is stream)
    return [race.first.site, *(each.site for each in accesses), *(each.site for each in origins if each.site)]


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
            and (lines := availability.guarded_wait(race, site, f"{waiter.text}.wait_stream({awaited.text})", awaited))
        ):
            yield Insertion(site, lines, after=True)
