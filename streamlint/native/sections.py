"""Cuts a file's text into directives and top-level definitions without lexing it.

Most of a CUDA project is device code and host code that has nothing to do with streams. Neither ever becomes tokens.
"""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from streamlint.native import search, tables

TextRange = tuple[int, int]

# Every alternative starts with a literal, so that `re` can run ahead to the next of them.
_PROSE = (
    r"//[^\n\\]*(?:\\.[^\n\\]*)*|/\*.*?(?:\*/|\Z)"
    r"""|"(?<=R")(?P<fence>[^\s()\\]{0,16})\(.*?(?:\)(?P=fence)"|\Z)"""
    r"""|"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|'(?:\\.|[^'\\\n]){1,10}'"""
)
_DIRECTIVE = r"""\#(?:[^\n\\/"]+|\\[ \t]*.|/\*.*?(?:\*/|\Z)|//(?:\\\n|[^\n])*|"(?:\\.|[^"\\\n])*"?|/)*"""
_IN_BLOCK = re.compile(rf"\{{|\}}|{_PROSE}|{_DIRECTIVE}", re.DOTALL)
_IN_SCOPE = re.compile(rf";|\{{|\}}|{_PROSE}|{_DIRECTIVE}", re.DOTALL)
_PROSE_ONLY = re.compile(_PROSE, re.DOTALL)
_NOT_CODE = re.compile(f"{_PROSE}|{_DIRECTIVE}", re.DOTALL)
_DIRECTIVE_HEAD = re.compile(r"#[ \t]*(\w*)(?:\s|\\\n)*(\w*)")
_NEVER_TRUE = re.compile(r"[\s(]*(?:0|false)[\s)]*(?:&&[^|]*)?")
_ATTRIBUTE = re.compile(r"\b(?:alignas|__align__|__declspec|__attribute__)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)")
_OPENS_SCOPE = re.compile(r"\b(?:namespace|class|struct|union)\b[^()=]{0,2000}$|\bextern\s*$")
_GOES_ON = re.compile(r"\s*[,;.({)]")
_MACRO_USE = re.compile(r"\s*[A-Z_][A-Z_\d]*\s*\(")
_ON_DEVICE = re.compile("|".join(sorted(tables.DEVICE_QUALIFIERS)))
_BRACKETED = re.compile(r"\(.*\)?|<[^=]*>", re.DOTALL)
_CALLED = re.compile(r"\b([A-Za-z_]\w*)\s*(?:<[\w\s,:]{0,200}>\s*)?\(")
_DECLARED = re.compile(r"\b([A-Za-z_]\w*)\s*(?:[=\[,]|$)")
_NAMES_TORCH = re.compile(rf"\b(?:{'|'.join(sorted(tables.TORCH_NAMESPACES))})\s*::")
_SEPARATORS = {code: " " for code in range(128) if not (chr(code).isalnum() or chr(code) == "_")}


class Directive(NamedTuple):
    name: str
    subject: str
    """Its first word."""
    start: int
    subject_start: int
    end: int


def code_of(text: str) -> str:
    """The text without comments and literals."""
    return _PROSE_ONLY.sub(" ", text)


def words_of(code: str) -> frozenset[str]:
    return frozenset(code.translate(_SEPARATORS).split())


@dataclass(eq=False)
class Definition:
    """A function, a declaration or a macro."""

    text: str
    start: int
    end: int = 0
    head: str = ""
    """The code before its first brace."""
    blocks: list[TextRange] = field(default_factory=list)
    """What lies inside each of its outermost pairs of braces."""
    is_device_code: bool = False
    is_macro: bool = False

    @cached_property
    def code(self) -> str:
        if self.is_macro:
            return code_of(self.text[self.start : self.end])
        if self.is_device_code or not self.blocks:
            return self.head
        return self.head + _NOT_CODE.sub(" ", self.text[self.blocks[0][0] - 1 : self.end])

    @cached_property
    def words(self) -> frozenset[str]:
        if self.is_device_code:
            # Only a macro with no semicolon in front of it can be host code.
            return words_of(_ON_DEVICE.split(self.head, maxsplit=1)[0])
        return words_of(self.code)

    @cached_property
    def tells(self) -> bool:
        """True if it touches streams or handles by itself."""
        return any(map(search.is_telling, self.words)) or (not self.is_device_code and search.launches(self.code))

    @property
    def is_macro_use(self) -> bool:
        """True for `TEST(...) {...}` and its like, with no signature of its own."""
        return _MACRO_USE.match(self.head) is not None and self.head.count("(") == 1 and bool(self.blocks)

    @cached_property
    def names(self) -> frozenset[str]:
        """At least the names that it defines."""
        if self.is_macro or _MACRO_USE.match(self.head):
            return words_of(self.head) - search.KEYWORDS
        declared = _DECLARED.findall(_BRACKETED.sub("(", self.head))
        return frozenset((*_CALLED.findall(self.head), *declared)) - search.KEYWORDS

    def ranges(self, with_body: bool) -> list[TextRange]:
        if not self.blocks or (with_body and not self.is_device_code):
            return [(self.start, self.end)]
        return [(self.start, self.blocks[-1][0]), (self.blocks[-1][1], self.end)]


class _Group(NamedTuple):
    """Where the cutter stood at an `#if`."""

    depth: int
    definitions: int
    open: Definition | None
    dead_from: int | None


class Sections:
    def __init__(self, text: str) -> None:
        self.text = text
        self.directives: list[Directive] = []
        self.definitions: list[Definition] = []
        """Outside functions, and without the macros."""
        self.frames: list[TextRange] = []
        """What opens and closes namespaces and classes."""
        self.scope_words: set[str] = set()
        self.dead: list[TextRange] = []
        """What `#if 0` leaves out."""
        self._groups: list[_Group] = []
        self._open: Definition | None = None
        self._depth = 0
        self._cut()
        for start, end in self.dead:
            self.definitions = [each for each in self.definitions if not start <= each.start < each.end <= end]

    @cached_property
    def macros(self) -> dict[Directive, Definition]:
        return {
            each: Definition(self.text, each.subject_start, each.end, each.subject, is_macro=True)
            for each in self.directives
            if each.name == "define"
        }

    @cached_property
    def by_name(self) -> dict[str, list[Definition]]:
        index = self.macros_by_name.copy()
        for definition in self.definitions:
            for name in () if definition.is_device_code else definition.names:
                index[name] = [*index.get(name, ()), definition]
        return index

    @cached_property
    def macros_by_name(self) -> dict[str, list[Definition]]:
        index: dict[str, list[Definition]] = defaultdict(list)
        for macro in self.macros.values():
            index[macro.head].append(macro)
        return dict(index)

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(self.scope_words).union(*(each.words for each in self.definitions))

    @cached_property
    def names_torch(self) -> bool:
        if any(word.startswith(tables.TORCH_MACRO_PREFIXES) for word in self.words):
            return True
        users = (each for each in self.definitions if not tables.TORCH_NAMESPACES.isdisjoint(each.words))
        return any(_NAMES_TORCH.search(each.code) for each in users)

    def _cut(self) -> None:
        text, position = self.text, 0
        start, pieces = 0, list[str]()
        while match := _IN_SCOPE.search(text, position):
            mark = text[match.start()]
            code = text[position : match.start()]
            if pieces or (code and not code.isspace()):
                start = start if pieces else match.start() - len(code.lstrip())
                pieces.append(code)
            position = match.end()
            if mark == "#":
                self._obey(match)
                position = self._skip_block(position)
            elif mark in ";{}":
                head = " ".join(pieces)
                start = start if pieces else match.start()
                position = self._end_or_enter(mark, head, start, position)
                in_macro_use = mark == ";" and self._open is not None
                pieces = [head, ";"] if in_macro_use else []
        if pieces or text[position:].strip():
            self._open = self._open or Definition(text, start if pieces else position)
            self._open.head = self._open.head or " ".join([*pieces, text[position:]])
        self._close(len(text))

    def _end_or_enter(self, mark: str, head: str, start: int, position: int) -> int:
        if mark == "{" and self._open is None and _OPENS_SCOPE.search(_ATTRIBUTE.sub(" ", head)):
            self.frames.append((start, position))
            self.scope_words |= words_of(head)
            return position
        if mark == "}":
            if head and self._open is None:
                self._open = Definition(self.text, start, head=head)
            self._close(position - 1)
            self.frames.append((position - 1, position))
            return position
        if self._open is None:
            self._open = Definition(self.text, start, head=head, is_device_code=_ON_DEVICE.search(head) is not None)
        elif not self._open.blocks:
            self._open.head = head
        if mark == "{":
            self._open.blocks.append((position, len(self.text)))
            self._depth = 1
            return self._skip_block(position)
        is_unfinished = not self._open.blocks and _MACRO_USE.match(head) and head.count("(") > head.count(")")
        if not is_unfinished:
            self._close(position)
        return position

    def _skip_block(self, position: int) -> int:
        """Runs to the end of the open block, if there is one."""
        text, depth = self.text, self._depth
        if not depth or self._open is None:
            return position
        for match in _IN_BLOCK.finditer(text, position):
            mark = text[match.start()]
            if mark == "{":
                depth += 1
            elif mark == "}":
                depth -= 1
                if not depth:
                    self._depth, position = 0, match.end()
                    self._open.blocks[-1] = self._open.blocks[-1][0], match.start()
                    if not _GOES_ON.match(text, position):
                        self._close(position)
                    return position
            elif mark == "#" and not text.startswith("#pragma", match.start()):
                self._depth = depth
                self._obey(match)
                depth = self._depth
                if not depth:
                    return match.end()
        self._depth, self._open.is_device_code = 0, False
        return len(text)

    def _close(self, end: int) -> None:
        if self._open:
            self._open.end = end
            self.definitions.append(self._open)
        self._open = None

    def _obey(self, match: re.Match[str]) -> None:
        """Each branch of an `#if` starts inside as many braces as the first did."""
        head = _DIRECTIVE_HEAD.match(self.text, match.start(), match.end())
        assert head
        name = head[1]
        self.directives.append(Directive(name, head[2], match.start(), head.start(2), match.end()))
        if name.startswith("if"):
            is_dead = name == "if" and _NEVER_TRUE.fullmatch(code_of(self.text[head.start(2) : match.end()]))
            self._groups.append(
                _Group(self._depth, len(self.definitions), self._open, match.end() if is_dead else None)
            )
        elif name.startswith(("el", "endif")) and self._groups:
            group = self._groups.pop()
            if group.dead_from is not None:
                self.dead.append((group.dead_from, match.start()))
            if name != "endif":
                self._groups.append(group._replace(dead_from=None))
            if name != "endif" or group.dead_from is not None:
                if group.depth and group.open is not self._open:
                    del self.definitions[group.definitions :]
                    self._open = group.open
                elif self._depth and not group.depth and name == "endif":
                    self._close(match.start())
                self._depth = group.depth
