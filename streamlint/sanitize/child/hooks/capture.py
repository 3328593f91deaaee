"""Capture and replay of CUDA graphs."""

from __future__ import annotations

import weakref
from typing import Any

import torch

from .. import stacks
from ..model.faults import End, Fault
from ..model.graphs import Graph
from .patching import Function
from .process import Process

REFUSED_COPY = "between CPU and CUDA tensors during CUDA graph capture"


class Captures:
    """What torch does inside these calls is muted: it rewrites the generator's state there, on any stream."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._graphs: dict[int, Graph] = {}

    def install(self) -> None:
        patch = self._process.patch
        general = getattr(getattr(torch, "accelerator", None), "Graph", None)
        for kind in (torch.cuda.CUDAGraph, general):
            patch.around(kind, "capture_begin", self._begin)
            patch.around(kind, "capture_end", self._end)
            patch.around(kind, "replay", self._replay)
            patch.before(kind, "reset", lambda graph: self._discard(id(graph)))
        for kind in (torch.cuda.graph, general):
            patch.before(kind, "__exit__", self._leave)

    def _begin(self, begin: Function, graph: Any, *args: Any, **kwargs: Any) -> None:
        with self._process.muted():
            begin(graph, *args, **kwargs)
        self._process.patch.guarded(self._began)(graph)

    def _began(self, graph: Any) -> None:
        process = self._process
        stack = process.here()
        callers = [code for code, _ in stack if not stacks.is_ours(code) and code.co_name != "__enter__"]
        by_torch = bool(callers) and stacks.is_inside("torch", callers[0].co_filename)
        self._discard(id(graph))
        self._graphs[id(graph)] = model = Graph(process.journal.fault, stack, manages_lifetimes=by_torch)
        weakref.finalize(graph, self._discard, id(graph))
        process.timeline.begin_capture(process.current_stream(), model)

    def _end(self, end: Function, graph: Any) -> None:
        process, model = self._process, self._graphs.get(id(graph))
        if model:
            process.patch.guarded(model.end_capture)(process.timeline)
        try:
            with process.muted():
                end(graph)
        except RuntimeError as error:
            if model and "unjoined" in str(error).lower():
                process.journal.fault(Fault("STL208", End(model.stack)))
            raise

    def _replay(self, replay: Function, graph: Any) -> None:
        with self._process.muted():
            replay(graph)
        if model := self._graphs.get(id(graph)):
            process = self._process
            launch = process.launch(process.current_stream(), "replay")
            process.patch.guarded(model.replay)(launch, process.timeline, process.memory)

    def _leave(self, context: Any, kind: Any = None, error: BaseException | None = None, *rest: Any) -> None:
        """Torch refuses a copy of pageable memory before anything reaches its trace."""
        graph = self._process.current_stream().graph
        if graph and error and REFUSED_COPY in str(error):
            inner = [(frame.f_code, offset) for frame, offset in _unwound(error)]
            self._process.journal.fault(Fault("STL603", End(inner), context={"captured": graph.stack}))

    def _discard(self, key: int) -> None:
        if model := self._graphs.pop(key, None):
            model.discard()


def _unwound(error: BaseException) -> list[tuple[Any, int]]:
    """Each frame that the error passed, innermost first, with the instruction that raised."""
    found, entry = [], error.__traceback__
    while entry:
        found.append((entry.tb_frame, entry.tb_lasti))
        entry = entry.tb_next
    return found[::-1]
