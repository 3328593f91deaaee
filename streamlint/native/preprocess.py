"""Turns a file and the project headers that it includes into the tokens that a compiler would see."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from streamlint.native import search, tables
from streamlint.native.conditionals import LITERAL_TRUTH, Branch, Chooser, Code, Group, Guesses
from streamlint.native.excerpt import excerpt
from streamlint.native.files import MAX_HEADERS, Files
from streamlint.native.macros import Expander, Macro
from streamlint.native.sections import Directive, TextRange, code_of
from streamlint.native.text import SourceFile, Token

MAX_READINGS = 12


@dataclass
class Reading:
    """One configuration of a file."""

    file: SourceFile
    headers: list[SourceFile] = field(default_factory=list)
    tokens: list[Token] = field(default_factory=list)
    """Of the excerpt only."""
    unused_macros: list[Macro] = field(default_factory=list)
    """The file's own macros that launch work and that it leaves to others to use."""
    includes: set[str] = field(default_factory=set)
    """Each header named by the file or its headers."""
    include_offset: int = 0
    """Where one more #include line can go."""
    guessed: dict[SourceFile, list[TextRange]] = field(default_factory=lambda: defaultdict(list))
    """The `#if` branches that another build may leave out."""

    @property
    def _files(self) -> list[SourceFile]:
        return [self.file, *(header for header in self.headers if header.concerns_streams)]

    def mentions(self, word: str) -> bool:
        return any(word in file.sections.words for file in self._files)

    @property
    def makes_streams(self) -> bool:
        return any("StreamCreate" in word for file in self._files for word in file.sections.words)

    @property
    def uses_torch(self) -> bool:
        return any(map(tables.TORCH_HEADER.match, self.includes)) or any(
            file.sections.names_torch for file in self._files
        )

    def is_optional(self, token: Token, beside: Token | None = None) -> bool:
        """True if some build leaves `token` out, or keeps `beside` without it."""
        shares_file = beside is not None and beside.file is token.file
        return any(
            start <= token.start < end and not (beside and shares_file and start <= beside.start < end)
            for start, end in self.guessed.get(token.file, ())
        )


def readings(file: SourceFile, files: Files, about: frozenset[str] = frozenset()) -> Iterator[Reading]:
    """The functions that name one of `about` are read even if they touch no stream."""
    seen: set[Branch] = set()
    guesses: Guesses = {}
    for _ in range(MAX_READINGS):
        chooser = Chooser(guesses, seen)
        yield _Reader(file, files, chooser).read(about)
        if not chooser.next_guesses or chooser.next_guesses == guesses:
            return
        guesses = chooser.next_guesses


class _Reader:
    def __init__(self, file: SourceFile, files: Files, chooser: Chooser) -> None:
        self.reading = Reading(file)
        self.files = files
        self.chooser = chooser
        self.included = {file}
        self.defined: dict[str, bool | None] = {}
        self.steps: list[tuple[SourceFile, Code | Directive]] = []
        """The code and the changes to macros that this configuration holds, in order."""
        self.code_began = False

    def read(self, about: frozenset[str]) -> Reading:
        reading = self.reading
        self._walk(reading.file, reading.file.branches, {}, is_guess=False, is_nested=False)
        if ranges := excerpt(reading.file, reading.headers, about):
            self._expand(ranges)
        return reading

    def _walk(self, file: SourceFile, branch: Branch, path: Guesses | None, is_guess: bool, is_nested: bool) -> None:
        for item in branch.items:
            if isinstance(item, Group):
                if choice := self.chooser.choose(item, self.defined, path):
                    chosen, is_guard = choice.branch, choice.branch.is_include_guard
                    if choice.is_guess and not is_guard:
                        self.reading.guessed[file].append((chosen.start, chosen.end))
                    inner = None if path is None else choice.path
                    guessed = is_guess or (choice.is_guess and not is_guard)
                    self._walk(file, chosen, inner, guessed, is_nested or not is_guard)
            elif isinstance(item, Code):
                self.code_began |= path is not None
                self.steps.append((file, item))
            elif item.name in ("include", "pragma"):
                if item.name == "include":
                    self._include(file, item, is_guess)
                if path is not None and not (is_nested or self.code_began):
                    self.reading.include_offset = file.text.find("\n", item.end) + 1
            elif item.subject:
                self.steps.append((file, item))
                if item.name == "undef":
                    self.defined.pop(item.subject, None)
                else:
                    is_flag = is_guess or (branch.test == item.subject)
                    self.defined[item.subject] = None if is_flag else _truth(file, item)

    def _include(self, includer: SourceFile, directive: Directive, is_guess: bool) -> None:
        name = includer.text[directive.subject_start : directive.end].replace(">", '"')[1:].partition('"')[0]
        self.reading.includes.add(name)
        header = self.files.header(includer, name) if len(self.included) <= MAX_HEADERS else None
        if header and header not in self.included:
            self.included.add(header)
            self.reading.headers.append(header)
            self._walk(header, header.branches, None, is_guess, is_nested=True)

    def _expand(self, ranges: dict[SourceFile, list[TextRange]]) -> None:
        reading, expander = self.reading, Expander()
        unexpanded: list[Token] = []
        own_macros: list[Directive] = []
        for file, step in self.steps:
            if isinstance(step, Code):
                for start, end in _overlaps(ranges.get(file, []), step):
                    unexpanded += file.tokens(start, end)
                continue
            if unexpanded:
                reading.tokens += expander.expand(unexpanded)
                unexpanded = []
            if step.name == "undef":
                expander.defined.pop(step.subject, None)
            else:
                expander.defined[step.subject] = file, step
                own_macros += [step] if file is reading.file else []
        reading.tokens += expander.expand(unexpanded)
        for directive in reversed(own_macros):
            definition = reading.file.sections.macros[directive]
            if definition.tells and search.does_work(definition.code):
                macro = expander.read(reading.file, directive)
                if macro.name not in expander.used:
                    body = expander.expand(macro.body, frozenset({macro.name.text}))
                    reading.unused_macros.append(macro._replace(body=body))


def _truth(file: SourceFile, definition: Directive) -> bool | None:
    value = file.text[definition.subject_start + len(definition.subject) : definition.end]
    return LITERAL_TRUTH.get((code_of(value) if "/" in value else value).strip())


def _overlaps(ranges: list[TextRange], code: Code) -> Iterator[TextRange]:
    for index in range(max(0, bisect_right(ranges, (code.start, code.start)) - 1), len(ranges)):
        start, end = ranges[index]
        if start >= code.end:
            return
        if end > code.start:
            yield max(start, code.start), min(end, code.end)
