"""The linted file and the project's modules that it imports. Importing this module costs next to nothing."""

from __future__ import annotations

import os

from streamlint.project.files import Disk, Recording, digest
from streamlint.project.resolution import Resolver
from streamlint.project.tree import INIT
from streamlint.source.limits import MAX_FILE_BYTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Hashable
    from typing import TypeVar

    from streamlint.project.index import Indexes
    from streamlint.source.ir import Block, Node
    from streamlint.source.layout import Layout
    from streamlint.source.text import Source

    Answer = TypeVar("Answer")

_CACHE_BYTES = 120_000_000


class Module:
    """A file's code. Within the linting of one file, one path always gives the same Module."""

    __slots__ = ("_layout", "body", "is_namespace", "is_package", "location", "mask", "name", "source")

    def __init__(self, source: Source, layout: Layout, body: Block, name: str, location: str) -> None:
        self.source = source
        self._layout = layout
        self.mask = layout.mask
        """The text without its strings and comments, at the same offsets."""
        self.body = body
        self.name = name
        self.location = location
        """The absolute path; `source.path` is the one to show."""
        self.is_namespace = location.endswith(os.sep)
        """A folder with no `__init__.py`. Its body is empty, and an installed package of that name would win."""
        self.is_package = self.is_namespace or os.path.basename(location) == INIT

    def code(self, node: Node) -> str:
        return self.mask[node.start : node.end]

    def words(self, node: Node) -> frozenset[str]:
        """The names that a piece of code uses."""
        return self._layout.words(node.start, node.end)

    def ask(self, question: Callable[..., Answer], *parts: Hashable) -> Answer:
        """For a question that depends on the text alone. Its answer is kept for as long as the parsed code."""
        answers, key = self._layout.answers, (question, parts)
        if key not in answers:
            answers[key] = question(self, *parts)
        return answers[key]  # type: ignore[return-value]


class Project:
    """Lives across linted files. It keeps parsed code by content, so nothing depends on what was linted before."""

    def __init__(self, indexes: Indexes | None = None) -> None:
        self.disk = Disk()
        self._indexes = indexes
        self._parsed: dict[str, tuple[Layout, Block]] = {}
        """By digest, least recently used first."""
        self._begin("")

    def load(self, path: str, data: bytes) -> Module:
        """Starts on a file to lint, whose contents are `data` whatever the disk holds. Raises SourceError."""
        from streamlint.source.stack import run_with_deep_stack
        from streamlint.source.syntax import check_syntax

        self._begin(path)
        self._trim_cache()
        text = _decode(data)
        run_with_deep_stack(lambda: check_syntax(text))
        module = self._modules[self._linted] = self._module(path, self._linted, data, digest(data), text)
        return module

    def find(self, importer: Module, dotted: str, level: int) -> Module | None:
        """The project's module that `importer` means by `level` dots and `dotted`; None if absent or unreadable."""
        key = (importer.location, dotted, level)
        if key not in self._found:
            location = self._resolver.resolve(*key)
            self._found[key] = None if location is None else self.module_at(location)
        return self._found[key]

    def read(self, path: str) -> bytes | None:
        return self.disk.read(path)

    def list_folder(self, path: str) -> list[str]:
        """The sorted names in a folder; none if it is missing."""
        return self.disk.list_folder(path)

    def track(self) -> Recording:
        """`with project.track() as seen:` maps each path that the block depends on to its state."""
        self._begin("")
        return Recording(self.disk)

    def _begin(self, path: str) -> None:
        self._linted = os.path.abspath(path) if path else ""
        self._shows_absolute_paths = os.path.isabs(path)
        self._modules: dict[str, Module | None] = {}
        self._digests: dict[str, str] = {}
        self._asked: dict[str, None] = {}
        self._forget_probes()

    def _forget_probes(self) -> None:
        self._resolver = Resolver(self.disk, self._linted)
        self._found: dict[tuple[str, str, int], Module | None] = {}

    def module_at(self, location: str) -> Module | None:
        from streamlint.source.text import SourceError

        if location in self._digests:
            self.disk.note(location, self._digests[location])
        if location not in self._modules:
            self._modules[location] = None
            data = b"" if location.endswith(os.sep) else self.disk.read(location)
            if data is None:
                return None
            key = digest(data)
            if not location.endswith(os.sep):
                self._digests[location] = key
            try:
                self._modules[location] = self._module(self._shown(location), location, data, key)
            except SourceError:
                return None
        return self._modules[location]

    def _shown(self, location: str) -> str:
        try:
            return location if self._shows_absolute_paths else os.path.relpath(location)
        except ValueError:  # It is on another Windows drive.
            return location

    def _module(self, path: str, location: str, data: bytes, content_digest: str, text: str | None = None) -> Module:
        """`text` is `data` decoded, if the caller already has it."""
        from streamlint.source.layout import Layout
        from streamlint.source.outline import Outline
        from streamlint.source.text import Source

        # Two files with the same contents must not share nodes, which the analysis tells apart by identity.
        key = content_digest + location
        parsed = self._parsed.pop(key, None)
        if parsed is None:
            layout = Layout(_decode(data) if text is None else text)
            parsed = layout, Outline(layout, 0, len(layout.text))
        layout, body = self._parsed[key] = parsed
        return Module(Source(path, layout.text), layout, body, self._resolver.dotted_name(location), location)

    def _trim_cache(self) -> None:
        sizes = {key: layout.footprint() for key, (layout, _) in self._parsed.items()}
        excess = sum(sizes.values()) - _CACHE_BYTES
        for key, size in sizes.items():
            if excess <= 0:
                break
            del self._parsed[key]
            excess -= size

    def mentioning(self, name: str) -> list[str]:
        """The absolute paths of the files of the linted file's project in which the name occurs."""
        if self._indexes is None:
            return []
        self._asked[name] = None
        found = self._indexes.of(*self._resolver.project_of(self._linted)).mentioning(name)
        unsaved = [path for path, data in self.disk.unsaved.items() if name.encode() in data and path not in found]
        return found + unsaved

    def index_state(self) -> str | None:
        """What the index was asked since `load`, and what it answered."""
        if self._indexes is None or not self._asked:
            return None
        return self._indexes.state(*self._resolver.project_of(self._linted), list(self._asked))


def _decode(data: bytes) -> str:
    from streamlint.source.guard import file_excess
    from streamlint.source.text import SourceError, decode

    if len(data) > MAX_FILE_BYTES:
        raise SourceError(f"the file is larger than {MAX_FILE_BYTES:,} bytes", None, "limit")
    text = decode(data)
    if excess := file_excess(text):
        raise SourceError(excess, None, "limit")
    return text
