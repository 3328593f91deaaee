"""Hands masked code to libcst: only what is within the limits, and respelled where libcst is stricter than Python."""

from __future__ import annotations

import keyword
import re
from typing import TYPE_CHECKING

import libcst as cst

from streamlint.frontend import limits
from streamlint.frontend.layout import NAME, NAME_CHARACTER, NAME_END, Layout
from streamlint.frontend.source import error_at

if TYPE_CHECKING:
    from collections.abc import Sequence

_STRINGS = re.compile(r'"[" ]*')
_TOKEN = re.compile(rf"{NAME}|\*\*|//|<<|>>|\"\"|\S")
_CHAINING_TOKENS = {"and", "or", "not", "if", "for", "lambda", "await", "yield", "**", "//", "<<", ">>", *".+-*/%@&|^~"}
_BRACKET = re.compile(r"[][(){}]")
_BRACKETED_STATEMENT = re.compile(r"(?:^|[;:]) *\([ (]*")
_COLON = re.compile(r" *:(?!=)")
_KEYWORD = re.compile(rf"(?:(?<!{NAME_CHARACTER})|(?<=[0-9]))(?:{'|'.join(keyword.kwlist)}){NAME_END}")
_SHORT_LINE = limits.MAX_BRACKET_DEPTH


def parse_statement(layout: Layout, start: int, lines: Sequence[str]) -> cst.BaseStatement:
    """Parses logical lines of the mask, which came from `start`. Must run on the deep stack."""
    lines = [_STRINGS.sub('"" ', line) if '"' in line else line for line in lines]
    code = "\n".join(lines) + "\n"
    if excess := _past_limits(lines, code):
        raise error_at(layout.text, start, excess, "limit")
    layout.parsed_characters += len(code)
    try:
        body = _parse(code)
    except (cst.ParserSyntaxError, cst.CSTValidationError):
        try:
            body = _parse("\n".join(map(_respell, lines)) + "\n")
        except (cst.ParserSyntaxError, cst.CSTValidationError):
            body = ()
    if len(body) != 1:
        raise layout.error(start, "invalid syntax in the statement that starts here")
    return body[0]


def _parse(code: str) -> Sequence[cst.BaseStatement]:
    return cst.parse_module(code).body


def _respell(line: str) -> str:
    code = line.lstrip(" ")
    spaced = _KEYWORD.sub(r" \g<0> ", _bare_annotation_targets(code))
    return line[: len(line) - len(code)] + spaced.lstrip(" ")


def _bare_annotation_targets(code: str) -> str:
    """`(x): int` to ` x : int`."""
    characters = list(code)
    opened: list[int] = []
    partners = {}
    for bracket in _BRACKET.finditer(code):
        if bracket[0] in "([{":
            opened.append(bracket.start())
        elif opened:
            partners[opened.pop()] = bracket.start()
    for target in _BRACKETED_STATEMENT.finditer(code):
        openings = [index for index in range(*target.span()) if code[index] == "(" and index in partners]
        if not openings or not _COLON.match(code, partners[openings[0]] + 1):
            continue
        if code.count("(", 0, openings[0]) + code.count("[", 0, openings[0]) + code.count("{", 0, openings[0]) != (
            code.count(")", 0, openings[0]) + code.count("]", 0, openings[0]) + code.count("}", 0, openings[0])
        ):
            continue
        end = partners[openings[0]] + 1
        for opening in openings:
            if code[partners[opening] + 1 : end].strip(" "):
                break
            end = partners[opening]
            characters[opening] = characters[end] = " "
    return "".join(characters)


def _past_limits(lines: Sequence[str], code: str) -> str | None:
    """Says which limit the code exceeds. libcst's parser recurses on nesting and on chains, and can overflow."""
    if len(code) > limits.MAX_TOKENS and len(_TOKEN.findall(code)) > limits.MAX_TOKENS:
        return f"one function or statement has more than {limits.MAX_TOKENS:,} tokens"
    indents: list[int] = []
    branches: list[int] = []
    for line in lines:
        if len(line) > _SHORT_LINE and (excess := _expression_past_limits(line)):
            return excess
        indent = len(line) - len(line.lstrip(" "))
        while indents and indents[-1] > indent:
            del indents[-1], branches[-1]
        if not indents or indents[-1] < indent:
            indents.append(indent)
            branches.append(0)
        if len(indents) > limits.MAX_INDENT_DEPTH:
            return f"blocks are nested more than {limits.MAX_INDENT_DEPTH} deep"
        branches[-1] = branches[-1] + 1 if line.startswith("elif", indent) else 0
        if branches[-1] and sum(branches) > limits.MAX_CHAIN_LENGTH:
            return f"an `if` statement has more than {limits.MAX_CHAIN_LENGTH:,} branches"
    return None


def _expression_past_limits(line: str) -> str | None:
    outer_chains: list[int] = []
    chain = 0
    for token in _TOKEN.findall(line):
        if token in "([{":
            chain += 1
            outer_chains.append(chain)
            if len(outer_chains) > limits.MAX_BRACKET_DEPTH:
                return f"brackets are nested more than {limits.MAX_BRACKET_DEPTH} deep"
        elif token in ")]}":
            chain = outer_chains.pop() if outer_chains else 0
        elif token in ",;":
            chain = outer_chains[-1] if outer_chains else 0
        elif token in _CHAINING_TOKENS:
            chain += 1
        if chain > limits.MAX_CHAIN_LENGTH:
            return f"an expression chains more than {limits.MAX_CHAIN_LENGTH:,} operations"
    return None
