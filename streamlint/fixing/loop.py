"""Applies fixes, checks each result, and goes on until nothing more can be fixed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from streamlint.diagnostics import Diagnostic, Edit
from streamlint.fixing.edits import EditError, apply_edits, collide, sparing_suppressions
from streamlint.fixing.review import did_their_job, gist
from streamlint.fixing.syntax import count_syntax_errors
from streamlint.report.directives import Directives

Lint = Callable[[bytes], list[Diagnostic]]

# One fix often clears several findings, so a few go one at a time, which inserts nothing needless. Many go in
# batches, or a file with hundreds of launches would be linted hundreds of times.
_MOST_ONE_AT_A_TIME = 16
_LONGEST_CHAIN = 16


@dataclass(frozen=True)
class FixResult:
    data: bytes
    fixed: tuple[Diagnostic, ...]
    """The findings that went away, each as it was last reported."""
    remaining: tuple[Diagnostic, ...]
    """The findings of `data`."""


def has_fix(diagnostic: Diagnostic, *, unsafe: bool) -> bool:
    return diagnostic.fix is not None and bool(diagnostic.fix.edits) and (unsafe or diagnostic.fix.safe)


def fix_source(path: str, data: bytes, lint: Lint, *, unsafe: bool) -> FixResult:
    """Fixes what `lint` reports. Fixing the result again changes nothing."""
    return _Fixer(path, lint, unsafe).run(data)


class _Fixer:
    def __init__(self, path: str, lint: Lint, unsafe: bool) -> None:
        self._path = path
        self._lint = lint
        self._unsafe = unsafe
        self._failed_before: set[tuple[str, ...]] = set()

    def run(self, data: bytes) -> FixResult:
        state = FixResult(data, (), self._findings(data))
        while better := self._improve(state):
            state = better
        return state

    def _findings(self, data: bytes) -> tuple[Diagnostic, ...]:
        return tuple(sorted(self._lint(data), key=lambda finding: finding.sort_key))

    def _fixable(self, state: FixResult) -> list[Diagnostic]:
        return [finding for finding in state.remaining if has_fix(finding, unsafe=self._unsafe)]

    def _improve(self, state: FixResult) -> FixResult | None:
        """A state with fewer fixable findings, which is why the run ends even if fixes undo or breed each other."""
        # What failed before gets another try, as a second run would give it, but last.
        candidates = sorted(self._fixable(state), key=lambda finding: gist(finding) in self._failed_before)
        batch = _independent(candidates) if len(candidates) > _MOST_ONE_AT_A_TIME else []
        while len(batch) > 1:
            if better := self._follow(state, batch):
                return better
            batch = batch[: len(batch) // 2]
        for finding in candidates:
            if better := self._follow(state, [finding]):
                return better
            self._failed_before.add(gist(finding))
        return None

    def _follow(self, start: FixResult, targets: list[Diagnostic]) -> FixResult | None:
        """Fixes the targets, and then whatever that uncovers."""
        state, known = start, Counter(map(gist, self._fixable(start))) - Counter(map(gist, targets))
        for _ in range(_LONGEST_CHAIN):
            changed = self._apply(state, targets)
            if changed is None:
                return None
            state, fixable = changed, self._fixable(changed)
            if len(fixable) < len(self._fixable(start)):
                return state
            uncovered = Counter(map(gist, fixable)) - known
            targets = [finding for finding in fixable if gist(finding) in uncovered][:1]
        return None

    def _apply(self, state: FixResult, targets: list[Diagnostic]) -> FixResult | None:
        edits = [edit for target in targets for edit in _edits(target)]
        if b"streamlint" in state.data:
            edits = sparing_suppressions(edits, Directives(self._path, state.data))
        try:
            data = apply_edits(self._path, state.data, edits)
        except EditError:
            return None
        # Checked here too, since the user may have turned the rule for syntax errors off.
        errors = count_syntax_errors(self._path, data)
        if data == state.data or errors and errors > count_syntax_errors(self._path, state.data):
            return None
        after = self._findings(data)
        if not did_their_job(targets, edits, state.remaining, after):
            return None
        return FixResult(data, (*state.fixed, *targets, *_also_gone(state.remaining, targets, after)), after)


def _edits(finding: Diagnostic) -> tuple[Edit, ...]:
    return finding.fix.edits if finding.fix else ()


def _independent(findings: Sequence[Diagnostic]) -> list[Diagnostic]:
    """Findings whose edits stay clear of each other. The rest get fresh edits from the next lint."""
    chosen: list[Diagnostic] = []
    taken: dict[int, set[Edit]] = {}
    for finding in findings:
        lines = [(line, edit) for edit in _edits(finding) for line in range(edit.span.line, edit.span.end_line + 1)]
        if not any(collide(edit, other) for line, edit in lines for other in taken.get(line, ())):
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
