"""Source files, their tokens, and places in them."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, chain, repeat
from typing import NamedTuple

from streamlint.diagnostics import Span
from streamlint.native import UTF16_MARKS, search
from streamlint.native.conditionals import Branch, read_branches
from streamlint.native.sections import Sections, TextRange

_LEXEME = re.compile(
    r"""( \s* (?: (?: \\[ \t]*\n | //(?:\\\n|[^\n])* | /\*.*?(?:\*/|\Z) | \#pragma\b(?:\\\n|[^\n])* ) \s* )* )
    ( (?:u8|[uUL])?R"(?P<fence>[^\s()\\]{0,16})\(.*?(?:\)(?P=fence)"|\Z)
      | \.?\d(?:[eEpP][+-]|'\w|[\w.])* | \w+
      | "(?:\\.|[^"\\\n])*"? | '(?:\\.|[^'\\\n]){1,10}'
      | <<<|>>>|<<=|>>=|\.\.\.|::|->|\#\#|<<|>>|&&|\|\||\+\+|--|[-+*/%&|^!=<>]=|.|\Z )""",
    re.VERBOSE | re.DOTALL,
)
_INCLUDE = re.compile(r'#[ \t]*include[ \t]*[<"]([^>"\n]+)[>"]')
_LINE_END = re.compile(r"(?<!\\)\n")
OPENERS = frozenset("([{")
CLOSERS = frozenset(")]}")


def decode(data: bytes) -> str:
    """Text with "\\n" line ends and no BOM. A byte that is not UTF-8 becomes one character."""
    if data.startswith(UTF16_MARKS):
        text = data.decode("utf-16", "replace")
    else:
        text = data.decode("utf-8-sig", "surrogateescape")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


class SourceFile:
    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.text = text
        self._tokens: dict[TextRange, list[Token]] = {}

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    @cached_property
    def does_work(self) -> bool:
        return search.does_work(self.text)

    @cached_property
    def concerns_streams(self) -> bool:
        return search.names_streams(self.text) or self.does_work

    @cached_property
    def may_use_torch(self) -> bool:
        return search.may_use_torch(self.text)

    @cached_property
    def included_names(self) -> list[str]:
        return _INCLUDE.findall(self.text)

    @cached_property
    def included_basenames(self) -> frozenset[str]:
        return frozenset(name.rpartition("/")[2] for name in self.included_names)

    @cached_property
    def sections(self) -> Sections:
        return Sections(self.text)

    @cached_property
    def branches(self) -> Branch:
        return read_branches(self.sections)

    def tokens(self, start: int, end: int) -> list[Token]:
        """The list is shared, so that a header is lexed once for all who include it."""
        if (start, end) not in self._tokens:
            # Each step is a loop in C: lexing is the largest cost of a file.
            gaps, texts, _ = zip(*_LEXEME.findall(self.text, start, end), strict=True)
            offsets = list(accumulate(map(len, chain.from_iterable(zip(gaps, texts, strict=True))), initial=start))
            fields = zip(filter(None, texts), repeat(self), offsets[1::2], offsets[2::2], repeat(None))
            self._tokens[start, end] = list(map(tuple.__new__, repeat(Token), fields))
        return self._tokens[start, end]

    def span(self, start: int, end: int) -> Span:
        starts = self._line_starts
        line, end_line = bisect_right(starts, start), bisect_right(starts, end)
        return Span(line, start - starts[line - 1] + 1, end_line, end - starts[end_line - 1] + 1)


class Token(NamedTuple):
    text: str
    file: SourceFile
    start: int
    end: int
    use: Token | None = None
    """For a token of a macro's body: the name of the outermost macro, where that was used."""

    @property
    def is_name(self) -> bool:
        return self.text.isidentifier()

    def respelled(self, text: str) -> Token:
        return Token(text, self.file, self.start, self.end, self.use)


class Place(NamedTuple):
    """A run of tokens. If macros tore it apart, its first token stands for it."""

    first: Token
    last: Token

    @classmethod
    def of(cls, tokens: Sequence[Token]) -> Place:
        return cls(tokens[0], tokens[-1])

    @property
    def file(self) -> SourceFile:
        return self.first.file

    @property
    def is_whole(self) -> bool:
        first, last = self
        if first.file is not last.file or first.use != last.use or first.start > last.start:
            return False
        # Tokens of two macros' bodies have the end of a #define between them.
        return first.use is None or not _LINE_END.search(first.file.text, first.start, last.start)

    @property
    def end(self) -> int:
        return self.last.end if self.is_whole else self.first.end

    @property
    def span(self) -> Span:
        return self.file.span(self.first.start, self.end)

    @property
    def text(self) -> str:
        return " ".join(self.file.text[self.first.start : self.end].replace("\\\n", " ").split())

    @property
    def identity(self) -> tuple[str, int]:
        """The same for every expansion of a macro."""
        return self.file.path, self.first.start


def closing(tokens: Sequence[Token], opening: int) -> int:
    """The index of the bracket that closes the one at `opening`, or the length if none does."""
    left = tokens[opening].text
    right = ")]}"["([{".index(left)]
    depth = 0
    for index in range(opening, len(tokens)):
        text = tokens[index][0]
        if text == left:
            depth += 1
        elif text == right:
            depth -= 1
            if not depth:
                return index
    return len(tokens)


def template_end(tokens: Sequence[Token], opening: int, limit: int = 400) -> int | None:
    """The index of the `>` that ends the template arguments at `opening`; None if that `<` is a comparison."""
    angles = brackets = 0
    for index in range(opening, min(len(tokens), opening + limit)):
        text = tokens[index].text
        brackets += (text in OPENERS) - (text in CLOSERS)
        if brackets < 0 or text == ";" or (text == "?" and not brackets):
            break
        if not brackets and text == "<":
            angles += 1
        elif not brackets and not text.strip(">"):
            angles -= len(text)
            if angles <= 0:
                return index
    return None


def _is_comparison(tokens: Sequence[Token], end: int) -> bool:
    """In `a < b, c > d` an operand follows the `>`, which cannot follow a template in an expression."""
    return end + 1 < len(tokens) and tokens[end + 1].text[0].isalnum()


def split_at_commas(tokens: Sequence[Token], expressions: bool = False) -> list[list[Token]]:
    """Splits a list of parameters or expressions, keeping brackets and template arguments whole."""
    parts: list[list[Token]] = [[]]
    index = 0
    while index < len(tokens):
        text, end = tokens[index].text, index
        if text in OPENERS:
            end = closing(tokens, index)
        elif text == "<" and index and tokens[index - 1].is_name:
            end = template_end(tokens, index) or index
            end = index if expressions and _is_comparison(tokens, end) else end
        if text == ",":
            parts.append([])
        else:
            parts[-1] += tokens[index : end + 1]
        index = end + 1
    return [part for part in parts if part]
