"""Applies fixes in batches, checks each result, and goes on until nothing more can be fixed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from streamlint.diagnostics import Diagnostic, Edit, Fix
from streamlint.fixing.edits import EditError, apply_edits, collide, sparing_suppressions
from streamlint.fixing.review import Linted, Review, gist
from streamlint.fixing.syntax import count_syntax_errors
from streamlint.report.directives import Directives

Lint = Callable[[bytes], Linted | list[Diagnostic]]
"""Findings alone show only that a fix silences its finding, which is enough where no hand-off is concerned."""

_LONGEST_CHAIN = 8
_WITHDRAWN = "no edit is offered: with it, the code could not be shown to be right"


@dataclass(frozen=True)
class FixResult:
    data: bytes
    fixed: tuple[Diagnostic, ...]
    """The findings that went away, each as it was last reported."""
    remaining: tuple[Diagnostic, ...]
    """The findings of `data`."""
    withdrawn: tuple[Diagnostic, ...] = ()
    """Those of `remaining` whose edits were tried, and failed."""

    @cached_property
    def lines(self) -> list[bytes]:
        return self.data.splitlines()


def has_fix(diagnostic: Diagnostic, *, unsafe: bool) -> bool:
    return diagnostic.fix is not None and bool(diagnostic.fix.edits) and (unsafe or diagnostic.fix.safe)


def fix_source(
    path: str, data: bytes, lint: Lint, *, unsafe: bool, findings: Sequence[Diagnostic] | None = None
) -> FixResult:
    """Fixes what `lint` reports. `findings` are those of `data`, if the caller has them already."""
    return _Fixer(path, lint, unsafe).run(data, findings)


def as_advice(findings: Iterable[Diagnostic], withdrawn: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Takes the code off the findings whose fixes failed."""
    failed = {finding.sort_key for finding in withdrawn}
    return [
        replace(finding, fix=Fix(finding.fix.message), notes=(*finding.notes, _WITHDRAWN))
        if finding.fix and finding.sort_key in failed
        else finding
        for finding in findings
    ]


class _Trial(NamedTuple):
    result: FixResult | None
    failed: Sequence[Diagnostic] = ()
    """With no result: the targets that are to blame, if that can be told."""


class _Fixer:
    def __init__(self, path: str, lint: Lint, unsafe: bool) -> None:
        self._path = path
        self._lint = lint
        self._unsafe = unsafe
        self._failed: set[Hashable] = set()

    def run(self, data: bytes, findings: Sequence[Diagnostic] | None) -> FixResult:
        state = FixResult(data, (), _in_order(self._linted(data).findings if findings is None else findings))
        # Each batch leaves fewer fixes to try, so the run ends even if fixes undo or breed each other.
        while batch := _independent(self._fixable(state)):
            state = self._improve(state, batch)
        return replace(state, withdrawn=tuple(self._with_edits(state)))

    def _linted(self, data: bytes) -> Linted:
        result = self._lint(data)
        return Linted(result) if isinstance(result, list) else result

    def _with_edits(self, state: FixResult) -> list[Diagnostic]:
        return [finding for finding in state.remaining if has_fix(finding, unsafe=self._unsafe)]

    def _fixable(self, state: FixResult) -> list[Diagnostic]:
        return [finding for finding in self._with_edits(state) if _attempt(finding, state) not in self._failed]

    def _improve(self, state: FixResult, batch: list[Diagnostic]) -> FixResult:
        while True:
            result, failed = self._follow(state, batch)
            if result is not None:
                return result
            if failed or len(batch) == 1:
                self._failed.update(_attempt(finding, state) for finding in failed or batch)
                return state
            batch = batch[: len(batch) // 2]

    def _follow(self, start: FixResult, batch: list[Diagnostic]) -> _Trial:
        """Fixes the batch, and then whatever that uncovers."""
        trial, known = self._apply(start, batch), Counter(map(gist, start.remaining)) - Counter(map(gist, batch))
        if (state := trial.result) is None:
            return trial
        kinds, given_up = {finding.hand_off and finding.hand_off.kind for finding in batch}, 0
        for _ in range(_LONGEST_CHAIN):
            uncovered = Counter(map(gist, state.remaining)) - known
            targets = _independent([finding for finding in self._fixable(state) if gist(finding) in uncovered])
            if not targets:
                has_advanced = len(self._with_edits(state)) - given_up < len(self._with_edits(start))
                return _Trial(state if has_advanced else None)
            result, failed = self._apply(state, targets)
            # A mended fork stays mended though the lifetime that it uncovers has no fix.
            if result is None and not (failed and all(f.hand_off and f.hand_off.kind not in kinds for f in failed)):
                break
            self._failed.update(_attempt(finding, state) for finding in failed)
            state, given_up = result or state, given_up + len(failed)
        return _Trial(None)

    def _apply(self, state: FixResult, targets: list[Diagnostic]) -> _Trial:
        edits = [edit for target in targets for edit in _edits(target)]
        if b"streamlint" in state.data:
            edits = sparing_suppressions(edits, Directives(self._path, state.data))
        try:
            data = apply_edits(self._path, state.data, edits)
        except EditError:
            return _Trial(None)
        # Checked here too, since the user may have turned the rule for syntax errors off.
        errors = count_syntax_errors(self._path, data)
        if data == state.data or errors and errors > count_syntax_errors(self._path, state.data):
            return _Trial(None)
        after = self._linted(data)
        review = Review(edits, state.remaining, after)
        if review.did_harm():
            return _Trial(None)
        if failed := [target for target in targets if not review.is_mended(target)]:
            return _Trial(None, failed)
        fixed = (*state.fixed, *targets, *_also_gone(state.remaining, targets, after.findings))
        return _Trial(FixResult(data, fixed, _in_order(after.findings)))


def _in_order(findings: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    return tuple(sorted(findings, key=lambda finding: finding.sort_key))


def _edits(finding: Diagnostic) -> tuple[Edit, ...]:
    return finding.fix.edits if finding.fix else ()


def _attempt(finding: Diagnostic, state: FixResult) -> Hashable:
    """Knows a fix again after other fixes have moved it."""
    is_in_text = finding.span.cell is None and finding.span.line <= len(state.lines)
    line = state.lines[finding.span.line - 1] if is_in_text else b""
    entry = finding.evidence.entry if finding.evidence else ""
    return gist(finding), entry, line, tuple(edit.text for edit in _edits(finding))


def _independent(findings: Sequence[Diagnostic]) -> list[Diagnostic]:
    """Findings whose edits stay clear of each other. The rest get fresh edits from the next lint, if they need any."""
    chosen: list[Diagnostic] = []
    taken: dict[int, set[Edit]] = {}
    causes: dict[Hashable, tuple[Edit, ...]] = {}
    for finding in findings:
        own = _edits(finding)
        lines = [(line, edit) for edit in own for line in range(edit.span.line, edit.span.end_line + 1)]
        if any(collide(edit, other) for line, edit in lines for other in taken.get(line, ())):
            continue
        # One wait may serve two readers of one launch.
        launch = finding.evidence.first if finding.evidence and finding.evidence.kind == "race" else None
        if launch and finding.fix and causes.setdefault((launch.path, launch.span, finding.fix.paste), own) != own:
            continue
        chosen.append(finding)
        for line, edit in lines:
            taken.setdefault(line, set()).add(edit)
    return chosen


def _also_gone(
    before: Sequence[Diagnostic], targets: Sequence[Diagnostic], after: Sequence[Diagnostic]
) -> list[Diagnostic]:
    """Findings that another's fix cleared. One that is merely reworded does not count."""
    applied = set(map(id, targets))
    others = [finding for finding in before if id(finding) not in applied]
    missing, gone = Counter(map(gist, others)) - Counter(map(gist, after)), []
    for finding in others:
        if missing[gist(finding)] > 0:
            missing[gist(finding)] -= 1
            gone.append(finding)
    return gone[: max(len(others) - len(after), 0)]
