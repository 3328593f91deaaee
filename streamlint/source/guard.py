"""Measures code against the limits before a parser sees it. libcst recurses on chains, and dies if its stack ends."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import islice

from streamlint.source import limits
from streamlint.source.layout import NAME
from streamlint.source.masking import mask_text

_TOKEN = re.compile(rf'{NAME}|\*\*|//|<<|>>|"+|\S')
_LINE_END = re.compile(r"[^ \n] *\n|;")
_CHAINING = {"and", "or", "not", "if", "for", "lambda", "await", "yield", "**", "//", "<<", ">>", *".+-*/%@&|^~"}
_NUMBER_THEN_KEYWORD = re.compile(r"\d\w*(?:and|or|if|for)")


def file_excess(text: str) -> str | None:
    """Says which limit a file exceeds."""
    breaks = text.count("\n") + text.count(";")
    most_tokens = len(text) - text.count(" ") + limits.TOKENS_PER_LINE * breaks + 3 * text.count("{")
    if most_tokens > limits.MAX_FILE_TOKENS or text.count("{") > limits.MAX_CHAIN_LENGTH:
        mask = mask_text(text)  # This also refuses f-strings with too many fields, on which CPython is quadratic.
        field_tokens = 3 * (text.count("{") - mask.count("{"))
        if _has_more_tokens(mask, limits.MAX_FILE_TOKENS - field_tokens):
            return f"the file has more than {limits.MAX_FILE_TOKENS:,} tokens"
    return None


def statement_excess(lines: Sequence[str], code: str) -> str | None:
    """Says which limit a statement exceeds, given its masked logical lines and the same joined."""
    if _has_more_tokens(code, limits.MAX_STATEMENT_TOKENS):
        return f"one function or statement has more than {limits.MAX_STATEMENT_TOKENS:,} tokens"
    for line in lines:
        if len(line) > limits.MAX_BRACKET_DEPTH and (excess := _expression_excess(line)):
            return excess
    return _block_excess(lines) if len(lines) > limits.MAX_INDENT_DEPTH else None


def _has_more_tokens(code: str, limit: int) -> bool:
    if len(code) * limits.TOKENS_PER_LINE <= limit:
        return False
    left = limit - limits.TOKENS_PER_LINE * len(_LINE_END.findall(code))
    return left < 0 or any(islice(_TOKEN.finditer(code), left, None))


def _block_excess(lines: Sequence[str]) -> str | None:
    indents: list[int] = []
    branches: list[int] = []
    for line in lines:
        indent = len(line) - len(line.lstrip(" "))
        while indents and indents[-1] > indent:
            del indents[-1], branches[-1]
        if not indents or indents[-1] < indent:
            indents.append(indent)
            branches.append(0)
        if len(indents) > limits.MAX_INDENT_DEPTH:
            return f"blocks are nested more than {limits.MAX_INDENT_DEPTH} deep"
        if line.startswith("elif", indent):
            branches[-1] += 1
            if sum(branches) > limits.MAX_CHAIN_LENGTH:
                return f"an `if` statement has more than {limits.MAX_CHAIN_LENGTH:,} branches"
        elif not line.startswith("else", indent):
            branches[-1] = 0
    return None


class _Bracket:
    """An upper bound on the depth of the tree for what lies between two brackets."""

    __slots__ = ("chain", "deepest_inner", "deepest_item", "open_lambdas")

    def __init__(self) -> None:
        self.chain = self.deepest_inner = self.deepest_item = self.open_lambdas = 0

    def end_item(self) -> int:
        self.deepest_item = max(self.deepest_item, self.chain + self.deepest_inner)
        self.chain = self.deepest_inner = 0
        return self.deepest_item


def _expression_excess(line: str) -> str | None:
    brackets = [_Bracket()]
    for token in _TOKEN.findall(line):
        current = brackets[-1]
        if token in "([{":
            current.chain += 1
            brackets.append(_Bracket())
            if len(brackets) > limits.MAX_BRACKET_DEPTH + 1:
                return f"brackets are nested more than {limits.MAX_BRACKET_DEPTH} deep"
        elif token in ")]}" and len(brackets) > 1:
            depth = brackets.pop().end_item()
            brackets[-1].deepest_inner = max(brackets[-1].deepest_inner, depth)
        elif token in ",;" and not current.open_lambdas:
            current.end_item()
        elif token == ":" and current.open_lambdas:
            current.open_lambdas -= 1
        elif token in _CHAINING or _NUMBER_THEN_KEYWORD.match(token):
            current.chain += 1
            current.open_lambdas += token == "lambda"
    if sum(bracket.end_item() for bracket in brackets) > limits.MAX_CHAIN_LENGTH:
        return f"an expression chains more than {limits.MAX_CHAIN_LENGTH:,} operations"
    return None
