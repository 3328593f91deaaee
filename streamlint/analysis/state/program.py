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
_WAITING = re.compile(r"\.(?:wait(?:_stream|_event)?|synchronize|query)\b *[(,)]|\bwait_(?:stream|event)\(")
_ORDERING = re.compile(
    r"tream\w*\b(?<!ing)(?<!er)(?:\s*[(.]|\s*[,)]?:\n)|_event\(|Graph\(|\.graph\(|isend|irecv|_iobinding|execute_async"
    r"|\.(?:wait|record|query|replay|synchronize|Event)\b *[(,)]|async_ops? *=(?! *False)"
)
_COPYING = re.compile(r"\.pin_memory\b *[(,)]|(?:non_blocking|pin_memory) *=(?! *False)")
_SWITCHING = re.compile(r"with .*tream")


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
        self._matches: dict[tuple[re.Pattern[str], ir.Node, int], bool] = {}
        self.waits_for_side_events: set[ir.Node] = set()
        self._lengths: dict[ir.Node, int] = {}

    def may_order(self, module: Module, node: ir.Node) -> bool:
        """Whether the code names anything to do with streams, or with copies that outlast their call."""
        return self._leads_to(_ORDERING, module, node, None, 0) or self._leads_to(_COPYING, module, node, None, 0)

    def leads_to_streams(self, function: Function) -> bool:
        owner = function.owner.node if function.owner else None
        return self._leads_to(_ORDERING, function.module, function.node, owner, _CALL_LEVELS)

    def may_wait(self, module: Module, node: ir.Node) -> bool:
        return self._leads_to(_WAITING, module, node, None, 0)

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

    def leads_to_copies(self, function: Function) -> bool:
        owner = function.owner.node if function.owner else None
        return self._leads_to(_COPYING, function.module, function.node, owner, 1)

    def _leads_to(
        self, pattern: re.Pattern[str], module: Module, node: ir.Node, owner: ir.ClassDef | None, levels: int
    ) -> bool:
        """Whether the code matches, or within `levels`, calls a neighbour that does."""
        known = self._matches.get((pattern, node, levels))
        if known is None:
            if levels:
                called = set(_CALLED_NAME.findall(module.mask, node.start, node.end))
                beside = (*self.graph.definitions(module).outermost, *(owner.body.definitions() if owner else ()))
                known = self._leads_to(pattern, module, node, owner, 0) or any(
                    self._leads_to(pattern, module, other, owner, levels - 1)
                    for other in beside
                    if other.name in called and isinstance(other, ir.FunctionDef)
                )
            else:
                is_wrapped = bool(self.wrapper_names) and not module.words(node).isdisjoint(self.wrapper_names)
                known = is_wrapped or bool(pattern.search(module.mask, node.start, node.end))
            self._matches[pattern, node, levels] = known
        return known

    def may_switch(self, module: Module, node: ir.Node) -> bool:
        return self._leads_to(_SWITCHING, module, node, None, 0)
