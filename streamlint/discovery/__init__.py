"""Finds the files to lint."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from streamlint import native
from streamlint.config.resolver import Resolver
from streamlint.config.settings import UsageError
from streamlint.discovery.gitignore import IgnoreFile, inherited_rules, is_ignored, rules_in
from streamlint.project.tree import ENVIRONMENT_MARKERS, SKIPPED_FOLDERS

PYTHON_SUFFIXES = (".py", ".pyw")
NOTEBOOK_SUFFIX = ".ipynb"


def discover(paths: Sequence[str], resolver: Resolver) -> list[str]:
    """The absolute paths of the files in `paths`, sorted, each once.

    A folder that cannot be listed is returned like a file, so that it is reported and not silently skipped.
    """
    found: set[str] = set()
    for path in paths:
        if not os.path.lexists(path):
            raise UsageError(f"{path}: no such file or folder")
        absolute = absolute_path(path)
        if resolver.is_excluded(absolute):
            continue
        found.update(_walk(absolute, resolver) if os.path.isdir(absolute) else [absolute])
    return sorted(found)


def absolute_path(path: str) -> str:
    # `link/..` is the parent of the link's target, which abspath alone would get wrong.
    head, separator, tail = path.rpartition(os.pardir + os.sep)
    return os.path.abspath(os.path.join(os.path.realpath(head + separator), tail) if head.endswith(os.sep) else path)


def shown_path(path: str, cwd: str) -> str:
    """An absolute path as the user sees it: relative if it lies under the current folder."""
    return path.removeprefix(cwd if cwd.endswith(os.sep) else cwd + os.sep)


def _walk(root: str, resolver: Resolver) -> Iterator[str]:
    suffixes = (*PYTHON_SUFFIXES, NOTEBOOK_SUFFIX, *native.SUFFIXES)
    pending: list[tuple[str, list[IgnoreFile]]] = [(root, inherited_rules(root, resolver.cwd))]
    while pending:
        folder, rules = pending.pop()
        try:
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError:
            yield folder
            continue
        if folder != root and not ENVIRONMENT_MARKERS.isdisjoint(entries):
            continue
        if ".git" in entries or ".gitignore" in entries:
            rules = rules_in(folder, rules)
        excludes = resolver.config(folder).excludes
        for name, entry in entries.items():
            is_folder = entry.is_dir(follow_symlinks=False)
            if name in SKIPPED_FOLDERS if is_folder else not name.lower().endswith(suffixes):
                continue
            path = entry.path
            if rules and is_ignored(rules, path, is_folder):
                continue
            if excludes and any(patterns.matches(path) for patterns in excludes):
                continue
            if is_folder:
                pending.append((path, rules))
            elif not (entry.is_symlink() and os.path.isdir(path)):
                yield path
