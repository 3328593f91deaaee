"""The caching allocator. Its trace gives only addresses; a block belongs to the stream that is current at the time."""

from __future__ import annotations

from typing import Any

import torch

from ..model.memory import Block, Release, withdraw
from .patching import Function
from .process import C, Process


class Allocator:
    def __init__(self, process: Process) -> None:
        self._process, self._blocks = process, process.memory.blocks
        self._unchecked: tuple[Release, int, tuple[int, int]] | None = None

    def install(self, trace: Any) -> None:
        _listen(trace.MemoryAllocationCallbacks, self._allocated)
        _listen(trace.MemoryDeallocationCallbacks, self._freed)
        patch = self._process.patch
        patch.around(torch.UntypedStorage, "resize_", self._resize)
        for name in ("_cuda_emptyCache", "_accelerator_emptyCache"):
            patch.around(C, name, self._empty_cache)

    def _allocated(self, address: int) -> None:
        try:
            if self._unchecked:
                self._check_release()
            if not self._process.has_used_cuda:
                self._process.note_first_use()
            self._blocks[address] = Block(self._process.current_stream(), address)
        except Exception:
            self._process.journal.error()

    def _freed(self, address: int) -> None:
        process = self._process
        try:
            if self._unchecked:
                self._check_release()
            release = process.memory.free(address, process.here, process.thread.is_resizing)
            if release and release.block.owner:
                device = release.block.owner.device
                self._unchecked = release, device, _counts(device)
                process.before_next_operation = process.patch.guarded(self._check_release)
        except Exception:
            process.journal.error()

    def _check_release(self) -> None:
        """Autograd and futures record streams in C++, unseen. The allocator's counts show if it held the block back."""
        if unchecked := self._unchecked:
            release, device, (freed_before, held_before) = unchecked
            freed, held = _counts(device)
            if freed > freed_before:  # Otherwise the thread that frees it has not got there yet.
                self._unchecked = self._process.before_next_operation = None
                is_explained = any(stream is not release.block.owner for stream, _ in release.block.recorded)
                if held > held_before and not is_explained:
                    withdraw(release)

    def _resize(self, resize: Function, *args: Any) -> Any:
        self._process.thread.is_resizing = True
        try:
            return resize(*args)
        finally:
            self._process.thread.is_resizing = False

    def _empty_cache(self, empty: Function) -> None:
        """Giving memory back to the driver waits for the whole device."""
        cuda: Any = torch.cuda
        devices = {stream.device for stream in list(self._process.timeline.streams.values())}
        reserved = {device: cuda.memory_reserved(device) for device in devices}
        empty()
        for device in devices:
            if cuda.memory_reserved(device) < reserved[device]:
                self._process.host_waits_for_device(device)


def _listen(registry: Any, callback: Function) -> None:
    """Is called directly for as long as nothing else listens, since these fire for every tensor."""
    add = registry.add_callback

    def add_another(other: Function) -> None:
        vars(registry).pop("fire_callbacks", None)
        add(other)

    add(callback)
    if len(registry.callback_list) == 1:
        vars(registry).update(fire_callbacks=callback, add_callback=add_another)


def _counts(device: int) -> tuple[int, int]:
    """How many blocks have been freed so far, and how many of them are waiting for a recorded stream."""
    statistics = C._cuda_memoryStats(device)
    allocated, active = statistics["allocation"]["all"], statistics["active"]["all"]
    return allocated["freed"], active["current"] - allocated["current"]
