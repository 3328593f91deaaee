"""The linted file, the project around it, and what the text of a definition suggests without parsing it."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING

from streamlint.models import foreign, streams
from streamlint.models.effects import Effect

if TYPE_CHECKING:
    from streamlint.options import AnalysisOptions
    from streamlint.project.modules import Module, Project
    from streamlint.source import ir

SMALL_FILE = 4_000
"""A file with fewer characters of code than this is cheap enough to run whole."""
_WORD = re.compile(r"[^\W\d]\w*")
_DOCSTRING_OR_COMMENT = re.compile(
    r'"""[\s\S]*?"""|\'\'\'[\s\S]*?\'\'\'|(?<![\'"])#[^\n\'"]*(?:\'[^\n"]*)?$', re.MULTILINE
)
_ORDERING = re.compile(
    r"_streams?\b|\.stream\b|Stream\b|stream_c|non_blocking|async_op|Event\(|_event\(|synchronize|\.wait\(|pin_memory"
    r"|\.record\("
)
_FORKED = re.compile(r"(\w+)\.wait_(?:stream|event)\(|\.wait\((?:\w+[.=])*(\w+)\)")
_WAITING = re.compile(r"wait|synchronize|record|query")
_SWITCHING = re.compile(
    r"set_stream\b|setStream|StreamContext\(|(?<!def )\bstream\s*\(|partial\([\w.]+\.stream\b"
    r"|\bwith\b(?:(?! as )[^\n:])*[sS]tream(?!ing|er)|enter_context\([^\n]*tream"
)
_STREAM_API = re.compile(r"(?:wait|record|current|default)_stream\b|Stream\s*\(")
_FOREIGN = re.compile(rf"(?m)^\s*(?:import|from) (?:{'|'.join(foreign.LIBRARIES)})\b")
_DOWNLOAD = re.compile(r"[\"']cpu[\"'][^\n]*\s*non_blocking|non_blocking[^\n]*\s*[\"']cpu[\"']")
_BACKGROUND_WORK = re.compile(r"async_op\s*=\s*True|\bi(?:send|recv)[(,]|_caffe2\.|capture_begin")
_ASYNC_FLAG = re.compile(r"async_op(?!\s*(?:=\s*False|:))")
_NON_BLOCKING = re.compile(r"non_blocking\s*=\s*True")
_ASSIGNED = re.compile(r"(?m)^[ \t]*((?:self\.)?\w+)(?:\[[^\n]*\])?(?::[^=\n]+)? = ")
_STREAM_VARIABLE = re.compile(r"(\w+)(?::[^=\n]+)? = [^\n]*(?:\.Stream|\.stream)\(")
_ALIAS = re.compile(
    r"(?:[sS]tream|_caffe2)\s+as\s+(\w+)"
    r"|^[ \t]*(\w+)\s*=[^\n=]*(?:\.(?:set_)?stream|setStream\W*|_caffe2[.\w]*)[ \t]*$",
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
        self.is_small = len(module.source.text.encode(errors="replace")) < 8 * SMALL_FILE and is_short(
            without_prose(module.source.text), SMALL_FILE
        )
        self._reads_closely = self.is_small or bool(_FOREIGN.search(module.source.text))
        self._pins_memory = "pin_memory" in module.source.text
        self.relevant: set[ir.Node] = set()
        """The linted file's definitions that use streams, or lead to one that does."""
        self.leads_to_wait: set[ir.Node] = set()
        """Those of them that are relevant only for what they call."""
        self.waiting_functions: list[tuple[str, frozenset[str]]] = []
        """The names and words of its functions that wait for a stream or event, but switch to none."""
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

    def may_wait(self, module: Module, node: ir.Node) -> bool:
        return self.may_order(module, node) and bool(_WAITING.search(self.code_text(module, node)))

    def starts_hazards(self, text: str) -> bool:
        """Whether code can begin a hazard: it switches streams, or starts work that the host does not wait for."""
        if "tream" in text and (_SWITCHING.search(text) or (self._reads_closely and _STREAM_API.search(text))):
            return True
        if "with " in text and self._entered_variable and self._entered_variable.search(text):
            return True
        if (
            "non_blocking" in text
            and (self.is_small or _NON_BLOCKING.search(text))
            and (_DOWNLOAD.search(text) or self._copies_pinned(text))
        ):
            return True
        if "to_thread" in text and "current_stream" in self.module.source.text:
            return True
        has_word = any(word in text for word in ("async_op", "isend", "irecv", "_caffe2", "capture_begin"))
        return bool(
            has_word and (_BACKGROUND_WORK.search(text) or (self.is_small and _ASYNC_FLAG.search(text)))
        ) or any(name in text for name in self.wrapper_names)

    def _copies_pinned(self, text: str) -> bool:
        """Pinned memory matters if it is downloaded into or outlives an upload, which takes a name."""
        if not self._pins_memory:
            return False
        return (
            self.is_small
            or ("pin_memory" in text and "copy_" in text)
            or any(name in text for name in self._pinned_names)
        )

    @cached_property
    def forked_streams(self) -> frozenset[str]:
        lines = (line for line in self.module.source.text.split("\n") if ".wait" in line)
        return frozenset(name for line in lines for match in _FORKED.findall(line) for name in match if name)

    @cached_property
    def _entered_variable(self) -> re.Pattern[str] | None:
        """Matches a `with` on any name that a stream or stream context is assigned to."""
        lines = (line for line in self.module.source.text.split("\n") if "tream(" in line)
        names = sorted({name for line in lines for name in _STREAM_VARIABLE.findall(line)})
        return re.compile(rf"\bwith\b[^\n:]*\b(?:{'|'.join(names)})\b") if names else None

    @cached_property
    def _pinned_names(self) -> frozenset[str]:
        text = self.module.source.text
        names = set()
        for match in re.finditer("pin_memory", text):
            assigned = _ASSIGNED.findall(text, max(match.start() - 400, 0), match.start())
            names.update(assigned[-1:])
        return frozenset(names)

    def stream_aliases(self, loose_text: str, helpers: Collection[str]) -> frozenset[str]:
        """The global names that stand for a stream function or namespace, or for one of the imported `helpers`."""
        aliases = {name for match in _ALIAS.finditer(loose_text) for name in match.groups() if name}
        renamed = {new for old, new in re.findall(r"(\w+) as (\w+)", loose_text if helpers else "") if old in helpers}
        return frozenset((*aliases, *helpers, *renamed))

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


def is_short(code: str, limit: int) -> bool:
    return len("".join(code.split())) < limit


def words_in(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text))
