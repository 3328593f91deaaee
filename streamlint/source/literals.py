"""Where string literals end, and where the expressions of f-strings lie, by the rules of every Python version."""

from __future__ import annotations

import re

from streamlint.source.limits import MAX_BRACKET_DEPTH, MAX_CHAIN_LENGTH
from streamlint.source.text import error_at

Range = tuple[int, int]

PLAIN_STRING = "|".join(
    [rf"{q * 3}[^{q}\\]*(?:(?:\\.|{q}(?!{q * 2}))[^{q}\\]*)*{q * 3}" for q in "\"'"]
    + [rf"{q}(?!{q * 2})[^{q}\\\n]*(?:\\.[^{q}\\\n]*)*{q}" for q in "\"'"]
)
PREFIX_LETTERS = frozenset("rbfutRBFUT")

_PLAIN_STRING = re.compile(PLAIN_STRING, re.DOTALL)
_PREFIX = re.compile(r"(?<!\w)(?:r[bft]?|[bft]r?|u)\Z", re.IGNORECASE)
_IN_TEXT = re.compile(r"""[{}\\\n"']""")
_IN_FIELD = re.compile(r"""[][(){}"':]|#[^\n]*|[=!<>]=|[=!]""")
_AFTER_EXPRESSION = re.compile(r"(?:[=!\w\s\\]|#[^\n]*)*")


def prefix_before(text: str, quote: int) -> str:
    """The prefix, in lower case, of the literal whose opening quote is at `quote`."""
    prefix = _PREFIX.search(text, max(quote - 2, 0), quote)
    return prefix[0].lower() if prefix else ""


def interpolates(prefix: str) -> bool:
    return "f" in prefix or "t" in prefix


def scan_string(text: str, quote: int, prefix: str, fields: list[Range], depth: int = 0) -> int:
    """Returns the end of the literal that opens at `quote`, and adds its interpolated expressions to `fields`."""
    if interpolates(prefix):
        return _FormatScanner(text, quote, "r" in prefix, fields).scan(depth)
    literal = _PLAIN_STRING.match(text, quote)
    if literal is None:
        raise error_at(text, quote, "unterminated string literal")
    return literal.end()


class _FormatScanner:
    def __init__(self, text: str, start: int, raw: bool, fields: list[Range]) -> None:
        self.text = text
        self.start = start
        self.raw = raw
        self.fields = fields
        self.field_count = 0
        triple = text[start] * 3
        self.closer = triple if text.startswith(triple, start) else text[start]

    def scan(self, depth: int) -> int:
        return self._literal_part(self.start + len(self.closer), depth, in_format_spec=False)

    def _literal_part(self, position: int, depth: int, in_format_spec: bool) -> int:
        text = self.text
        while found := _IN_TEXT.search(text, position):
            mark, position = found[0], found.end()
            if mark == "{":
                if not in_format_spec and text.startswith("{", position):
                    position += 1
                else:
                    position = self._field(position, depth + 1)
            elif mark == "}":
                if in_format_spec:
                    return position
            elif mark == "\\":
                if not self.raw and text.startswith("N{", position):
                    position += 2
                elif not text.startswith(("{", "}"), position):
                    position += 1
            elif mark == "\n":
                if len(self.closer) == 1 and not in_format_spec:
                    break
            elif text.startswith(self.closer, position - 1):
                if in_format_spec:
                    break
                return position - 1 + len(self.closer)
        raise error_at(text, self.start, "unterminated f-string")

    def _field(self, start: int, depth: int) -> int:
        """From just after a field's `{` to just after its `}`."""
        text, position, open_brackets = self.text, start, 0
        if depth > MAX_BRACKET_DEPTH:
            raise error_at(text, start, f"f-strings are nested more than {MAX_BRACKET_DEPTH} deep", "limit")
        self.field_count += 1
        if self.field_count > MAX_CHAIN_LENGTH:
            raise error_at(text, self.start, f"an f-string has more than {MAX_CHAIN_LENGTH:,} fields", "limit")
        while found := _IN_FIELD.search(text, position):
            mark, position = found[0], found.end()
            if mark in "\"'":
                position = scan_string(text, position - 1, prefix_before(text, position - 1), [], depth)
            elif mark in "([{":
                open_brackets += 1
            elif open_brackets:
                open_brackets -= mark in ")]}"
            elif mark in ("}", ":", "!", "="):
                self.fields.append((start, found.start()))
                conversion = _AFTER_EXPRESSION.match(text, found.start())
                position = conversion.end() if conversion else position
                if text.startswith("}", position):
                    return position + 1
                if text.startswith(":", position):
                    return self._literal_part(position + 1, depth, in_format_spec=True)
                break
        raise error_at(text, start - 1, "f-string: expecting '}'")
