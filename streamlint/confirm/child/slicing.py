"""Picks the top-level statements of a module that the flagged code needs. Everything else is left out."""

from __future__ import annotations

import ast
import copy
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from .places import DEFINITIONS, FUNCTIONS, extent

IMPORTS = (ast.Import, ast.ImportFrom)
LOOPS = (ast.For, ast.While)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
SET_UP = re.compile(
    r"append|extend|insert|add|update|setdefault|to|cuda|half|float|bfloat16|eval|train|zero_grad|backward"
    r"|register\w*|add_\w+|set_\w+|init_\w+|\w*seed\w*|\w*[^_]_"
)
"""Methods that prepare their receiver, rather than run a job."""
STREAM_WORDS = re.compile(r"stream|synchronize|\bwait|\brecord\b|event", re.IGNORECASE)
OUTPUT = {"save", "savez", "dump", "write", "savefig"}


def bound_names(node: ast.AST) -> Iterator[str]:
    """The names that a node binds in the scope that it stands in."""
    if isinstance(node, DEFINITIONS):
        yield node.name
    elif isinstance(node, IMPORTS):
        yield from (alias.asname or alias.name.partition(".")[0] for alias in node.names)
    elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        yield node.id
    elif not isinstance(node, (ast.Lambda, *COMPREHENSIONS)):
        for child in ast.iter_child_nodes(node):
            yield from bound_names(child)


def _globals(node: ast.AST) -> set[str]:
    return {name for part in ast.walk(node) if isinstance(part, ast.Global) for name in part.names}


def free_names(node: ast.AST) -> set[str]:
    if isinstance(node, ast.Name):
        return set() if isinstance(node.ctx, ast.Store) else {node.id}
    if isinstance(node, ast.AugAssign):
        return free_names(node.value) | free_names(node.target) | set(bound_names(node.target))
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, (*FUNCTIONS, ast.Lambda)):
        body: list[ast.AST] = list(node.body) if isinstance(node.body, list) else [node.body]
        local = {arg.arg for arg in ast.walk(node.args) if isinstance(arg, ast.arg)}
        local |= {name for part in body for name in bound_names(part)} - _globals(node)
        return (_union(body) - local) | _union(child for child in children if child not in body)
    if isinstance(node, COMPREHENSIONS):
        local = {name for loop in node.generators for name in bound_names(loop.target)}
        return (_union(children) - local) | free_names(node.generators[0].iter)
    return _union(children)


def _union(nodes: Iterable[ast.AST]) -> set[str]:
    return set().union(*map(free_names, nodes))


def _root(node: ast.AST) -> str:
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Call)):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def _prepared(node: ast.AST) -> Iterator[str]:
    """The names whose objects a statement sets up: `table[key] = ...`, `model.cuda()`, `torch.set_device(...)`."""
    if isinstance(node, (ast.Attribute, ast.Subscript)) and not isinstance(node.ctx, ast.Load):
        yield _root(node)
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        if isinstance(node.value.func, ast.Attribute) and SET_UP.fullmatch(node.value.func.attr):
            yield _root(node.value)
    elif not isinstance(node, DEFINITIONS):
        for child in ast.iter_child_nodes(node):
            yield from _prepared(child)


@dataclass(eq=False)
class Statement:
    node: ast.stmt
    in_main_guard: bool
    binds: set[str]
    uses: set[str]
    prepares: set[str]

    @property
    def is_declaration(self) -> bool:
        return isinstance(self.node, (*DEFINITIONS, *IMPORTS))

    @property
    def loops(self) -> bool:
        return not self.is_declaration and any(isinstance(part, LOOPS) for part in ast.walk(self.node))

    @property
    def trains(self) -> bool:
        return self.loops and bool(re.search(r"\.(backward|step)\(", ast.unparse(self.node)))

    def holds(self, line: int) -> bool:
        start, end = extent(self.node)
        return start[0] <= line <= end[0]


def _top_level(body: list[ast.stmt], guarded: bool = False) -> Iterator[Statement]:
    for node in body:
        if isinstance(node, ast.If) and re.fullmatch(r"(__name__|'__main__'| == ){3}", ast.unparse(node.test)):
            yield from _top_level(node.body, True)
            continue
        parts = [node]
        if isinstance(node, IMPORTS):  # One name each, so that an unused one is not imported.
            parts = [copy.copy(node) for _ in node.names]
            for part, alias in zip(parts, node.names, strict=True):
                vars(part)["names"] = [alias]
        for part in parts:
            yield Statement(part, guarded, set(bound_names(part)), free_names(part), set(_prepared(part)))


class Outline:
    def __init__(self, tree: ast.Module) -> None:
        self.statements = list(_top_level(tree.body))
        self.definitions = {s.node.name: s.node for s in self.statements if isinstance(s.node, DEFINITIONS)}
        self._binders: dict[str, list[Statement]] = {}
        self._imported = {name for s in self.statements if isinstance(s.node, IMPORTS) for name in s.binds}
        setters = {name: _globals(node) for name, node in self.definitions.items() if isinstance(node, FUNCTIONS)}
        for statement in self.statements:
            if isinstance(statement.node, ast.Expr):  # A call such as `set_up()` binds what it declares global.
                statement.binds |= setters.get(_root(statement.node.value), set())
            for name in statement.binds:
                self._binders.setdefault(name, []).append(statement)

    def binds(self, name: str) -> bool:
        return name in self._binders

    def providing(self, names: Iterable[str]) -> list[Statement]:
        """The statements that define these names and, in turn, whatever those use."""
        return self._close(set(), set(names), self.statements)

    def script_part(self, lines: list[int], with_aftermath: bool) -> list[Statement]:
        """The module's own code around these lines; empty if they all lie inside definitions."""
        at = [n for n, s in enumerate(self.statements) if not s.is_declaration and any(map(s.holds, lines))]
        if not at:
            return []
        first, last = at[0], at[-1]
        kept = {self.statements[index] for index in at}
        # Anything between the two ends that can touch the GPU may be what orders them.
        kept |= {s for s in self.statements[first:last] if not s.is_declaration and self._may_use_torch(s.uses)}
        if with_aftermath:
            for statement in self.statements[last + 1 :]:
                if statement.loops or statement.uses & self.definitions.keys():
                    break
                last += 1
                if not statement.is_declaration and self._may_use_torch(statement.uses) and not _saves(statement):
                    kept.add(statement)
        kept |= {
            statement
            for statement in self.statements[:first]
            if isinstance(statement.node, ast.Expr)
            and not statement.uses & self.definitions.keys()
            and self._may_use_torch(statement.uses)
            and STREAM_WORDS.search(ast.unparse(statement.node))
        }
        return self._close(kept, set().union(*(s.uses for s in kept)), self.statements[: last + 1], script=True)

    def _close(
        self, kept: set[Statement], names: set[str], among: list[Statement], script: bool = False
    ) -> list[Statement]:
        allowed, pending, seen = set(among), set(names), set()
        while pending:
            name = pending.pop()
            seen.add(name)
            binders = [s for s in self._binders.get(name, ()) if s in allowed]
            plain = [s for s in binders if not s.loops and (script or not s.in_main_guard)]
            binders = plain or [s for s in binders if s in kept] or binders[-1:]
            if script or name not in self._imported:
                binders += [
                    s for s in among if name in s.prepares and not s.trains and (script or not s.in_main_guard)
                    if not (s.loops and name in self._imported)
                ]  # fmt: skip
            for statement in set(binders) - kept:
                kept.add(statement)
                pending |= statement.uses - seen
        return [s for s in self.statements if s in kept or getattr(s.node, "module", None) == "__future__"]

    def reachable(self, names: Iterable[str]) -> set[str]:
        found, pending = set(), set(names)
        while pending:
            found.add(name := pending.pop())
            pending |= {used for statement in self._binders.get(name, ()) for used in statement.uses} - found
        return found

    def _may_use_torch(self, names: set[str]) -> bool:
        """False only for code that leans on nothing but the standard library and download clients."""
        for name in self.reachable(names):
            for statement in self._binders.get(name, ()):
                for node in ast.walk(statement.node):
                    if isinstance(node, IMPORTS) and not _cannot_reach_gpu(node):
                        return True
        return False


def _cannot_reach_gpu(node: ast.Import | ast.ImportFrom) -> bool:
    if isinstance(node, ast.ImportFrom) and node.level:
        return False
    module = (getattr(node, "module", None) or node.names[0].name).partition(".")[0]
    return module in sys.stdlib_module_names or module in ("requests", "httpx", "wget", "huggingface_hub")


def _saves(statement: Statement) -> bool:
    calls = (node.func for node in ast.walk(statement.node) if isinstance(node, ast.Call))
    return any(isinstance(function, ast.Attribute) and function.attr in OUTPUT for function in calls)
