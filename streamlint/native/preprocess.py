"""Turns a file and the project headers that it includes into the tokens that a compiler would see."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from streamlint.native import tables
from streamlint.native.conditionals import Branch, Chooser, Directive, Group, Guesses, read_branches
from streamlint.native.files import MAX_HEADERS, Files
from streamlint.native.macros import Expander, Macro, read_definition
from streamlint.native.text import Place, SourceFile, Token

MAX_READINGS = 12
_DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|.)*|/\*(?s:.*?)(?:\*/|\Z)|//.*|\"(?:\\.|[^\"\\\n])*\"?", re.MULTILINE)


@dataclass
class Reading:
    """One configuration of a file."""

    file: SourceFile
    tokens: list[Token] = field(default_factory=list)
    unused_macros: list[Macro] = field(default_factory=list)
    """The file's own macros that launch work and that it leaves to others to use."""
    includes: dict[str, Place] = field(default_factory=dict)
    """Each header named by the file or its headers."""
    include_offset: int = 0
    """Where one more #include line can go."""

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(token.text for token in self.tokens)

    @cached_property
    def uses_torch(self) -> bool:
        if any(tables.TORCH_HEADER.match(name) for name in self.includes):
            return True
        if any(word.startswith(tables.TORCH_MACRO_PREFIXES) for word in self.words):
            return True
        tokens = self.tokens
        return any(
            token.text == "::" and index and tokens[index - 1].text in tables.TORCH_NAMESPACES
            for index, token in enumerate(tokens)
        )


def readings(file: SourceFile, files: Files) -> Iterator[Reading]:
    tree = read_branches(file)
    seen: set[Branch] = set()
    guesses: Guesses = {}
    for _ in range(MAX_READINGS):
        chooser = Chooser(guesses, seen)
        yield _Reader(file, files, chooser).read(tree)
        if not chooser.next_guesses or chooser.next_guesses == guesses:
            return
        guesses = chooser.next_guesses


class _Reader:
    def __init__(self, file: SourceFile, files: Files, chooser: Chooser) -> None:
        self.reading = Reading(file)
        self.files = files
        self.chooser = chooser
        self.expander = Expander()
        self.included = {file}
        self.defined: list[Macro] = []
        self.unexpanded: list[Token] = []
        self.code_began = False

    def read(self, tree: Branch) -> Reading:
        file = self.reading.file
        self._read_branch(tree, {}, conditional=False)
        self._flush()
        self.reading.unused_macros = [
            macro._replace(body=self.expander.expand(macro.body, frozenset({macro.name.text})))
            for macro in reversed(self.defined)
            if macro.name.file is file and macro.does_work and macro.name not in self.expander.used
        ]
        return self.reading

    def _read_branch(self, branch: Branch, path: Guesses | None, conditional: bool) -> None:
        for item in branch.items:
            if isinstance(item, Group):
                chosen, inner = self.chooser.choose(item, self.expander.macros, path)
                if chosen:
                    self._read_branch(chosen, None if path is None else inner, conditional or not _is_guard(chosen))
            elif isinstance(item, Directive):
                self._obey(item)
                if path is not None and not (conditional or self.code_began) and item.name in ("include", "pragma"):
                    last = item.tokens[-1]
                    self.reading.include_offset = last.file.text.find("\n", last.end) + 1
            else:
                self.code_began |= path is not None
                self.unexpanded += item

    def _obey(self, directive: Directive) -> None:
        first = directive.tokens[0]
        if directive.name == "define":
            self._flush()
            self.defined.append(read_definition(directive.tokens))
            self.expander.macros[first.text] = self.defined[-1]
        elif directive.name == "undef":
            self._flush()
            self.expander.macros.pop(first.text, None)
        elif directive.name == "include":
            name = "".join(token.text for token in directive.tokens).strip('<>"')
            self.reading.includes.setdefault(name, Place.of(directive.tokens))
            header = self.files.header(first.file, name) if len(self.included) <= MAX_HEADERS else None
            if header and header not in self.included:
                self.included.add(header)
                self._read_branch(_header_tree(header), None, conditional=True)

    def _flush(self) -> None:
        self.reading.tokens += self.expander.expand(self.unexpanded)
        self.unexpanded = []


def _is_guard(branch: Branch) -> bool:
    first = branch.items[0] if branch.items else None
    return isinstance(first, Directive) and first.name == "define" and first.tokens[0].text == branch.test


@lru_cache(maxsize=128)
def _header_tree(header: SourceFile) -> Branch:
    return read_branches(header if header.concerns_streams else _directives_of(header))


def _directives_of(file: SourceFile) -> SourceFile:
    """A header that knows nothing of streams matters only for its macros and includes, which keep their lines."""
    pieces, end = [], 0
    for match in _DIRECTIVE.finditer(file.text):
        if (line := match[0]).lstrip().startswith("#"):
            pieces += ["\n" * file.text.count("\n", end, match.start()), line]
            pieces += ["*/"] if line.rfind("/*") > line.rfind("*/") else []
            end = match.end()
    return SourceFile(file.path, "".join(pieces))
