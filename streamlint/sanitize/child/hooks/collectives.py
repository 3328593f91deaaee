"""Collectives. The process group's waits reach torch's trace; which stream it uses, and what it touches, do not."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch

from ..model.clocks import COLLECTIVE, Stream
from ..model.regions import READ, WRITE
from .process import Process, access_to, is_real
from .signatures import Signature

ONLY_SEND = {"send"}
NO_DATA = {"barrier", "monitored_barrier_"}


class Collectives:
    def __init__(self, process: Process) -> None:
        self._process = process
        self._streams: set[Stream] = set()
        work = getattr(getattr(torch._C, "_distributed_c10d", None), "Work", None)
        process.patch.after(work, "is_completed", lambda done, work: self._host_waits(done))
        process.patch.after(work, "wait", lambda _, work, timeout=None: self._host_waits(bool(timeout)))

    def run(self, signature: Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        process = self._process
        accesses = process.patch.guarded(self._begin)(signature, signature.arguments(args, kwargs))
        if not accesses:
            return signature.call(*args, **kwargs)
        own = process.launch(process.current_stream(accesses[0][0].get_device()), signature.name)

        def run_on(stream: Stream) -> None:
            process.thread.on_wait = None
            launch = own
            if stream is not own.stream:
                launch = process.launch(stream, signature.name, COLLECTIVE)
                self._streams.add(stream)
            for tensor, mode in accesses:
                process.touch(launch, tensor, mode)

        process.thread.on_wait = run_on
        try:
            result = signature.call(*args, **kwargs)
            if process.thread.on_wait is not None:
                process.patch.guarded(run_on)(own.stream)
            return result
        finally:
            process.thread.on_wait = None

    def _begin(self, signature: Signature, given: dict[str, Any]) -> list[tuple[torch.Tensor, int]]:
        """Notes the accesses of the host, and returns those on the device."""
        accesses = [
            (tensor, _mode(signature.name, name, given))
            for _, name, _ in (() if signature.name in NO_DATA else signature.tensors)
            for tensor in _tensors(given.get(name))
        ]
        for tensor, mode in accesses:
            if not tensor.is_cuda:
                self._process.touch_on_host(access_to(tensor, mode))
        return [(tensor, mode) for tensor, mode in accesses if tensor.is_cuda]

    def _host_waits(self, has_waited: bool) -> None:
        """A work object does not say which launch it stands for, so all count as over."""
        self._streams = {stream for stream in self._streams if stream.graph is None}
        for stream in list(self._streams) if has_waited else ():
            self._process.host_waits(stream.snapshot())


def _mode(operation: str, argument: str, given: dict[str, Any]) -> int:
    if operation in ONLY_SEND or argument.startswith("input") or argument == "sparse_indices":
        return READ
    if operation in ("broadcast_", "reduce_"):
        group: Any = torch.distributed.ProcessGroup
        is_root = group.unbox(given["process_group"]).rank() == given["root_rank"]
        return READ if is_root == (operation == "broadcast_") else WRITE
    return WRITE


def _tensors(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, (list, tuple)):
        for item in value:
            yield from _tensors(item)
    elif is_real(value):
        yield value
