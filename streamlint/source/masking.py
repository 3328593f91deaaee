"""The mask: a copy of the text, of the same length, in which only the structure of the code is left.

Comments and line continuations are spaces, a string literal is a run of `"`, and indentation is spaces alone. So plain
searches find statements and tokens in it, and an offset in the mask is an offset in the text.
"""

from __future__ import annotations

import re

from streamlint.source.literals import PLAIN_STRING, PREFIX_LETTERS, interpolates, prefix_before, scan_string

_COMMENT_OR_STRING = re.compile(rf"""#[^\n]*|{PLAIN_STRING}|"|'""", re.DOTALL)
_ODD_INDENT = re.compile(r"(?<!\\\n)^ *(?:\f|\\\n)(?:[ \f]|\\\n)*", re.MULTILINE)


def mask_text(text: str) -> str:
    return _plain_layout(mask_literals(text, 0, len(text)))


def mask_literals(text: str, start: int, end: int) -> str:
    """`text[start:end]` with its comments and strings masked."""
    parts = []
    search = _COMMENT_OR_STRING.search
    position = start
    while found := search(text, position, end):
        first, last = found.span()
        filler = '"'
        if text[first] == "#":
            filler = " "
        else:
            prefix = prefix_before(text, first) if text[first - 1] in PREFIX_LETTERS else ""
            if last - first == 1 or (prefix and interpolates(prefix)):
                last = scan_string(text, first, prefix, [])
            first -= len(prefix)
        parts.append(text[position:first])
        parts.append(filler * (last - first))
        position = last
    parts.append(text[position:end])
    return "".join(parts)


def _plain_layout(mask: str) -> str:
    # Python demands that indentation means the same whether a tab is eight columns or one.
    mask = mask.replace("\t", " ")
    if "\f" in mask or "\\" in mask:
        mask = _ODD_INDENT.sub(_plain_indent, mask).replace("\\\n", "  ").replace("\f", " ")
    return mask


def _plain_indent(indent: re.Match[str]) -> str:
    """A form feed resets the column, and the first continuation that is itself indented settles it."""
    widths = (len(part.rpartition("\f")[2]) for part in indent[0].split("\\\n"))
    return (" " * next(filter(None, widths), 0)).rjust(len(indent[0]), "\n")
