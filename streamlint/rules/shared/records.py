"""Restates a hand-off for the outputs, which never see the analysis."""

from __future__ import annotations

from collections.abc import Iterator

from streamlint.analysis.domain.hazards import Basis, HandOff, Race, Reuse
from streamlint.analysis.domain.trace import Via
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import HandOffRecord, Label
from streamlint.rules.shared import wording
from streamlint.rules.shared.wording import Words


def record_of(findings: Findings, hand_off: HandOff) -> HandOffRecord:
    hazard = hand_off.hazard
    site = hazard.place if hazard.place.module is findings.module else wording.in_file(findings, hazard.focus)
    reason = hand_off.reason.slug if hand_off.reason else ""
    return HandOffRecord(
        site.module.source.path, wording.first_line_of(site), hazard.kind, hand_off.verdict.value, reason
    )


def ends_of(hazard: Race | Reuse, words: Words) -> Iterator[Label]:
    """Those that are in view."""
    ends = (
        [(hazard.first, "producer"), (hazard.second, "consumer")]
        if isinstance(hazard, Race)
        else [(hazard.use, "consumer")]
    )
    for access, role in ends:
        is_presumed = access.via is Via.BIRTH and access.site is not access.storage.origin.site
        if (
            access.site.node.end
            and not is_presumed
            and not (access.via is Via.CALLER and hazard.basis is Basis.LEFT_PENDING)
        ):
            yield wording.label(
                wording.narrowed(access.site, access),
                words.action(access),
                "producer" if role == "producer" else "consumer",
            )


def route_of(hazard: Race | Reuse, words: Words) -> str:
    """What passes from where to where."""
    if isinstance(hazard, Race):
        name = words.tensor(hazard.launch, hazard.first)
        return f"{name} passes from {words.stream(hazard.first.stream)} to {words.stream(hazard.second.stream)}"
    owner, user = words.stream(hazard.owner), words.stream(hazard.use.stream)
    return f"{words.tensor(hazard.use)} belongs to {owner} and is used on {user}"
