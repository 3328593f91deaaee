"""Lints many files: answers what it can from the cache or from a look at the bytes, and sends the rest to workers."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from streamlint.config.resolver import Resolver
from streamlint.config.selection import UNUSED_SUPPRESSION
from streamlint.config.settings import UsageError
from streamlint.runner.tasks import Task, imports_to_follow, may_matter, new_helpers, plan_file, read_file

if TYPE_CHECKING:
    from streamlint.borrowed import Helpers
    from streamlint.diagnostics import Diagnostic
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
) -> list[Diagnostic]:
    """`files` are absolute. `progress` counts the files that need analysis."""
    if jobs is not None and jobs < 1:
        raise UsageError(f"`jobs` must be at least 1, not {jobs}")
    cache = _open_cache(cache_dir) if len(files) >= MIN_FILES_TO_REMEMBER_QUIET else None
    helpers = new_helpers()
    tasks = [task for path in files if (task := _triage(path, resolver, cache, helpers))]
    if tasks and cache is None:
        cache = _open_cache(cache_dir)
    diagnostics: list[Diagnostic] = []
    pending = []
    try:
        for task in tasks:
            known = cache.findings(task) if cache else None
            if known is None:
                pending.append(task)
            else:
                diagnostics += task.selected(known)
        if pending:
            diagnostics += _analyse(pending, jobs or _core_count(), cache, progress)
    finally:
        if cache:
            cache.save()
    return sorted(diagnostics, key=lambda diagnostic: diagnostic.sort_key)


def _open_cache(folder: str | None) -> Cache | None:
    if folder is None:
        return None
    from streamlint.runner.cache import Cache

    return Cache(folder)


def _triage(path: str, resolver: Resolver, cache: Cache | None, helpers: Helpers) -> Task | None:
    config = resolver.config(os.path.dirname(path))
    selection = config.selection(path)
    criteria = (config.options.wrappers, config.options.shortcuts, selection.enables(UNUSED_SUPPRESSION))
    try:
        status = os.stat(path)
        matters = cache.matters(path, status, criteria) if cache else None
        if matters is None:
            data = read_file(path)
            matters = may_matter(path, data, config.options, selection) or imports_to_follow(path, data)
            if cache:
                cache.record_matters(path, status, criteria, matters)
        if matters is not True:
            matters = bool(helpers.imported_by(path, matters or [], config.options))
    except Exception:  # The worker meets the same fault, and reports it for this file.
        return plan_file(path, 0, resolver)
    return plan_file(path, status.st_size, resolver) if matters else None


def _analyse(
    tasks: list[Task], jobs: int, cache: Cache | None, progress: Callable[[int, int], None] | None
) -> list[Diagnostic]:
    from streamlint.runner.pool import Pool

    diagnostics = []
    pool = Pool(jobs)
    try:
        for done, (task, outcome) in enumerate(pool.run(tasks), 1):
            diagnostics += task.selected(outcome.diagnostics)
            if cache:
                cache.record_findings(task, outcome)
            if progress:
                progress(done, len(tasks))
    finally:
        pool.close()
    return diagnostics


def _core_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:  # A container sees all of its host's cores, but may use only its quota.
        with open("/sys/fs/cgroup/cpu.max") as file:
            quota, period = map(int, file.read().split())
    except (OSError, ValueError):
        return cores
    return min(cores, -(-quota // period))
