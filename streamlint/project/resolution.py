"""Finds the file that an import names, from the folders around the importer alone."""

from __future__ import annotations

import os
import sys

from streamlint.project.files import FILE, FOLDER, Disk
from streamlint.project.tree import BUILD_FILES, INIT, INSTALL_FOLDERS

_SOURCE_FOLDERS = ("src", "python")


class Resolver:
    """Remembers what it has probed, so it should live no longer than the linting of one file. Paths are absolute."""

    def __init__(self, disk: Disk, linted: str = "") -> None:
        self._disk = disk
        self._kinds = {linted: FILE}

    def resolve(self, importer: str, dotted: str, level: int) -> str | None:
        """A `.py` file; for a namespace package, its folder and a final separator."""
        parts = dotted.split(".") if dotted else []
        folder = os.path.dirname(importer)
        if level:
            for _ in range(level - 1):
                folder = os.path.dirname(folder)
            return self._module_at(folder, parts)
        namespace = None
        for root in self._roots(folder, parts[0]) if parts else ():
            found = self._module_at(root, parts)
            if found is not None and found.endswith(os.sep):
                namespace = namespace or found
            elif found is not None and not (found == importer and root == folder):
                return found
        return namespace

    def dotted_name(self, path: str) -> str:
        """Counted from the outermost package of the project; folders in between need no `__init__.py`."""
        folder, file_name = os.path.split(path)
        packages = [each for each in self._project_folders(folder)[0] if self._is_package(each)]
        root = os.path.dirname(packages[-1] if packages else folder if file_name in (INIT, "") else path)
        parts = folder[len(root) :].split(os.sep)
        if file_name != INIT:
            parts.append(os.path.splitext(file_name)[0])
        return ".".join(filter(None, parts))

    def _roots(self, folder: str, top: str) -> list[str]:
        """The folders in which to look for the top-level name `top`, likeliest first."""
        folders, has_top = self._project_folders(folder)
        own = [os.path.dirname(each) for each in folders if os.path.basename(each) == top]
        # The package that holds the importer, but not a subpackage that shares a library's name.
        roots = [root for root in own if not self._is_package(root)]
        if top in sys.stdlib_module_names:
            return [root for root in roots if self._is_package(os.path.join(root, top))]
        plain: list[str] = []
        for each in folders[:-1] if has_top else folders:
            if self._is_package(each) and not self._has_build_file(each):
                plain.clear()  # Inside a package, `models/transformers.py` is not what `import transformers` means.
            else:
                plain.append(each)
        if has_top:
            return [*roots, *plain, folders[-1], *(os.path.join(folders[-1], name) for name in _SOURCE_FOLDERS)]
        # With nothing to show where the project ends, a stray file far above the importer must not count.
        return [*roots, *plain[:1], *(each for each in plain[1:] if self._is_package(os.path.join(each, top)))]

    def _project_folders(self, folder: str) -> tuple[list[str], bool]:
        """`folder` and those above it within the project, and whether the last one is marked as the project's top."""
        folders = []
        while os.path.basename(folder) not in INSTALL_FOLDERS:
            folders.append(folder)
            if self._kind(os.path.join(folder, ".git")) or (
                self._has_build_file(folder) and not self._is_package(folder)
            ):
                return folders, True
            folder, name = os.path.split(folder)
            if not name:
                break
        return folders, False

    def _module_at(self, root: str, parts: list[str]) -> str | None:
        path = os.path.join(root, *parts)
        if self._is_package(path):
            return os.path.join(path, INIT)
        if parts and self._kind(path + ".py") == FILE:
            return path + ".py"
        return os.path.join(path, "") if self._kind(path) == FOLDER else None

    def _is_package(self, folder: str) -> bool:
        return self._kind(os.path.join(folder, INIT)) == FILE

    def _has_build_file(self, folder: str) -> bool:
        return any(self._kind(os.path.join(folder, name)) for name in BUILD_FILES)

    def _kind(self, path: str) -> str:
        kind = self._kinds.get(path)
        if kind is None:
            kind = self._kinds[path] = self._disk.kind_of(path)
        return kind

    def project_of(self, path: str) -> tuple[str, bool]:
        """The root of the file's project, and whether a build file or a repository marks it."""
        folders, is_marked = self._project_folders(os.path.dirname(path))
        if is_marked:
            return folders[-1], True
        packages = [folder for folder in folders if self._is_package(folder)]
        if not packages:
            return os.path.dirname(path), False
        holder = os.path.dirname(packages[-1])
        # The other packages of an environment are no part of this one.
        return packages[-1] if os.path.basename(holder) in INSTALL_FOLDERS else holder, False
