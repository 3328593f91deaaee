"""The other files of a project, reached through the caller's callbacks."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator
from functools import cached_property

from streamlint.native import HEADER_SUFFIXES, SUFFIXES, tables
from streamlint.native.text import SourceFile, decode

MAX_FILE_BYTES = 4_000_000
MAX_RECENT_BYTES = 40_000_000
MAX_HEADERS = 60
MAX_NEIGHBOURS = 1500
MAX_FOLDERS = 400
LEVELS_UP = 3
LEVELS_DOWN = 4
_ROOT_MARKS = frozenset({".git", "setup.py", "pyproject.toml"})
_INCLUDE_FOLDERS = ("", "include", "includes", "common", "csrc", "src")
_SKIPPED_FOLDERS = frozenset({"build", "dist", "node_modules", "site-packages", "third_party", "venv", "__pycache__"})


class _RecentFiles:
    """Gives the same object for the same content, so that a header is cut and lexed once for all who include it."""

    def __init__(self) -> None:
        self._files: dict[tuple[str, int, int], SourceFile] = {}
        self._bytes = 0

    def get(self, path: str, data: bytes) -> SourceFile:
        key = path, len(data), hash(data)
        if key not in self._files:
            self._bytes += len(data)
            self._files[key] = SourceFile(path, decode(data))
        file = self._files[key] = self._files.pop(key)
        while self._bytes > MAX_RECENT_BYTES:
            oldest = next(iter(self._files))
            self._bytes -= oldest[1]
            del self._files[oldest]
        return file


_recent = _RecentFiles()


def source_file(path: str, data: bytes) -> SourceFile:
    """Only a header is likely to be asked for again."""
    is_kept = path.endswith(HEADER_SUFFIXES) and len(data) <= MAX_FILE_BYTES
    return _recent.get(path, data) if is_kept else SourceFile(path, decode(data))


class Files:
    def __init__(
        self, main: SourceFile, read: Callable[[str], bytes | None], list_folder: Callable[[str], list[str]]
    ) -> None:
        self.main = main
        self._cwd = os.path.join(os.getcwd(), "")
        self._read = read
        self._list_folder = list_folder
        self._files: dict[str, SourceFile | None] = {os.path.abspath(main.path): main}
        self._listings: dict[str, frozenset[str]] = {}
        self._headers: dict[tuple[SourceFile, str], SourceFile | None] = {}

    def header(self, includer: SourceFile, name: str) -> SourceFile | None:
        """The project's own header of that name, looked for where builds usually put their include paths."""
        if (includer, name) not in self._headers:
            self._headers[includer, name] = self._find_header(includer, name)
        return self._headers[includer, name]

    def _find_header(self, includer: SourceFile, name: str) -> SourceFile | None:
        if not name.endswith(SUFFIXES) or tables.FOREIGN_HEADER.match(name) or os.path.isabs(name) or "\0" in name:
            return None
        first = name.split("/")[0]
        for folder in self._folders_to_search(includer):
            if (first in (".", "..") or first in self._names(folder)) and (
                file := self._open(os.path.normpath(os.path.join(folder, name)))
            ):
                return file
        return None

    def _folders_to_search(self, includer: SourceFile) -> Iterator[str]:
        yield os.path.dirname(os.path.abspath(includer.path))
        yield from self._include_path

    def headers(self, file: SourceFile) -> list[SourceFile]:
        """The project's headers that a file includes, directly or not, by a text search."""
        found = [file]
        for includer in found:
            for name in includer.included_names:
                if len(found) <= MAX_HEADERS and (header := self.header(includer, name)) and header not in found:
                    found.append(header)
        return found[1:]

    def neighbours(self) -> Iterator[SourceFile]:
        """The native sources around the main file, nearest first."""
        visited: set[str] = set()
        count = 0
        for top in self._ancestors:
            queue = [(top, 0)]
            for folder, depth in queue:
                if folder in visited:
                    continue
                visited.add(folder)
                for name in sorted(self._names(folder)):
                    path = os.path.join(folder, name)
                    if count >= MAX_NEIGHBOURS or len(visited) > MAX_FOLDERS:
                        return
                    if name.endswith(SUFFIXES):
                        count += 1
                        if (file := self._open(path)) and file is not self.main:
                            yield file
                    elif "." not in name and name not in _SKIPPED_FOLDERS and depth < LEVELS_DOWN:
                        queue.append((path, depth + 1))

    @cached_property
    def _ancestors(self) -> list[str]:
        """The main file's folder and those above it, as far as they can belong to one project."""
        folders = [os.path.dirname(os.path.abspath(self.main.path))]
        shared = (os.path.expanduser("~"), tempfile.gettempdir())
        while len(folders) <= LEVELS_UP and _ROOT_MARKS.isdisjoint(self._names(folders[-1])):
            parent = os.path.dirname(folders[-1])
            if parent in shared or parent == os.path.dirname(parent) or parent.endswith("site-packages"):
                break
            folders.append(parent)
        return folders

    @cached_property
    def _include_path(self) -> list[str]:
        return [
            os.path.normpath(os.path.join(folder, name))
            for folder in self._ancestors
            for name in _INCLUDE_FOLDERS
            if not name or name in self._names(folder)
        ]

    def _names(self, folder: str) -> frozenset[str]:
        if folder not in self._listings:
            self._listings[folder] = frozenset(self._list_folder(folder))
        return self._listings[folder]

    def _open(self, path: str) -> SourceFile | None:
        if path not in self._files:
            data = self._read(path)
            shown = path if os.path.isabs(self.main.path) else _relative(path, self._cwd)
            self._files[path] = _recent.get(shown, data) if data and len(data) <= MAX_FILE_BYTES else None
        return self._files[path]


def _relative(path: str, folder: str) -> str:
    return path[len(folder) :] if path.startswith(folder) else os.path.relpath(path, folder)
