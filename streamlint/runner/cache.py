"""Remembers results between runs.

There is one small file for each linted folder. It is replaced atomically and carries a checksum, so overlapping runs
and damage can only cost time. It holds JSON, never pickles, as it may arrive with a cloned repository.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import sys
import time
import zlib
from typing import Any

import streamlint
from streamlint.atomic import write_atomically
from streamlint.project.files import digest, stamp_of, still_holds
from streamlint.project.index import Indexes
from streamlint.runner.tasks import Outcome, Task, read_file

# A file changed this recently could change again within the same tick of its file system's clock.
SETTLING_NANOSECONDS = 2_000_000_000
MAX_AGE_SECONDS = 30 * 24 * 3600
_PARSERS = ("libcst-", "tree_sitter-", "tree_sitter_cuda-")
_MARKER_FILES = {
    ".gitignore": "# Made by streamlint.\n*\n",
    "CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n",
}
_SHARD_SUFFIX = ".stlcache"

Shard = dict[str, Any]


class Cache:
    def __init__(self, folder: str) -> None:
        self._folder = os.path.abspath(folder)
        self._started = time.time_ns()
        self._cwd = os.getcwd()
        self._tool = _tool_fingerprint()
        self._shards: dict[str, Shard] = {}
        self._changes: dict[str, Shard] = {}
        self._still_holds = functools.cache(still_holds)
        self._index_holds = Indexes(self._folder).still_holds
        self._criteria: dict[object, str] = {}

    def matters(self, path: str, status: os.stat_result, criteria: object) -> bool | None:
        """What the look at the bytes said, if the file is untouched since."""
        entry = self._entry(path, "triage")
        return bool(entry[2]) if entry and entry[:2] == [stamp_of(status), self._key(criteria)] else None

    def record_matters(self, path: str, status: os.stat_result, criteria: object, matters: bool) -> None:
        if _changed_at(status) < self._started - SETTLING_NANOSECONDS:
            self._record(path, "triage", [stamp_of(status), self._key(criteria), matters])

    def outcome(self, task: Task) -> Outcome | None:
        """The earlier result, if the settings, every path that it read and the index's answers are the same."""
        entry = self._entry(os.path.join(self._cwd, task.path), _kind_of(task))
        if not entry or entry[0] != self._task_key(task):
            return None
        _, depends_on, index_state, diagnostics, hand_offs = entry
        if not all(self._still_holds(other, state) for other, state in depends_on.items()):
            return None
        if index_state is not None and not self._index_holds(index_state):
            return None
        if not diagnostics and not hand_offs:
            return Outcome([])
        from streamlint.runner.codec import decode

        return Outcome(decode(diagnostics), hand_offs=decode(hand_offs))

    def record_outcome(self, task: Task, outcome: Outcome) -> None:
        if outcome.depends_on is not None:
            from streamlint.runner.codec import encode

            found = encode(outcome.diagnostics), encode(outcome.hand_offs)
            entry = [self._task_key(task), outcome.depends_on, outcome.index_state, *found]
            self._record(os.path.join(self._cwd, task.path), _kind_of(task), entry)

    def prepared_folder(self) -> str | None:
        """None if it cannot be written."""
        try:
            os.makedirs(self._folder, exist_ok=True)
            with os.scandir(self._folder) as listing:
                entries = list(listing)
            if not entries:  # A folder that already holds the user's files must not be hidden from git.
                for name, text in _MARKER_FILES.items():
                    with open(os.path.join(self._folder, name), "w") as file:
                        file.write(text)
        except OSError:
            return None
        for entry in entries:
            with contextlib.suppress(OSError):
                if entry.name.endswith(_SHARD_SUFFIX) and entry.stat().st_mtime < time.time() - MAX_AGE_SECONDS:
                    os.unlink(entry.path)
        return self._folder

    def save(self) -> None:
        """Does nothing if the folder cannot be written."""
        if not self._changes:
            return
        with contextlib.suppress(OSError):
            self.prepared_folder()
            for folder, changes in self._changes.items():
                # Read again, to keep what an overlapping run has added.
                shard = {**self._load(folder), **changes}
                present = set(os.listdir(folder)) if os.path.isdir(folder) else set()
                self._store(folder, {key: entry for key, entry in shard.items() if key.partition(":")[2] in present})

    def _key(self, criteria: object) -> str:
        if criteria not in self._criteria:
            self._criteria[criteria] = digest(ascii(criteria).encode())
        return self._criteria[criteria]

    def _task_key(self, task: Task) -> str:
        return self._key((self._cwd, task.options))

    def _entry(self, path: str, kind: str) -> Any:
        folder, _, name = path.rpartition(os.sep)
        if folder not in self._shards:
            self._shards[folder] = self._load(folder)
        return self._shards[folder].get(f"{kind}:{name}")

    def _record(self, path: str, kind: str, entry: object) -> None:
        folder, _, name = path.rpartition(os.sep)
        self._changes.setdefault(folder, {})[f"{kind}:{name}"] = entry

    def _shard_path(self, folder: str) -> str:
        return os.path.join(self._folder, digest(os.fsencode(folder)) + _SHARD_SUFFIX)

    def _header(self, folder: str, body: bytes) -> bytes:
        return f"{self._tool} {zlib.crc32(body, zlib.crc32(os.fsencode(folder)))}".encode()

    def _load(self, folder: str) -> Shard:
        with contextlib.suppress(OSError, ValueError):
            header, _, body = read_file(self._shard_path(folder)).partition(b"\n")
            if header == self._header(folder, body):
                return dict(json.loads(body))
        return {}

    def _store(self, folder: str, shard: Shard) -> None:
        body = json.dumps(shard, separators=(",", ":")).encode()
        write_atomically(self._shard_path(folder), self._header(folder, body) + b"\n" + body, disposable=True)


def _kind_of(task: Task) -> str:
    """An audit has an entry of its own, so that it does not evict the plain result."""
    return "audit" if task.options.audit else "findings"


def _changed_at(status: os.stat_result) -> int:
    return status.st_mtime_ns if sys.platform == "win32" else status.st_ctime_ns


def _tool_fingerprint() -> str:
    """Changes with Python, the parsers and any of streamlint's own files, as they do in an editable install."""
    parts = [sys.version, streamlint.__version__]
    pending = list(streamlint.__path__)
    while pending:
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as listing:
            for entry in listing:
                if not entry.is_dir():
                    status = entry.stat()
                    parts.append(f"{entry.path} {status.st_size} {status.st_mtime_ns}")
                elif entry.name != "__pycache__":
                    pending.append(entry.path)
    for folder in sys.path:
        if folder.endswith("-packages"):
            with contextlib.suppress(OSError):
                parts += [name for name in os.listdir(folder) if name.startswith(_PARSERS)]
    return digest(ascii(sorted(parts)).encode())
