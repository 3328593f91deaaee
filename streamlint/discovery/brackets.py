"""Spells out git's bracket expressions, since pathspec knows neither `[[:digit:]]` nor escapes inside one."""

from __future__ import annotations

import re

# As pairs of first and last member. Git's classes are ASCII in every locale.
_CLASSES = {
    "alnum": "09AZaz",
    "alpha": "AZaz",
    "blank": "\t\t  ",
    "cntrl": "\x00\x1f\x7f\x7f",
    "digit": "09",
    "graph": "!~",
    "lower": "az",
    "print": " ~",
    "punct": "!/:@[`{~",
    "space": "\t\n\r\r  ",
    "upper": "AZ",
    "xdigit": "09AFaf",
}
_OPENING = re.compile(r"\\.|\[([!^]?)")
_ITEM = re.compile(r"\[:(?P<name>[^\]]*):\]|\\?(?P<first>.)(?:-(?!\])\\?(?P<last>.))?")
# Paths are matched as bytes, so none holds this. It keeps a set from being empty or starting with `!`, `^` or `[`.
_NO_BYTE = "\u0100"


def with_plain_brackets(pattern: str) -> str | None:
    """Each bracket expression becomes a list of its bytes. None if one is malformed, so that git matches nothing."""
    parts = []
    copied = position = 0
    while opening := _OPENING.search(pattern, position):
        position = opening.end()
        if opening[1] is None:
            continue
        members: set[str] = set()
        while position == opening.end() or not pattern.startswith("]", position):
            item = _ITEM.match(pattern, position)
            if item is None or item["name"] not in (None, *_CLASSES):
                return None
            members |= _members(item)
            position = item.end()
        parts += [
            pattern[copied : opening.start()],
            _listed(_between("\x01", "\xff") - members if opening[1] else members),
        ]
        copied = position = position + len("]")
    return "".join(parts) + pattern[copied:]


def _members(item: re.Match[str]) -> set[str]:
    if item["name"] is None:
        return {item["first"]} | _between(item["first"], item["last"] or item["first"])
    ends = _CLASSES[item["name"]]
    return set().union(*map(_between, ends[::2], ends[1::2]))


def _between(first: str, last: str) -> set[str]:
    return set(map(chr, range(ord(first), ord(last) + 1)))


def _listed(members: set[str]) -> str:
    others = "".join(sorted(members - set("]-/\0")))
    return f"[{']' * (']' in members)}{_NO_BYTE}{others}{'-' * ('-' in members)}]"
