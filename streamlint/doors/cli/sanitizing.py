"""`--sanitize`. Nothing but the command line reaches this module, as it runs the user's command."""

from __future__ import annotations

import functools
import os
from argparse import Namespace

from streamlint.config.resolver import Resolver
from streamlint.diagnostics import Diagnostic
from streamlint.discovery import absolute_path, shown_path
from streamlint.doors.cli import EXIT_ERROR, EXIT_INTERRUPTED
from streamlint.doors.cli.arguments import settings_from
from streamlint.doors.cli.console import complain, inform
from streamlint.doors.cli.linting import Linter
from streamlint.report.document import Documents
from streamlint.report.suppression import apply_suppressions
from streamlint.sanitize import Result, sanitize


class Sanitizer:
    def __init__(self, arguments: Namespace, linter: Linter) -> None:
        self._arguments, self._linter = arguments, linter
        self._resolver = Resolver(settings_from(arguments))
        self._result: Result | None = None

    def run(self, findings: list[Diagnostic]) -> list[Diagnostic]:
        """The findings with their verdicts, and those that only the run showed."""
        show = functools.partial(shown_path, cwd=self._resolver.cwd)
        linter = self._linter
        self._result = result = sanitize(self._arguments.sanitize, findings, linter.unverified, linter.files, show)
        return [*result.predicted, *filter(self._is_wanted, result.discovered)]

    def conclude(self, status: int) -> int:
        """Says what the run settled and what it could not, and returns the exit status."""
        result = self._result
        assert result
        if not self._arguments.quiet:
            for text in result.unseen:
                complain(text, "warning")
            settled, unreached, unjudged = result.hand_offs
            rest = f", {unjudged} could not be judged" if unjudged else ""
            inform(f"Unverified hand-offs: {settled} settled by the run, {unreached} never reached{rest}.")
        if result.failure:
            complain(f"--sanitize: {result.failure}")
            return EXIT_INTERRUPTED if result.was_interrupted else EXIT_ERROR
        return status

    @property
    def has_failed(self) -> bool:
        return self._result is None or bool(self._result.failure)

    def _is_wanted(self, finding: Diagnostic) -> bool:
        path = absolute_path(finding.path)
        selection = self._resolver.config(os.path.dirname(path)).selection(path)
        return selection.enables(finding.code) and not self._resolver.is_excluded(path) and not _is_suppressed(finding)


def _is_suppressed(finding: Diagnostic) -> bool:
    return not apply_suppressions(finding.path, Documents().data(finding.path), [finding])
