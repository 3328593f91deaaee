"""Colour, and showing arbitrary text without letting it act on a terminal or a CI log."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TextIO

TAB_WIDTH = 4

_STYLES = {"strong": "1", "problem": "1;31", "related": "1;36", "frame": "34", "added": "32", "removed": "31"}

# Besides control characters: the line separators and the marks that reorder text on screen.
_ACTIVE = (*range(0x20), *range(0x7F, 0xA0), 0x61C, 0x200E, 0x200F, *range(0x2028, 0x202F), *range(0x2066, 0x206A))
_ESCAPES = {code: repr(chr(code))[1:-1] for code in _ACTIVE}
# Bytes that did not decode, as `surrogateescape` stores them.
_ESCAPES.update({0xDC00 + byte: f"\\x{byte:02x}" for byte in range(0x80, 0x100)})

# CI runners obey these anywhere in a line.
LOG_COMMANDS = ("##[", "##vso[")


def use_color(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return stream.isatty() and os.environ.get("TERM") != "dumb"


class Palette:
    def __init__(self, color: bool) -> None:
        self._color = color

    def paint(self, style: str, text: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self._color and text else text


def printable(text: str) -> str:
    """One line of inert text: whatever a terminal or a CI runner would obey is spelt as a backslash escape."""
    text = text.translate(_ESCAPES).encode("utf-8", "backslashreplace").decode()
    for command in LOG_COMMANDS:
        text = text.replace(command, "#\\x23" + command[2:])
    if text.lstrip().startswith("::"):
        text = text.replace(":", "\\x3a", 1)
    return text


def display_width(text: str) -> int:
    """The number of terminal cells that printable text takes."""
    if text.isascii():
        return len(text)
    from unicodedata import category, east_asian_width

    visible = (character for character in text if category(character) not in ("Mn", "Me", "Cf"))
    return sum(2 if east_asian_width(character) in ("W", "F") else 1 for character in visible)


def printable_source(line: str) -> str:
    """A source line, or the start of one, with tabs expanded."""
    shown = ""
    for number, part in enumerate(line.split("\t")):
        if number:
            shown += " " * (TAB_WIDTH - display_width(shown) % TAB_WIDTH)
        # The bar stands for the gutter, after which a leading `::` is harmless.
        shown += printable("|" + part)[1:]
    return shown
