"""`--confirm`. Nothing but the command line reaches this module, as it runs the linted code."""

from __future__ import annotations

import sys
from argparse import Namespace

from streamlint.config.settings import UsageError
from streamlint.confirm import ConfirmError, ConfirmOptions, confirm_all
from streamlint.diagnostics import Diagnostic
from streamlint.doors.cli.console import ProgressBar, inform
from streamlint.report import printable


def confirm_findings(arguments: Namespace, findings: list[Diagnostic]) -> list[Diagnostic]:
    limit = {} if arguments.confirm_timeout is None else {"timeout": arguments.confirm_timeout}
    options = ConfirmOptions(
        python=arguments.python, command=arguments.confirm_with, repro_dir=arguments.repro_dir, **limit
    )
    with ProgressBar("Confirming", enabled=not arguments.quiet, delay=0) as bar:

        def progress(done: int, total: int, current: Diagnostic | None) -> None:
            bar(done, total)
            if current and not arguments.quiet and not sys.stderr.isatty():
                inform(f"Confirming {done + 1}/{total}: {printable(current.path)}:{current.span.line} {current.code}")

        try:
            return confirm_all(findings, options, progress)
        except ConfirmError as error:
            raise UsageError(str(error)) from None
