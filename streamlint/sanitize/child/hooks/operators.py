"""The dispatch mode that sees each of torch's operators. Every operator of a run passes here, so it is kept lean."""

from __future__ import annotations

import contextlib
import functools
import operator
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ..model.clocks import Launch
from ..model.regions import READ, WRITE
from . import signatures
from .collectives import Collectives
from .indexing import INDEXED, part_picked
from .process import C, Process, Touched, access_to, is_real
from .signatures import Kind, Signature, signature_of
from .transfers import note_copy

Tensor = torch.Tensor
IDLE, LAUNCHES = Kind.IDLE, Kind.LAUNCHES
NO_KEYWORDS: dict[str, Any] = {}
TRACING_TENSORS = {"FakeTensor", "FunctionalTensor"}


class Operators(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, process: Process) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._process, self._collectives = process, Collectives(process)
        self._signatures: dict[int, Signature] = {}

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Otherwise `torch.compile` would run nothing compiled while this mode is on."""
        return True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """`install` hides this code from the compiler at no cost for each call."""
        return False

    def install(self) -> None:
        """Before each operator torch looks for a rule that someone registered for this mode. There is never one."""
        registry: Any = sys.modules.get("torch._library.simple_registry")
        if find := getattr(registry, "find_torch_dispatch_rule", None):
            registry.find_torch_dispatch_rule = lambda func, kind: None if kind is Operators else find(func, kind)

    @contextlib.contextmanager
    def in_this_thread(self) -> Iterator[None]:
        # `with self` would also set flags for the whole process, which threads would restore out of order.
        C._push_on_torch_dispatch_stack(self)
        try:
            yield
        finally:
            if C._len_torch_dispatch_stack():
                C._pop_torch_dispatch_stack(None)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        process = self._process
        if kwargs is None:
            kwargs = NO_KEYWORDS
        if types and (wrappers := [kind for kind in types if _wraps(kind)]):
            is_tracing = any(kind.__name__ in TRACING_TENSORS for kind in wrappers)
            # A wrapper such as DTensor goes first. The operators that it calls on real tensors come back here.
            return func(*args, **kwargs) if is_tracing else NotImplemented
        signature = self._signatures.get(id(func)) or self._learn(func)
        kind = signature.kind
        if kind is IDLE or process.thread.is_muted:
            return signature.call(*args, **kwargs)
        if process.before_next_operation:
            process.before_next_operation()
        if kind is not LAUNCHES:
            return self._run_other(signature, args, kwargs)

        launch = None
        try:
            touched, device = _operands(signature, args, kwargs)
            if device is not None:
                # The launch is counted first, so that a wait inside the operator covers it.
                launch = process.launch(process.current_stream(device), signature.name)
            elif process.pinned.by_start:
                for tensor, mode in touched:
                    process.touch_on_host(access_to(tensor, mode))
        except Exception:
            process.journal.error()
        result = signature.call(*args, **kwargs)
        if launch is not None:
            try:
                if signature.is_special:
                    self._note_special(signature, launch, touched, signature.arguments(args, kwargs), result)
                else:
                    self._note(signature, launch, touched, result)
            except Exception:
                process.journal.error()
        return result

    def _learn(self, func: Any) -> Signature:
        signature = self._process.patch.guarded(signature_of)(func) or Signature(func, func, IDLE)
        return self._signatures.setdefault(id(func), signature)

    def _note(self, signature: Signature, launch: Launch, touched: Touched, result: Any) -> None:
        if signature.returns_fresh:
            self._add_results(launch, touched, result)
        self._process.touch_all(launch, touched)
        if signature.is_extension:
            if self._process.native_operators_may_wait:
                self._process.may_have_waited()
            namespace = signature.operator.namespace
            self._process.journal.blind_spot(f"waits inside the native operators of `torch.ops.{namespace}`")

    def _add_results(self, launch: Launch, touched: Touched, result: Any) -> None:
        if type(result) is Tensor:
            if result.is_cuda and result.layout is torch.strided and (start := result.data_ptr()):
                block = self._process.memory.blocks.get(start) or self._process.block_of(result)
                if not block.is_used():  # Otherwise it is a view after all.
                    block.allocated = launch.stack
                    touched.append((result, WRITE))
        elif isinstance(result, (list, tuple)):
            for item in result:
                self._add_results(launch, touched, item)

    def _note_special(
        self, signature: Signature, launch: Launch, touched: Touched, given: dict[str, Any], result: Any
    ) -> None:
        process, name = self._process, signature.name
        if name in signatures.COPIES:
            targets, sources = (result, given["self"]) if name == "_to_copy" else (given["self"], given["src"])
            if name == "_to_copy" and type(result) is not Tensor:
                return
            if name == "_to_copy" and result.is_cuda and access_to(result, WRITE):
                process.block_of(result).allocated = launch.stack
            for target, source in zip(_listed(targets), _listed(sources), strict=False):
                if isinstance(source, Tensor):
                    note_copy(process, launch, target, source)
                else:
                    process.touch(launch, target, WRITE)
            return
        if name in INDEXED and touched[0][0].is_cuda:
            (tensor, mode), *touched = touched
            if all(other.numel() for other, _ in touched):
                process.touch(launch, tensor, mode, part_picked(process, launch.stream, name, given, tensor))
        if given.get("training") and "backward" not in name:
            touched += [(given[key], WRITE) for key in signatures.STATISTICS if given.get(key) is not None]
        waited = launch.stream.finished >= launch.tick
        if name in signatures.WRITE_AFTER_BLOCKING and waited:
            self._note(signature, launch, touched, None)
            launch, touched = Launch(launch.stream, launch.stack, name, launch.switch), []
        self._note(signature, launch, touched, result)
        if name in signatures.BLOCK_UNTRACED:
            process.host_waits(launch.stream.snapshot())

    def _run_other(self, signature: Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if signature.kind is Kind.COLLECTIVE:
            return self._collectives.run(signature, args, kwargs)
        if signature.kind is Kind.COMPOSITE:
            return self._run_inside(signature, args, kwargs)
        result = signature.call(*args, **kwargs)
        try:
            tensor = result if signature.kind is Kind.ALLOCATES else args[0]
            if is_real(tensor) and tensor.is_cuda and access_to(tensor, READ):
                block = self._process.block_of(tensor)
                if signature.kind is Kind.ALLOCATES:
                    block.allocated = self._process.here()
                elif (stream := self._process.stream_of(args[1])) not in dict(block.recorded):
                    block.recorded += ((stream, self._process.here()),)
        except Exception:
            self._process.journal.error()
        return result

    def _run_inside(self, signature: Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Runs an operator's body with this mode still on."""
        tensors = [item for value in (*args, *kwargs.values()) for item in _listed(value) if isinstance(item, Tensor)]
        modes = C._TorchDispatchModeKey
        if not tensors or any(C._get_dispatch_mode(key) for key in (modes.FAKE, modes.PROXY, modes.FUNCTIONAL)):
            return signature.call(*args, **kwargs)
        if signature.operator.namespace == "aten":
            if any(tensor.is_nested or tensor.layout is not torch.strided for tensor in tensors):
                return signature.call(*args, **kwargs)
            with self.in_this_thread():  # Unlike `redispatch`, this takes a number for a tensor, as in `divide(x, 2)`.
                return signature.operator._op_dk(C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
        keys = functools.reduce(operator.or_, map(C._dispatch_keys, tensors))
        below = keys & C._dispatch_keyset_full_after(C.DispatchKey.BackendSelect)
        with self.in_this_thread():
            return signature.operator.redispatch(below, *args, **kwargs)


def _operands(signature: Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Touched, int | None]:
    """The tensors that an operator accesses, and the device whose current stream it runs on."""
    touched, count = [], len(args)
    for position, name, mode in signature.tensors:
        value = args[position] if position < count else kwargs.get(name)
        if type(value) is list:
            touched += [(item, mode) for item in value if item is not None]
        elif isinstance(value, Tensor):
            touched.append((value, mode))
    # A copy between two devices runs on the source's.
    for tensor, _ in reversed(touched) if signature.name == "copy_" else touched:
        if tensor.is_cuda:
            return touched, tensor.get_device()
    device = kwargs.get("device")
    if device is None and args and isinstance(args[0], Tensor) and not touched:
        device = args[0].device
    if device is None or device.type != "cuda" or not torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        return touched, None
    return touched, C._cuda_getDevice() if device.index is None else device.index


def _listed(value: Any) -> Any:
    return value if isinstance(value, (list, tuple)) else (value,)


def _wraps(kind: Any) -> bool:
    return kind.__torch_dispatch__ is not C._disabled_torch_dispatch_impl
