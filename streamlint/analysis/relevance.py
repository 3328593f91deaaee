"""Picks, from text alone, the definitions of the linted file that are worth running."""

from __future__ import annotations

import re
from collections.abc import Collection

from streamlint.analysis.program import SMALL_FILE, Program, without_prose, words_in
from streamlint.models import python
from streamlint.source import ir

CALLER_LEVELS = 2
MAX_FEEDERS = 6
FUNCTION_CALLER_LEVELS = 2
MAX_CALLERS_PER_NAME = 3
_OWN_MEMBER = re.compile(r"\b(?:self|cls|ctx|super\(\))\.(\w+)")
_BARE_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*")
_WAITS = re.compile(r"\.(?:wait(?:_stream|_event)?|synchronize)\(")
_JOINS = re.compile(r"\.wait_(?:stream|event)\(|(?<!cuda)\.synchronize\(")
_STORED = re.compile(
    r"\bself\.(\w+)(?:\s*(?::[^=\n]+)?[-+|]?=(?!=)|\[[^\n]*\]\s*=(?!=)|\.(?:app|ext|add|put|upd|set|ins))"
)


class Relevance:
    def __init__(self, program: Program, helpers: Collection[str]) -> None:
        self.program = program
        self.module = module = program.module
        definitions = module.body.definitions()
        self.functions = [node for node in definitions if isinstance(node, ir.FunctionDef)]
        self.classes = [node for node in definitions if isinstance(node, ir.ClassDef)]
        self.is_small = program.is_small
        self._members: dict[ir.Node, frozenset[str]] = {}
        self._names: dict[ir.Node, frozenset[str]] = {}
        loose = without_prose(module.body.loose_text())
        self._aliases = program.stream_aliases(loose, helpers)
        self.anchors: list[ir.FunctionDef] = [node for node in self.functions if self._is_anchor(node)]
        """The functions and methods that themselves switch streams or start asynchronous work."""
        self.methods: dict[ir.ClassDef, list[ir.FunctionDef]] = {}
        for cls in self.classes:
            if self._is_anchor(cls):
                self.classes += [node for node in cls.body.definitions() if isinstance(node, ir.ClassDef)]
                self.anchors += [node for node in self._methods_of(cls) if self._is_anchor(node)]
        program.relevant.update(self.anchors)
        if self.anchors and self.is_small:
            program.relevant.update(node for node in self.functions if node.name == python.SCRIPT_ENTRY)
        self._add_callers()
        program.leads_to_wait = program.relevant.difference(self.anchors)
        waiters = [
            node
            for node in (*self.functions, *(node for methods in self.methods.values() for node in methods))
            if self.anchors and _JOINS.search(module.source.text, node.start, node.end) and node not in self.anchors
        ]
        program.waiting_functions = [
            (node.name, program.words(module, node)) for node in waiters if not python.LIKE_SHUTDOWN.search(node.name)
        ]
        self.runs_module_body = self.matters_at_top_level(loose) and (
            self.is_small
            or "__main__" in loose
            or bool(self._aliases)
            or program.starts_hazards(_without_imports(loose))
        )

    def matters_at_top_level(self, text: str) -> bool:
        text = _without_imports(without_prose(text))
        called = set(re.findall(r"\b(\w+)[(.]", text))
        return self.program.starts_hazards(text) or bool(called & (self._relevant_names() | self._aliases))

    def _methods_of(self, cls: ir.ClassDef) -> list[ir.FunctionDef]:
        if cls not in self.methods:
            self.methods[cls] = [node for node in cls.body.definitions() if isinstance(node, ir.FunctionDef)]
        return self.methods[cls]

    def _is_anchor(self, node: ir.Node) -> bool:
        raw = self.module.source.text[node.start : node.end]
        if not self.program.starts_hazards(raw) and not any(alias in raw for alias in self._aliases):
            return False
        text = self.program.code_text(self.module, node)
        return self.program.starts_hazards(text) or bool(self._aliases and self._aliases & words_in(text))

    def members(self, node: ir.Node) -> frozenset[str]:
        """The attributes of its own object that a method mentions."""
        if node not in self._members:
            self._members[node] = frozenset(_OWN_MEMBER.findall(self.module.source.text, node.start, node.end))
        return self._members[node]

    def names(self, node: ir.Node) -> frozenset[str]:
        if node not in self._names:
            self._names[node] = frozenset(_BARE_NAME.findall(self.program.code_text(self.module, node)))
        return self._names[node]

    def stored(self, node: ir.Node) -> set[str]:
        return set(_STORED.findall(self.module.source.text, node.start, node.end))

    def _relevant_names(self) -> set[str]:
        relevant = self.program.relevant
        names = {node.name for node in self.functions if node in relevant}
        return names | {cls.name for cls, methods in self.methods.items() if relevant.intersection(methods)}

    def _mentions(self, node: ir.Node, names: set[str]) -> bool:
        text = self.module.source.text
        return any(text.find(name, node.start, node.end) >= 0 for name in names) and bool(self.names(node) & names)

    def _add_callers(self) -> None:
        relevant = self.program.relevant
        for level in range(CALLER_LEVELS + 4 * self.is_small):
            names = self._relevant_names()
            if not self.is_small:
                # In a large file, the users of a layer or of a user add time, but seldom evidence.
                names -= {cls.name for cls, methods in self.methods.items() if level or _is_layer(methods)}
            added = [node for node in self.functions if node not in relevant and self._mentions(node, names)]
            if not self.is_small and (
                level >= FUNCTION_CALLER_LEVELS or len(added) > MAX_CALLERS_PER_NAME * len(names)
            ):
                added, names = [], set()
            for cls in self.classes:
                if cls in self.methods or self._mentions(cls, names):
                    methods = self._methods_of(cls)
                    own = {node.name for node in methods if node in relevant}
                    header = self.module.source.text[cls.name_start + len(cls.name) : cls.end].partition(":")[0]
                    if self.is_small and words_in(header) & names:
                        added += methods
                    added += [
                        node
                        for node in methods
                        if node not in relevant
                        and (self.members(node) & own or self._mentions(node, names - {cls.name}))
                    ]
            relevant.update(added)

    def callers(self, function: ir.FunctionDef, cls: ir.ClassDef | None = None) -> list[ir.FunctionDef]:
        """The other relevant code of the file that refers to a function or method."""
        everything = [*self.functions, *(node for methods in self.methods.values() for node in methods)]
        others, mentioned = (everything, self.names) if cls is None else (self.methods[cls], self.members)
        return [n for n in others if n is not function and n in self.program.relevant and function.name in mentioned(n)]

    def may_be_forked_for(self, function: ir.FunctionDef, cls: ir.ClassDef | None) -> bool:
        """Whether a function may leave the waiting to its callers: they wait, and it never does."""
        waits = [
            _WAITS.search(self.program.code_text(self.module, node))
            for node in (function, *self.callers(function, cls))
        ]
        return any(waits[1:]) and ".wait_stream(" not in self.program.code_text(self.module, function)

    def may_be_joined_for(self, function: ir.FunctionDef, cls: ir.ClassDef | None) -> bool:
        """Whether a function has callers in view, and anything else near it waits."""
        others = self.functions if cls is None else self.methods[cls]
        texts = (
            self.program.code_text(self.module, node)
            for node in others
            if node is not function and node in self.program.relevant
        )
        return bool(self.callers(function, cls)) and any(map(_WAITS.search, texts))

    def entry_methods(self, cls: ir.ClassDef) -> list[ir.FunctionDef]:
        """What a caller would call: the relevant methods that no other leads to, and those that share their data."""
        methods, relevant = self.methods[cls], self.program.relevant
        names = {node.name for node in methods}
        shared = (
            set().union(*(self.members(node) for node in methods if node in relevant and node.name != "__init__"))
            - names
        )
        launchers = {
            name for node in methods if node in self.anchors and node.name != "__init__" for name in self.members(node)
        } - names
        is_small = self.is_small or len(self.program.code_text(self.module, cls)) < 3 * SMALL_FILE
        chosen = []
        for node in methods:
            if node in relevant:
                # A public method is called from outside too, unless it only serves the others.
                is_entry = not self.callers(node, cls)
            else:
                is_used = any(other is not node and node.name in self.members(other) for other in methods)
                is_public = not node.name.startswith("_") or node.name in python.CALLED_BY_PYTHON
                shares = self.members(node) & (shared if is_small else launchers)
                is_brief = len(self.program.code_text(self.module, node)) < (4000 if is_small else 700)
                is_entry = is_public and is_brief and (self.is_small or (not is_used and bool(shares)))
            text = self.program.code_text(self.module, node)
            only_waits = len(text) < 1500 and _WAITS.search(text) and not node.name.startswith("_")
            if is_entry or (only_waits and node not in self.anchors):
                chosen.append(node)
        # A few short methods that may feed the others come first, in case the run's share is spent before the end.
        feeders = [node for node in chosen if node not in relevant]
        return (
            chosen
            if is_small
            else feeders[:MAX_FEEDERS] + [node for node in chosen if node in relevant] + feeders[MAX_FEEDERS:]
        )


def _is_layer(methods: list[ir.FunctionDef]) -> bool:
    names = {node.name for node in methods}
    return "forward" in names and "backward" not in names


def _without_imports(text: str) -> str:
    return re.sub(r"(?m)^\s*(?:from\s+\S+\s+)?import\s+(?:\([^)]*\)|.*)|(['\"]).*?\1", "", text)
