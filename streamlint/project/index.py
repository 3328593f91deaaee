"""Which files of a project mention a name. A scan of the bytes: it finds too much, and never too little."""

from __future__ import annotations

import contextlib
import json
import os
import zlib
from bisect import bisect_right
from itertools import accumulate

from streamlint.atomic import write_atomically
from streamlint.project.files import contents_of, digest, stamp_of
from streamlint.project.tree import python_files

_WORDS_ONLY = bytes(code if code > 127 or chr(code).isalnum() or code == ord("_") else 32 for code in range(256))


class Index:
    """`store` is a file in which it is kept from one run to the next."""

    def __init__(self, root: str, is_marked: bool, store: str | None = None) -> None:
        self._root = root
        self._is_marked = is_marked
        self._store = store
        self._stamps: dict[str, str] | None = None
        self._scanned: dict[str, tuple[str, bytes]] = {}
        self._words: bytes | None = None
        self._ends: list[int] = []
        self._answers: dict[str, list[str]] = {}

    def refresh(self) -> None:
        """The next question looks at the disk again, and scans the files that have changed."""
        self._stamps = self._words = None
        self._answers = {}

    def files(self) -> dict[str, str]:
        """Each file's absolute path, with a stamp that stands for its content."""
        if self._stamps is None:
            self._stamps = {}
            for entry in python_files(self._root, self._is_marked):
                with contextlib.suppress(OSError):
                    self._stamps[entry.path] = stamp_of(entry.stat())
        return self._stamps

    def stamp(self) -> str:
        return digest(ascii(self.files()).encode())

    def mentioning(self, name: str) -> list[str]:
        if name not in self._answers:
            words, paths, needle = self._all_words(), list(self.files()), f" {name} ".encode()
            found = self._answers[name] = []
            at = words.find(needle)
            while at >= 0:
                number = bisect_right(self._ends, at)
                found.append(paths[number])
                at = words.find(needle, self._ends[number])
        return self._answers[name]

    def _all_words(self) -> bytes:
        if self._words is None:
            known = self._scanned or self._load()
            self._scanned = {
                path: known[path] if known.get(path, ("",))[0] == stamp else (stamp, _scan(path))
                for path, stamp in self.files().items()
            }
            self._words = b"".join(words for _, words in self._scanned.values())
            self._ends = list(accumulate(len(words) for _, words in self._scanned.values()))
            if self._scanned != known:
                self._save(self._words)
        return self._words

    def _load(self) -> dict[str, tuple[str, bytes]]:
        with contextlib.suppress(OSError, ValueError, TypeError), open(self._store or "", "rb") as file:
            checksum, table, words = file.read().split(b"\n", 2)
            if int(checksum) == zlib.crc32(words, zlib.crc32(table)):
                return {path: (stamp, words[start:end]) for path, stamp, start, end in json.loads(table)}
        return {}

    def _save(self, words: bytes) -> None:
        if self._store is not None:
            rows = zip(self.files().items(), [0, *self._ends], self._ends, strict=False)
            table = json.dumps([(*file, start, end) for file, start, end in rows]).encode()
            with contextlib.suppress(OSError):
                write_atomically(
                    self._store, b"%d\n%s\n%s" % (zlib.crc32(words, zlib.crc32(table)), table, words), disposable=True
                )


def _scan(path: str) -> bytes:
    return b" %s " % b" ".join(set((contents_of(path) or b"").translate(_WORDS_ONLY).split()))


class Indexes:
    """The index of each project, and the check that a cached result's questions still get the same answers."""

    def __init__(self, folder: str | None = None) -> None:
        self._folder = folder
        self._known: dict[tuple[str, bool], Index] = {}
        self._stamps: dict[Index, str] = {}

    def of(self, root: str, is_marked: bool) -> Index:
        if (root, is_marked) not in self._known:
            store = self._folder and os.path.join(self._folder, f"{digest(os.fsencode(root))}.index.stlcache")
            self._known[root, is_marked] = Index(root, is_marked, store)
        return self._known[root, is_marked]

    def refresh(self, folder: str | None) -> None:
        self._folder = folder
        self._stamps.clear()
        for index in self._known.values():
            index.refresh()

    def state(self, root: str, is_marked: bool, names: list[str]) -> str:
        index = self.of(root, is_marked)
        return json.dumps([root, is_marked, self._stamp(index), names, _answers(index, names)])

    def still_holds(self, state: str) -> bool:
        root, is_marked, stamp, names, answers = json.loads(state)
        index = self.of(root, is_marked)
        return bool(stamp == self._stamp(index) or answers == _answers(index, names))

    def _stamp(self, index: Index) -> str:
        if index not in self._stamps:
            self._stamps[index] = index.stamp()
        return self._stamps[index]


def _answers(index: Index, names: list[str]) -> str:
    return digest(ascii([index.mentioning(name) for name in names]).encode())
