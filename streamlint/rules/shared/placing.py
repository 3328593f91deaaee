"""Chooses where a new line goes, and turns it into a fix."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Race
from streamlint.analysis.domain.trace import Access, Event, StreamBlock
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Fix
from streamlint.rules.shared import edits, scope, syntax
from streamlint.source import ir
from streamlint.source.walking import blocks, walk


class Insertion(NamedTuple):
    site: Site
    lines: str
    after: bool = False
    replaces: Site | None = None
    """The author's own statement, which moves here."""


def fix_for(findings: Findings, advice: str, candidates: Iterable[Insertion]) -> Fix | None:
    """The first candidate that the layout of the code allows. One in another file gives advice, if none does."""
    elsewhere = None
    for each in candidates:
        message = f"{advice} {where(findings, each)}"
        if each.site.module is not findings.module:
            elsewhere = elsewhere or Fix(message)
        elif each.replaces is not None and (change := edits.move(each.replaces, each.site, after=each.after)):
            moved = f"move the wait at line {syntax.first_line(each.replaces)} to {where(findings, each)}"
            return Fix(f"{advice}: {moved}", each.replaces.text, change)
        elif change := (edits.insert_after if each.after else edits.insert_before)(each.site, each.lines):
            return Fix(message, each.lines, change)
    return elsewhere


def where(findings: Findings, insertion: Insertion) -> str:
    return after(findings, insertion.site) if insertion.after else f"before {line_of(findings, insertion.site)}"


def after(findings: Findings, site: Site) -> str:
    """Names the last line of a wrapped statement, since nothing can go between its lines."""
    if site.statement is not None and blocks(site.statement):
        return f"after the block at {line_of(findings, site)}"
    return f"after {_line(findings, site, syntax.last_line(site))}"


def line_of(findings: Findings, site: Site) -> str:
    return _line(findings, site, syntax.first_line(site))


def _line(findings: Findings, site: Site, number: int) -> str:
    return f"line {number}" if site.module is findings.module else f"line {number} of {site.module.source.path}"


def before_access(access: Access, other: Site) -> list[Site]:
    """The statements before which the access's stream is already current, best first.

    That is innermost first, but not inside a helper whose other callers would wait too, where `other` is outside it.
    """
    last = access.site.seen_from(access.block.site) if access.block else None
    sites = []
    for site in access.site.outward():
        if site.statement is None or not site.node.end:
            break
        sites.append(site)
        if last is not None and site.frame is last.frame:
            break
    frames = {site.frame for site in other.outward()}
    common = next((at for at, site in enumerate(sites) if site.frame in frames), 0)
    skipped = max((at + 1 for at in range(common) if is_shared(sites[at])), default=0)
    return sites[skipped:]


def runs_on_current(access: Access) -> bool:
    """False for a launch that is handed its stream as an argument."""
    entered = access.block.streams if access.block else []
    return not access.stream.is_side or any(stream is access.stream for _, stream in entered)


def is_shared(site: Site) -> bool:
    """Whether the site's function has other callers than the one in view, or is there to have some."""
    function, caller = site.frame.function, site.frame.caller
    if function is None or caller is None:
        return False
    if function.owner is None and caller.module is not site.module and caller.node.end:
        return True
    calls = re.findall(rf"(?<!def )\b{re.escape(function.name)}\(", site.module.mask)
    return len(calls) > 1 and not function.name.startswith("__")


def is_on_event_loop(site: Site) -> bool:
    for outer in site.outward():
        if outer.statement is None:
            return False
        if outer.frame.function is not None and outer.frame.function.code.is_async:
            return True
    return False


def happens_in(event: Event, place: Site, node: ir.Node) -> bool:
    """Whether the event comes from a part of the code at `place`, in the same run of its function."""
    return any(site.frame is place.frame and syntax.contains(node, site.node) for site in event.site.outward())


def is_inside(site: Site, block: StreamBlock | None) -> bool:
    """Whether the site runs inside the `with` statement of a block."""
    openers = (opener for opener in (block.site.outward() if block else ()) if isinstance(opener.statement, ir.With))
    return any(
        inner.frame is opener.frame and opener.statement.body[0].start <= inner.node.start < opener.statement.end
        for opener in openers
        for inner in site.outward()
        if isinstance(opener.statement, ir.With) and opener.node.start < opener.statement.body[0].start
    )


def above_loops(site: Site, renewals: list[Site], *, may_suspend: bool) -> list[Site]:
    """The loops around the site before which one wait will do, outermost first, and then the site itself.

    `renewals` are the launches that need a new wait. `may_suspend` allows loops that hand control to other code.
    """
    work = [inside.node for launch in renewals if (inside := syntax.in_frame(launch, site))]
    places = [site]
    for _, node in reversed(syntax.nesting(site)[:-1]):
        if isinstance(node, ir.While) or (isinstance(node, ir.With) and "tream" in _header(site, node)):
            # A `while` loop often takes its work from a queue.
            break
        if isinstance(node, ir.For):
            suspends = node.is_async or any(isinstance(part, (ir.Yield, ir.Await)) for part in walk(node))
            if (suspends and not may_suspend) or any(syntax.contains(node, launch) for launch in work):
                break
            places.insert(0, syntax.at(site, node))
    return places


def _header(site: Site, node: ir.With) -> str:
    return site.module.mask[node.start : node.body[0].start]


def is_steady(place: Site, site: Site, *texts: str) -> bool:
    """Whether expressions that hold before a loop at `place` still mean the same at `site`, inside it."""
    names = {name for text in texts for name in (text, *re.findall(r"(?<![\w.])[^\W\d]\w*", text))}
    return place is site or not any(scope.is_set_in(place, place.node, name) for name in names)


def comes_too_early(race: Race, site: Site) -> bool:
    """Whether the earlier access is launched by the site's own statement, and so after a wait put before it."""
    statement = site.statement
    if statement is None or race.first.site is race.second.site or not happens_in(race.first, site, statement):
        return False
    mine, theirs = (syntax.in_frame(end.site, site) for end in (race.first, race.second))
    is_next_pass = mine is not None and theirs is not None and mine.node.end >= theirs.node.end
    return not (is_next_pass and syntax.loops_around(site) and race.first.block is not race.second.block)


def later_twin(site: Site, receiver: str, *methods: str) -> Site | None:
    """A statement further down the site's block that is the very wait which is missing at the site."""
    for previous, statement in pairwise([site.statement or site.node, *syntax.following(site)]):
        found = syntax.method_call(statement)
        if any(scope.is_set_in(site, previous, name) for name in (receiver, *re.findall(r"\w+", receiver))):
            break
        if receiver in site.module.code(previous) or _calls_own_code(site, previous):
            break
        if found and found[1].name in methods and syntax.at(site, found[1].value).text == receiver:
            return syntax.at(site, statement)
    return None


def earlier_twin(site: Site, stream: str, is_same_wait: Callable[[ir.Stmt], bool]) -> Site | None:
    """A wait further up the site's block that can move down to it, as nothing in between can use the stream."""
    block = syntax.siblings(site)
    for statement in reversed(block[: block.index(site.statement)] if site.statement in block else []):
        if is_same_wait(statement):
            return syntax.at(site, statement)
        if not syntax.is_simple(statement) or stream in site.module.code(statement) or _calls_own_code(site, statement):
            break
    return None


def _calls_own_code(site: Site, statement: ir.Node) -> bool:
    """A function or a method of the same object may use any stream or event."""
    callees = (node.func for node in walk(statement) if isinstance(node, ir.Call))
    return any(not isinstance(callee, ir.Attr) or syntax.at(site, callee.value).text == "self" for callee in callees)


def between(race: Race) -> Iterator[Event]:
    return (event for event in race.entry.trace.events if race.first.index < event.index < race.second.index)
