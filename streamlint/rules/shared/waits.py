"""Builds the fix for a race: one wait between the two streams concerned, as late as possible."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from streamlint.analysis import naming
from streamlint.analysis.driver import Findings
from streamlint.analysis.frames import Site
from streamlint.analysis.hazards import Hazard, Race
from streamlint.analysis.naming import Expression
from streamlint.analysis.trace import HOST, Access, Lane, LaneKind, StreamBlock
from streamlint.analysis.values import Role, Symbol
from streamlint.diagnostics import Fix
from streamlint.frontend import ir
from streamlint.rules.shared import edits
from streamlint.rules.shared.wording import stream_name


def spell(hazard: Hazard, site: Site, is_wanted: Callable[[Symbol], bool]) -> Expression | None:
    return naming.spell(site, is_wanted, hazard.entry.module_frames.get(site.module.location))


def spell_stream(hazard: Hazard, site: Site, lane: Lane, block: StreamBlock | None = None) -> Expression | None:
    found = spell(hazard, site, lambda symbol: symbol.lane is lane and not lane.is_guess)
    if block is not None and block.site.statement is site.statement and isinstance(call := block.site.node, ir.Call):
        # The block's own argument is right on every pass through it.
        if (
            call.args
            and isinstance(call.args[0], (ir.Name, ir.Attr, ir.Index))
            and edits.device_module(site, block.site)
        ):
            return Expression(Site(site.frame, call.args[0], None).text, bool(found and found.may_be_none))
    if found is None and lane.is_guess and lane.entered:
        return spell(
            hazard,
            site,
            lambda symbol: symbol.lane is lane and "ctx" not in symbol.name and "context" not in symbol.name,
        )
    return found


def current_stream(site: Site, block: StreamBlock | None) -> Expression | None:
    module = edits.device_module(site, block.site if block else None)
    return Expression(f"{module}.current_stream()", False) if module else None


def guarded(site: Site, line: str, *used: Expression) -> str:
    checks = " and ".join(f"{expression.text} is not None" for expression in used if expression.may_be_none)
    return f"if {checks}:\n{edits.indent_unit(site.module)}{line}" if checks else line


def places_for(findings: Findings, access: Access) -> Iterator[Site]:
    """The statements before which the access's stream is already current, innermost first."""
    last = access.site.seen_from(access.block.site) if access.block else None
    for site in access.site.outward():
        if site.module is findings.module:
            yield site
        if last is not None and site.frame is last.frame:
            return


def _candidates(findings: Findings, race: Race) -> Iterator[tuple[Site, str]]:
    first, second = race.first, race.second
    block = second.block
    if second.lane.is_side and block is not None and first.index < block.index:
        for site in block.site.outward():
            is_outer = any(lane is first.lane for _, lane in block.outer)
            waiter = spell_stream(race, site, second.lane, block)
            awaited = current_stream(site, block) if is_outer else spell_stream(race, site, first.lane)
            if site.module is findings.module and waiter and awaited:
                yield site, guarded(site, f"{waiter.text}.wait_stream({awaited.text})", waiter, awaited)
    for site in places_for(findings, second):
        here = current_stream(site, first.block)
        if first.lane.kind is LaneKind.COLLECTIVE:
            work = spell(race, site, lambda s: s.role is Role.WORK and any(m.site is first.site for m in s.marks or ()))
            if work:
                yield site, guarded(site, f"{work.text}.wait()", work)
        elif second.lane is HOST:
            awaited = spell_stream(race, site, first.lane) if first.lane.is_side else here
            if awaited:
                yield site, guarded(site, f"{awaited.text}.synchronize()", awaited)
        elif here and (awaited := spell_stream(race, site, first.lane)):
            yield site, guarded(site, f"{here.text}.wait_stream({awaited.text})", awaited)


def missing_wait(findings: Findings, race: Race) -> Fix:
    first, second = race.first, race.second
    if first.lane.kind is LaneKind.COLLECTIVE:
        advice, example = "wait for the collective", "work.wait()"
    elif second.lane is HOST:
        advice, example = "wait for the copy", f"{first.lane.name or 'torch.cuda.current_stream()'}.synchronize()"
    else:
        advice = f"make {stream_name(second.lane)} wait for {stream_name(first.lane)}"
        waiter, awaited = (lane.name or "torch.cuda.current_stream()" for lane in (second.lane, first.lane))
        example = f"{waiter}.wait_stream({awaited})"
    for site, lines in _candidates(findings, race):
        if site.statement and (change := edits.insert_before(site, lines)):
            line = site.module.source.span(site.statement.start, site.statement.start).line
            return Fix(f"{advice} before line {line}", lines, change)
    return Fix(f"{advice} between the two", example)
