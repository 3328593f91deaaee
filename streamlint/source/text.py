"""Bytes to text, and offsets to lines and columns."""

from __future__ import annotations

import codecs
import re
from bisect import bisect_right
from itertools import accumulate

TYPE_CHECKING = False  # Importing typing or dataclasses would slow down runs that parse nothing.
if TYPE_CHECKING:
    from typing import Literal

    from streamlint.diagnostics import Span

    ErrorKind = Literal["unreadable", "syntax", "limit"]

_CODING_LINE = rb"(?:[ \t\f]*(?:#[^\r\n]*)?(?:\r\n?|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]+)"
_WIDE_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


class SourceError(Exception):
    """Code that cannot be analysed: why, where, and whether it is "unreadable", bad "syntax" or past a "limit"."""

    def __init__(self, cause: str, span: Span | None = None, kind: ErrorKind = "syntax") -> None:
        super().__init__(cause, span, kind)
        self.cause = cause
        self.span = span or Source("", "").span(0, 0)
        self.kind = kind

    def __str__(self) -> str:
        return self.cause


class Source:
    """Decoded text. Only "\\n" breaks lines; lines and columns count from 1, in characters."""

    __slots__ = ("_starts", "path", "text")

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.text = text
        self._starts: list[int] = []

    def span(self, start: int, end: int) -> Span:
        from streamlint.diagnostics import Span

        starts = self._line_starts()
        line, end_line = bisect_right(starts, start), bisect_right(starts, end)
        return Span(line, start - starts[line - 1] + 1, end_line, end - starts[end_line - 1] + 1)

    def offset(self, line: int, column: int) -> int:
        """A position past the end of its line, or of the text, gives that end."""
        starts = self._line_starts()
        if line > len(starts):
            return len(self.text)
        line = max(line, 1)
        line_end = starts[line] - 1 if line < len(starts) else len(self.text)
        return min(starts[line - 1] + max(column, 1) - 1, line_end)

    def line(self, number: int) -> str:
        """Without its line end; empty past the end of the text."""
        return self.text[self.offset(number, 1) : self.offset(number, len(self.text) + 1)]

    def _line_starts(self) -> list[int]:
        if not self._starts:
            self._starts = list(accumulate((len(line) + 1 for line in self.text.split("\n")[:-1]), initial=0))
        return self._starts


def encoding_of(data: bytes) -> str:
    """The codec that Python reads `data` with: "utf-8-sig" after a BOM, else the coding line's, else "utf-8"."""
    if data.startswith(codecs.BOM_UTF8):
        return "utf-8-sig"
    declared = re.match(_CODING_LINE, data) if b"coding" in data else None
    if declared is None:
        return "utf-8"
    name = declared[1].decode("ascii")
    # CPython allows Emacs's suffixes, as in "utf-8-unix".
    plain = name.lower().replace("_", "-") + "-"
    if plain.startswith("utf-8-"):
        return "utf-8"
    return "latin-1" if plain.startswith(("latin-1-", "iso-8859-1-", "iso-latin-1-")) else name


def decode(data: bytes) -> str:
    """The text of a Python file, with "\\n" line ends and no BOM.

    Invalid UTF-8 in a comment is kept as lone surrogates, which "surrogateescape" turns back into the same bytes.
    """
    if data.startswith(_WIDE_BOMS):
        raise SourceError("the file is UTF-16 or UTF-32, which Python does not read", None, "unreadable")
    if b"\0" in data:
        raise SourceError("the file is binary: it holds NUL bytes", None, "unreadable")
    encoding = encoding_of(data)
    try:
        return unify_line_ends(data.decode(encoding))
    except LookupError:
        raise SourceError(f"the coding line names an unknown encoding, {encoding!r}", None, "unreadable") from None
    except ValueError as error:
        if not encoding.startswith("utf-8"):
            raise SourceError(f"the file is not valid {encoding}: {error}", None, "unreadable") from None
    text = unify_line_ends(data.decode(encoding, "surrogateescape"))
    _reject_invalid_bytes_in_code(text)
    return text


def unify_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def error_at(text: str, offset: int, cause: str, kind: ErrorKind = "syntax") -> SourceError:
    return SourceError(cause, Source("", text).span(offset, offset), kind)


def _reject_invalid_bytes_in_code(text: str) -> None:
    from streamlint.source.masking import mask_text

    try:
        mask = mask_text(text)
    except SourceError:
        mask = text
    for invalid in re.finditer("[\udc80-\udcff]", text):
        if mask[invalid.start()] != " ":
            cause = f"byte {ord(invalid[0]) - 0xDC00:#x} is not valid UTF-8, and no coding line names another encoding"
            raise error_at(text, invalid.start(), cause, "unreadable")
