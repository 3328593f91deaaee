"""`--write-baseline`."""

from __future__ import annotations

from argparse import Namespace

from streamlint.config.settings import UsageError
from streamlint.diagnostics import Diagnostic
from streamlint.doors.baselines import as_usage_error
from streamlint.doors.cli.console import complain, inform
from streamlint.doors.cli.linting import Linter
from streamlint.report import printable
from streamlint.report.baseline import write_baseline


def record_findings(arguments: Namespace, linter: Linter, findings: list[Diagnostic]) -> None:
    named = arguments.write_baseline
    for file, group in (_by_configured_file(linter, findings) if named is True else {named: findings}).items():
        with as_usage_error():
            count = write_baseline(file, group, contents=linter.contents)
        if not arguments.quiet:
            inform(f"Recorded {count} finding{'s' * (count != 1)} in {printable(file)}.")


def _by_configured_file(linter: Linter, findings: list[Diagnostic]) -> dict[str, list[Diagnostic]]:
    """Includes the baselines with no finding left, which must be emptied."""
    baselines = linter.baselines()
    files = sorted(set(filter(None, map(baselines.file_for, linter.files))))
    if not files:
        raise UsageError("--write-baseline needs a FILE, or a `baseline` in [tool.streamlint] for the linted files")
    groups = baselines.by_file(findings)
    for path in sorted({finding.path for finding in groups.get(None, ())}):
        complain(f"{path}: not recorded, since its configuration has no `baseline`", "warning")
    return {file: groups.get(file, []) for file in files}
