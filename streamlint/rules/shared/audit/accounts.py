"""Says of each hand-off what passes where and why it has its verdict, for the audit and the editor."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace

from streamlint.analysis.domain.hazards import HandOff, Race, Reuse
from streamlint.analysis.domain.trace import Edge, Protect, Release, Stream, StreamKind, Wait
from streamlint.analysis.domain.verdicts import Verdict
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Account, Diagnostic, HandOffRecord, Label, Span
from streamlint.rules.shared import records, wording
from streamlint.rules.shared.audit import narrower
from streamlint.rules.shared.audit.lanes import Lanes
from streamlint.rules.shared.audit.moments import Moments, streams_of
from streamlint.rules.shared.audit.siblings import Siblings

ApplyRules = Callable[[Findings], list[Diagnostic]]
_GROUPING_ORDER = (StreamKind.CREATED, StreamKind.SYMBOLIC, StreamKind.COLLECTIVE)


def audited(findings: Findings, apply_rules: ApplyRules) -> Iterator[HandOffRecord]:
    accounts = [_account(findings, each, _finding(findings, each, apply_rules)) for each in findings.hand_offs]
    siblings = _siblings(findings, accounts)
    served: dict[Hashable, set[tuple[Hashable, ...]]] = defaultdict(set)
    for hazard in (each.hazard for each in findings.hand_offs):
        served[_guard_place(findings, hazard)].add(tuple(map(Lanes(findings, hazard).title, streams_of(hazard))))
    for hand_off, account in zip(findings.hand_offs, accounts, strict=True):
        hazard = hand_off.hazard
        is_alone = len(served[_guard_place(findings, hazard)]) == 1
        notes = (*account.notes, *(narrower.advice(hazard, Lanes(findings, hazard)) if is_alone else ()))
        account = replace(account, notes=notes, siblings=tuple(siblings[hazard.cause]))
        yield replace(records.record_of(findings, hand_off), account=account)


def _account(findings: Findings, hand_off: HandOff, finding: Diagnostic | None = None) -> Account:
    hazard = hand_off.hazard
    lanes, stream = Lanes(findings, hazard), _listed_under(hazard)
    tensor = lanes.words.tensor(hazard.launch, *((hazard.first, hazard.second) if isinstance(hazard, Race) else ()))
    remedy = [f"to settle it, {hand_off.reason.remedy}"] if hand_off.reason else []
    return Account(
        _scope(hazard, lanes),
        lanes.title(stream),
        tensor,
        _route(hazard, tensor, lanes),
        _explanation(hand_off, lanes, finding),
        Moments(hazard, lanes).all(with_guards=hand_off.verdict is not Verdict.ORDERED or hazard.order.holds),
        (*hand_off.assumptions, *remedy),
        _creation(stream, lanes),
        finding,
    )


def _siblings(findings: Findings, accounts: list[Account]) -> dict[Hashable, list[Account]]:
    """By cause."""
    named = {(each.path, each.span) for account in accounts for each in account.moments if "guard" in each.role}
    causes = {each.hazard.cause for each in findings.hand_offs}
    found: dict[Hashable, list[Account]] = defaultdict(list)
    for entry in {id(each.hazard.entry): each.hazard.entry for each in findings.hand_offs}.values():
        for hazard in Siblings(entry).find():
            if hazard.cause in causes and (place := _guard_place(findings, hazard)) and place not in named:
                named.add(place)
                verdict = Verdict.ORDERED if hazard.order.holds else Verdict.UNVERIFIED
                found[hazard.cause].append(_account(findings, HandOff(hazard, verdict)))
    return found


def _guard_place(findings: Findings, hazard: Race | Reuse) -> tuple[str, Span] | None:
    site = hazard.order.guard and wording.in_file(findings, hazard.order.guard.site)
    return (site.module.source.path, site.span) if site and site.node.end else None


def _finding(findings: Findings, hand_off: HandOff, apply_rules: ApplyRules) -> Diagnostic | None:
    """What the rules say of this fault alone."""
    if hand_off.hazard not in findings.hazards:
        return None
    return next(iter(apply_rules(Findings(findings.module, [hand_off.hazard], [hand_off]))), None)


def _listed_under(hazard: Race | Reuse) -> Stream:
    streams = (hazard.launch.stream, *streams_of(hazard))
    return next((each for each in streams if each.kind in _GROUPING_ORDER), hazard.launch.stream)


def _scope(hazard: Race | Reuse, lanes: Lanes) -> str:
    frame = lanes.shown(hazard.place).frame
    while frame.enclosing is not None and frame.enclosing.function is not None:
        frame = frame.enclosing
    return frame.name.partition(".")[0]


def _creation(stream: Stream, lanes: Lanes) -> Label | None:
    is_in_view = stream.made is not None and stream.made.node.end
    return wording.label(lanes.shown(stream.made), "made") if stream.made and is_in_view else None


def _route(hazard: Race | Reuse, tensor: str, lanes: Lanes) -> str:
    earlier, later = map(lanes.phrase, streams_of(hazard))
    if isinstance(hazard, Race):
        return f"{tensor} passes from {earlier} to {later}"
    return f"{tensor} belongs to {later} and is used on {earlier}"


def _explanation(hand_off: HandOff, lanes: Lanes, finding: Diagnostic | None) -> str:
    order = hand_off.hazard.order
    if hand_off.reason:
        return hand_off.reason.why
    if hand_off.verdict is Verdict.FAULTY:
        return f"{finding.code} {finding.message}" if finding else "nothing orders it; it follows from another finding"
    if order.guard is None or (hand_off.verdict is Verdict.ORDERED and not order.holds):
        return "it needs no guard of its own: the calls in view order it, or never bring the two ends together"
    if isinstance(order.guard, Release):
        return "it needs no guard, as nothing in view allocates on that stream after it is freed"
    site = lanes.shown(order.guard.site)
    guard = f"`{lanes.code(site)}` on {lanes.place(site)}" if site.node.end else "the caller"
    if not order.holds:
        return f"perhaps ordered by {guard}"
    if isinstance(order.guard, Protect):
        return f"protected by {guard}"
    if isinstance(order.guard, Edge) and order.guard.kind is not Wait.WRITTEN:
        return f"ordered as a side effect of {guard}"
    return f"ordered by {guard}"
