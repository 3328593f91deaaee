"""What the command reports for the given paths, or for any content: flags, configuration and baseline applied."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from typing import TYPE_CHECKING

from streamlint.config.resolver import Resolver
from streamlint.config.settings import UsageError
from streamlint.discovery import discover
from streamlint.doors.cli.arguments import settings_from
from streamlint.doors.cli.console import ProgressBar
from streamlint.runner.batch import lint_files
from streamlint.runner.guarded import GuardedLinter
from streamlint.runner.tasks import STDIN

if TYPE_CHECKING:
    from streamlint.diagnostics import Diagnostic
    from streamlint.report.baseline import Baseline

CACHE_FOLDER = ".streamlint_cache"


class Linter:
    def __init__(self, arguments: Namespace) -> None:
        self._arguments = arguments
        self._settings = settings_from(arguments)
        self._guarded = GuardedLinter(self._settings)
        self._baseline = None if arguments.baseline is None else _load_baseline(arguments.baseline)
        self.baselined = 0
        self.found_no_files = False
        self.contents: dict[str, bytes] = {}
        """Standard input, under the name that it stands for."""
        if arguments.paths == [STDIN] and not arguments.lsp:
            if sys.stdin is None:
                raise UsageError("standard input is closed")
            self.contents[arguments.stdin_filename or STDIN] = sys.stdin.buffer.read()

    def lint_all(self) -> list[Diagnostic]:
        if self.contents:
            ((path, data),) = self.contents.items()
            findings = self._guarded.lint(data, path)
        else:
            findings = self._lint_paths()
        new = self._unless_baselined(findings, self.contents)
        self.baselined = len(findings) - len(new)
        return new

    def lint_content(self, path: str, data: bytes) -> list[Diagnostic]:
        return self._unless_baselined(self._guarded.lint(data, path), {path: data})

    def close(self) -> None:
        self._guarded.close()

    def _lint_paths(self) -> list[Diagnostic]:
        arguments, resolver = self._arguments, Resolver(self._settings)
        files = discover(arguments.paths or [os.curdir], resolver)
        self.found_no_files = not files
        cache_dir = None
        if not arguments.no_cache:
            cache_dir = arguments.cache_dir or os.path.join(resolver.config(resolver.cwd).root, CACHE_FOLDER)
        with ProgressBar("Analysing", enabled=not arguments.quiet) as progress:
            return lint_files(files, resolver, jobs=arguments.jobs, cache_dir=cache_dir, progress=progress)

    def _unless_baselined(self, findings: list[Diagnostic], contents: dict[str, bytes]) -> list[Diagnostic]:
        return self._baseline.new_findings(findings, contents=contents) if self._baseline is not None else findings


def _load_baseline(path: str) -> Baseline:
    from streamlint.report.baseline import Baseline, BaselineError

    try:
        return Baseline.load(path)
    except BaselineError as error:
        raise UsageError(str(error)) from None
