"""Triton kernels, written by hand or by `torch.compile`. They run on torch's current stream, but pass no operator."""

from __future__ import annotations

from typing import Any

from ....attach.imports import after_import
from ..model.kernel_source import Effect, effects
from ..model.regions import SOMEWHERE
from .process import Process, is_real


class TritonLaunches:
    def __init__(self, process: Process) -> None:
        self._process = process
        self._effects: dict[tuple[str, tuple[str, ...]], dict[str, Effect]] = {}

    def install(self) -> None:
        patch = self._process.patch
        after_import("triton.runtime.jit", lambda module: patch.after(module.JITFunction, "run", self._ran))
        after_import(
            "torch._inductor.runtime.triton_heuristics",
            lambda module: patch.after(module.CachingAutotuner, "run", self._ran_compiled),
        )

    def _ran_compiled(self, result: Any, tuner: Any, /, *args: Any, **kwargs: Any) -> None:
        self._ran(result, tuner.fn, *args)

    def _ran(self, result: Any, kernel: Any, /, *args: Any, **kwargs: Any) -> None:
        process = self._process
        given = dict(zip(kernel.arg_names, args, strict=False)) | kwargs
        tensors = {name: value for name, value in given.items() if is_real(value) and value.is_cuda}
        if kwargs.get("warmup") or not tensors or process.thread.is_muted:
            return
        key = kernel.src, tuple(tensors)
        if key not in self._effects:
            scope = getattr(getattr(kernel, "fn", None), "__globals__", None) or {}
            self._effects[key] = effects(kernel.src, set(tensors), lambda name: _source(scope.get(name)))
        launch = process.launch(process.current_stream(), "triton")
        for name, effect in self._effects[key].items():
            process.touch(launch, tensors[name], effect.mode, SOMEWHERE if effect.is_placed_at_run_time else None)


def _source(value: Any) -> str | None:
    return value.src if type(value).__name__ == "JITFunction" else None
