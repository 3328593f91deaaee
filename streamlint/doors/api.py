"""The two functions that the doors are built on."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from streamlint.config.resolver import Resolver
from streamlint.config.settings import Settings

if TYPE_CHECKING:
    from streamlint.diagnostics import Diagnostic


def lint_paths(
    paths: Iterable[str | os.PathLike[str]],
    settings: Settings | None = None,
    *,
    jobs: int | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> list[Diagnostic]:
    """Lints files and folders, in worker processes, and returns the findings in a stable order.

    `jobs` defaults to the number of cores. Nothing is cached unless `cache_dir` is given. `progress` is called with
    the number of files done and their total. A file that cannot be linted gives an STL9xx finding; a path that does
    not exist, or bad configuration, raises UsageError.
    """
    from streamlint.discovery import discover
    from streamlint.doors.baselines import Baselines
    from streamlint.runner.batch import lint_files

    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    resolver = Resolver(settings or Settings())
    files = discover([os.fspath(path) for path in paths], resolver)
    folder = None if cache_dir is None else os.fspath(cache_dir)
    result = lint_files(files, resolver, jobs=jobs, cache_dir=folder, progress=progress)
    return Baselines(resolver).new_findings(result.findings)


def lint_source(
    source: str | bytes, path: str | os.PathLike[str] = "-", settings: Settings | None = None
) -> list[Diagnostic]:
    """Lints one text, in this process, as if it were the file `path`, which need not exist.

    The path chooses the language, the configuration and the package in which imports are looked up. An excluded
    path gives no findings. Bad source gives an STL9xx finding; bad configuration raises UsageError.
    """
    from streamlint.runner.tasks import plan_source, source_bytes

    data = source_bytes(source) if isinstance(source, str) else source
    resolver = Resolver(settings or Settings())
    task = plan_source(os.fspath(path), data, resolver)
    if task is None:
        return []

    from streamlint.discovery import absolute_path
    from streamlint.doors.baselines import Baselines
    from streamlint.runner.assembly import Callees, by_file, finish, plan_content
    from streamlint.runner.checker import Checker

    found = by_file(map(Checker(), sorted(plan_content(task, Callees(resolver), 0), key=lambda each: each.path)))
    return Baselines(resolver).new_findings(
        finish(task, found.get(absolute_path(task.path))).findings, {task.path: data}
    )
