"""Builds HTML in which every plain string is escaped, so that source text stays text."""

from __future__ import annotations

import re
from collections.abc import Iterable
from html import escape

from streamlint.report.terminal import printable

_CODE_SPAN = re.compile(r"`([^`]+)`")


class Markup(str):
    """Text that is HTML already."""


def tag(name: str, /, *children: str | Iterable[str], **attributes: object) -> Markup:
    """In an attribute's name, `_` stands for `-`; a final one is dropped, as in `class_`."""
    opening = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_inert(str(value))}"' for key, value in attributes.items()
    )
    parts = (part for child in children for part in ([child] if isinstance(child, str) else child))
    closing = "" if name in ("input", "meta") else f"</{name}>"
    return Markup(f"<{name}{opening}>{''.join(map(_as_markup, parts))}{closing}")


def prose(text: str) -> list[str]:
    """A message, with what stands in backticks as code."""
    return [tag("code", part) if number % 2 else part for number, part in enumerate(_CODE_SPAN.split(text))]


def _as_markup(part: str) -> str:
    return part if isinstance(part, Markup) else _inert(part)


def _inert(text: str) -> str:
    # The bar keeps a leading `::` as it is. ASCII survives a console of any encoding.
    return escape(printable("|" + text)[1:]).encode("ascii", "xmlcharrefreplace").decode()
