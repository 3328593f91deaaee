"""Reads from a Triton kernel's source what it does with each pointer argument."""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Callable
from typing import NamedTuple

from .regions import ACCUMULATE, READ, WRITE

MOST_DEPTH = 4
POSITIONS = {"program_id", "arange"}
POINTER_KEYWORDS = {"pointer", "base"}
DESCRIPTORS = {"make_block_ptr", "make_tensor_descriptor", "advance"}
"""They return a pointer into their first argument."""


class Effect(NamedTuple):
    mode: int
    is_placed_at_run_time: bool
    """The address depends on loaded values or on a scalar argument, so the kernel may touch any part."""


class _Value(NamedTuple):
    bases: frozenset[str] = frozenset()
    """The arguments that it is, apart from something added."""
    is_position: bool = False
    is_loaded: bool = False

    def merged(self, other: _Value) -> _Value:
        return _Value(
            self.bases | other.bases, self.is_position or other.is_position, self.is_loaded or other.is_loaded
        )


def effects(source: str, pointers: set[str], source_of: Callable[[str], str | None]) -> dict[str, Effect]:
    """`pointers` are the arguments that were given tensors. `source_of` finds the other kernels that it calls."""
    reader = _Reader(pointers, source_of)
    definition = _parse(source)
    names = [argument.arg for argument in definition.args.args]
    reader.read(definition, {name: _Value(frozenset([name])) for name in names}, 0)
    return reader.found


def _parse(source: str) -> ast.FunctionDef:
    return next(node for node in ast.parse(textwrap.dedent(source)).body if isinstance(node, ast.FunctionDef))


class _Reader:
    def __init__(self, pointers: set[str], source_of: Callable[[str], str | None]) -> None:
        self.found: dict[str, Effect] = {}
        self._pointers, self._source_of = pointers, source_of

    def read(self, node: ast.AST, scope: dict[str, _Value], depth: int) -> None:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, (ast.Assign, ast.AnnAssign, ast.AugAssign)) and child.value:
                value = self._evaluate(child.value, scope, depth)
                for target in child.targets if isinstance(child, ast.Assign) else [child.target]:
                    for name in (part.id for part in ast.walk(target) if isinstance(part, ast.Name)):
                        scope[name] = value.merged(scope.get(name, _Value()))
            elif isinstance(child, ast.expr):
                value = self._evaluate(child, scope, depth)
                if isinstance(node, ast.For) and child is node.iter and isinstance(node.target, ast.Name):
                    scope[node.target.id] = _Value(is_position=True, is_loaded=value.is_loaded)
            else:
                self.read(child, scope, depth)

    def _evaluate(self, node: ast.expr, scope: dict[str, _Value], depth: int) -> _Value:
        if isinstance(node, ast.Name):
            return scope.get(node.id, _Value())
        if isinstance(node, ast.Call):
            return self._call(node, scope, depth)
        value = _Value()
        for part in ast.iter_child_nodes(node):
            if isinstance(part, ast.expr):
                value = value.merged(self._evaluate(part, scope, depth))
        is_scaled = isinstance(node, ast.BinOp) and not isinstance(node.op, (ast.Add, ast.Sub))
        # A stride or a block size scales a position, and leaves the first element where it is.
        return value._replace(bases=frozenset()) if is_scaled and value.is_position else value

    def _call(self, node: ast.Call, scope: dict[str, _Value], depth: int) -> _Value:
        name = ast.unparse(node.func).rpartition(".")[2]
        values = [self._evaluate(argument, scope, depth) for argument in node.args]
        named = {keyword.arg or "": self._evaluate(keyword.value, scope, depth) for keyword in node.keywords}
        receiver = self._evaluate(node.func, scope, depth)
        given = [*values[:1], *(value for key, value in named.items() if key in POINTER_KEYWORDS), _Value()]
        pointer = receiver if receiver.bases & self._pointers else given[0]
        if name in ("load", "store") or name.startswith("atomic_"):
            self._note(pointer, {"load": READ, "store": WRITE}.get(name, ACCUMULATE))
            return _Value(is_loaded=True)
        if name in POSITIONS:
            return _Value(is_position=True)
        if name in DESCRIPTORS:
            return pointer
        if depth < MOST_DEPTH and (source := self._source_of(name)):
            callee = _parse(source)
            self.read(callee, dict(zip((a.arg for a in callee.args.args), values, strict=False)) | named, depth + 1)
        for value in values:
            receiver = receiver.merged(value)
        return receiver

    def _note(self, pointer: _Value, mode: int) -> None:
        effect = Effect(mode, pointer.is_loaded or bool(pointer.bases - self._pointers))
        for name in pointer.bases & self._pointers:
            known = self.found.setdefault(name, effect)
            combined = mode if mode == known.mode else WRITE
            self.found[name] = Effect(combined, known.is_placed_at_run_time or effect.is_placed_at_run_time)
