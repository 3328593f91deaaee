"""Helpers for experiments. Saved scripts carry copies of them, so each may use only torch and the others."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch


def caller_reads(value: Any, backward: bool = False) -> Any:
    """Does what a caller would: reads the value on the current stream, and keeps no reference to it."""
    if torch.is_tensor(value):
        if backward and value.grad_fn:
            value.square().sum().backward()  # type: ignore[no-untyped-call]
        return value.detach().clone()
    if isinstance(value, dict):
        return {key: caller_reads(item, backward) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [caller_reads(item, backward) for item in value]
    if hasattr(value, "__next__"):
        return [caller_reads(item, backward) for _, item in zip(range(8), value, strict=False)]
    return value


def take_free_memory(segments: list[dict[str, Any]]) -> list[torch.Tensor]:
    """Allocates every free block of these segments, which belong to the current stream."""
    sizes = []
    for segment in segments:
        most = 1 << 20 if segment["segment_type"] == "small" else segment["total_size"]
        for size in (block["size"] for block in segment["blocks"] if block["state"] == "inactive"):
            sizes += [min(most, size - offset) for offset in range(0, size, most)]
    return [torch.empty(size, dtype=torch.uint8, device="cuda") for size in sorted(sizes, reverse=True)]


def poison(byte: int = 0) -> None:
    """Overwrites free memory, which would otherwise still hold the right answer from the run before."""
    torch.cuda.synchronize()
    segments = torch.cuda.memory_snapshot()  # type: ignore[no-untyped-call]
    for device, handle in {(segment["device"], segment["stream"]) for segment in segments}:
        owner = torch.cuda.ExternalStream(handle, device) if handle else torch.cuda.default_stream(device)  # type: ignore[no-untyped-call]
        with torch.cuda.device(device), torch.cuda.stream(owner):
            for block in take_free_memory([s for s in segments if (s["device"], s["stream"]) == (device, handle)]):
                block.fill_(byte)
    torch.cuda.synchronize()


def poison_pinned(byte: int = 0) -> list[torch.Tensor]:
    """The same for pinned host memory, once the result is dropped."""
    return [torch.empty(1 << n, dtype=torch.uint8, pin_memory=True).fill_(byte) for n in range(21) for _ in range(6)]


def rewind_streams() -> None:
    """New streams come from a ring. Starting each run at one place gives it the streams that were warmed up."""
    for priority in (0, -1):
        ring = (torch.cuda.Stream(priority=priority).cuda_stream for _ in range(64))  # type: ignore[no-untyped-call]
        last = max(next(ring) for _ in range(32))
        next((handle for handle in ring if handle == last), None)


def results(value: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Names every tensor and number in a result."""
    if torch.is_tensor(value) and not value.is_sparse and value.untyped_storage().size():
        yield name, value.detach().cpu().double()
        if value.is_leaf and value.grad is not None:
            yield f"{name}.grad", value.grad.cpu().double()
    elif isinstance(value, (int, float)) or (type(value).__module__ == "numpy" and value.dtype.kind in "biuf"):
        yield name, torch.tensor(value).double()
    elif isinstance(value, (dict, list, tuple)) and depth < 8:
        for index, (key, item) in enumerate(value.items() if isinstance(value, dict) else enumerate(value)):
            yield from results(item, f"{name}[{key if isinstance(key, str) else index!r}]", depth + 1)
    elif hasattr(value, "__dict__") and not isinstance(value, (type, type(torch))) and depth < 4:
        for key, item in vars(value).items():
            yield from results(item, f"{name}.{key}", depth + 1)


def streams_now() -> tuple[int, list[int]]:
    """The current device, and each device's current stream."""
    count = torch.cuda.device_count()
    return torch.cuda.current_device(), [torch.cuda.current_stream(index).cuda_stream for index in range(count)]


def trainable(*shape: int) -> torch.nn.Parameter:
    """A parameter that already has a gradient."""
    parameter = torch.nn.Parameter(torch.rand(*shape, device="cuda") + 1)
    parameter.grad = torch.rand(*shape, device="cuda") + 1
    return parameter


def train_once(value: Any) -> Any:
    """Runs a forward and a backward pass over every parameter in the value."""
    if torch.is_tensor(value) and value.requires_grad:
        loss = (value * value * torch.rand_like(value)).sum()
        loss.backward()  # type: ignore[no-untyped-call]
        return loss.detach()
    if isinstance(value, torch.nn.Module):
        value = list(value.parameters())
    value = getattr(value, "param_groups", value)
    items = value.values() if isinstance(value, dict) else value if isinstance(value, (list, tuple)) else ()
    return [train_once(item) for item in items]


def join_group_of_one() -> None:
    """Sets up torch.distributed with this process as its only rank, whatever the program asks for later."""
    group: Any = torch.distributed
    group.init_process_group(store=group.HashStore(), rank=0, world_size=1)
    group.init_process_group = group.destroy_process_group = lambda *args, **kwargs: None
