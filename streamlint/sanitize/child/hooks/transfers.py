"""Copies between the host and a device. Only a direct copy of pinned memory leaves the host's side in flight."""

from __future__ import annotations

import torch

from ..model.buffers import Buffer
from ..model.clocks import Launch
from ..model.regions import READ, WRITE
from .process import Process, access_to


def note_copy(process: Process, launch: Launch, target: torch.Tensor, source: torch.Tensor) -> None:
    for tensor, other, mode in ((source, target, READ), (target, source, WRITE)):
        if tensor.is_cuda:
            process.touch(launch, tensor, mode)
        elif access := access_to(tensor, mode):
            if other.is_cuda and _is_direct(tensor, other) and (buffer := pinned_buffer(process, tensor)):
                process.memory.touch(launch, buffer, access)
                if mode == READ:
                    process.uploads.watch(launch, buffer, access)
                else:
                    process.uploads.pending.pop(buffer, None)
                    if buffer.is_exported and process.on_exported_download:
                        process.on_exported_download(buffer)
                continue
            if other.is_cuda and mode == WRITE:  # A download into pageable memory blocks, whatever it was asked.
                process.host_waits(launch.stream.snapshot())
            process.touch_on_host(access)


def pinned_buffer(process: Process, tensor: torch.Tensor) -> Buffer | None:
    buffer = process.pinned.find(tensor.data_ptr())
    if buffer is None and tensor.is_pinned():
        storage = tensor.untyped_storage()
        buffer = process.pinned.adopt(storage.data_ptr(), storage.nbytes(), storage)
    return buffer


def _is_direct(host: torch.Tensor, device: torch.Tensor) -> bool:
    """Otherwise torch goes through a pageable temporary."""
    if host.numel() != device.numel():
        return False
    if host.is_contiguous():
        return True
    access = access_to(host, READ)
    return host.dtype == device.dtype and host.stride() == device.stride() and access is not None and not access[3]
