"""Reads and writes of the host that pass no operator: `tolist`, printing, pickling, and NumPy's views."""

from __future__ import annotations

import linecache
import re
from typing import TYPE_CHECKING, Any

import torch

from .. import stacks
from ..model.regions import READ
from .patching import Function, hide_from_compiler
from .process import Process, access_to, is_real
from .transfers import pinned_buffer

if TYPE_CHECKING:
    from .numpy_views import NumpyViews

MAKES_VIEW = re.compile(r"\bas\w*array\(")


class HostAccess:
    def __init__(self, process: Process) -> None:
        self._process = process
        self._numpy: NumpyViews | None = None

    def install(self) -> None:
        patch = self._process.patch
        for name in ("tolist", "__reduce_ex__"):
            patch.before(torch.Tensor, name, self._read)
        patch.before(torch._tensor_str, "_str", self._print)
        patch.before(torch.Tensor, "__array__", self._convert)
        patch.around(torch.Tensor, "numpy", self._export)

    def _read(self, tensor: torch.Tensor, *args: Any) -> None:
        if self._process.pinned.by_start and is_real(tensor) and not tensor.is_cuda:
            self._process.touch_on_host(access_to(tensor, READ))

    def _convert(self, tensor: torch.Tensor, *args: Any, **kwargs: Any) -> None:
        """NumPy asks for the data to compute with it, except in `asarray`, whose view may be read only later."""
        if self._process.pinned.by_start and is_real(tensor) and not tensor.is_cuda:
            callers = stacks.outside_torch(self._process.here())[:1]
            text = "".join(linecache.getline(code.co_filename, stacks.line_of(code, at)) for code, at in callers)
            self._process.touch_on_host(access_to(tensor, READ), is_certain=not MAKES_VIEW.search(text))

    def _print(self, tensor: torch.Tensor, **kwargs: Any) -> None:
        """Printing turns dispatch modes off."""
        process = self._process
        if is_real(tensor) and tensor.is_cuda:
            process.touch(process.launch(process.current_stream(tensor.get_device()), "print"), tensor, READ)
        self._read(tensor)

    def _export(self, export: Function, tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        array = export(tensor, *args, **kwargs)
        followed = self._process.patch.guarded(self._follow)(tensor, array)
        return array if followed is None else followed

    def _follow(self, tensor: torch.Tensor, array: Any) -> Any:
        if not (is_real(tensor) and array.size and _may_ask_if_pinned()):
            return None
        if array.__array_interface__["data"][0] != tensor.data_ptr():
            self._read(tensor)
            return None
        buffer = pinned_buffer(self._process, tensor)
        if buffer is None:
            return None
        if self._numpy is None:
            from .numpy_views import NumpyViews

            self._numpy = NumpyViews(self._process)
            hide_from_compiler()
        buffer.is_exported = True
        return self._numpy.follow(array, buffer)


def _may_ask_if_pinned() -> bool:
    """Before torch 2.6 the question starts CUDA, after which the program could not fork."""
    cuda: Any = torch.cuda
    return bool(cuda.is_initialized() or (torch.__version__ >= "2.6" and not cuda._is_in_bad_fork()))
