"""Reads suppression comments and works out which lines each one covers."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from streamlint.diagnostics import Diagnostic
from streamlint.report.comments import Comment
from streamlint.report.document import Part, read_parts

# The grammar is flake8's, oddities included, so that the plugin and the command agree.
_NOQA_CODES = r"(?::\s?(?P<codes>[A-Z]+[0-9]+(?:[,\s]*[A-Z]+[0-9]+)*))?"
_PYTHON_NOQA = re.compile(r"# noqa" + _NOQA_CODES, re.IGNORECASE)
_NATIVE_NOQA = re.compile(r"(?://|/\*)\s*noqa\b" + _NOQA_CODES, re.IGNORECASE)

# Without a list it must end the comment or a sentence-like remark could silence everything.
_OWN = r"""\s*streamlint:\s*(?:
    (?P<verb>ignore-file|ignore) (?:\s*\[(?P<codes>[^\]]*)\] | (?=\s*(?:$|\#|//|\*/|--)))
    | noqa (?::\s*(?P<noqa_codes>[A-Z]+[0-9]*(?:[,\s]+[A-Z]+[0-9]+)*) | (?=\s*(?:$|\#|//|\*/|--)))
)"""
_PYTHON_OWN = re.compile(r"\#" + _OWN, re.VERBOSE)
_NATIVE_OWN = re.compile(r"(?://|/\*)" + _OWN, re.VERBOSE)


@dataclass(eq=False)
class Directive:
    part: Part
    cell: int | None
    comment: Comment
    extent: tuple[int, int]
    """Where it stands in the comment's text, without the reason."""
    codes_extent: tuple[int, int] | None
    """None if it names no codes and so covers all."""
    lines: range | None
    """None for the whole file."""
    is_noqa: bool = False
    suppressed: set[str] = field(default_factory=set)

    @property
    def codes(self) -> list[str] | None:
        """Codes or their prefixes."""
        if self.codes_extent is None:
            return None
        return self.comment.text[slice(*self.codes_extent)].replace(",", " ").split()

    def names(self, code: str) -> bool:
        return bool(self.selectors_of(code))

    def selectors_of(self, code: str) -> set[str]:
        """The codes or prefixes by which it covers a code; "" if it covers all."""
        codes = self.codes
        return {""} if codes is None else set(filter(code.startswith, codes))


class Directives:
    """All suppression comments of one file."""

    def __init__(self, path: str, data: bytes) -> None:
        parts = read_parts(path, data) if b"streamlint" in data or b"noqa" in data.lower() else {}
        self.all = [found for cell, part in parts.items() for found in _read(part, cell)]
        self._file_level = [directive for directive in self.all if directive.lines is None]
        self._by_line: dict[tuple[int | None, int], list[Directive]] = defaultdict(list)
        for directive in self.all:
            for line in directive.lines or ():
                self._by_line[directive.cell, line].append(directive)

    def at(self, cell: int | None, line: int) -> list[Directive]:
        return [*self._by_line.get((cell, line), ()), *self._file_level]

    def covering(self, finding: Diagnostic) -> list[Directive]:
        return [each for each in self.at(finding.span.cell, finding.span.line) if each.names(finding.code)]


def _read(part: Part, cell: int | None) -> Iterator[Directive]:
    layout = part.layout
    comment_lines = {comment.line for comment in layout.comments if _stands_alone(part, comment)}
    groups_with_noqa = set()
    for comment in layout.comments:
        group = layout.group(comment.line)
        for match in (_NATIVE_NOQA if part.native else _PYTHON_NOQA).finditer(comment.text):
            # flake8 reads only the first.
            lines = range(0) if group in groups_with_noqa and not part.native else group
            groups_with_noqa.add(group)
            yield Directive(part, cell, comment, match.span(), _extent(match, "codes"), lines, is_noqa=True)
        for match in (_NATIVE_OWN if part.native else _PYTHON_OWN).finditer(comment.text):
            covered: range | None = None
            if match["verb"] == "ignore":
                covered = _code_below(part, comment.line, comment_lines) if comment.line in comment_lines else group
            elif match["verb"] is None and comment.line not in comment_lines:
                # As with the file-level comments of ruff and flake8, one beside code does not cover the file.
                covered = group
            codes = _extent(match, "codes") or _extent(match, "noqa_codes")
            yield Directive(part, cell, comment, match.span(), codes, covered)


def _extent(match: re.Match[str], group: str) -> tuple[int, int] | None:
    return None if match[group] is None else match.span(group)


def _stands_alone(part: Part, comment: Comment) -> bool:
    return part.line(comment.line).strip() == comment.text.strip()


def _code_below(part: Part, line: int, comment_lines: set[int]) -> range:
    """The statement that follows a comment; within brackets, the line that follows."""
    while line in comment_lines:
        line += 1
    statement = part.layout.statement(line)
    return statement if statement.start == line else range(line, part.layout.group(line).stop)
