"""`--fix` and `--diff`."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterator
from functools import partial

from streamlint.diagnostics import Diagnostic
from streamlint.doors.cli.console import complain, inform, write_output
from streamlint.doors.cli.linting import Linter
from streamlint.fixing import FixError, FixResult, Linted, as_advice, fix_source, has_fix, unified_diff, write_fixed
from streamlint.report import use_color
from streamlint.runner.tasks import read_file

# A fix in one file can uncover a finding in another that imports it.
MAX_ROUNDS = 3


def apply_fixes(arguments: Namespace, linter: Linter, findings: list[Diagnostic]) -> tuple[list[Diagnostic], int, bool]:
    """Returns the findings that remain, the number fixed, and whether every file could be written."""
    fixed = 0
    unwritable: set[str] = set()
    withdrawn: list[Diagnostic] = []
    for _ in range(MAX_ROUNDS):
        fixed_before = fixed
        writable = [finding for finding in findings if finding.path not in unwritable]
        for path, original, result in _fix_each(arguments, linter, as_advice(writable, withdrawn)):
            withdrawn += result.withdrawn
            try:
                if path in linter.contents:
                    linter.contents[path] = result.data
                else:
                    write_fixed(path, original, result.data)
                fixed += len(result.fixed)
            except FixError as error:
                complain(str(error))
                unwritable.add(path)
        if fixed == fixed_before:
            break
        findings = linter.lint_all()
    for data in linter.contents.values():
        write_output(data)
    return as_advice(findings, withdrawn), fixed, not unwritable


def print_diff(arguments: Namespace, linter: Linter, findings: list[Diagnostic]) -> bool:
    """True if any file would change."""
    terminal, color = sys.stdout.isatty(), use_color(sys.stdout)
    fixed = 0
    for path, original, result in _fix_each(arguments, linter, findings):
        if result.data != original:
            write_output(unified_diff(path, original, result.data, terminal=terminal, color=color))
        fixed += len(result.fixed)
    if findings and not arguments.quiet:
        held_back = sum(has_fix(f, unsafe=True) and not has_fix(f, unsafe=arguments.unsafe_fixes) for f in findings)
        more = f"; {held_back} more with --unsafe-fixes" if held_back else ""
        inform(f"Would fix {fixed} problem{'s' * (fixed != 1)}{more}.")
    return fixed > 0


def _fix_each(
    arguments: Namespace, linter: Linter, findings: list[Diagnostic]
) -> Iterator[tuple[str, bytes, FixResult]]:
    unsafe = arguments.unsafe_fixes
    for path in sorted({finding.path for finding in findings if has_fix(finding, unsafe=unsafe)}):
        original = linter.contents[path] if path in linter.contents else read_file(path)
        known = [finding for finding in findings if finding.path == path]
        yield path, original, fix_source(path, original, partial(_lint, linter, path), unsafe=unsafe, findings=known)


def _lint(linter: Linter, path: str, data: bytes) -> Linted:
    result = linter.review_content(path, data)
    return Linted(result.findings, result.hand_offs, result.unverified)
