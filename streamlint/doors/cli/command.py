"""One run of the command: lint, then baseline, fixes, confirmation and output."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from typing import TYPE_CHECKING

from streamlint import report
from streamlint.config.selection import INTERNAL_ERROR
from streamlint.config.settings import UsageError, unknown
from streamlint.doors.cli import EXIT_CLEAN, EXIT_ERROR, EXIT_FINDINGS
from streamlint.doors.cli.console import complain, inform, write_output
from streamlint.doors.cli.linting import Linter

if TYPE_CHECKING:
    from streamlint.diagnostics import Diagnostic


def run_command(arguments: Namespace) -> int:
    if arguments.explain is not None:
        write_output(_explanation(arguments.explain))
        return EXIT_CLEAN
    linter = Linter(arguments)
    try:
        if arguments.lsp:
            from streamlint.doors.lsp import serve

            return serve(linter.inspect_content)
        if arguments.sanitize is not None:
            return _sanitize(arguments, linter)
        return _conclude(arguments, linter, linter.lint_all())
    finally:
        linter.close()


def _explanation(name: str) -> str:
    from streamlint import catalog

    for rule in catalog.rules().values():
        if name.lower() in (rule.code.lower(), rule.name):
            return catalog.explain(rule.code)
    raise unknown("rule code", name, catalog.codes())


def _sanitize(arguments: Namespace, linter: Linter) -> int:
    from streamlint.doors.cli.sanitizing import Sanitizer

    sanitizer = Sanitizer(arguments, linter)
    findings = linter.lint_all(sanitizer.run)
    if sanitizer.has_failed:  # A baseline of half a run would drop what the other half shows.
        arguments.write_baseline = None
    return sanitizer.conclude(_conclude(arguments, linter, findings))


def _conclude(arguments: Namespace, linter: Linter, findings: list[Diagnostic]) -> int:
    if arguments.write_baseline is not None:
        from streamlint.doors.cli.recording import record_findings

        record_findings(arguments, linter, findings)
        return _exit_status(arguments, findings, failing=False)
    if arguments.diff:
        from streamlint.doors.cli.fixes import print_diff

        return _exit_status(arguments, findings, failing=print_diff(arguments, linter, findings))
    fixed, all_written = 0, True
    if arguments.fix:
        from streamlint.doors.cli.fixes import apply_fixes

        findings, fixed, all_written = apply_fixes(arguments, linter, findings)
    elif arguments.unsafe_fixes:
        complain("--unsafe-fixes changes nothing without --fix or --diff", "warning")
    if arguments.confirm and findings:
        from streamlint.doors.cli.confirmation import confirm_findings

        findings = confirm_findings(arguments, findings)
    elif arguments.confirm_with is not None:
        complain("--confirm-with did not run the command, as there are no findings; --sanitize runs it", "warning")

    _print_findings(arguments, linter, findings)
    if not arguments.quiet:
        if not linter.files:
            complain("there are no files to lint under the given paths", "warning")
        elif arguments.output_format in ("full", "concise") or fixed:
            tried = {"fix": arguments.fix, "unsafe": arguments.unsafe_fixes}
            inform(report.summary(findings, fixed=fixed, baselined=linter.baselined, **tried))
            if linter.hand_offs or arguments.audit:
                inform(report.hand_off_summary(linter.hand_offs, is_listed=arguments.audit))
    return _exit_status(arguments, findings, failing=bool(findings)) if all_written else EXIT_ERROR


def _print_findings(arguments: Namespace, linter: Linter, findings: list[Diagnostic]) -> None:
    # With `--fix -`, standard output carries the source.
    to_stderr = arguments.fix and bool(linter.contents)
    stream = sys.stderr if to_stderr else sys.stdout
    color = arguments.output_file is None and stream is not None and report.use_color(stream)
    if arguments.statistics:
        text = report.render_statistics(findings, arguments.output_format)
    elif arguments.audit:
        text = _audit(arguments, linter, findings, color)
    else:
        text = report.render(
            findings, arguments.output_format, contents=linter.contents, color=color, timeline=arguments.timeline
        )
    if arguments.output_file is not None:
        _write_file(arguments.output_file, text)
    elif to_stderr:
        inform(text)
    else:
        write_output(text)


def _audit(arguments: Namespace, linter: Linter, findings: list[Diagnostic], color: bool) -> str:
    from streamlint.audit import Audit, render

    audit = Audit(linter.hand_offs, findings)
    if arguments.output_format == "json" and not arguments.quiet:
        # The list has no room for them, and they decide the exit status.
        inform(report.render(audit.other_findings, "concise"))
    return render(audit, arguments.output_format, contents=linter.contents, color=color, timeline=arguments.timeline)


def _write_file(path: str, text: str) -> None:
    try:
        os.makedirs(os.path.dirname(path) or os.curdir, exist_ok=True)
        with open(path, "w", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
    except OSError as error:
        raise UsageError(f"{path}: cannot write the output: {error.strerror}") from None


def _exit_status(arguments: Namespace, findings: list[Diagnostic], failing: bool) -> int:
    faults = [finding for finding in findings if finding.code == INTERNAL_ERROR]
    for fault in faults:
        complain(f"{fault.path}: {fault.message}")
    if faults:
        return EXIT_ERROR
    return EXIT_FINDINGS if failing and not arguments.exit_zero else EXIT_CLEAN
