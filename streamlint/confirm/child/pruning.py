"""Shortens a saved script by the definitions that its run never needed."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator

from .places import DEFINITIONS, FUNCTIONS
from .slicing import IMPORTS, bound_names

Ran = Collection[tuple[str, int]]


def drop_unused(files: dict[str, list[ast.stmt]], ran: Ran, used: set[str]) -> None:
    """`ran` holds the lines that ran inside functions, and `used` the names that the caller takes."""
    for path, statements in files.items():
        for node in statements:
            if isinstance(node, ast.ClassDef):
                called = {
                    part.name for part in node.body if isinstance(part, FUNCTIONS) and _was_called(part, path, ran)
                }
                kept = [part for part in node.body if not isinstance(part, FUNCTIONS) or part.name in called]
                node.body = kept or [ast.copy_location(ast.Pass(), node)]
    everything = [(path, node) for path, statements in files.items() for node in statements]
    optional = (*DEFINITIONS, *IMPORTS)
    needed: list[tuple[str, ast.stmt]] = []
    while True:
        found = [
            (path, node)
            for path, node in everything
            if not isinstance(node, optional)
            or used & set(bound_names(node))
            or getattr(node, "module", "") == "__future__"
        ]
        if len(found) == len(needed):
            break
        needed = found
        # An import stays while any kept line names it; a definition only if a line that ran does.
        imported = {name for _, node in everything if isinstance(node, IMPORTS) for name in bound_names(node)}
        for path, node in needed:
            used = used | set(_names_run(node, path, ran))
            used |= imported & {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
    for path, statements in files.items():
        statements[:] = [node for home, node in needed if home == path]


def _was_called(function: ast.FunctionDef | ast.AsyncFunctionDef, path: str, ran: Ran) -> bool:
    return any((path, line) in ran for line in range(function.body[0].lineno, (function.end_lineno or 0) + 1))


def _names_run(node: ast.AST, path: str, ran: Ran, in_function: bool = False) -> Iterator[str]:
    if isinstance(node, ast.Name) and (not in_function or (path, node.lineno) in ran):
        yield node.id
    for child in ast.iter_child_nodes(node):
        is_body = isinstance(node, FUNCTIONS) and child in node.body
        yield from _names_run(child, path, ran, in_function or is_body)
