"""Macro expansion that keeps each token's place in the source."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

from streamlint.native import search, tables
from streamlint.native.limits import LimitError
from streamlint.native.sections import Directive
from streamlint.native.text import SourceFile, Token, closing

MAX_EXPANDED_TOKENS = 3_000_000


class Macro(NamedTuple):
    name: Token
    parameters: tuple[str, ...] | None
    body: list[Token]
    only_dispatches: bool
    """It neither launches nor names a stream, so a lambda or block given to it can be read once."""


def _read_definition(tokens: list[Token]) -> Macro:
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
    only_dispatches = not any(search.is_telling(token.text) for token in body) and not search.launches(text)
    return Macro(name, parameters, body, only_dispatches)


class Expander:
    def __init__(self) -> None:
        self.defined: dict[str, tuple[SourceFile, Directive]] = {}
        self._macros: dict[tuple[SourceFile, Directive], Macro] = {}
        self.used: set[Token] = set()
        self._budget = MAX_EXPANDED_TOKENS

    def read(self, file: SourceFile, directive: Directive) -> Macro:
        if (file, directive) not in self._macros:
            self._macros[file, directive] = _read_definition(file.tokens(directive.subject_start, directive.end))
        return self._macros[file, directive]

    def _macro(self, name: str) -> Macro | None:
        return self.read(*self.defined[name]) if name in self.defined else None

    def expand(self, tokens: list[Token], active: frozenset[str] = frozenset()) -> list[Token]:
        output: list[Token] = []
        index, defined = 0, self.defined
        for start in [position for position, token in enumerate(tokens) if token[0] in defined]:
            if start < index:
                continue
            output += tokens[index:start]
            token, index = tokens[start], start + 1
            while (macro := self._macro(token.text)) and token.text not in active:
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
                follower = self._macro(result[-1].text) if result else None
                if not follower or follower is macro or follower.parameters is None:
                    output += result
                    token = token.respelled("")
                    break
                output += result[:-1]
                token = result[-1]
            if token.text:
                output.append(token)
        return output + tokens[index:]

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
            elif token.text not in expanded:
                piece = expanded[token.text] = self.expand(given[token.text], active)
                if macro.only_dispatches and _is_repeatable_block(piece):
                    expanded[token.text] = [piece[0], piece[-1]]
            else:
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


def _is_repeatable_block(tokens: list[Token]) -> bool:
    """True for `{ statements }` whose copies in the other branches would show nothing new."""
    if len(tokens) < 3 or (tokens[0].text, tokens[-1].text) != ("{", "}") or closing(tokens, 0) != len(tokens) - 1:
        return False
    words = {token.text for token in tokens}
    return ";" in words and not any(tables.changes_later_calls(word) or "ynchronize" in word for word in words)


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
