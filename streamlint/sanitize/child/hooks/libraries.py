"""Native libraries, whose own launches and waits cannot be seen. A call that may have waited leaves a doubt."""

from __future__ import annotations

import ctypes
import functools
import importlib.machinery
import inspect
import os
import re
import sys
from typing import Any

from ....attach.imports import after_import
from .. import stacks
from .process import Process

UNFOLLOWED = {
    "numba.cuda": "Numba",
    "warp": "Warp",
    "tensorrt": "TensorRT",
    "onnxruntime": "ONNX Runtime",
    "pycuda.driver": "PyCUDA",
    "jax": "JAX",
    "nvidia.dali": "DALI",
}
BINDINGS = ("cuda.bindings.runtime", "cuda.bindings.driver")
WAITS = r"cu(da)?((Stream|Event|Device|Ctx)(Synchronize|WaitEvent|Query)|Memcpy(DtoH)?(_v2)?\b)"
DEVICE_WAITS = {"cudaDeviceSynchronize", "cuCtxSynchronize"}
CUDA_ITSELF = re.compile(r"libcuda(rt)?\b")
SYMBOLS_WITHIN = 1 << 22
"""A library's table of symbols lies near its start."""


class Libraries:
    def __init__(self, process: Process) -> None:
        self._process = process

    def install(self) -> None:
        patch = self._process.patch
        patch.after(ctypes.CDLL, "__init__", self._loaded_library)
        patch.after(importlib.machinery.ExtensionFileLoader, "exec_module", self._loaded_extension)
        for module, name in UNFOLLOWED.items():
            after_import(module, functools.partial(self._say_unfollowed, name))
        for module in BINDINGS:
            after_import(module, patch.guarded(self._loaded_bindings))

    def _say_unfollowed(self, name: str, module: object = None) -> None:
        self._process.journal.blind_spot(f"launches and waits of {name}")

    def _loaded_bindings(self, module: Any) -> None:
        for name in [name for name, value in vars(module).items() if re.match(WAITS, name) and callable(value)]:
            self._process.patch.after(module, name, functools.partial(self._called, name))

    def _loaded_extension(self, result: None, loader: Any, module: Any) -> None:
        path = getattr(module, "__file__", None) or ""
        symbols = b"" if stacks.is_followed(path) else _head(path)
        if b"libc10_cuda" in symbols:
            self._say_unfollowed(f"the extension {module.__name__}")
            if re.search(WAITS.encode(), symbols):
                self._process.native_operators_may_wait = True
                for name in [name for name, value in vars(module).items() if inspect.isbuiltin(value)]:
                    self._process.patch.after(module, name, functools.partial(self._called, name))

    def _loaded_library(self, result: None, library: Any, *args: Any, **kwargs: Any) -> None:
        path = os.fsdecode(library._name or "")
        is_cuda = bool(CUDA_ITSELF.match(os.path.basename(path)))
        symbols = b"" if is_cuda or stacks.is_followed(path) else _head(_mapped(path))
        if not is_cuda and not re.search(WAITS.encode(), symbols):
            return
        self._process.native_operators_may_wait |= b"libc10_cuda" in symbols
        plain, called = library._FuncPtr, self._process.patch.guarded(self._called)

        class Reporting(plain):  # type: ignore[misc,valid-type]
            _flags_, _restype_ = plain._flags_, plain._restype_

            def __call__(self, *args: Any, **kwargs: Any) -> Any:
                result = super().__call__(*args, **kwargs)
                name = getattr(self, "__name__", "")
                if (not is_cuda or re.match(WAITS, name)) and not stacks.is_followed(
                    sys._getframe(1).f_code.co_filename
                ):
                    called(name)
                return result

        library._FuncPtr = Reporting

    def _called(self, name: str, /, *args: Any, **kwargs: Any) -> None:
        if name in DEVICE_WAITS:
            self._process.host_waits_for_device(None)
        else:
            self._process.may_have_waited()
            self._say_unfollowed("native code that calls CUDA itself")


def _mapped(name: str) -> str:
    """The file that the loader found for a bare name."""
    if os.sep in name or not name:
        return name
    try:
        with open("/proc/self/maps", encoding="utf-8", errors="replace") as maps:
            return next((line[line.index("/") : -1] for line in maps if f"/{name}" in line), "")
    except OSError:
        return ""


def _head(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(SYMBOLS_WITHIN)
    except OSError:
        return b""
