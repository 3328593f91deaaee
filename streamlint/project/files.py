"""Access to the disk that keeps a record of what it saw, so that a cached result can be checked later."""

from __future__ import annotations

import os
import stat

from streamlint.source.limits import MAX_FILE_BYTES

MISSING, FILE, FOLDER = "", "file", "folder"


def digest(data: bytes) -> str:
    import hashlib

    return hashlib.blake2b(data, digest_size=16).hexdigest()


def still_holds(path: str, state: str) -> bool:
    """Whether one entry of a record is true now."""
    if state in (MISSING, FILE, FOLDER):
        return _kind_of(path) == state
    if path.endswith(os.sep):
        return _digest_of_names(_names_in(path)) == state
    data = contents_of(path)
    return data is not None and digest(data) == state


class Recording:
    """A context that collects, by absolute path, the state of everything that is looked at while it is open."""

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._seen: dict[str, str] = {}

    def __enter__(self) -> dict[str, str]:
        self._disk.records.append(self._seen)
        return self._seen

    def __exit__(self, *exception: object) -> None:
        self._disk.records.pop()


class Disk:
    def __init__(self) -> None:
        self.records: list[dict[str, str]] = []
        self.unsaved: dict[str, bytes] = {}
        """Content that stands in for a file, by absolute path."""

    def kind_of(self, path: str) -> str:
        """MISSING, FILE or FOLDER, for an absolute path."""
        kind = FILE if path in self.unsaved else _kind_of(path)
        for record in self.records:
            record.setdefault(path, kind)
        return kind

    def read(self, path: str) -> bytes | None:
        path = os.path.abspath(path)
        data = self.unsaved[path] if path in self.unsaved else contents_of(path)
        if self.records:
            self.note(path, _kind_of(path) if data is None else digest(data))
        return data

    def list_folder(self, path: str) -> list[str]:
        path = os.path.join(os.path.abspath(path), "")
        names = _names_in(path)
        if self.records:
            self.note(path, _digest_of_names(names))
        return names

    def note(self, path: str, state: str) -> None:
        for record in self.records:
            record[path] = state


def _kind_of(path: str) -> str:
    try:
        mode = os.stat(path).st_mode
    except (OSError, ValueError):
        return MISSING
    if stat.S_ISDIR(mode):
        return FOLDER
    # Reading a pipe or a device could block for ever.
    return FILE if stat.S_ISREG(mode) and os.access(path, os.R_OK) else MISSING


def contents_of(path: str) -> bytes | None:
    """Stops just past the size limit, which is enough for a reader to tell that the file is too large."""
    if _kind_of(path) != FILE:
        return None
    try:
        with open(path, "rb") as file:
            return file.read(MAX_FILE_BYTES + 1) if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES else file.read()
    except OSError:
        return None


def _names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except (OSError, ValueError):
        return []


def _digest_of_names(names: list[str]) -> str:
    return digest(os.fsencode("\0".join(names)))


def stamp_of(status: os.stat_result) -> str:
    """Stands for the content. The change time is in it, as no tool can set that back."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
