"""NumPy arrays over pinned memory. `Tensor.numpy()` returns a subclass for them, which reports each access."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy
import torch

from ..model.buffers import Buffer
from ..model.regions import READ, SOMEWHERE, WRITE, Part, layout
from .process import Process, access_to, is_real

READING_METHODS = """tolist item tobytes tofile dump dumps copy astype flatten argmax argmin argsort argpartition
    nonzero dot take repeat compress choose searchsorted round __bool__ __int__ __float__ __complex__ __index__
    __contains__ __copy__ __deepcopy__ __format__ __repr__ __str__ __reduce_ex__""".split()  # noqa: SIM905
WRITING_METHODS = {"fill": None, "sort": None, "partition": None, "put": SOMEWHERE}
WRITING_FUNCTIONS = {"copyto": None, "put": SOMEWHERE, "place": SOMEWHERE, "putmask": SOMEWHERE}
"""They write their first argument."""
METADATA_FUNCTIONS = {"shape", "ndim", "size", "result_type", "can_cast", "may_share_memory", "shares_memory"}
CONSTRUCTORS = ("array", "asarray", "ascontiguousarray")
BASIC_INDICES = (int, slice, type(Ellipsis), type(None), numpy.integer)


class PinnedArray(numpy.ndarray[Any, Any]):
    views: NumpyViews

    def __getitem__(self, index: Any) -> Any:
        result = plain(self)[index]
        if isinstance(result, numpy.ndarray) and _is_basic(index):
            return result.view(PinnedArray)
        self.views.note_item(self, index, READ)
        return result

    def __setitem__(self, index: Any, value: Any) -> None:
        plain(self)[index] = plain(value)
        self.views.note(value, READ)
        self.views.note_item(self, index, WRITE)

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        out = kwargs.get("out")
        self.views.note(inputs, READ)
        self.views.note(out, WRITE)
        if method == "at":
            self.views.note(inputs[0], WRITE, SOMEWHERE)
        result = getattr(ufunc, method)(*plain(inputs), **plain(kwargs))
        return out[0] if out and len(out) == 1 else result

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result, name, out = func(*plain(args), **plain(kwargs)), func.__name__, kwargs.get("out")
        if name in WRITING_FUNCTIONS and args:
            self.views.note(args[0], WRITE, WRITING_FUNCTIONS[name])
            self.views.note(args[1:], READ)
        elif out is None and self.views.is_view(result):
            return self.views.followed(result)
        elif name not in METADATA_FUNCTIONS and not name.endswith("_like"):
            self.views.note(args, READ)
            self.views.note(out, WRITE)
        return result if out is None else out


def _reporting(name: str, mode: int, part: Part | None) -> Any:
    def method(self: PinnedArray, *args: Any, **kwargs: Any) -> Any:
        self.views.note(self, mode, part)
        return getattr(plain(self), name)(*args, **kwargs)

    return method


for _name in (*READING_METHODS, *WRITING_METHODS):
    setattr(
        PinnedArray, _name, _reporting(_name, WRITE if _name in WRITING_METHODS else READ, WRITING_METHODS.get(_name))
    )


class NumpyViews:
    def __init__(self, process: Process) -> None:
        self._process = process
        self._constructors = {name: getattr(numpy, name) for name in CONSTRUCTORS}
        self._downloading: set[Buffer] = set()
        self.note = process.patch.guarded(self._note)
        self.note_item = process.patch.guarded(self._note_item)
        PinnedArray.views = self
        process.on_exported_download = self._watch_constructors

    def follow(self, array: Any, buffer: Buffer) -> Any:
        if buffer.is_being_written():
            self._watch_constructors(buffer)
        return array.view(PinnedArray)

    def is_view(self, value: Any) -> bool:
        if isinstance(value, (list, tuple)):
            return bool(value) and all(map(self.is_view, value))
        return isinstance(value, numpy.ndarray) and self._process.pinned.find(_address(value)) is not None

    def followed(self, value: Any) -> Any:
        return type(value)(map(self.followed, value)) if isinstance(value, (list, tuple)) else value.view(PinnedArray)

    def _note(self, value: Any, mode: int, part: Part | None = None) -> None:
        if isinstance(value, PinnedArray) and value.size:
            start = _address(value) + sum((n - 1) * s for n, s in zip(value.shape, value.strides, strict=True) if s < 0)
            size, grid = layout((*value.shape, value.itemsize), (*map(abs, value.strides), 1), 1)
            self._process.touch_on_host((start, start + size, mode, grid, part))
        elif isinstance(value, (list, tuple)) and value and not isinstance(value[0], (int, float, str)):
            for item in value:
                self._note(item, mode, part)
        elif isinstance(value, torch.Tensor) and is_real(value) and not value.is_cuda:
            self._process.touch_on_host(access_to(value, mode))

    def _note_item(self, array: PinnedArray, index: Any, mode: int) -> None:
        if _is_basic(index):
            parts = index if isinstance(index, tuple) else (index,)
            self._note(array[parts if any(part is Ellipsis for part in parts) else (*parts, ...)], mode)
        else:
            self._note(array, mode, SOMEWHERE)

    def _watch_constructors(self, buffer: Buffer) -> None:
        """`numpy.array` asks no subclass. Compilers know it by identity, so it is replaced only during a download."""
        self._downloading.add(buffer)
        for name, constructor in self._constructors.items():
            if getattr(numpy, name) is constructor:
                setattr(numpy, name, functools.wraps(constructor)(functools.partial(self._construct, constructor)))
        self._process.after_host_wait = self._release_constructors

    def _release_constructors(self) -> None:
        self._downloading = {
            buffer for buffer in list(self._downloading) if buffer.holder() and buffer.is_being_written()
        }
        if not self._downloading:
            self._process.after_host_wait = None
            for name, constructor in self._constructors.items():
                setattr(numpy, name, constructor)

    def _construct(self, constructor: Any, *args: Any, **kwargs: Any) -> Any:
        result = constructor(*args, **kwargs)
        if self.is_view(result):
            return self.followed(result)
        self.note(args[:1], READ)
        return result


def plain(value: Any) -> Any:
    if isinstance(value, PinnedArray):
        return value.view(numpy.ndarray)
    if type(value) in (list, tuple):
        return type(value)(map(plain, value))
    return {key: plain(item) for key, item in value.items()} if type(value) is dict else value


def _address(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def _is_basic(index: Any) -> bool:
    parts = index if isinstance(index, tuple) else (index,)
    return all(isinstance(part, BASIC_INDICES) and not isinstance(part, bool) for part in parts)
