"""What the rules about the current stream have in common."""

from __future__ import annotations

from collections.abc import Iterator

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Fault, StateHazard
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Diagnostic, Evidence, EvidenceKind, Fix
from streamlint.rules.shared import evidence, syntax, wording
from streamlint.source import ir

_REPORTED_AFTER_THE_SWITCH = (
    Fault.RESTORES_NONE,
    Fault.RESTORES_DEFAULT,
    Fault.NOT_RESTORED,
    Fault.YIELD_WHILE_SWITCHED,
    Fault.AWAIT_WHILE_SWITCHED,
)


def with_faults(findings: Findings, *faults: Fault) -> Iterator[StateHazard]:
    return (hazard for hazard in findings.hazards if isinstance(hazard, StateHazard) and hazard.fault in faults)


def stream_name(findings: Findings, hazard: StateHazard) -> str:
    return wording.Words(findings, hazard).stream(hazard.stream)


def diagnostic(
    findings: Findings,
    hazard: StateHazard,
    code: str,
    message: str,
    primary: str,
    *related: tuple[Site | None, str],
    note: str = "",
    fix: Fix | None = None,
    underline_callee: bool = False,
    kind: EvidenceKind = "stream-state",
) -> Diagnostic:
    site, entry = wording.in_file(findings, hazard.site), hazard.entry
    switch = hazard.other if hazard.other and hazard.fault in _REPORTED_AFTER_THE_SWITCH else hazard.site
    if kind in ("graph-input", "graph-output"):
        switch = hazard.other or site
    name = hazard.access.spelling.text if hazard.access and hazard.access.spelling else ""
    shown = syntax.at(site, site.node.func) if underline_callee and isinstance(site.node, ir.Call) else site
    return Diagnostic(
        code,
        message,
        findings.module.source.path,
        wording.reported_span(site, shown),
        label=primary,
        related=tuple(wording.label(place, text) for place, text in related if place is not None),
        notes=(note,) if note else (),
        fix=fix and wording.as_shown(fix),
        evidence=Evidence(
            kind, entry.name, evidence.site(switch, name), evidence.site(site), entry.methods, entry.parameters
        ),
    )


def new_variable(findings: Findings, switch: Site, restore: Site, stem: str) -> str | None:
    """Where to keep a value from just before the switch to the restore. None if it might not be set by then."""
    if switch.module is not findings.module or restore.module is not findings.module:
        return None
    name = syntax.fresh_name(switch, stem)
    if syntax.always_precedes(switch, restore):
        return name
    instance = syntax.instance_name(switch, restore)
    is_unconditional = len(syntax.nesting(switch)) == 1
    if instance and switch.frame is not restore.frame and is_unconditional and not syntax.has_slots(switch):
        return f"{instance}.{name}"
    return None
