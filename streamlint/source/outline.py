"""Module and class bodies, split into statements that are parsed only when they are asked for."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from streamlint.source import ir
from streamlint.source.imports import read_import
from streamlint.source.layout import NAME, NAME_END, Layout, identifier
from streamlint.source.stack import run_with_deep_stack

T = TypeVar("T")
Definition = ir.FunctionDef | ir.ClassDef

_BINDS_ANYWHERE = re.compile(rf" *(?:import|from|lazy|for|async|with|except|case|del|type){NAME_END}")
_OPENS_SUITE = re.compile(rf" *(?:if|elif|else|while|try|finally){NAME_END}")
_ANNOTATED = re.compile(rf"[ (]*{NAME}[ )]*:")
_BRACKET_OR_EQUALS = re.compile(r"[][(){}]|(?<![=!])=(?!=)")
_WORD = re.compile(rf"{NAME}|\*")


class Outline:
    """The `ir.Block` for a range of a file."""

    __slots__ = ("_by_name", "_chunks", "_end", "_layout", "_start")

    def __init__(self, layout: Layout, start: int, end: int) -> None:
        self._layout = layout
        self._start = start
        self._end = end
        self._chunks: list[_Chunk] | None = None
        self._by_name: dict[str, list[_Chunk]] | None = None

    def statements(self) -> list[ir.Stmt]:
        return run_with_deep_stack(lambda: [statement for chunk in self._split() for statement, _ in chunk.lowered()])

    def binding(self, name: str) -> list[ir.Stmt]:
        if self._by_name is None:
            by_name: dict[str, list[_Chunk]] = {}
            for chunk in self._split():
                for candidate in chunk.possible_names():
                    by_name.setdefault(candidate, []).append(chunk)
            self._by_name = by_name
        chunks = self._by_name.get(name, ())
        return [statement for chunk in chunks for statement, bound in chunk.lowered() if name in bound]

    def definitions(self) -> list[Definition]:
        return [definition for chunk in self._split() for definition in chunk.definitions]

    def loose_code(self) -> str:
        return "".join(self._layout.mask[start:end] for start, end in _gaps(self._start, self._end, self.definitions()))

    def _split(self) -> list[_Chunk]:
        if self._chunks is None:
            self._chunks = [_Chunk(self._layout, *found) for found in self._layout.statements(self._start, self._end)]
        return self._chunks


class _Chunk:
    """A definition, a compound statement, or one line of simple statements."""

    __slots__ = ("_end", "_layout", "_lowered", "_start", "definitions")

    def __init__(self, layout: Layout, start: int, end: int, heading: re.Match[str] | None) -> None:
        self._layout = layout
        self._start = start
        self._end = end
        self._lowered: list[tuple[ir.Stmt, set[str]]] | None = None
        if heading is None:
            self.definitions = _inner_definitions(layout, start, end)
        else:
            definition = _define(layout, start, end, heading)
            self.definitions = [definition]
            self._lowered = [(definition, {definition.name})]

    def lowered(self) -> list[tuple[ir.Stmt, set[str]]]:
        """Its statements, each with the names that it binds."""
        if self._lowered is None:
            statement = read_import(self._layout.mask, self._start)
            if statement is not None and statement.end == self._end:
                self._lowered = [(statement, {each.local for each in statement.names})]
            else:
                from streamlint.source.statements import lower_statement

                self._lowered = run_with_deep_stack(
                    lambda: lower_statement(self._layout, self._start, self._end, self.definitions)
                )
        return self._lowered

    def possible_names(self) -> set[str]:
        """Every name that it binds, and perhaps a few more, without parsing."""
        names = {definition.name for definition in self.definitions}
        for start, end in _gaps(self._start, self._end, self.definitions):
            if self._layout.text.find(":=", start, end) >= 0:  # It may be in an f-string, which the mask hides.
                names.update(map(identifier, _WORD.findall(self._layout.text, start, end)))
            elif start < end:
                for line in self._layout.logical_lines(start, end):
                    names.update(_WORD.findall(identifier(_binding_part(line))))
        return names


def _binding_part(line: str) -> str:
    """The part of a masked logical line in which a name can be bound."""
    if ";" in line or _BINDS_ANYWHERE.match(line):
        return line
    if _OPENS_SUITE.match(line):
        return "" if line.endswith(":") else line
    annotated = _ANNOTATED.match(line)
    end = annotated.end() if annotated else 0
    depth = 0
    for mark in _BRACKET_OR_EQUALS.finditer(line, 0, line.rfind("=") + 1):
        if mark[0] != "=":
            depth += 1 if mark[0] in "([{" else -1
        elif depth == 0:
            end = mark.start()
    return line[:end].replace("*", " ")


def _gaps(start: int, end: int, definitions: list[Definition]) -> Iterator[tuple[int, int]]:
    for definition in definitions:
        yield start, definition.start
        start = definition.end
    yield start, end


def _inner_definitions(layout: Layout, start: int, end: int) -> list[Definition]:
    return [_define(layout, *found) for found in layout.inner_definitions(start, end)]


def _define(layout: Layout, start: int, end: int, heading: re.Match[str]) -> Definition:
    name, name_start = identifier(heading[2]), heading.start(2)
    if heading[1] != "class":
        code, decorators = _Lazy(_function_code, layout, start, end), _Lazy(_decorators, layout, start, heading.end(2))
        return ir.FunctionDef(start, end, name, name_start, code, decorators)
    colon = layout.find_outside_brackets(":", name_start, end)
    header = _Lazy(_class_header, layout, start, colon)
    return ir.ClassDef(start, end, name, name_start, header, Outline(layout, min(colon + 1, end), end))


def _function_code(layout: Layout, start: int, end: int) -> ir.Code:
    from streamlint.source.statements import lower_function

    return lower_function(layout, start, end, _inner_definitions(layout, start, end))


def _decorators(layout: Layout, start: int, name_end: int) -> list[ir.Expr]:
    from streamlint.source.statements import lower_decorators

    return lower_decorators(layout, start, name_end) if layout.mask[start] == "@" else []


def _class_header(layout: Layout, start: int, colon: int) -> tuple[list[ir.Expr], list[ir.Expr]]:
    from streamlint.source.statements import lower_class_header

    return lower_class_header(layout, start, colon)


class _Lazy(Generic[T]):
    """Lowers a range on the first call, and keeps the result."""

    __slots__ = ("_end", "_layout", "_lower", "_result", "_start")

    def __init__(self, lower: Callable[[Layout, int, int], T], layout: Layout, start: int, end: int) -> None:
        self._lower = lower
        self._layout = layout
        self._start = start
        self._end = end
        self._result: T | None = None

    def __call__(self) -> T:
        if self._result is None:
            self._result = run_with_deep_stack(lambda: self._lower(self._layout, self._start, self._end))
        return self._result
