"""Says of each hand-off what passes where and why it has its verdict, for the audit and the editor."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace

from streamlint.analysis.domain.hazards import HandOff, Race, Reuse
from streamlint.analysis.domain.trace import Edge, Protect, Release, Stream, StreamKind, Wait
from streamlint.analysis.domain.verdicts import Verdict
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Account, Diagnostic, HandOffRecord, Label
from streamlint.rules.shared import records, wording
from streamlint.rules.shared.audit import narrower
from streamlint.rules.shared.audit.lanes import Lanes
from streamlint.rules.shared.audit.moments import Moments, streams_of

ApplyRules = Callable[[Findings], list[Diagnostic]]
_GROUPING_ORDER = (StreamKind.CREATED, StreamKind.SYMBOLIC, StreamKind.COLLECTIVE)


def audited(findings: Findings, apply_rules: ApplyRules) -> Iterator[HandOffRecord]:
    served: dict[Hashable, set[tuple[str, ...]]] = defaultdict(set)
    """For each wait: the pairs of streams that are known to rest on it."""
    named = [(each, Lanes(findings, each.hazard)) for each in findings.hand_offs]
    for hand_off, lanes in named:
        if guard := hand_off.hazard.order.guard:
            served[lanes.shown(guard.site).position].add(tuple(map(lanes.title, streams_of(hand_off.hazard))))
    for hand_off, lanes in named:
        hazard = hand_off.hazard
        finding = _finding(findings, hand_off, apply_rules)
        notes = [*hand_off.assumptions]
        if hand_off.reason:
            notes.append(f"to settle it, {hand_off.reason.remedy}")
        elif (guard := hazard.order.guard) and len(served[lanes.shown(guard.site).position]) == 1:
            notes += narrower.advice(hazard, lanes)
        stream = _listed_under(hazard)
        tensor = lanes.words.tensor(hazard.launch, *((hazard.first, hazard.second) if isinstance(hazard, Race) else ()))
        account = Account(
            _scope(hazard, lanes),
            lanes.title(stream),
            tensor,
            _route(hazard, tensor, lanes),
            _explanation(hand_off, lanes, finding),
            Moments(hazard, lanes).all(with_guards=hand_off.verdict is not Verdict.ORDERED or hazard.order.holds),
            tuple(notes),
            _creation(stream, lanes),
            finding,
        )
        yield replace(records.record_of(findings, hand_off), account=account)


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
    if order.guard is None or not order.holds:
        return "it needs no guard here, as the calls in view show"
    if isinstance(order.guard, Release):
        return "it needs no guard, as nothing in view allocates on that stream after it is freed"
    site = lanes.shown(order.guard.site)
    guard = f"`{lanes.code(site)}` on {lanes.place(site)}" if site.node.end else "the caller"
    if isinstance(order.guard, Protect):
        return f"protected by {guard}"
    if isinstance(order.guard, Edge) and order.guard.kind is not Wait.WRITTEN:
        return f"ordered as a side effect of {guard}"
    return f"ordered by {guard}"
