"""Finds, from bytes alone, the stream helpers that a short file imports from its own project.

Such a file can misuse them without a stream word of its own.
"""

from __future__ import annotations

from streamlint import prefilter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from streamlint.options import AnalysisOptions

    Import = tuple[str, int, Sequence[str]]
    """The module, its number of leading dots, and the names taken from it; none for the whole module."""

MAX_CALLER_BYTES = 8_000
MAX_HELPER_BYTES = 5_000
_REEXPORT_LEVELS = 2
_IMPORT = rb"(?m)^[ \t]*(?:from[ \t]+(\.*)([\w.]*)[ \t]+import[ \t]+(\([^)]*\)|[^\n#]*)|import[ \t]+([\w.]+))"
_DEFINITION = rb"(?m)^(?:async[ \t]+def|def|class)[ \t]+(\w+)"
_LAUNCHES = rb"\bstream\(|set_stream\(|with [\w.]*stream:|non_blocking=True|async_op=True"


def imports_of_caller(data: bytes) -> list[Import]:
    """The imports worth following: none for a long file, or for one that has nothing to do with torch."""
    return _imports(data) if len(data) <= MAX_CALLER_BYTES and b"torch" in data else []


def _imports(data: bytes) -> list[Import]:
    import re

    found: list[Import] = []
    for dots, module, names, whole in re.findall(_IMPORT, data):
        members = [part.split()[0].decode("latin-1") for part in names.strip(b"()\r\\ ").split(b",") if part.split()]
        found.append(((module or whole).decode(), len(dots), members))
    return found


class Helpers:
    """Remembers what it has read, so it should live no longer than one run."""

    def __init__(self, locate: Callable[[str, str, int], str | None], read: Callable[[str], bytes | None]) -> None:
        self._locate = locate
        self._read = read
        self._modules: dict[tuple[str, AnalysisOptions], tuple[frozenset[str], list[Import]]] = {}

    def imported_by(
        self, path: str, imports: Sequence[Import], options: AnalysisOptions, levels: int = _REEXPORT_LEVELS
    ) -> set[str]:
        """The names of the imported functions and classes that switch streams or start asynchronous work."""
        found: set[str] = set()
        for module, level, names in imports:
            # torch's own stream API is in the tables.
            if module == "torch" or module.startswith("torch.cuda") or not (home := self._locate(path, module, level)):
                continue
            helpers, reexports = self._module(home, options)
            found |= helpers.intersection(names) if names and "*" not in names else helpers
            if levels and home.endswith("__init__.py"):
                wanted = [
                    (dotted, dots, shared)
                    for dotted, dots, all_ in reexports
                    if (shared := [n for n in all_ if n in names])
                ]
                wanted += [(name, 1, []) for name in names if name.isidentifier() and name.islower()]
                found |= self.imported_by(home, wanted, options, levels - 1)
        return found

    def _module(self, path: str, options: AnalysisOptions) -> tuple[frozenset[str], list[Import]]:
        if (path, options) not in self._modules:
            data = self._read(path) or b""
            helpers = _helpers(data) if prefilter.mentions_streams(data, options) else frozenset()
            self._modules[path, options] = helpers, _imports(data) if path.endswith("__init__.py") else []
        return self._modules[path, options]


def _helpers(data: bytes) -> frozenset[str]:
    import re

    _, *parts = re.split(_DEFINITION, data)
    return frozenset(
        name.decode()
        for name, body in zip(parts[::2], parts[1::2], strict=True)
        if len(body) <= MAX_HELPER_BYTES and re.search(_LAUNCHES, body)
    )
