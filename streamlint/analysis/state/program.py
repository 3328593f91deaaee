"""What all runs for one file share: the project, the options, and what is known of each definition."""

from __future__ import annotations

import re
from collections.abc import Callable

from streamlint.analysis.domain.summary import Summary
from streamlint.analysis.domain.values import Function
from streamlint.analysis.domain.verdicts import Reason
from streamlint.models import device_api
from streamlint.models.effects import Effect
from streamlint.options import AnalysisOptions
from streamlint.project.callgraph import CallGraph
from streamlint.project.definitions import Definition
from streamlint.project.modules import Module, Project
from streamlint.source import ir

_CALLED_NAME = re.compile(r"(?:(?<![\w.])|(?<=self\.))(\w+)\(")
_CALL_LEVELS = 2
_ORDERING = re.compile(
    r"tream\w*\b(?<!ing)(?<!er)(?:\s*[(.]|\s*[,)]?:\n)|_event\(|Graph\(|\.graph\("
    r"|\.(?:wait|record|query|replay|synchronize|Event|pin_memory)\b *[(,)]"
    r"|(?:non_blocking|pin_memory|async_ops?) *=(?! *False)|isend|irecv|_iobinding|execute_async"
)
_WAITING = re.compile(r"\.(?:wait(?:_stream|_event)?|synchronize|query)\b *[(,)]|\bwait_(?:stream|event)\(")


class Program:
    def __init__(self, module: Module, project: Project, options: AnalysisOptions) -> None:
        self.module = module
        self.project = project
        self.torch_version = options.torch_version
        self.wrappers = {name: device_api.WRAPPER_EFFECTS[role] for name, role in options.wrappers}
        self.wrapper_names = {name.rpartition(".")[2]: effect for name, effect in self.wrappers.items()}
        self.graph = CallGraph(project, module, tuple(self.wrapper_names))
        self.summarise: Callable[[Definition], Summary] = lambda _: Summary(incomplete=Reason.BUDGET)
        """Set by the layer that can run a function."""
        self._orders: dict[tuple[ir.Node, int], bool] = {}
        self._lengths: dict[ir.Node, int] = {}

    def may_order(self, module: Module, node: ir.Node, owner: ir.ClassDef | None = None, levels: int = 0) -> bool:
        """Whether the code names anything to do with streams, or within `levels`, calls a neighbour that does."""
        known = self._orders.get((node, levels))
        if known is None:
            known = self._mentions(_ORDERING, module, node)
            if levels and not known:
                called = set(_CALLED_NAME.findall(module.mask, node.start, node.end))
                beside = (*self.graph.definitions(module).outermost, *(owner.body.definitions() if owner else ()))
                known = any(
                    self.may_order(module, other, owner, levels - 1)
                    for other in beside
                    if other.name in called and isinstance(other, ir.FunctionDef)
                )
            self._orders[node, levels] = known
        return known

    def leads_to_streams(self, function: Function) -> bool:
        return self.may_order(
            function.module, function.node, function.owner.node if function.owner else None, _CALL_LEVELS
        )

    def may_wait(self, module: Module, node: ir.Node) -> bool:
        return self._mentions(_WAITING, module, node)

    def _mentions(self, pattern: re.Pattern[str], module: Module, node: ir.Node) -> bool:
        if pattern.search(module.mask, node.start, node.end):
            return True
        return bool(self.wrapper_names) and not module.words(node).isdisjoint(self.wrapper_names)

    def lines_in(self, function: Function) -> int:
        """The cost of running it, in lines of code."""
        node = function.node
        if node not in self._lengths:
            self._lengths[node] = sum(not line.isspace() for line in function.module.code(node).splitlines(True))
        return self._lengths[node]

    def wrapper(self, dotted: str) -> Effect | None:
        """A wrapper may be declared by the last parts of its dotted name."""
        if dotted.rpartition(".")[2] not in self.wrapper_names:
            return None
        for name, effect in self.wrappers.items():
            if f".{dotted}".endswith(f".{name}") or f".{name}".endswith(f".{dotted}"):
                return effect
        return None
