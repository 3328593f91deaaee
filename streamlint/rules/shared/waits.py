"""Builds the fix for a race between two streams: one wait, which orders no more than the race needs."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Basis, Race
from streamlint.analysis.domain.trace import Edge, StreamKind
from streamlint.analysis.domain.values import Role, Symbol
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Fix
from streamlint.rules.shared import (
    availability,
    edits,
    events,
    forks,
    joins,
    naming,
    operands,
    placing,
    race_advice,
    scope,
    spelling,
    syntax,
)
from streamlint.rules.shared.naming import Expression
from streamlint.rules.shared.placing import Insertion
from streamlint.rules.shared.wording import Words, quoted
from streamlint.source import ir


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
        if first.stream.is_side and joins.next_launch(race, recording.index):
            return Fix(f"{for_event}; waiting for {awaited} itself would also wait for its later work")
    if allocation := forks.lone_allocation(race):
        reason = "a later wait would also hold it back for the work in between"
        fix = placing.fix_for(findings, advice, forks.after_allocation(race, allocation))
        return fix or Fix(f"{advice} right after the allocation at {placing.line_of(findings, allocation)}; {reason}")
    if text := race_advice.in_place_of_an_edit(findings, race, words):
        return Fix(text)
    if fix := placing.fix_for(findings, advice, chain(forks.candidates(race), joins.candidates(race))):
        return fix
    return Fix(
        race_advice.plain_wait(findings, race, words, is_relaunched=joins.next_launch(race, first.index) is not None)
    )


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
    for site in joins.before_use(race):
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
    for site in chain(joins.hand_overs(race, recording.index), joins.before_use(race)):
        event = events.spell(race, recording, site)
        if event is None or placing.comes_too_early(race, site):
            continue
        saved = spelling.saved_stream(site, second.stream)
        line = f"{saved.text}.wait_event({event.text})" if saved else f"{event.text}.wait()"
        if lines := availability.guarded_wait(race, site, line, event):
            yield Insertion(site, lines, replaces=placing.later_twin(site, event.text, "wait"))
