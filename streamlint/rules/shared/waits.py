"""Builds the fix for a race between two streams: one wait between just those two, as late as possible."""

from __future__ import annotations

from collections.abc import Iterator

from streamlint.analysis.driver import Findings
from streamlint.analysis.frames import Site
from streamlint.analysis.hazards import Race
from streamlint.analysis.trace import Access, LaneKind
from streamlint.analysis.values import Role, Symbol
from streamlint.diagnostics import Fix
from streamlint.rules.shared import edits, spelling, syntax
from streamlint.rules.shared.wording import Words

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
    if first.lane.kind is LaneKind.COLLECTIVE:
        advice = "wait for the collective"
        fallback = Fix(
            f"keep the collective's handle, and wait for it before {words.tensor(second)} is used", "work.wait()"
        )
        return inserted(advice, _collective_waits(findings, race)) or fallback
    advice = f"make {words.stream(second.lane)} wait for {words.stream(first.lane)}"
    return inserted(advice, _stream_waits(findings, race)) or _advice(findings, race, advice)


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
        awaited = spelling.stream(race, site, first.lane)
        beside = None if second.lane.is_side else awaited
        if awaited and (waiter := spelling.current_stream(site, second.lane, first.block, beside)):
            yield site, edits.guarded(site, f"{waiter.text}.wait_stream({awaited.text})", awaited)


def _forks(race: Race) -> Iterator[Insertion]:
    """Waits just before the stream block of the later access, if the earlier one comes before that block."""
    first, second, block = race.first, race.second, race.second.block
    if block is None or not second.lane.is_side or first.index > block.index:
        return
    is_outer = any(lane is first.lane for _, lane in block.outer)
    for site in block.site.outward():
        shared = first.site.seen_from(site)
        if site is not block.site and shared is not None and shared.position == site.position:
            # Both ends lie inside this call, so a wait before it comes too early.
            return
        waiter = spelling.stream(race, site, second.lane, block)
        if is_outer:
            awaited = spelling.current_stream(site, first.lane, block, waiter)
        else:
            awaited = spelling.stream(race, site, first.lane)
        if waiter and awaited:
            yield site, edits.guarded(site, f"{waiter.text}.wait_stream({awaited.text})", waiter, awaited)


def _advice(findings: Findings, race: Race, advice: str) -> Fix:
    """A line for the place where the side stream has a name, which may be in another file."""
    for site, lines in _forks(race):
        return Fix(f"{advice} before {_line_of(findings, site)}", lines)
    first, second = race.first, race.second
    if first.block is not None and not second.lane.is_side:
        site = first.block.site
        awaited = spelling.stream(race, site, first.lane, first.block)
        if awaited and (waiter := spelling.current_stream(site, second.lane, first.block, awaited)):
            lines = edits.guarded(site, f"{waiter.text}.wait_stream({awaited.text})", awaited)
            return Fix(f"{advice} after the stream block at {_line_of(findings, site)}", lines)
    names = [(lane.name or "stream") if lane.is_side else spelling.CURRENT_STREAM for lane in (second.lane, first.lane)]
    return Fix(f"{advice} between the two", "{}.wait_stream({})".format(*names))


def _line_of(findings: Findings, site: Site) -> str:
    line = f"line {syntax.first_line(site)}"
    return line if site.module is findings.module else f"{line} of {site.module.source.path}"
