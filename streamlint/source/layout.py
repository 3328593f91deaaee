"""Finds statements, suites and definitions in the mask, by indentation and brackets alone."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from streamlint.source.limits import MAX_INDENT_DEPTH
from streamlint.source.literals import Range
from streamlint.source.masking import mask_text
from streamlint.source.text import SourceError, error_at

NAME_CHARACTER = r"[^\x00-/:-@\[-^`{-\x7f]"
"""ASCII letters, digits and `_`, and all beyond ASCII: `\\w` misses some characters that identifiers may hold."""
NAME = rf"{NAME_CHARACTER}+"
NAME_END = rf"(?!{NAME_CHARACTER})"

_CODE = re.compile(r"[^ \n]")
_LATER_CLAUSE = re.compile(rf"(?:elif|else|except|finally){NAME_END}")
_DEFINITION = re.compile(rf"(class|def|async +def) +({NAME})")
_DEFINITION_WORD = re.compile(r"def |class ")
_WORD = re.compile(NAME)


def identifier(written: str) -> str:
    """The name as Python sees it."""
    if written.isascii():
        return written
    import unicodedata

    return unicodedata.normalize("NFKC", written)


@lru_cache(maxsize=256)
def _line_indented_at_most(width: int) -> re.Pattern[str]:
    return re.compile(rf"\n {{0,{width}}}(?=[^ \n])")


class Layout:
    """A file's text and mask. Every range that it gives starts and ends with code."""

    __slots__ = ("_brackets", "_words", "answers", "mask", "parsed_characters", "text")

    def __init__(self, text: str) -> None:
        self.text = text
        self.mask = mask_text(text)
        self._brackets = self.mask.replace("[", "(").replace("{", "(").replace("]", ")").replace("}", ")")
        self.parsed_characters = 0
        self._words: dict[Range, frozenset[str]] = {}
        self.answers: dict[object, object] = {}
        """To questions about the text alone."""

    def footprint(self) -> int:
        """Roughly how many bytes it holds, with its outline and the IR lowered so far."""
        return 2_000 + 8 * len(self.text) + 30 * self.parsed_characters

    def error(self, offset: int, cause: str) -> SourceError:
        return error_at(self.text, offset, cause)

    def column(self, offset: int) -> int:
        return offset - self.mask.rfind("\n", 0, offset) - 1

    def trim(self, start: int, end: int) -> Range:
        """The range without the blanks around it; empty if it holds no code."""
        first = _CODE.search(self.mask, start, end)
        if first is None:
            return end, end
        return first.start(), start + len(self.mask[start:end].rstrip(" \n"))

    def find_outside_brackets(self, mark: str, start: int, end: int) -> int:
        """Like `str.find`, but gives `end` if there is none."""
        brackets, depth = self._brackets, 0
        found = brackets.find(mark, start, end)
        while found >= 0:
            depth += brackets.count("(", start, found) - brackets.count(")", start, found)
            if depth <= 0:
                return found
            start, found = found, brackets.find(mark, found + 1, end)
        return end

    def logical_lines(self, start: int, end: int) -> list[str]:
        """The masked lines that hold code, each joined with those that its brackets span."""
        lines: list[str] = []
        pending: list[str] = []
        depth = 0
        for line, brackets in zip(self.mask[start:end].split("\n"), self._brackets[start:end].split("\n"), strict=True):
            depth += brackets.count("(") - brackets.count(")")
            if depth > 0:
                pending.append(line.strip(" ") if pending else line.rstrip(" "))
            elif pending:
                lines.append(" ".join([*pending, line.strip(" ")]))
                pending = []
            elif line := line.rstrip(" "):
                lines.append(line)
        return [*lines, " ".join(pending)] if pending else lines

    def statements(self, start: int, end: int) -> Iterator[tuple[int, int, re.Match[str] | None]]:
        """Each statement of the suite in a range: start, end, and for a definition its keyword and name."""
        mask = self.mask
        first = head = -1
        for clause in self._clauses(start, end):
            if first < 0:
                first = clause
            elif mask[head] != "@":
                if _LATER_CLAUSE.match(mask, clause) and not _DEFINITION.match(mask, head):
                    continue
                yield first, self.trim(head, clause)[1], _DEFINITION.match(mask, head)
                first = clause
            head = clause
        if first >= 0:
            yield first, self.trim(head, end)[1], _DEFINITION.match(mask, head)

    def inner_definitions(self, start: int, end: int, depth: int = 0) -> Iterator[tuple[int, int, re.Match[str]]]:
        """The outermost definitions in the suites of the statement in a range."""
        if not _DEFINITION_WORD.search(self.mask, start, end):
            return
        if depth > MAX_INDENT_DEPTH:
            raise error_at(self.text, start, f"blocks are nested more than {MAX_INDENT_DEPTH} deep", "limit")
        clauses = list(self._clauses(start, end))
        for clause, clause_end in zip(clauses, [*clauses[1:], end], strict=True):
            suite = self.find_outside_brackets("\n", clause, clause_end)
            for first, last, definition in self.statements(suite, clause_end):
                if definition:
                    yield first, last, definition
                else:
                    yield from self.inner_definitions(first, last, depth + 1)

    def _clauses(self, start: int, end: int) -> Iterator[int]:
        """Where the logical lines start that are indented no further than the first one."""
        first = _CODE.search(self.mask, start, end)
        if first is None:
            return
        position = first.start()
        yield position
        count, depth = self._brackets.count, 0
        for line in _line_indented_at_most(self.column(position)).finditer(self.mask, position, end):
            previous, position = position, line.end()
            depth += count("(", previous, position) - count(")", previous, position)
            if depth <= 0:
                yield position

    def words(self, start: int, end: int) -> frozenset[str]:
        found = self._words.get((start, end))
        if found is None:
            found = self._words[start, end] = frozenset(_WORD.findall(self.mask, start, end))
        return found
