"""Counts of findings: per rule, and for the whole run."""

from __future__ import annotations

from collections import Counter

from streamlint import catalog

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from streamlint.diagnostics import Diagnostic


def render_counts(diagnostics: Sequence[Diagnostic], as_json: bool) -> str:
    counts = Counter(diagnostic.code for diagnostic in diagnostics)
    fixable = Counter(diagnostic.code for diagnostic in diagnostics if diagnostic.fix and diagnostic.fix.edits)
    names = {code: rule.name for code, rule in catalog.rules().items()}
    rows = [(code, names.get(code, ""), counts[code]) for code in sorted(counts, key=lambda c: (-counts[c], c))]
    if as_json:
        from streamlint.report.json_format import dump

        return dump(
            [
                {
                    "code": code,
                    "name": name,
                    "count": count,
                    "fixable": fixable[code] == count,
                    "fixable_count": fixable[code],
                }
                for code, name, count in rows
            ]
        )
    width = len(str(max(counts.values(), default=0)))
    return "".join(
        f"{count:>{width}}  {code}  {name}" + (f" ({fixable[code]} fixable)\n" if fixable[code] else "\n")
        for code, name, count in rows
    )


def summarize(diagnostics: Sequence[Diagnostic], fixed: int, baselined: int, fix: bool, unsafe: bool) -> str:
    total = len(diagnostics) + fixed
    details = [f"{fixed} fixed, {len(diagnostics)} left"] if fixed else []
    details += [f"{baselined} more in the baseline" if total else f"{baselined} in the baseline"] if baselined else []
    found = f"{total or 'no'} {'new ' if baselined else ''}problem{'' if total == 1 else 's'}"
    lines = [f"Found {found} ({'; '.join(details)})." if details else f"Found {found}."]

    verdicts = Counter(diagnostic.confirmation.verdict for diagnostic in diagnostics if diagnostic.confirmation)
    if verdicts:
        lines.append(f"Verdicts: {', '.join(f'{count} {name}' for name, count in sorted(verdicts.items()))}.")
    safety = Counter(diagnostic.fix.safe for diagnostic in diagnostics if diagnostic.fix and diagnostic.fix.edits)
    if fix and (failed := safety.pop(True, 0) + (safety.pop(False, 0) if unsafe else 0)):
        lines.append(f"{failed} must be mended by hand: the suggested fix did not pass its check, or was not written.")
    if safety[True]:
        lines.append(f"{safety[True]} can be fixed with `--fix`.")
    if safety[False]:
        lines.append(f"{safety[False]} {'more ' if safety[True] else ''}can be fixed with `--fix --unsafe-fixes`.")
    return "\n".join(lines)
