"""Checks the syntax of a whole file, so that an error is reported even in a part that is never parsed."""

from __future__ import annotations

import symtable
import warnings

from streamlint.source import ir
from streamlint.source.layout import Layout
from streamlint.source.outline import Outline
from streamlint.source.text import Source, SourceError, error_at
from streamlint.source.walking import blocks


def check_syntax(text: str) -> None:
    """Raises SourceError. Must run on the deep stack."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # The cheapest way to run CPython's parser: it builds neither an AST of objects nor bytecode.
            symtable.symtable(_without_surrogates(text), "<streamlint>", "exec")
    except (RecursionError, MemoryError):
        raise SourceError("the code is nested too deeply for Python's own parser", None, "limit") from None
    except SyntaxError as error:
        _accept_if_newer(text, error)


def _without_surrogates(text: str) -> str:
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def _accept_if_newer(text: str, error: SyntaxError) -> None:
    offset = Source("", text).offset(error.lineno or 1, error.offset or 1)
    if error.msg.startswith("too many"):
        raise error_at(text, offset, error.msg, "limit")
    if isinstance(error, IndentationError):
        raise error_at(text, offset, error.msg)
    try:
        _parse_block(Outline(Layout(text), 0, len(text)))
    except SourceError as ours:
        # Python's message is better, unless it is about newer syntax in a statement that libcst has accepted.
        if ours.kind == "syntax" and ours.span.line <= (error.lineno or 1):
            raise error_at(text, offset, error.msg) from None
        raise


def _parse_block(block: ir.Block) -> None:
    _parse_definitions(block.statements())


def _parse_definitions(statements: list[ir.Stmt]) -> None:
    for statement in statements:
        if isinstance(statement, ir.FunctionDef):
            _parse_definitions(statement.code().body)
        elif isinstance(statement, ir.ClassDef):
            statement.header()
            _parse_block(statement.body)
        else:
            for suite in blocks(statement):
                _parse_definitions(suite)
