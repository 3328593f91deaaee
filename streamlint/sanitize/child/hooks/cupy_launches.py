"""CuPy, which has a current stream of its own: its kernels, functions and operators, and its waits."""

from __future__ import annotations

import functools
import inspect
import re
import threading
from collections.abc import Iterator
from typing import Any

from ..model.clocks import Stream
from ..model.memory import Block
from ..model.regions import READ, WRITE, layout
from .patching import Function
from .process import Process, is_real

OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor".split()  # noqa: SIM905
READING_METHODS = [
    *"sum prod mean std var min max argmin argmax all any cumsum dot copy astype clip __neg__ __abs__".split(),  # noqa: SIM905
    *(f"__{side}{name}__" for name in OPERATORS for side in ("", "r")),
]
WRITING_METHODS = ["fill", "sort", *(f"__i{name}__" for name in OPERATORS)]
DOWNLOADING_METHODS = ["get", "item", "tolist", "__float__", "__int__", "__bool__", "__repr__", "__str__"]
WRITING_FUNCTIONS = {"copyto"}
SPECIAL_HANDLES = (0, 1)
"""Both mean the legacy default stream."""
LEAST_POINTER = 1 << 32
Target = tuple[Any, int]


class CupyLaunches(threading.local):
    _is_inside = False

    def __init__(self, process: Process, cupy: Any, blocking: set[int]) -> None:
        """`blocking` gathers the streams that wait for the default stream and hold it up, as CuPy's do unless told."""
        self._process, self._cupy, self._blocking = process, cupy, blocking

    def install(self) -> None:
        cupy, patch = self._cupy, self._process.patch
        self._install_waits()
        for name in ("RawKernel", "ElementwiseKernel", "ReductionKernel"):
            setattr(cupy, name, self._followed_kernel(getattr(cupy, name)))
        patch.around(cupy.RawModule, "get_function", lambda get, *args: _Callable(get(*args), self._call_raw))
        for name, value in list(vars(cupy).items()):
            if isinstance(value, cupy.ufunc):
                setattr(cupy, name, _Callable(value, self._call_ufunc))
            elif inspect.isfunction(value) and name[0] != "_" and not name.endswith("_like"):
                patch.around(cupy, name, functools.partial(self._call, writes_first=name in WRITING_FUNCTIONS))
        for name in READING_METHODS + WRITING_METHODS:
            patch.around(cupy.ndarray, name, functools.partial(self._call, writes_first=name in WRITING_METHODS))
        for name in DOWNLOADING_METHODS:
            patch.after(cupy.ndarray, name, self._downloaded)
        self._process.journal.blind_spot("launches of CuPy's submodules, and of its indexing")

    def _install_waits(self) -> None:
        cuda, process, patch = self._cupy.cuda, self._process, self._process.patch
        timeline, base = process.timeline, cuda.stream._BaseStream

        def record(result: Any, event: Any, stream: Any = None) -> None:
            timeline.record(event.ptr, self._stream(stream))

        def synchronized(result: Any, stream: Any) -> None:
            process.host_waits(self._stream(stream).snapshot())

        def created(result: Any, stream: Any, null: bool = False, non_blocking: bool = False, **rest: Any) -> None:
            (self._blocking.discard if non_blocking else self._blocking.add)(stream.ptr)

        def exported(result: Any, array: Any, *, stream: int | None = None, **rest: Any) -> None:
            if stream != -1:
                self._stream(stream or 0).wait(self._stream(None).snapshot())

        patch.after(cuda.Stream, "__init__", created)
        patch.after(base, "synchronize", synchronized)
        patch.after(base, "record", lambda event, stream, *args, **kwargs: record(None, event, stream))
        patch.after(base, "wait_event", lambda _, stream, event: timeline.wait(event.ptr, self._stream(stream)))
        patch.after(cuda.Event, "record", record)
        patch.after(cuda.Event, "synchronize", lambda _, event: process.host_waits(timeline.awaited_by(event.ptr)))
        patch.after(cuda.Device, "synchronize", lambda _, device: process.host_waits_for_device(device.id))
        patch.after(cuda.runtime, "deviceSynchronize", lambda _: process.host_waits_for_device(cuda.get_device_id()))
        patch.after(cuda.runtime, "streamSynchronize", synchronized)
        patch.after(cuda.runtime, "eventRecord", lambda _, event, stream: timeline.record(event, self._stream(stream)))
        patch.after(
            cuda.runtime, "streamWaitEvent", lambda _, stream, event, *a: timeline.wait(event, self._stream(stream))
        )
        patch.after(self._cupy.ndarray, "__dlpack__", exported)

    def _stream(self, stream: Any) -> Stream:
        """For one of CuPy's streams, a raw handle, or None for CuPy's current stream."""
        cuda, timeline = self._cupy.cuda, self._process.timeline
        stream = cuda.get_current_stream() if stream is None else stream
        handle, device = getattr(stream, "ptr", stream), cuda.get_device_id()
        found = timeline.stream(device, 0 if handle in SPECIAL_HANDLES else handle)
        if found.handle in self._blocking:
            found.wait(timeline.stream(device, 0).snapshot())
        return found

    def _followed_kernel(self, kind: Any) -> Any:
        call = self._call_raw if kind.__name__ == "RawKernel" else self._call_ufunc

        class Followed(kind):  # type: ignore[misc]
            def __call__(self, *args: Any, **kwargs: Any) -> Any:
                return call(_Callable(self, lambda _, *a, **k: kind.__call__(self, *a, **k)), *args, **kwargs)

        Followed.__name__ = Followed.__qualname__ = kind.__name__
        return Followed

    def _call_raw(self, kernel: Any, grid: Any, block: Any, args: Any, **kwargs: Any) -> Any:
        result = kernel(grid, block, args, **kwargs)
        self._process.patch.guarded(self._note_raw)(kernel, args, kwargs.get("stream"))
        return result

    def _note_raw(self, kernel: Any, args: Any, stream: Any) -> None:
        modes = parameter_modes(kernel.code or "", kernel.name)
        self._launch([(value, modes.get(position, READ)) for position, value in enumerate(args)], stream)

    def _call_ufunc(self, ufunc: Any, *args: Any, **kwargs: Any) -> Any:
        return self._call(ufunc, *args, inputs=getattr(ufunc, "nin", len(args)), **kwargs)

    def _call(
        self, function: Function, /, *args: Any, writes_first: bool = False, inputs: int | None = None, **kwargs: Any
    ) -> Any:
        if self._is_inside:
            return function(*args, **kwargs)
        self._is_inside = True
        try:
            result = function(*args, **kwargs)
        finally:
            self._is_inside = False
        written = [*args[:writes_first], *args[len(args) if inputs is None else inputs :], kwargs.get("out")]
        self._process.patch.guarded(self._note_call)(args[writes_first:inputs], written, result, kwargs.get("stream"))
        return result

    def _note_call(self, read: Any, written: Any, result: Any, stream: Any) -> None:
        sources, targets, results = (list(self._arrays(values)) for values in (read, written, [result]))
        fresh = [array for array in results if not any(array.data.mem is old.data.mem for old in sources + targets)]
        if targets or (fresh and sources):  # Otherwise it made a view, or looked at metadata.
            self._launch([*((a, READ) for a in sources), *((a, WRITE) for a in targets + fresh)], stream)

    def _downloaded(self, result: Any, array: Any, stream: Any = None, *args: Any, **kwargs: Any) -> None:
        self._launch([(array, READ)], stream)
        if kwargs.get("blocking", True):
            self._process.host_waits(self._stream(stream).snapshot())

    def _arrays(self, values: Any) -> Iterator[Any]:
        for value in values:
            if isinstance(value, self._cupy.ndarray):
                yield value
            elif isinstance(value, (list, tuple)):
                yield from self._arrays(value)

    def _launch(self, targets: list[Target], given_stream: Any) -> None:
        process, stream = self._process, self._stream(given_stream)
        launch = process.launch(stream, "cupy", "CuPy")
        for value, mode in targets:
            if is_real(value):
                process.touch(launch, value, mode)
            elif isinstance(value, self._cupy.ndarray) and value.size and min(value.strides, default=0) >= 0:
                size, grid = layout((*value.shape, value.itemsize), (*value.strides, 1), 1)
                start = value.data.ptr
                process.memory.touch(launch, self._block_of(value), (start, start + size, mode, grid, None))
            elif isinstance(value, int) and value >= LEAST_POINTER and (block := self._torch_block(value)):
                process.memory.touch(launch, block, (value, value + 1, mode, None, None))
        if stream.handle in self._blocking:
            process.timeline.stream(stream.device, 0).wait(stream.snapshot())

    def _block_of(self, array: Any) -> Block:
        process, memory = self._process, array.data.mem
        is_borrowed = type(memory).__name__ in ("UnownedMemory", "DLPackMemory")
        block = (self._torch_block(array.data.ptr) if is_borrowed else None) or process.foreign.find(array.data.ptr)
        return block or process.foreign.adopt(memory.ptr, memory.size, array if array.base is None else array.base)

    def _torch_block(self, address: int) -> Block | None:
        """The block in which the address lies. Its size is not known, so earlier accesses have to show that."""
        blocks = self._process.memory.blocks
        start = address if address in blocks else max((start for start in list(blocks) if start < address), default=0)
        block = blocks.get(start)
        if block is None or start == address:
            return block
        return block if any(address < use[1] for uses in list(block.uses.values()) for use in list(uses)) else None


class _Callable:
    """Stands in for a callable object of CuPy's, whose type cannot be changed."""

    def __init__(self, wrapped: Any, call: Function) -> None:
        vars(self).update(__wrapped__=wrapped, _call=call)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(self.__wrapped__, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("__wrapped__"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self.__wrapped__)


@functools.cache
def parameter_modes(source: str, kernel: str) -> dict[int, int]:
    """The positions of the parameters that a CUDA C kernel assigns through, or updates atomically."""
    header = re.search(rf"\b{re.escape(kernel.partition('<')[0])}\s*\(([^)]*)\)\s*\{{", source)
    if header is None:
        return {}
    body = source[header.end() :].partition("__global__")[0]
    modes = {}
    for position, parameter in enumerate(header[1].split(",")):
        name = "".join(re.findall(r"\w+", parameter)[-1:])
        element = rf"(\b{name}\s*\[[^;=]*\](\.\w+)?|\*\s*{name}\b)"
        if name and re.search(rf"{element}\s*([-+*/|&^]?=(?!=)|\+\+|--)|atomic\w+\(\s*&?\s*{name}\b", body):
            modes[position] = WRITE
    return modes
