"""A module's functions and methods, and the names that each one uses, found without parsing it."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from streamlint.project import seeds
from streamlint.project.modules import Module
from streamlint.source import ir
from streamlint.source.text import SourceError

MODULE_BODY = "<module>"
_IMPORT_LINE = re.compile(r"(?m)^ *(?:from +\S+ +)?import +(?:\([^)]*\)|.*)")


class Definition(NamedTuple):
    """A function, a method, or with no `node`, the code at the top level of a module."""

    module: Module
    node: ir.FunctionDef | None
    owner: ir.ClassDef | None = None

    @property
    def name(self) -> str:
        return self.node.name if self.node else MODULE_BODY

    @property
    def code(self) -> str:
        """Its text, without strings and comments."""
        return self.module.code(self.node) if self.node else _IMPORT_LINE.sub("", self.module.body.loose_code())

    def contains(self, module: Module, node: ir.Node) -> bool:
        return module is self.module and self.node is not None and self.node.start <= node.start < self.node.end


class Definitions:
    def __init__(self, module: Module, wrappers: tuple[str, ...]) -> None:
        self._module = module
        self._wrappers = wrappers
        self._seeds: dict[Definition, None] | None = None
        try:
            self.outermost = module.body.definitions()
        except SourceError:
            self.outermost = []
        self._starts = [node.start for node in self.outermost]

    def at(self, offset: int) -> Definition | None:
        """None for a class's own statements."""
        node = _holding(self.outermost, self._starts, offset)
        owner: ir.ClassDef | None = None
        while isinstance(node, ir.ClassDef):
            owner, members = node, node.body.definitions()
            node = _holding(members, [member.start for member in members], offset)
        return None if node is None and owner is not None else Definition(self._module, node, owner)

    def using(self, name: str) -> Iterator[tuple[Definition, int]]:
        """Each use of the name, other than in an import or a heading, with the definition that it is in."""
        mask = self._module.mask
        for found in re.finditer(rf"{re.escape(name)}\b", mask):
            start = found.start()
            is_part = start > 0 and (mask[start - 1].isalnum() or mask[start - 1] == "_")
            definition = None if is_part or mask.endswith(("def ", "class "), 0, start) else self.at(start)
            if definition and (definition.node or re.search(rf"\b{re.escape(name)}\b", definition.code)):
                yield definition, start

    def defining(self, name: str) -> list[Definition]:
        offsets = (found.start() for found in re.finditer(rf"def +{re.escape(name)}\b", self._module.mask))
        return [found for found in dict.fromkeys(map(self.at, offsets)) if found and found.name == name]

    @property
    def seeds(self) -> dict[Definition, None]:
        """The definitions at which the analysis starts, in order."""
        if self._seeds is None:
            offsets = self._module.ask(_seed_offsets, self._wrappers)
            mask = self._module.mask
            starts = (_first_code(mask, offset) for offset in offsets)
            in_code = (start for start in starts if not mask.startswith(("import ", "from "), start))
            self._seeds = dict.fromkeys(filter(None, map(self.at, in_code)))
        return self._seeds

    def everything(self) -> list[Definition]:
        offsets = (found.start() for found in re.finditer(r"\bdef ", self._module.mask))
        return [Definition(self._module, None), *dict.fromkeys(filter(None, map(self.at, offsets)))]


def _first_code(mask: str, offset: int) -> int:
    while mask.startswith(" ", offset):
        offset += 1
    return offset


def _holding(
    nodes: list[ir.FunctionDef | ir.ClassDef], starts: list[int], offset: int
) -> ir.FunctionDef | ir.ClassDef | None:
    at = bisect_right(starts, offset) - 1
    return nodes[at] if at >= 0 and offset < nodes[at].end else None


def _seed_offsets(module: Module, wrappers: tuple[str, ...]) -> list[int]:
    return seeds.seed_offsets(module.source.text, module.mask, wrappers)
