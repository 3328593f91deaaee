"""Lints one text after another in a child process, for callers that must outlive any crash."""

from __future__ import annotations

from typing import TYPE_CHECKING

from streamlint.config.resolver import Resolver
from streamlint.config.settings import Settings
from streamlint.discovery import absolute_path
from streamlint.runner.assembly import Callees, Result, by_file, finish, plan_content
from streamlint.runner.tasks import Outcome, Task, plan_source

if TYPE_CHECKING:
    from streamlint.diagnostics import HandOffRecord
    from streamlint.runner.pool import Pool


class GuardedLinter:
    """The child starts on first need, and is kept so that libcst is imported once."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._pool: Pool | None = None
        self._epoch = 0
        self._saved: dict[str, Outcome] = {}
        """The outcomes of this epoch that rest on nothing but files as they are on disk."""

    def lint(self, data: bytes, path: str) -> Result:
        """Like `lint_source`: configuration and other files are read anew."""
        return self.lint_with_callees(data, path)[0]

    def lint_with_callees(self, data: bytes, path: str) -> tuple[Result, list[HandOffRecord]]:
        """Also gives the hand-offs of the files that it calls into, which its own waits may order."""
        self._epoch += 1
        self._saved.clear()
        resolver = Resolver(self._settings)
        task = plan_source(path, data, resolver)
        if task is None:
            return Result([], [], []), []
        files = self._analyse(task, Callees(resolver))
        own = finish(task, files.pop(absolute_path(task.path), None))
        return own, [record for other in files.values() for record in other.hand_offs]

    def run(self, task: Task, callees: Callees) -> Result:
        """Takes the other files to be as they were at the last call."""
        return finish(task, self._analyse(task, callees).get(absolute_path(task.path)))

    def _analyse(self, task: Task, callees: Callees) -> dict[str, Result]:
        tasks = plan_content(task, callees, self._epoch)
        outcomes = {
            each.path: self._saved[each.path] for each in tasks if each.unsaved is None and each.path in self._saved
        }
        if pending := [each for each in tasks if each.path not in outcomes]:
            if self._pool is None:
                from streamlint.runner.pool import Pool

                self._pool = Pool(jobs=1)
            for done, outcome in self._pool.run(pending):
                outcomes[done.path] = outcome
                if done.unsaved is None:
                    self._saved[done.path] = outcome
        return by_file(outcome for _, outcome in sorted(outcomes.items()))

    def close(self) -> None:
        if self._pool:
            self._pool.close()
