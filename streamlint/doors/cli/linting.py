"""What the command reports for the given paths, or for any content: flags, configuration and baseline applied."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from typing import TYPE_CHECKING

from streamlint.config.resolver import Resolver
from streamlint.config.settings import UsageError
from streamlint.discovery import discover
from streamlint.doors.baselines import Baselines
from streamlint.doors.cli.arguments import settings_from
from streamlint.doors.cli.console import ProgressBar
from streamlint.runner.batch import lint_files
from streamlint.runner.guarded import GuardedLinter
from streamlint.runner.tasks import STDIN

if TYPE_CHECKING:
    from collections.abc import Callable

    from streamlint.diagnostics import Diagnostic, HandOffRecord
    from streamlint.runner.assembly import Result

CACHE_FOLDER = ".streamlint_cache"


class Linter:
    def __init__(self, arguments: Namespace) -> None:
        self._arguments = arguments
        self._settings = settings_from(arguments)
        self._guarded = GuardedLinter(self._settings)
        if arguments.baseline:  # A mistyped flag should show even in a clean run.
            self.baselines().load(arguments.baseline)
        self.baselined = 0
        self.hand_offs: list[HandOffRecord] = []
        self.files: list[str] = []
        self.unverified: list[Diagnostic] = []
        """The hand-offs that could be shown neither ordered nor faulty, whether or not STL906 is selected."""
        self.contents: dict[str, bytes] = {}
        """Standard input, under the name that it stands for."""
        if arguments.paths == [STDIN] and not arguments.lsp:
            if sys.stdin is None:
                raise UsageError("standard input is closed")
            self.contents[arguments.stdin_filename or STDIN] = sys.stdin.buffer.read()

    def lint_all(self, amend: Callable[[list[Diagnostic]], list[Diagnostic]] | None = None) -> list[Diagnostic]:
        """`amend` may add to the findings before the baseline is applied."""
        if self.contents:
            ((path, data),) = self.contents.items()
            self.files = [path]
            findings, self.hand_offs, self.unverified = self._guarded.lint(data, path)
        else:
            findings, self.hand_offs, self.unverified = self._lint_paths()
        findings = amend(findings) if amend else findings
        new = self._unless_baselined(findings, self.contents)
        self.baselined = len(findings) - len(new)
        return new

    def lint_content(self, path: str, data: bytes) -> list[Diagnostic]:
        return self._unless_baselined(self._guarded.lint(data, path).findings, {path: data})

    def inspect_content(self, path: str, data: bytes) -> tuple[list[Diagnostic], list[HandOffRecord]]:
        """The findings, and every hand-off that a wait in the content may bear on."""
        own, elsewhere = self._guarded.lint_with_callees(data, path)
        return self._unless_baselined(own.findings, {path: data}), [*own.hand_offs, *elsewhere]

    def review_content(self, path: str, data: bytes) -> Result:
        """With the verdicts, by which a fix is judged."""
        result = self._guarded.lint(data, path)
        return result._replace(findings=self._unless_baselined(result.findings, {path: data}))

    def baselines(self) -> Baselines:
        """Read anew each time, like the configuration, since an editor's server outlives changes to both."""
        return Baselines(Resolver(self._settings))

    def close(self) -> None:
        self._guarded.close()

    def _lint_paths(self) -> Result:
        arguments, resolver = self._arguments, Resolver(self._settings)
        self.files = discover(arguments.paths or [os.curdir], resolver)
        cache_dir = None
        if not arguments.no_cache:
            cache_dir = arguments.cache_dir or os.path.join(resolver.config(resolver.cwd).root, CACHE_FOLDER)
        with ProgressBar("Analysing", enabled=not arguments.quiet) as progress:
            return lint_files(self.files, resolver, jobs=arguments.jobs, cache_dir=cache_dir, progress=progress)

    def _unless_baselined(self, findings: list[Diagnostic], contents: dict[str, bytes]) -> list[Diagnostic]:
        is_recording = self._arguments.write_baseline is not None
        return findings if is_recording else self.baselines().new_findings(findings, contents)
