"""Finds, from bytes alone, the files with seeds whose definitions a file imports.

The analysis of such a file follows its callers, and so may report in the importing one.
"""

from __future__ import annotations

import os

from streamlint.project import seeds
from streamlint.project.files import Disk
from streamlint.project.resolution import Resolver

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    Import = tuple[str, int, list[str]]
    """The module, its number of leading dots, and the names taken from it; "*" for all."""

_IMPORT = rb"(?:from[ \t]+(\.*)([\w.]*)[ \t]+import[ \t]+(\([^)]*\)|[^\n#]*)|import[ \t]+([\w.]+))"
_DEFINITION = rb"\n(?:async[ \t]+def|def|class)[ \t]+(\w+)"
_WORD = rb"(\.?)(\w+)(\(?)"
_CALL_LEVELS = 2
_REEXPORT_LEVELS = 3
_EVERYTHING = "*"


class Neighbours:
    """Remembers what it has read, so it should live no longer than one run."""

    def __init__(self, disk: Disk, wrappers: tuple[str, ...]) -> None:
        self._disk = disk
        self._wrappers = wrappers
        self._resolver = Resolver(disk)
        self._files: dict[str, tuple[dict[str, bytes], list[Import]]] = {}
        self._homes: dict[tuple[str, str, int], str | None] = {}
        self._members: dict[tuple[str, str, frozenset[str], int, int], frozenset[str]] = {}
        self._reached: dict[tuple[str, str, int], frozenset[str]] = {}

    def of(self, location: str, data: bytes) -> set[str]:
        self._members.clear()
        return set(self._through(location, _imports(data), data, _CALL_LEVELS)) - {location}

    def _through(self, location: str, imports: list[Import], code: bytes, levels: int) -> Iterator[str]:
        used = None
        for dotted, level, names in imports:
            wanted = [name for name in names if name == _EVERYTHING or name.encode() in code]
            if wanted and (home := self._resolve(location, dotted, level)):
                used = _members_and_callees(code) if used is None else used
                for name in wanted:
                    yield from self._member(home, name, used, levels, _REEXPORT_LEVELS)

    def _resolve(self, location: str, dotted: str, level: int) -> str | None:
        key = location, dotted, level
        if key not in self._homes:
            self._homes[key] = self._resolver.resolve(*key)
        return self._homes[key]

    def _member(self, home: str, name: str, used: frozenset[str], levels: int, reexports: int) -> frozenset[str]:
        """Packages that import each other reach one name in exponentially many ways."""
        key = home, name, used, levels, reexports
        if key not in self._members:
            self._members[key] = frozenset(self._search(*key))
        return self._members[key]

    def _search(self, home: str, name: str, used: frozenset[str], levels: int, reexports: int) -> Iterator[str]:
        definitions, imports = self._file(home)
        if name in definitions:
            yield from self._reach(home, name, levels)
            return
        for each in used.intersection(definitions) if name == _EVERYTHING else ():
            yield from self._reach(home, each, levels)
        if not reexports:
            return
        is_package = home.endswith((os.sep, "__init__.py"))
        for dotted, level, names in imports if is_package or name != _EVERYTHING else ():
            if name == _EVERYTHING:
                passed = [each for each in names if each == _EVERYTHING or each in used]
            else:
                passed = [name] * (name in names or (_EVERYTHING in names and is_package))
            if passed and (source := self._resolve(home, dotted, level)):
                for each in passed:
                    yield from self._member(source, each, used, levels, reexports - 1)
        if is_package and name != _EVERYTHING and (submodule := self._resolve(home, name, 1)):
            yield from self._member(submodule, _EVERYTHING, used, levels, reexports - 1)

    def _reach(self, home: str, name: str, levels: int) -> frozenset[str]:
        key = home, name, levels
        if key not in self._reached:
            self._reached[key] = frozenset()
            definitions, imports = self._file(home)
            code = definitions[name]
            beside = (other for other in definitions if b"%s(" % other.encode() in code)
            has_seeds = any(
                seeds.may_have_seeds(b"torch " + definitions[each], self._wrappers) for each in {name, *beside}
            )
            further = self._through(home, imports, code, levels - 1) if levels > 1 else ()
            self._reached[key] = frozenset((*[home] * has_seeds, *further))
        return self._reached[key]

    def _file(self, location: str) -> tuple[dict[str, bytes], list[Import]]:
        if location not in self._files:
            import re

            data = b"" if location.endswith(os.sep) else self._disk.read(location) or b""
            _, *parts = re.split(_DEFINITION, b"\n" + data)
            self._files[location] = dict(zip(map(bytes.decode, parts[::2]), parts[1::2], strict=True)), _imports(data)
        return self._files[location]


def _imports(data: bytes) -> list[Import]:
    if b"import" not in data:
        return []

    import re

    found: list[Import] = []
    for dots, module, names, whole in re.findall(_IMPORT, data):
        parts = re.sub(rb"#.*", b"", names).strip(b"()\r\\ ").split(b",")
        members = [part.split()[0].decode("latin-1") for part in parts if part.split()]
        found.append(((module or whole).decode(), len(dots), members or [_EVERYTHING]))
    return found


def _members_and_callees(code: bytes) -> frozenset[str]:
    import re

    return frozenset(word.decode() for dot, word, bracket in set(re.findall(_WORD, code)) if dot or bracket)
