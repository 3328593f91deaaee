"""The linted file, the project around it, and what the text of a definition suggests without parsing it."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from streamlint.models import streams
from streamlint.models.effects import Effect

if TYPE_CHECKING:
    from streamlint.frontend import ir
    from streamlint.frontend.project import Module, Project
    from streamlint.options import AnalysisOptions

_WORD = re.compile(r"[^\W\d]\w*")
_DOCSTRING_OR_COMMENT = re.compile(
    r'"""[\s\S]*?"""|\'\'\'[\s\S]*?\'\'\'|(?<![\'"])#[^\n\'"]*(?:\'[^\n"]*)?$', re.MULTILINE
)
_ORDERING = re.compile(
    r"[sS]tream(?!ing)|non_blocking|async_op|Event\b|_event|synchronize|\.wait\(|pin_memory|\.record\("
)
_SWITCHING = re.compile(
    r"(?:wait|record|set|current|default)_stream\b|setStream|Stream(?:Context)?\s*\(|\bstream\s*\(|\.stream\s*[,)]"
    r"|\bwith\b[^\n:]*[sS]tream|stream_(?:ctx|context)|enter_context\([^\n]*tream"
)
_DOWNLOAD = re.compile(r"[\"']cpu[\"']")
_BACKGROUND_WORK = ("async_op", "isend", "irecv", "_caffe2.", "wait_event", "capture_begin", "to_thread")
_ALIAS = re.compile(
    r"(?:[sS]tream|_caffe2)\s+as\s+(\w+)|^[ \t]*(\w+)\s*=[^\n=]*(?:\.(?:set_)?stream|setStream\W*|_caffe2[.\w]*)[ \t]*$",
    re.MULTILINE,
)


class Program:
    def __init__(self, module: Module, project: Project, options: AnalysisOptions) -> None:
        self.module = module
        self.project = project
        self.torch_version = options.torch_version
        self.options = options
        self.wrappers = {name: streams.WRAPPER_EFFECTS[role] for name, role in options.wrappers}
        self.wrapper_names = {name.rpartition(".")[2]: effect for name, effect in self.wrappers.items()}
        self._pins_memory = "pin_memory" in module.source.text
        self.relevant: set[ir.Node] = set()
        """The linted file's definitions that use streams, or lead to one that does."""
        self._code: dict[ir.Node, str] = {}
        self._words: dict[ir.Node, frozenset[str]] = {}
        self._orders: dict[ir.Node, bool] = {}

    def code_text(self, module: Module, node: ir.Node) -> str:
        """A definition's text, roughly without its prose."""
        text = self._code.get(node)
        if text is None:
            text = self._code[node] = without_prose(module.source.text[node.start : node.end])
        return text

    def words(self, module: Module, node: ir.Node) -> frozenset[str]:
        words = self._words.get(node)
        if words is None:
            words = self._words[node] = words_in(self.code_text(module, node))
        return words

    def may_order(self, module: Module, node: ir.Node) -> bool:
        """Whether a definition mentions anything that launches on, or waits for, a stream."""
        known = self._orders.get(node)
        if known is None:
            text = self.code_text(module, node)
            known = self._orders[node] = bool(_ORDERING.search(text)) or any(n in text for n in self.wrapper_names)
        return known

    def starts_hazards(self, text: str) -> bool:
        """Whether code can begin a hazard: it switches streams, or starts work that the host does not wait for."""
        if "tream" in text and _SWITCHING.search(text):
            return True
        if "non_blocking" in text and (self._pins_memory or _DOWNLOAD.search(text)):
            return True
        return any(word in text for word in (*_BACKGROUND_WORK, *self.wrapper_names))

    def stream_aliases(self, loose_text: str) -> frozenset[str]:
        """The global names that stand for a stream function or namespace."""
        return frozenset(name for match in _ALIAS.finditer(loose_text) for name in match.groups() if name)

    def wrapper(self, dotted: str) -> Effect | None:
        """A wrapper may be declared by the last parts of its dotted name."""
        if dotted.rpartition(".")[2] not in self.wrapper_names:
            return None
        for name, effect in self.wrappers.items():
            if f".{dotted}".endswith(f".{name}") or f".{name}".endswith(f".{dotted}"):
                return effect
        return None


def without_prose(text: str) -> str:
    return _DOCSTRING_OR_COMMENT.sub("", text)


def words_in(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text))
