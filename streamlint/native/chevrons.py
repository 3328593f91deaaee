"""Reads the `<<<...>>>` of a kernel launch, which may be spaced out and may end in template arguments."""

from __future__ import annotations

from streamlint.native.text import CLOSERS, OPENERS, Token, split_at_commas


def read_chevrons(tokens: list[Token], index: int) -> tuple[list[list[Token]], int] | None:
    """The arguments of the launch that opens at `index`, and the index of its last token."""
    is_spaced = tokens[index].text == "<<" and index + 1 < len(tokens) and tokens[index + 1].text == "<"
    if not (tokens[index].text == "<<<" or is_spaced):
        return None
    inside = index + 1 + is_spaced
    found = _launch_end(tokens, inside)
    return found and (split_at_commas([*tokens[inside : found[0]], *found[2]], expressions=True), found[1])


def _launch_end(tokens: list[Token], start: int) -> tuple[int, int, list[Token]] | None:
    """The first and last index of the closing run of `>`, and the part of it that ends template arguments."""
    depth = 0
    for index in range(start, min(len(tokens), start + 2000)):
        text = tokens[index].text
        depth += (text in OPENERS) - (text in CLOSERS)
        if depth < 0 or (not depth and text in (";", "<<<")):
            break
        if not depth and not text.strip(">"):
            end = index
            while end + 1 < min(len(tokens), index + 8) and not tokens[end + 1].text.strip(">"):
                end += 1
            extra = sum(len(token.text) for token in tokens[index : end + 1]) - 3
            if extra >= 0 and (end + 1 == len(tokens) or tokens[end + 1].text not in ("::", ",", "{")):
                first = tokens[index]
                return index, end, [first._replace(text=">" * extra, end=first.start + extra)] if extra else []
    return None
