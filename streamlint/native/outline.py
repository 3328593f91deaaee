"""Cuts a file's tokens into functions and declarations, by brackets alone.

Each piece is parsed by itself and only when needed, so one that the grammar rejects hides nothing else.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

from streamlint.native import tables
from streamlint.native.conditionals import LITERAL_TRUTH
from streamlint.native.cutlass import Operators
from streamlint.native.preprocess import Reading
from streamlint.native.text import OPENERS, Token, closing, split_at_commas, template_end

_NOT_FUNCTION_NAMES = frozenset(
    {"noexcept", "throw", "decltype", "alignas", "requires", "__attribute__", "__declspec", "__align__", "sizeof"}
)
_CLASS_KEYS = ("class", "struct", "union")


class Parameter(NamedTuple):
    name: Token | None
    type_words: frozenset[str]
    default: list[Token]

    @property
    def is_raw_stream(self) -> bool:
        is_named_so = self.name is not None and "stream" in self.name.text.lower()
        return is_named_so and not self.type_words.isdisjoint(tables.RAW_STREAM_TYPES)


@dataclass(eq=False)
class Function:
    name: Token
    owner: str = ""
    """Its class, or the namespace that qualifies its name."""
    parameter_tokens: list[Token] = field(default_factory=list)
    body: list[Token] | None = None
    """None for a prototype. A constructor's member initialisers are in `initialisers`."""
    initialisers: list[Token] = field(default_factory=list)
    is_internal: bool = False
    is_destructor: bool = False
    returns_stream: bool = False

    @cached_property
    def parameters(self) -> list[Parameter]:
        parts = split_at_commas(self.parameter_tokens)
        return [read_parameter(part) for part in parts if [token.text for token in part] != ["void"]]

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(map(itemgetter(0), (*self.initialisers, *(self.body or ()))))

    @property
    def is_constructor(self) -> bool:
        return self.name.text == self.owner and not self.is_destructor


class Declaration(NamedTuple):
    """Variables or members, or anything else that stands outside a function."""

    tokens: list[Token]
    owner: str
    is_aggregate: bool


def read_parameter(tokens: list[Token]) -> Parameter:
    words = [token.text for token in tokens]
    end = words.index("=") if "=" in words else len(words)
    last = (words.index("[") if "[" in words[1:end] else end) - 1
    named = last > 0 and tokens[last].is_name and words[last - 1] != "::" and words[last] not in tables.STREAM_TYPES
    type_words = frozenset(words[:last] + words[last + 1 : end] if named else words[:end])
    return Parameter(tokens[last] if named else None, type_words, tokens[end + 1 :])


class Outline:
    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.functions: list[Function] = []
        self.declarations: list[Declaration] = []
        self.classes: set[str] = set()
        self.stream_types = set(tables.STREAM_TYPES)
        self._read_scope(reading.tokens, "", is_internal=False, is_aggregate=False)
        for macro in reading.unused_macros:
            self.functions.append(Function(macro.name, body=[*macro.body, macro.name.respelled(";")], is_internal=True))
        self.definitions: dict[str, list[Function]] = defaultdict(list)
        self.prototypes: dict[str, list[Function]] = defaultdict(list)
        for function in self.functions:
            (self.prototypes if function.body is None else self.definitions)[function.name.text].append(function)

    def is_own(self, function: Function) -> bool:
        """False for a header's function."""
        return (function.name.use or function.name).file is self.reading.file

    @cached_property
    def constants(self) -> dict[str, bool]:
        """The global flags that have one value in every build."""
        values: dict[str, list[bool | None]] = defaultdict(list)
        for tokens, owner, _ in self.declarations:
            words = [token.text for token in tokens]
            if len(words) > 3 and words[-2] == "=":
                is_fixed = not owner and "bool" in words and not {"const", "constexpr"}.isdisjoint(words)
                is_fixed = is_fixed and "template" not in words and not self.reading.is_optional(tokens[-1])
                values[words[-3]].append(LITERAL_TRUTH.get(words[-1]) if is_fixed else None)
        return {name: found[0] for name, found in values.items() if len(found) == 1 and found[0] is not None}

    @cached_property
    def operators(self) -> Operators:
        return Operators(self.reading, self.classes, [each.tokens for each in self.declarations])

    def _read_scope(self, tokens: list[Token], owner: str, is_internal: bool, is_aggregate: bool) -> None:
        start = index = depth = 0
        while index < len(tokens):
            text = tokens[index].text
            depth += (text == "(") - (text == ")")
            if text == "{":
                end = closing(tokens, index)
                if depth <= 0 and self._read_block(tokens[start:index], tokens[index + 1 : end], owner, is_internal):
                    start, depth = end + 1, 0
                index = end
            elif text in (";", "}"):
                self._read_declaration(tokens[start:index], owner, is_aggregate)
                start, depth = index + 1, 0
            elif text == ":" and tokens[index - 1].text in ("public", "protected", "private"):
                start = index + 1
            index += 1
        self._read_declaration(tokens[start:], owner, is_aggregate)

    def _read_block(self, head: list[Token], inside: list[Token], owner: str, is_internal: bool) -> bool:
        """Reads `head { inside }`. False if the braces are only part of a longer declaration."""
        marks = _top_level(head)
        words = [head[index].text for index in marks]
        if "namespace" in words or (words[-2:-1] == ["extern"] and words[-1].startswith('"')):
            self._read_scope(inside, "", is_internal or words[-1] == "namespace", is_aggregate=False)
            return True
        if "=" in words and "operator" not in words:
            return False
        if not tables.DEVICE_QUALIFIERS.isdisjoint(words):
            return True
        key = max((position for position, word in enumerate(words) if word in _CLASS_KEYS), default=None)
        function = _read_signature(head, marks[key or 0 :], owner)
        if function:
            if function.initialisers and head[-1].text not in (")", "}", "..."):
                return False
            function.body = inside
            function.returns_stream = not self.stream_types.isdisjoint(words)
            function.is_internal = is_internal or (not owner and "static" in words)
            self.functions.append(function)
        elif key is not None:
            before_bases = words[key + 1 : words.index(":", key) if ":" in words[key:] else None]
            names = [word for word in before_bases if word.isidentifier() and word != "final"]
            name = names[-1] if names else "(unnamed)"
            self.classes.add(name)
            self._read_scope(inside, name, is_internal, is_aggregate=words[key] != "class")
        return function is not None or key is not None

    def _read_declaration(self, tokens: list[Token], owner: str, is_aggregate: bool) -> None:
        marks = _top_level(tokens)
        words = [tokens[index].text for index in marks]
        if not words or not tables.DEVICE_QUALIFIERS.isdisjoint(words):
            return
        if words[0] in ("using", "typedef"):
            if len(words) > 2 and "(" not in words and not self.stream_types.isdisjoint(words):
                self.stream_types.add(words[1] if words[0] == "using" else words[-1])
            return
        before_value = marks[: words.index("=")] if "=" in words else marks
        prototype = _read_signature(tokens, before_value, owner)
        if prototype and "{" not in (token.text for token in tokens if token not in prototype.parameter_tokens[-2:]):
            self.functions.append(prototype)
        else:
            self.declarations.append(Declaration(tokens, owner, is_aggregate))


def _top_level(tokens: list[Token]) -> list[int]:
    """The indices of the tokens outside brackets and template arguments, and of the opening brackets."""
    marks = []
    index = 0
    while index < len(tokens):
        text = tokens[index].text
        end = template_end(tokens, index) if text == "<" and tokens[index - 1].text != "operator" else None
        if end is None:
            marks.append(index)
            end = closing(tokens, index) if text in OPENERS else index
        index = end + 1
    return marks


def _read_signature(head: list[Token], marks: list[int], owner: str) -> Function | None:
    """The last `name(...)` counts, since unknown macros may stand before it."""
    function = None
    for position, index in enumerate(marks):
        text = head[index].text
        if function and text in (":", "->"):
            function.initialisers = head[index + 1 :] if text == ":" else []
            break
        if text != "(" or not position:
            continue
        before = [head[mark] for mark in marks[max(0, position - 4) : position]]
        words = [token.text for token in before]
        if "operator" in words:
            name = before[words.index("operator")]
        elif before[-1].is_name and words[-1] not in _NOT_FUNCTION_NAMES:
            name = before[-1]
        else:
            continue
        is_destructor = words[-2:-1] == ["~"]
        qualifier = words[: -2 if is_destructor else -1]
        scope = qualifier[-2] if len(qualifier) > 1 and qualifier[-1] == "::" else owner
        function = Function(name, scope, head[index + 1 : closing(head, index)], is_destructor=is_destructor)
    return function
