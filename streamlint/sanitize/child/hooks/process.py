"""The model of one process, and the steps that all hooks share."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .. import stacks
from ..journal import Journal
from ..lines import Lines
from ..model.buffers import Buffer, Buffers, Uploads
from ..model.clocks import HOST, Clock, Exposure, Launch, Stack, Stream, Timeline, host_waits
from ..model.memory import Block, Memory
from ..model.regions import Access, Part, layout
from ..model.switches import Switches
from .patching import Patcher

C: Any = torch._C
Touched = list[tuple[torch.Tensor, int]]
"""Tensors, each with READ or the like."""


class ThreadState(threading.local):
    is_python = False
    """False in autograd's threads, whose stacks lack the call of `backward`."""
    is_muted = False
    """What happens now is the sanitizer's own doing, or torch's bookkeeping."""
    is_resizing = False
    on_wait: Callable[[Stream], None] | None = None
    """During a collective: told of the stream that torch makes wait, which is where it will run."""

    def __init__(self, journal: Journal, lines: Lines, older_threads: set[int | None]) -> None:
        if threading.get_ident() in older_threads:
            journal.blind_spot("the operators of a thread that was running before another imported torch")
        self.switches = Switches(journal.fault)
        lines.watch_this_thread()


class Process:
    def __init__(self, journal: Journal, lines: Lines) -> None:
        self.journal, self.patch = journal, Patcher(journal)
        self.timeline, self.memory = Timeline(), Memory(journal.fault)
        self.pinned, self.foreign, self.uploads = Buffers(), Buffers(), Uploads(journal.fault)
        older_threads = {thread.ident for thread in threading.enumerate()} - {threading.get_ident()}
        self.thread = ThreadState(journal, lines, older_threads)
        self.backward_caller: Stack = []
        self.before_next_operation: Callable[[], None] | None = None
        self.after_host_wait: Callable[[], None] | None = None
        self.on_exported_download: Callable[[Buffer], None] | None = None
        self.has_used_cuda = self.native_operators_may_wait = False

    def here(self) -> Stack:
        stack = stacks.capture(sys._getframe(1))
        return stack if self.thread.is_python else stack + self.backward_caller

    def note_first_use(self) -> None:
        self.has_used_cuda = True
        self.journal.write("cuda")

    def current_stream(self, device: int | None = None) -> Stream:
        if device is None:
            device = C._cuda_getDevice()
        handle = C._cuda_getCurrentRawStream(device)
        return self.timeline.streams.get(handle or ~device) or self.timeline.stream(device, handle)

    def stream_of(self, stream: Any) -> Stream:
        """For a `torch.Stream` or a `torch.cuda.Stream`."""
        cuda: Any = torch.cuda
        ids = {name: getattr(stream, name) for name in ("stream_id", "device_index", "device_type")}
        return self.timeline.stream(stream.device_index, cuda.Stream(**ids).cuda_stream)

    def launch(self, stream: Stream, operation: str, source: str = "") -> Launch:
        if not self.has_used_cuda:
            self.note_first_use()
        thread = self.thread
        stack, switches = stacks.capture(sys._getframe(1).f_back), thread.switches
        if not thread.is_python:
            stack += self.backward_caller
        if switches.in_generator:
            switches.check_suspension(stack)
        return Launch(stream, stack, operation, switches.latest, source)

    def touch(self, launch: Launch, tensor: torch.Tensor, mode: int, part: Part | None = None) -> None:
        """An access to a tensor on the device."""
        if access := access_to(tensor, mode, part):
            self.memory.touch(launch, self.memory.blocks.get(access[0]) or self.block_of(tensor), access)

    def touch_all(self, launch: Launch, touched: Touched) -> None:
        """An operator's accesses, to tensors anywhere. The usual case is spelt out for speed: see `Block`."""
        blocks, stream = self.memory.blocks, launch.stream
        for tensor, mode in touched:
            try:
                block = blocks.get(tensor.data_ptr())
                if block is not None:
                    size, grid = tensor.nbytes, None
                    if not tensor.is_contiguous():
                        size, grid = layout(tensor.shape, tensor.stride(), tensor.element_size())
            except RuntimeError:  # Sparse and nested tensors have no single block.
                continue
            if block is None:
                if tensor.is_cuda:
                    self.touch(launch, tensor, mode)
                elif self.pinned.by_start:
                    self.touch_on_host(access_to(tensor, mode))
            elif grid or block.sole_user is not stream or size != (block.size or size) or (mode and stream.releases):
                self.memory.touch(launch, block, (block.start, block.start + size, mode, grid, None))
            elif not size:
                continue
            elif mode:
                block.size, block.written = size, launch
            else:
                block.size, block.read = size, launch

    def block_of(self, tensor: torch.Tensor) -> Block:
        address = tensor.data_ptr()
        start = address - int(tensor.storage_offset()) * tensor.element_size()
        block = self.memory.blocks.get(start) or self.foreign.find(address)
        if block is None:
            storage = tensor.untyped_storage()
            block = self.foreign.adopt(start, storage.nbytes(), storage)
        return block

    def touch_on_host(self, access: Access | None, is_certain: bool = True) -> None:
        if access and (buffer := self.pinned.find(access[0])):
            if access[2]:
                self.uploads.pending.pop(buffer, None)
            if any(stream.finished < stream.tick for stream in list(buffer.uses)):
                self.memory.check(Launch(HOST, self.here(), "host"), buffer, access, is_certain)

    def host_waits(self, clock: Clock) -> None:
        if self.uploads.pending:
            self.uploads.compare_all(self.here())
        host_waits(clock)
        if after := self.after_host_wait:
            after()

    def host_waits_for_device(self, device: int | None) -> None:
        """None stands for every device."""
        self.host_waits(self.timeline.everything_on(device))

    def may_have_waited(self) -> None:
        """Native code has run that can wait for anything launched so far."""
        stack = self.here()
        for stream in list(self.timeline.streams.values()):
            if stream.tick > max(stream.finished, stream.exposure.tick if stream.exposure else 0):
                stream.exposure = Exposure(stack, stream.tick)

    @contextlib.contextmanager
    def muted(self) -> Iterator[None]:
        was_muted, self.thread.is_muted = self.thread.is_muted, True
        try:
            yield
        finally:
            self.thread.is_muted = was_muted


def access_to(tensor: torch.Tensor, mode: int, part: Part | None = None) -> Access | None:
    try:
        start = tensor.data_ptr()
        if tensor.is_contiguous():
            size, grid = tensor.nbytes, None
        else:
            size, grid = layout(tensor.shape, tensor.stride(), tensor.element_size())
    except RuntimeError:  # Sparse and nested tensors have no single block.
        return None
    return (start, start + size, mode, grid, part) if start and size else None


def is_real(value: object) -> bool:
    """Whether it is a tensor with memory of its own, unlike a fake tensor or a wrapper such as `DTensor`."""
    return isinstance(value, torch.Tensor) and type(value).__torch_dispatch__ is C._disabled_torch_dispatch_impl
