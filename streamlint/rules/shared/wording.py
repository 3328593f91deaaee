"""Names things in the author's words, and places findings in the linted file."""

from __future__ import annotations

from collections.abc import Iterator

from streamlint.analysis.driver import Findings
from streamlint.analysis.frames import Site
from streamlint.analysis.hazards import Fault, StateHazard
from streamlint.analysis.trace import Access, Birth, Lane, LaneKind, Via
from streamlint.diagnostics import Diagnostic, Evidence, Fix, Label, Role
from streamlint.rules.shared import evidence

_MAX_NAME = 48
_MAX_CALLS_SHOWN = 3


def shorten(text: str) -> str:
    return text if len(text) <= _MAX_NAME else text[: _MAX_NAME - 3] + "..."


def stream_name(lane: Lane | None) -> str:
    if lane is None or lane.is_side:
        return f"`{shorten(lane.name)}`" if lane and lane.name else "a side stream"
    return {
        LaneKind.HOST: "the host",
        LaneKind.DEFAULT: "the default stream",
        LaneKind.COLLECTIVE: "the collective's stream",
    }.get(lane.kind, "the caller's stream")


def tensor_text(*accesses: Access) -> str:
    spelled = (access.spelling.text for access in accesses if access.spelling)
    return next(spelled, accesses[0].storage.name)


def tensor_name(*accesses: Access) -> str:
    text = tensor_text(*accesses)
    if text:
        return f"`{shorten(text)}`"
    return "a gradient" if accesses[0].storage.is_gradient else "a tensor"


def in_file(findings: Findings, site: Site) -> Site:
    """The place itself if it is in the linted file, else the call there that leads to it."""
    return next((outer for outer in site.outward() if outer.module is findings.module), site)


def label(site: Site, message: str, role: Role = "context") -> Label:
    return Label(site.module.source.path, site.span, message, role)


def describe(access: Access) -> str:
    """What an access does, and where: "read on `side`"."""
    where = stream_name(access.lane)
    if access.library:
        return f"launched by {access.library} on {where}"
    if access.via is Via.CALLER:
        return (
            f"handed to the caller, who reads it on {'the host' if access.lane.kind is LaneKind.HOST else 'its stream'}"
        )
    if access.via is Via.BIRTH:
        birth = access.storage.origin.birth
        if access.site is not access.storage.origin.site or birth in (Birth.GIVEN, Birth.STANDING):
            return f"may just have been written on {where}"
        return f"{'allocated' if birth is Birth.EMPTY else 'written'} on {where}"
    return f"{'written' if access.writes else 'read'} {'by' if access.lane.kind is LaneKind.HOST else 'on'} {where}"


def calls_between(site: Site, other: Site, shown: Site) -> Iterator[Label]:
    """The calls that lead to `site` from the function that it shares with `other`."""
    common = site.seen_from(other)
    chain = []
    for inner, outer in zip(site.outward(), list(site.outward())[1:], strict=False):
        if common is not None and inner.frame is common.frame:
            break
        if outer.position != shown.position and outer.node.end:
            chain.append(label(outer, f"calls `{inner.frame.name}`", "call"))
    yield from chain[-_MAX_CALLS_SHOWN:]


def with_faults(findings: Findings, *faults: Fault) -> Iterator[StateHazard]:
    return (hazard for hazard in findings.hazards if isinstance(hazard, StateHazard) and hazard.fault in faults)


def state_diagnostic(
    findings: Findings,
    hazard: StateHazard,
    code: str,
    message: str,
    primary: str,
    *related: Label | None,
    note: str = "",
    fix: Fix | None = None,
) -> Diagnostic:
    site = in_file(findings, hazard.site)
    is_restore = hazard.fault in (Fault.RESTORES_NONE, Fault.RESTORES_DEFAULT) or (
        hazard.fault is Fault.NOT_RESTORED and hazard.other is not None
    )
    switch = hazard.other if hazard.other and (is_restore or code == "STL106") else hazard.site
    entry = hazard.entry
    return Diagnostic(
        code,
        message,
        findings.module.source.path,
        site.span,
        label=primary,
        related=tuple(item for item in related if item is not None),
        notes=(note,) if note else (),
        fix=fix,
        evidence=Evidence(
            "stream-state", entry.name, evidence.site(switch), evidence.site(site), entry.methods, entry.parameters
        ),
    )
