"""File patterns, read as ruff reads them: `*` crosses folders, and a bare name matches at any depth."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator


def ancestors(path: str) -> Iterator[str]:
    """The folders above an absolute path, nearest first."""
    while (parent := os.path.dirname(path)) != path:
        yield parent
        path = parent


def is_inside(path: str, folder: str) -> bool:
    return path.startswith(os.path.join(folder, "")) and path != folder


class Patterns:
    """Globs that are relative to the folder `base`. All paths given to it are absolute."""

    def __init__(self, globs: Iterable[str], base: str) -> None:
        from fnmatch import translate

        self._base = base
        names, paths = [], []
        for glob in (variant for written in globs for variant in _variants(written)):
            if os.path.isabs(glob):
                folder, rest = "", os.path.normpath(glob)
            else:
                folder, rest = base, os.path.normpath(glob)
                while rest.startswith(os.pardir + os.sep):
                    folder, rest = os.path.dirname(folder), rest[3:]
            paths.append(re.escape(os.path.join(folder, "")) + translate(rest))
            if "/" not in glob.rstrip("/"):
                names.append(translate(rest))
        self._name = re.compile("|".join(names) or "(?!)")
        self._path = re.compile("|".join(paths) or "(?!)")

    def matches(self, path: str) -> bool:
        return bool(self._name.match(os.path.basename(path)) or self._path.match(path))

    def covers(self, path: str) -> bool:
        """Whether the path matches, or lies in a folder that does."""
        if path == self._base or is_inside(self._base, path):
            return False
        return self.matches(path) or any(
            self.matches(folder) if is_inside(folder, self._base) else self._path.match(folder)
            for folder in ancestors(path)
        )


def _variants(glob: str) -> list[str]:
    """Spells out what fnmatch lacks: `{a,b}`, and a `**/` that stands for no folder at all."""
    if braces := re.search(r"\{([^{}]*)\}", glob):
        before, after = glob[: braces.start()], glob[braces.end() :]
        return [variant for choice in braces[1].split(",") for variant in _variants(before + choice + after)]
    before, found, after = glob.partition("**/")
    if not found:
        return [glob] if glob else []
    return [before + folders + rest for rest in _variants(after) or ["*"] for folders in ("", "*/")]
