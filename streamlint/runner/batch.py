"""Lints many files: answers what it can from the cache or from a look at the bytes, and sends the rest to workers."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from streamlint.config.resolver import Resolver
from streamlint.config.selection import UNUSED_SUPPRESSION
from streamlint.config.settings import UsageError
from streamlint.runner.assembly import Callees, Result, by_file, finish
from streamlint.runner.tasks import PYTHON, Outcome, Task, language, may_matter, plan_file, read_file

if TYPE_CHECKING:
    from streamlint.runner.cache import Cache

# Below this, reading the files that have no stream code is quicker than opening the cache.
MIN_FILES_TO_REMEMBER_QUIET = 50


def lint_files(
    files: Sequence[str],
    resolver: Resolver,
    *,
    jobs: int | None = None,
    cache_dir: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Result:
    """`files` are absolute. `progress` counts the files that need analysis."""
    if jobs is not None and jobs < 1:
        raise UsageError(f"`jobs` must be at least 1, not {jobs}")
    cache = _open_cache(cache_dir) if len(files) >= MIN_FILES_TO_REMEMBER_QUIET else None
    tasks = [task for path in files if (task := _triage(path, resolver, cache))]
    tasks += _callees_elsewhere(files, resolver, cache)
    if tasks and cache is None:
        cache = _open_cache(cache_dir)
    outcomes: dict[str, Outcome] = {}
    try:
        outcomes.update((task.path, known) for task in tasks if cache and (known := cache.outcome(task)))
        if pending := [task for task in tasks if task.path not in outcomes]:
            folder = cache.prepared_folder() if cache else None
            pending = [task._replace(cache_dir=folder) for task in pending]
            outcomes.update(_analyse(pending, jobs or _core_count(), cache, progress))
    finally:
        if cache:
            cache.save()
    found = by_file(outcome for _, outcome in sorted(outcomes.items()))
    result = Result([], [], [])
    for path in files:
        if path in found or resolver.config(os.path.dirname(path)).selection(path).enables(UNUSED_SUPPRESSION):
            findings, hand_offs, unverified = finish(plan_file(path, 0, resolver), found.get(path))
            result.findings.extend(findings)
            result.hand_offs.extend(hand_offs)
            result.unverified.extend(unverified)
    result.findings.sort(key=lambda diagnostic: diagnostic.sort_key)
    return result


def _open_cache(folder: str | None) -> Cache | None:
    if folder is None:
        return None
    from streamlint.runner.cache import Cache

    return Cache(folder)


def _triage(path: str, resolver: Resolver, cache: Cache | None) -> Task | None:
    options = resolver.config(os.path.dirname(path)).options
    criteria = (options.wrappers, options.shortcuts)
    try:
        status = os.stat(path)
        matters = cache.matters(path, status, criteria) if cache else None
        if matters is None:
            matters = may_matter(path, read_file(path), options)
            if cache:
                cache.record_matters(path, status, criteria, matters)
    except Exception:  # The worker meets the same fault, and reports it for this file.
        return plan_file(path, 0, resolver)
    return plan_file(path, status.st_size, resolver) if matters else None


def _callees_elsewhere(files: Sequence[str], resolver: Resolver, cache: Cache | None) -> list[Task]:
    """The files outside the run whose analysis may report in one of those inside."""
    linted = set(files)
    importers = [path for path in files if language(path) == PYTHON]
    if len(importers) >= MIN_FILES_TO_REMEMBER_QUIET:
        importers = _in_partly_linted_projects(importers, linted, resolver, cache)
    callees, found = Callees(resolver), {}
    for path in importers:
        with contextlib.suppress(OSError):
            found.update({task.path: task for task in callees.tasks_for(path, read_file(path))})
    return [task for task in found.values() if os.path.join(resolver.cwd, task.path) not in linted]


def _in_partly_linted_projects(
    paths: list[str], linted: set[str], resolver: Resolver, cache: Cache | None
) -> list[str]:
    from streamlint.project.files import Disk
    from streamlint.project.resolution import Resolver as ImportResolver
    from streamlint.project.tree import python_files

    project_of = ImportResolver(Disk()).project_of
    projects = {folder: project_of(os.path.join(folder, "")) for folder in set(map(os.path.dirname, paths))}
    partial = {
        project
        for project in set(projects.values())
        if any(entry.path not in linted and _triage(entry.path, resolver, cache) for entry in python_files(*project))
    }
    return [path for path in paths if projects[os.path.dirname(path)] in partial]


def _analyse(
    tasks: list[Task], jobs: int, cache: Cache | None, progress: Callable[[int, int], None] | None
) -> dict[str, Outcome]:
    from streamlint.runner.pool import Pool

    outcomes = {}
    pool = Pool(jobs)
    try:
        for done, (task, outcome) in enumerate(pool.run(tasks), 1):
            outcomes[task.path] = outcome
            if cache:
                cache.record_outcome(task, outcome)
            if progress:
                progress(done, len(tasks))
    finally:
        pool.close()
    return outcomes


def _core_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:  # A container sees all of its host's cores, but may use only its quota.
        with open("/sys/fs/cgroup/cpu.max") as file:
            quota, period = map(int, file.read().split())
    except (OSError, ValueError):
        return cores
    return min(cores, -(-quota // period))
