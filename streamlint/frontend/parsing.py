"""Hands masked code to libcst: only what is within the limits, and respelled where libcst is stricter than Python."""

from __future__ import annotations

import keyword
import re
from collections.abc import Sequence

import libcst as cst

from streamlint.frontend.guard import statement_excess
from streamlint.frontend.layout import NAME_CHARACTER, NAME_END, Layout
from streamlint.frontend.source import error_at

_ADJACENT_STRINGS = re.compile(r'"[" ]*')


def parse_statement(layout: Layout, start: int, lines: Sequence[str]) -> cst.BaseStatement:
    """Parses logical lines of the mask, which came from `start`. Must run on the deep stack."""
    lines = [_ADJACENT_STRINGS.sub('"" ', line) if '"' in line else line for line in lines]
    code = "\n".join(lines)
    if excess := statement_excess(lines, code):
        raise error_at(layout.text, start, excess, "limit")
    layout.parsed_characters += len(code)
    body = _parse(code) or _parse("\n".join(map(_respell, lines)))
    if len(body) != 1:
        raise layout.error(start, "invalid syntax in the statement that starts here")
    return body[0]


def _parse(code: str) -> Sequence[cst.BaseStatement]:
    """Nothing if libcst rejects the code."""
    try:
        return cst.parse_module(code + "\n").body
    except (cst.ParserSyntaxError, cst.CSTValidationError, cst.CSTLogicError):
        return ()


def _respell(line: str) -> str:
    """libcst wants spaces around some keywords where Python does not."""
    code = line.lstrip(" ")
    keywords = rf"(?<!{NAME_CHARACTER})(?:{'|'.join(keyword.kwlist)}){NAME_END}"
    return line[: len(line) - len(code)] + re.sub(keywords, r" \g<0> ", _bare_annotation_targets(code)).lstrip(" ")


def _bare_annotation_targets(code: str) -> str:
    """libcst also rejects `(x): int`, so this blanks such parentheses."""
    opened: list[int] = []
    closings: dict[int, int] = {}
    outermost = set()
    for bracket in re.finditer(r"[][(){}]", code):
        if bracket[0] in "([{":
            if not opened:
                outermost.add(bracket.start())
            opened.append(bracket.start())
        elif opened:
            closings[opened.pop()] = bracket.start()
    characters = list(code)
    colon = re.compile(r" *:(?!=)")
    for statement in re.finditer(r"(?:^|[;:]) *(\([ (]*)", code):
        first = statement.start(1)
        if first in outermost and first in closings and colon.match(code, closings[first] + 1):
            end = closings[first] + 1
            for opening in (index for index in range(first, statement.end()) if index in closings):
                if code[closings[opening] + 1 : end].strip(" "):
                    break
                end = closings[opening]
                characters[opening] = characters[end] = " "
    return "".join(characters)
