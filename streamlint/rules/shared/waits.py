"""Builds the fix for a race between two streams: one wait between just those two, as late as possible."""

from __future__ import annotations

from collections.abc import Iterator

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Race
from streamlint.analysis.domain.trace import Access, StreamKind
from streamlint.analysis.domain.values import Role, Symbol
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Fix
from streamlint.rules.shared import edits, spelling, syntax
from streamlint.rules.shared.wording import Words
from streamlint.source import ir
from streamlint.source.walking import walk

Insertion = tuple[Site, str]


def places_for(findings: Findings, access: Access) -> Iterator[Site]:
    """The statements before which the access's stream is already current, innermost first."""
    last = access.site.seen_from(access.block.site) if access.block else None
    for site in access.site.outward():
        if site.module is findings.module:
            yield site
        if last is not None and site.frame is last.frame:
            return


def inserted(advice: str, candidates: Iterator[Insertion]) -> Fix | None:
    """The first candidate that the layout of the code allows."""
    for site, lines in candidates:
        if change := edits.insert_before(site, lines):
            return Fix(f"{advice} before line {syntax.first_line(site)}", lines, change)
    return None


def missing_wait(findings: Findings, race: Race, words: Words) -> Fix:
    first, second = race.first, race.second
    if first.stream.kind is StreamKind.COLLECTIVE:
        advice = "wait for the collective"
        fallback = Fix(
            f"keep the collective's handle, and wait for it before {words.tensor(second)} is used", "work.wait()"
        )
        return inserted(advice, _collective_waits(findings, race)) or fallback
    advice = f"make {words.stream(second.stream)} wait for {words.stream(first.stream)}"
    late = inserted(advice, _stream_waits(findings, race))
    if late is not None and not _reaches_into_object(race, words.focus):
        return late
    return _join_after_block(findings, race, advice) or late or _advice(findings, race, advice)


def _reaches_into_object(race: Race, site: Site) -> bool:
    """Whether the stream is another object's own, which had better join it for all of its callers."""
    found = spelling.stream(race, site, race.first.stream)
    owner, dot, _ = found.text.partition(".") if found else ("", "", "")
    return bool(dot) and owner != syntax.instance_name(site)


def _join_after_block(findings: Findings, race: Race, advice: str) -> Fix | None:
    """Not in a pipeline that launches the next item before this one is used: the wait would cover that too."""
    first, second, block = race.first, race.second, race.first.block
    if block is None or not any(stream is second.stream for _, stream in block.outer) or _is_launched_again(race):
        return None
    for site in block.site.outward():
        later = second.site.seen_from(site)
        if not isinstance(site.statement, ir.With) or site.module is not findings.module or not site.statement.end:
            continue
        if later is not None and later.frame is site.frame and syntax.contains(site.statement, later.node):
            return None
        if syntax.can_jump_out(site.statement) or not (awaited := spelling.stream(race, site, first.stream, block)):
            continue
        if waiter := spelling.current_stream(site, second.stream, block, awaited):
            lines = edits.guarded(site, f"{waiter.text}.wait_stream({awaited.text})", awaited)
            if change := edits.insert_after(site, lines):
                return Fix(f"{advice} after the stream block at line {syntax.first_line(site)}", lines, change)
    return None


def _is_launched_again(race: Race) -> bool:
    first = race.first
    between = (event for event in race.entry.trace.events if first.index < event.index < race.second.index)
    return any(
        isinstance(event, Access) and event.stream is first.stream and event.block is not first.block
        for event in between
    )


def _collective_waits(findings: Findings, race: Race) -> Iterator[Insertion]:
    def is_its_handle(symbol: Symbol) -> bool:
        return symbol.role is Role.WORK and any(mark.site is race.first.site for mark in symbol.marks or ())

    for site in places_for(findings, race.second):
        if work := spelling.spell(race, site, is_its_handle):
            yield site, edits.guarded(site, f"{work.text}.wait()", work)


def _stream_waits(findings: Findings, race: Race) -> Iterator[Insertion]:
    yield from (fork for fork in _forks(race) if fork[0].module is findings.module)
    first, second = race.first, race.second
    for site in places_for(findings, second):
        awaited = spelling.stream(race, site, first.stream)
        beside = None if second.stream.is_side else awaited
        if awaited and (waiter := spelling.current_stream(site, second.stream, first.block, beside)):
            yield site, edits.guarded(site, f"{waiter.text}.wait_stream({awaited.text})", awaited)
    yield from _event_waits(findings, race)


def _event_waits(findings: Findings, race: Race) -> Iterator[Insertion]:
    """Where the earlier stream has no name, an event recorded on it may have one."""

    def covers_it(event: Symbol) -> bool:
        last = event.marks[-1] if event.marks else None
        return (
            last is not None and last.source is race.first.stream and race.first.index < last.index < race.second.index
        )

    for site in places_for(findings, race.second) if race.first.entry_call is race.second.entry_call else ():
        if event := spelling.spell(race, site, covers_it):
            yield site, edits.guarded(site, f"{event.text}.wait()", event)


def _forks(race: Race) -> Iterator[Insertion]:
    """Waits just before the stream block of the later access, if the earlier one comes before that block."""
    first, second, block = race.first, race.second, race.second.block
    if block is None or not second.stream.is_side or first.index > block.index:
        return
    is_outer = any(stream is first.stream for _, stream in block.outer)
    sites = list(block.site.outward())
    if _is_in_bare_setter(block.site) and all(site.frame is not block.site.frame for site in second.site.outward()):
        sites = [*sites[1:2], sites[0], *sites[2:]]
    for site in sites:
        shared = first.site.seen_from(site)
        if site is not block.site and shared is not None and shared.position == site.position:
            # Both ends lie inside this call, so a wait before it comes too early.
            continue
        waiter = spelling.stream(race, site, second.stream, block)
        if is_outer:
            awaited = spelling.current_stream(site, first.stream, block, waiter)
        else:
            awaited = spelling.stream(race, site, first.stream)
        if waiter and awaited:
            yield site, edits.guarded(site, f"{waiter.text}.wait_stream({awaited.text})", waiter, awaited)


def _is_in_bare_setter(switch: Site) -> bool:
    """A helper that sets whichever stream it is given also switches back, and a wait there would join the two."""
    function = switch.frame.function
    if function is None or function.code.is_generator or isinstance(switch.statement, ir.With):
        return False
    names = {node.id for node in walk(switch.node) if isinstance(node, ir.Name)} - {syntax.instance_name(switch)}
    return any(parameter.name in names for parameter in function.code.parameters)


def _advice(findings: Findings, race: Race, advice: str) -> Fix:
    """A line for the place where the side stream has a name, which may be in another file."""
    for site, lines in _forks(race):
        return Fix(f"{advice} before {_line_of(findings, site)}", lines)
    first, second = race.first, race.second
    if first.block is not None and not second.stream.is_side:
        site = first.block.site
        awaited = spelling.stream(race, site, first.stream, first.block)
        if awaited and (waiter := spelling.current_stream(site, second.stream, first.block, awaited)):
            lines = edits.guarded(site, f"{waiter.text}.wait_stream({awaited.text})", awaited)
            return Fix(f"{advice} after the stream block at {_line_of(findings, site)}", lines)
    line = f"{spelling.guess(second.stream)}.wait_stream({spelling.guess(first.stream)})"
    is_handed_over = second.stream.kind is StreamKind.DEFAULT and first.stream.kind is StreamKind.ENTRY
    return Fix(f"{advice} {'before handing the work over' if is_handed_over else 'between the two'}", line)


def _line_of(findings: Findings, site: Site) -> str:
    line = f"line {syntax.first_line(site)}"
    return line if site.module is findings.module else f"{line} of {site.module.source.path}"
