"""Sorts races by rule, and renders both of their ends."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto

from streamlint.analysis.driver import Findings
from streamlint.analysis.hazards import Race
from streamlint.analysis.trace import HOST, Birth, LaneKind, Via
from streamlint.diagnostics import Diagnostic, Evidence, Fix, Label
from streamlint.rules.shared import evidence, timeline, waits, wording


class Kind(Enum):
    MISSING_FORK = auto()
    MISSING_JOIN = auto()
    OVERWRITE = auto()
    EARLY_HOST_READ = auto()
    EARLY_HOST_WRITE = auto()
    FUTILE_WAIT = auto()
    UNAWAITED_COLLECTIVE = auto()
    FOREIGN_LAUNCH = auto()


def kind_of(race: Race) -> Kind:
    first, second = race.first, race.second
    if first.library or second.library:
        return Kind.FOREIGN_LAUNCH
    if race.futility is not None:
        return Kind.FUTILE_WAIT
    if first.lane.kind is LaneKind.COLLECTIVE:
        return Kind.UNAWAITED_COLLECTIVE
    if second.lane is HOST:
        return Kind.EARLY_HOST_READ if first.writes else Kind.EARLY_HOST_WRITE
    if not first.writes:
        return Kind.OVERWRITE
    return Kind.MISSING_FORK if race.forks else Kind.MISSING_JOIN


def of_kind(findings: Findings, kind: Kind) -> Iterator[Race]:
    return (hazard for hazard in findings.hazards if isinstance(hazard, Race) and kind_of(hazard) is kind)


def name_of(race: Race) -> str:
    return wording.tensor_name(race.second, race.first)


def diagnostic(
    findings: Findings, race: Race, code: str, message: str, note: str = "", fix: Fix | None = None, primary: str = ""
) -> Diagnostic:
    first, second, entry = race.first, race.second, race.entry
    focus = wording.in_file(findings, race.focus)
    roles = ("producer", "consumer") if first.writes else ("reader", "writer")
    consumer = f"{roles[1]}: {wording.describe(second)}"
    is_unseen = first.via is Via.BIRTH and first.site is second.site
    related: list[Label] = []
    if not is_unseen:
        again = " in an earlier call" if first.turn is not second.turn else ""
        again = again or (" in an earlier iteration" if _comes_later_in_source(race) else "")
        related.append(wording.label(first.site, f"{roles[0]}: {wording.describe(first)}{again}", "producer"))
        related += wording.calls_between(first.site, second.site, focus)
    if focus.position != second.site.position:
        related.append(wording.label(second.site, consumer, "consumer"))
    related += wording.calls_between(second.site, first.site if not is_unseen else focus, focus)
    notes = [note] if note else []
    if is_unseen or (first.via is Via.BIRTH and first.storage.origin.birth is Birth.GIVEN):
        notes.append(f"{name_of(race)} comes from the caller, whose stream may still be writing it")
    lanes = first.lane, second.lane
    steps = (
        *timeline.waits(entry.trace, lanes, first.turn.start, first.index)[-2:],
        timeline.operation(first.lane, first.site, f"writes {wording.tensor_text(second, first)}" if is_unseen else ""),
        *timeline.waits(entry.trace, lanes, first.index, second.index),
        timeline.missing_wait(second.lane, first.lane, second.site),
        timeline.operation(second.lane, second.site),
    )
    return Diagnostic(
        code,
        message,
        findings.module.source.path,
        focus.span,
        label=primary or (consumer if focus.position == second.site.position else "leads to the " + roles[1]),
        related=tuple(dict.fromkeys(related)),
        notes=tuple(notes),
        fix=fix or waits.missing_wait(findings, race),
        timeline=steps,
        evidence=Evidence(
            "race", entry.name, evidence.access(first), evidence.access(second), entry.methods, entry.parameters
        ),
    )


def _comes_later_in_source(race: Race) -> bool:
    first, second = race.first.site.seen_from(race.second.site), race.second.site.seen_from(race.first.site)
    return bool(first and second and first.statement is not second.statement and first.node.start > second.node.start)
