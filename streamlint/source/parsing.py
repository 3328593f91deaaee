"""Hands masked code to libcst: only what is within the limits, and respelled where libcst is stricter than Python."""

from __future__ import annotations

import keyword
import re
from collections.abc import Sequence

import libcst as cst

from streamlint.source.guard import statement_excess
from streamlint.source.layout import NAME, NAME_CHARACTER, NAME_END, Layout
from streamlint.source.text import error_at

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
    # The TypeError comes from a bug in its validation of `if(lambda: x):`.
    except (cst.ParserSyntaxError, cst.CSTValidationError, TypeError):
        return ()


def _respell(line: str) -> str:
    """libcst wants spaces around some keywords where Python does not."""
    code = line.lstrip(" ")
    keywords = rf"(?<!{NAME_CHARACTER})(?:{'|'.join(keyword.kwlist)}){NAME_END}"
    return line[: len(line) - len(code)] + re.sub(keywords, r" \g<0> ", _wrap_annotation_targets(code)).lstrip(" ")


def _wrap_annotation_targets(code: str) -> str:
    """libcst also rejects `(x): int`, so it is given `_[(x)]: int`, which `annotation_target` undoes."""
    parts = []
    depth = copied = 0
    opening = None
    for bracket in re.finditer(r"(?:^|[;:]) *(\()|(\)) *(?=:(?!=))|[][(){}]", code):
        if bracket[1] or bracket[0] in "([{":
            if depth == 0:
                opening = bracket.start(1) if bracket[1] else None
            depth += 1
            continue
        depth -= 1
        if depth == 0 and bracket[2] and opening is not None and not _ends_a_lambda_header(code[copied:opening]):
            parts += [code[copied:opening], "_[", code[opening : bracket.end()], "]"]
            copied = bracket.end()
    return "".join(parts) + code[copied:]


def _ends_a_lambda_header(code: str) -> bool:
    """Tells `if lambda: (x): y` from `if a: (x): y`, by the colons and `lambda`s outside brackets."""
    depth = open_lambdas = 0
    ended = False
    for token in re.findall(rf"{NAME}|\S", code):
        depth += (token in "([{") - (token in ")]}")
        ended = depth == 0 and token == ":" and open_lambdas > 0
        open_lambdas += (depth == 0 and token == "lambda") - ended
    return ended


def annotation_target(node: cst.AnnAssign, starts_with_parenthesis: bool) -> cst.BaseExpression:
    target = node.target
    if starts_with_parenthesis and isinstance(target, cst.Subscript) and not (target.lpar or target.value.lpar):
        index = target.slice[0].slice
        if isinstance(target.value, cst.Name) and isinstance(index, cst.Index):
            return index.value
    return target
