"""Raw handles of streams and events. Native code that is given one can wait with it, unseen."""

from __future__ import annotations

import ast
import functools
import linecache
import math
import sys
from enum import Enum, auto
from typing import Any

import torch

from .. import stacks
from ..model.clocks import Exposure, Stream
from .patching import assign
from .process import Process

HARMLESS_CALLS = {"ExternalStream", "print", "hex", "str", "repr", "hash", "format"}
cuda: Any = torch.cuda


class HandleUse(Enum):
    HARMLESS = auto()
    PASSED = auto()
    KEPT = auto()


class Handles:
    def __init__(self, process: Process) -> None:
        self._process = process

    def install(self) -> None:
        for name in ("cuda_stream", "native_handle", "_as_parameter_"):
            self._watch(cuda.Stream, name, self._expose_stream)
        for name in ("cuda_event", "_as_parameter_"):
            self._watch(cuda.Event, name, self._expose_event)
        patch = self._process.patch
        patch.before(cuda.Stream, "__cuda_stream__", lambda stream: self._expose_stream(stream, HandleUse.KEPT))
        patch.after(cuda.ExternalStream, "__new__", self._adopt)
        patch.after(cuda, "get_stream_from_external", self._adopt)

    def _watch(self, kind: Any, name: str, expose: Any) -> None:
        original = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)
        guarded = self._process.patch.guarded(expose)

        def get(instance: Any) -> Any:
            frame = sys._getframe(1)
            if not stacks.is_followed(frame.f_code.co_filename):
                guarded(instance, _use_at(frame.f_code.co_filename, frame.f_lineno, name))
            return original.__get__(instance, kind)  # type: ignore[union-attr]

        if original is not None:
            assign(kind, name, property(get))

    def _expose_stream(self, handle: Any, use: HandleUse) -> None:
        stream = self._process.stream_of(handle)
        # The current stream's handle is how every kernel is launched, and is asked for anew each time.
        is_kept = use is HandleUse.KEPT or stream is not self._process.current_stream(stream.device)
        if use is not HandleUse.HARMLESS:
            self._expose(stream, math.inf if is_kept else stream.tick)

    def _expose_event(self, event: Any, use: HandleUse) -> None:
        recorder, clock = self._process.timeline.events.get(event.cuda_event, (None, {}))
        if use is not HandleUse.HARMLESS:
            for stream, tick in clock.items():
                self._expose(stream, math.inf if use is HandleUse.KEPT and stream is recorder else tick)

    def _adopt(self, handle: Any, *args: Any, **kwargs: Any) -> None:
        """The maker of an external stream has its handle."""
        callers = [code for code, _ in self._process.here() if not stacks.is_ours(code)]
        if callers and not stacks.is_followed(callers[0].co_filename) and handle.cuda_stream:
            self._expose(self._process.stream_of(handle), math.inf)

    def _expose(self, stream: Stream, tick: float) -> None:
        if stream.exposure is None or stream.exposure.tick < tick:
            stream.exposure = Exposure(self._process.here(), tick)
        self._process.journal.blind_spot("launches and waits of native code that was given a raw stream or event")


@functools.cache
def _use_at(filename: str, line: int, attribute: str) -> HandleUse:
    """What the source does with the handle that it takes on this line."""
    try:
        tree = ast.parse("".join(linecache.getlines(filename)))
    except (SyntaxError, ValueError):
        return HandleUse.PASSED
    uses = [
        _use_by(parent)
        for parent in ast.walk(tree)
        for node in ast.iter_child_nodes(parent)
        if isinstance(node, ast.Attribute) and node.attr == attribute and node.lineno <= line <= (node.end_lineno or 0)
    ]
    return max(uses, key=lambda use: use.value, default=HandleUse.PASSED)


def _use_by(parent: ast.AST) -> HandleUse:
    if isinstance(parent, (ast.Compare, ast.FormattedValue, ast.Subscript)):
        return HandleUse.HARMLESS
    if isinstance(parent, ast.Call) and ast.unparse(parent.func).rpartition(".")[2] in HARMLESS_CALLS:
        return HandleUse.HARMLESS
    if isinstance(parent, ast.Assign) and (parent.col_offset == 0 or not isinstance(parent.targets[0], ast.Name)):
        return HandleUse.KEPT
    return HandleUse.PASSED
