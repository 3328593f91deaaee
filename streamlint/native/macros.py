"""Macro expansion that keeps each token's place in the source."""

from __future__ import annotations

import re
from itertools import pairwise
from typing import NamedTuple

from streamlint.native import search
from streamlint.native.text import LimitError, Token, closing

MAX_EXPANDED_TOKENS = 3_000_000
_STREAM_WORD = re.compile("stream|handle", re.IGNORECASE)


class Macro(NamedTuple):
    name: Token
    parameters: tuple[str, ...] | None
    body: list[Token]
    does_work: bool
    only_dispatches: bool
    """It neither launches nor names a stream, so a lambda given to it can be read once, where it stands."""


def read_definition(tokens: list[Token]) -> Macro:
    """`tokens` are those after `#define`."""
    name, body = tokens[0], tokens[1:]
    parameters = None
    if body and body[0].text == "(" and body[0].start == name.end:
        end = closing(body, 0)
        words = [token.text for token in body[1:end]]
        unnamed = ["__VA_ARGS__"] if words[-2:] in (["..."], [",", "..."]) else []
        parameters = (*filter(str.isidentifier, words), *unnamed)
        body = body[end + 1 :]
    text = " ".join(token.text for token in body)
    does_work = search.does_work(text)
    return Macro(name, parameters, body, does_work, not does_work and not _STREAM_WORD.search(text))


class Expander:
    def __init__(self) -> None:
        self.macros: dict[str, Macro] = {}
        self.used: set[Token] = set()
        self._budget = MAX_EXPANDED_TOKENS

    def expand(self, tokens: list[Token], active: frozenset[str] = frozenset()) -> list[Token]:
        output: list[Token] = []
        index = 0
        while index < len(tokens):
            token = tokens[index]
            index += 1
            while (macro := self.macros.get(token.text)) and token.text not in active:
                arguments: list[list[Token]] = []
                if macro.parameters is not None:
                    if index == len(tokens) or tokens[index].text != "(":
                        break
                    end = closing(tokens, index)
                    self._spend(end - index)
                    inside = tokens[index + 1 : end]
                    if end == len(tokens) or (macro.only_dispatches and _holds_lambda(inside)):
                        break
                    arguments, index = _split_arguments(inside, macro), end + 1
                self.used.add(macro.name)
                body = self._substitute(macro, arguments, token.use or token, active)
                result = self.expand(body, active | {token.text})
                # The result may end in the name of a macro whose arguments follow.
                follower = self.macros.get(result[-1].text) if result else None
                if not follower or follower is macro or follower.parameters is None:
                    output += result
                    token = token.respelled("")
                    break
                output += result[:-1]
                token = result[-1]
            if token.text:
                output.append(token)
        return output

    def _spend(self, tokens: int) -> None:
        self._budget -= tokens + 1
        if self._budget < 0:
            raise LimitError(f"its macros expand to more than {MAX_EXPANDED_TOKENS:,} tokens")

    def _substitute(
        self, macro: Macro, arguments: list[list[Token]], use: Token, active: frozenset[str]
    ) -> list[Token]:
        given = dict(zip(macro.parameters or (), arguments, strict=False))
        expanded: dict[str, list[Token]] = {}
        output: list[Token] = []
        words = ["", *(token.text for token in macro.body), ""]
        for before, token, after in zip(words, macro.body, words[2:], strict=False):
            if token.text in ("#", "##"):
                continue
            if before == "#":
                piece = [token.respelled('""')]
            elif token.text not in given:
                piece = [Token(token.text, token.file, token.start, token.end, use)]
            elif "##" in (before, after):
                piece = given[token.text]
            else:
                if token.text not in expanded:
                    expanded[token.text] = self.expand(given[token.text], active)
                piece = expanded[token.text]
            if before == "##" and output:
                if output[-1].text == "," and not piece:
                    output.pop()
                elif piece and output[-1].is_name:
                    self._spend(len(output[-1].text))
                    piece = [output[-1].respelled(output.pop().text + piece[0].text), *piece[1:]]
            self._spend(len(piece))
            output += piece
        return output


def _holds_lambda(tokens: list[Token]) -> bool:
    return any(left.text == "[" and right.text in ("&", "=") for left, right in pairwise(tokens))


def _split_arguments(tokens: list[Token], macro: Macro) -> list[list[Token]]:
    """As the preprocessor does: only parentheses hide a comma."""
    count = len(macro.parameters or ())
    arguments: list[list[Token]] = [[]]
    depth = 0
    for token in tokens:
        depth += (token.text == "(") - (token.text == ")")
        if token.text == "," and not depth and len(arguments) < count:
            arguments.append([])
        else:
            arguments[-1].append(token)
    return arguments + [[] for _ in range(count - len(arguments))]
