"""Lints one text after another in a child process, for callers that must outlive any crash."""

from __future__ import annotations

from typing import TYPE_CHECKING

from streamlint.config.resolver import Resolver
from streamlint.config.settings import Settings
from streamlint.runner.tasks import Task, plan_source

if TYPE_CHECKING:
    from streamlint.diagnostics import Diagnostic
    from streamlint.runner.pool import Pool


class GuardedLinter:
    """The child starts on first need, and is kept so that libcst is imported once."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._pool: Pool | None = None

    def lint(self, data: bytes, path: str) -> list[Diagnostic]:
        """Like `lint_source`: configuration and imported files are read anew."""
        task = plan_source(path, data, Resolver(self._settings))
        return self.run(task) if task else []

    def run(self, task: Task) -> list[Diagnostic]:
        if self._pool is None:
            from streamlint.runner.pool import Pool

            self._pool = Pool(jobs=1)
        ((_, outcome),) = self._pool.run([task])
        return task.selected(outcome.diagnostics)

    def close(self) -> None:
        if self._pool:
            self._pool.close()
