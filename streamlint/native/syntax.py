"""Parses one piece of a file with tree-sitter's CUDA grammar, and maps its nodes back to tokens."""

from __future__ import annotations

import time
from bisect import bisect_right
from functools import cache, lru_cache
from itertools import accumulate
from typing import NamedTuple

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

from streamlint.native import tables
from streamlint.native.chevrons import read_chevrons
from streamlint.native.limits import LimitError
from streamlint.native.text import CLOSERS, OPENERS, Place, Token, closing

MAX_PARSE_SECONDS = 20
_CHUNK_BYTES = 1024


class Launch(NamedTuple):
    """`kernel<<<arguments>>>`."""

    kernel: Place
    brackets: Place
    arguments: list[list[Token]]


@cache
def _language() -> Language:
    return Language(tree_sitter_cuda.language())


class Piece:
    """Statements, parsed as the body of a function."""

    def __init__(self, tokens: list[Token], anchor: Token) -> None:
        self.launches: dict[Token, Launch] = {}
        """By their opening brackets."""
        opening = [anchor.respelled(text) for text in ("void", "f", "(", ")", "{")]
        self.tokens = [*opening, *self._simplified(tokens), anchor.respelled("}")]
        words = [_plain(token.text) for token in self.tokens]
        self._offsets = [0, *accumulate(len(word) + 1 for word in words)]
        self._starts = dict(zip(self._offsets, self.tokens, strict=False))
        # Error recovery works best on short lines.
        source = "".join(word + ("\n" if word in ";{}" else " ") for word in words).encode("ascii")
        root = _parse(source)
        self.has_error = root.has_error
        body = root.children[0].child_by_field_name("body") if root.child_count == 1 else None
        self.body = body or root

    def token(self, node: Node) -> Token:
        return self._starts.get(node.start_byte) or self._token_at(node.start_byte)

    def place(self, node: Node) -> Place:
        return Place(self.token(node), self._token_at(max(node.start_byte, node.end_byte - 1)))

    def words(self, node: Node) -> list[str]:
        first = self.token(node).text
        return (
            [first] if len(first) == node.end_byte - node.start_byte else [token.text for token in self.tokens_of(node)]
        )

    def tokens_of(self, node: Node) -> list[Token]:
        start, end = (bisect_right(self._offsets, offset) for offset in (node.start_byte, node.end_byte - 1))
        return self.tokens[start - 1 : max(start, end)] or self.tokens[-1:]

    def _token_at(self, offset: int) -> Token:
        return self.tokens[min(bisect_right(self._offsets, offset), len(self.tokens)) - 1]

    def _simplified(self, tokens: list[Token]) -> list[Token]:
        """Drops device lambdas, and leaves of each launch only what cannot be mistaken for shifts and comparisons."""
        output: list[Token] = []
        index = 0
        while index < len(tokens):
            token = tokens[index]
            if token.text in tables.DEVICE_QUALIFIERS:
                index = _skip_device_code(tokens, index, output)
                continue
            may_open = token.text in ("<<<", "<<") and output and output[-1].text != "operator"
            if may_open and (chevrons := read_chevrons(tokens, index)):
                arguments, end = chevrons
                self.launches[token.respelled("<<<")] = Launch(
                    _pop_kernel(output), Place(token, tokens[end]), arguments
                )
                stream = arguments[3] if len(arguments) > 3 else [token.respelled("0")]
                output += [*map(token.respelled, ("k", "<<<", "0", ",", "(")), *stream]
                output += map(token.respelled, (")", ">>>"))
                index = end + 1
                continue
            output.append(token)
            index += 1
        return output


@lru_cache(maxsize=1 << 14)
def _plain(text: str) -> str:
    """The grammar needs no string's content and no foreign letter."""
    if len(text) > 1 and (text[0] == '"' or text[-1] == '"'):
        return '""'
    if text[0] == "'":
        return "1"
    return text if text.isascii() and text.isprintable() and text not in '"#\\' else "x"


def _parse(source: bytes) -> Node:
    deadline = time.process_time() + MAX_PARSE_SECONDS

    def read(offset: int, _: object) -> bytes:
        return source[offset : offset + _CHUNK_BYTES] if time.process_time() < deadline else b""

    tree = Parser(_language()).parse(source if len(source) < _CHUNK_BYTES else read)
    if time.process_time() >= deadline:
        raise LimitError(f"one of its functions takes more than {MAX_PARSE_SECONDS} s to parse")
    return tree.root_node


def _skip_device_code(tokens: list[Token], qualifier: int, output: list[Token]) -> int:
    """Keeps a device function's signature and empties its body. Returns the index after it."""
    for index in range(qualifier + 1, len(tokens)):
        token = tokens[index]
        if token.text == ";":
            return index
        if token.text == "{":
            output += [token, token.respelled("}")]
            return closing(tokens, index) + 1
        if token.text not in tables.DEVICE_QUALIFIERS and token.text != "__host__":
            output.append(token)
    return len(tokens)


def _pop_kernel(output: list[Token]) -> Place:
    """Takes `a::b<T>`, `table[i]` or `(*pointer)` off the end, and returns the place of its name."""
    last = output[-1]
    name = None
    while output:
        text = output[-1].text
        if text in (")", "]") or not text.strip(">"):
            _pop_bracketed(output)
            if text == ")":
                break
        elif output[-1].is_name:
            token = output.pop()
            name = name or token
            if output and output[-1].text == "template":
                output.pop()
            if not output or output[-1].text not in ("::", ".", "->"):
                break
            output.pop()
        else:
            break
    return Place(name or last, name or last)


def _pop_bracketed(output: list[Token]) -> None:
    brackets = angles = 0
    while output and output[-1].text != ";":
        text = output.pop().text
        brackets += (text in CLOSERS) - (text in OPENERS)
        if not brackets:
            angles += 0 if text.strip(">") else len(text)
            angles -= text == "<"
        if brackets <= 0 and angles <= 0:
            return
