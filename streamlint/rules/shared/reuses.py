"""Renders memory that is reused too early: the use, the release and the allocation that takes the block."""

from __future__ import annotations

from collections.abc import Iterator

from streamlint.analysis.driver import Findings
from streamlint.analysis.hazards import Reuse
from streamlint.analysis.trace import HOST, Birth
from streamlint.diagnostics import Diagnostic, Evidence, Fix
from streamlint.rules.shared import evidence, timeline, wording


def all_of(findings: Findings) -> Iterator[Reuse]:
    return (hazard for hazard in findings.hazards if isinstance(hazard, Reuse))


def name_of(reuse: Reuse) -> str:
    handover = reuse.use.storage.handover
    return (
        f"`{wording.shorten(handover.text)}`"
        if handover and not reuse.use.lane.is_side
        else wording.tensor_name(reuse.use)
    )


def diagnostic(findings: Findings, reuse: Reuse, code: str, message: str, fix: Fix, primary: str = "") -> Diagnostic:
    use, release, allocation, entry = reuse.use, reuse.release, reuse.allocation, reuse.entry
    focus = wording.in_file(findings, reuse.focus)
    owner, used = wording.stream_name(reuse.owner), wording.describe(use)
    related = []
    if allocation.site is not None:
        verb = "belongs to" if allocation.birth is Birth.GIVEN else "allocated on"
        related.append(wording.label(allocation.site, f"{verb} {owner}", "producer"))
    if focus.position != use.site.position:
        related.append(wording.label(use.site, used, "consumer"))
    released = "the caller may drop it after this" if release.by_caller else "its last reference goes here"
    related.append(wording.label(release.site, released))
    following = reuse.next_allocation
    taker = following.site if following and following.site else release.site
    lanes = use.lane, reuse.owner
    steps = (
        *timeline.waits(entry.trace, lanes, use.turn.start, use.index)[-2:],
        timeline.operation(use.lane, use.site),
        *timeline.waits(entry.trace, lanes, use.index, release.index),
        timeline.operation(HOST, release.site, f"releases {name_of(reuse).strip('`')}", racing=False),
        timeline.missing_wait(reuse.owner, use.lane, taker),
        timeline.operation(reuse.owner, taker, "reuses the memory"),
    )
    where = f"line {taker.span.line}" if following and taker.module is findings.module else "its next allocation"
    return Diagnostic(
        code,
        message,
        findings.module.source.path,
        focus.span,
        label=primary
        or (used if focus.position == use.site.position else f"used on {wording.stream_name(use.lane)} from here"),
        related=tuple(dict.fromkeys(related)),
        notes=(f"the allocator returns the memory to {owner} at once, and {where} can overwrite it",),
        fix=fix,
        timeline=steps,
        evidence=Evidence(
            "reuse", entry.name, evidence.access(use), evidence.site(release.site), entry.methods, entry.parameters
        ),
    )
