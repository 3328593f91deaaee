"""Runs the programs of `fixtures/cases/fixes`, which have no main() of their own."""

from __future__ import annotations

import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch

STEPS, WIDTH = 12, 64


def prefetch(path: Path) -> list[float]:
    """Like a training loop that logs its loss, this reads a number at each step."""
    prefetcher = runpy.run_path(str(path))["DevicePrefetcher"]
    loader = [{"inputs": torch.rand(WIDTH, WIDTH).pin_memory()} for _ in range(STEPS)]
    weight = torch.ones(WIDTH, WIDTH, device="cuda")
    return [(batch["inputs"] @ weight).sum().item() for batch in prefetcher(loader, "cuda")]


def prefetch_ahead(path: Path) -> list[torch.Tensor]:
    """The host runs ahead here, so batches are freed while they are still in use."""
    prefetcher = runpy.run_path(str(path))["DevicePrefetcher"]
    loader = [{key: torch.rand(WIDTH, WIDTH).pin_memory() for key in ("inputs", "labels")} for _ in range(STEPS)]
    return [(batch["inputs"] @ batch["labels"]).sum() for batch in prefetcher(loader, "cuda")]


def stream_layers(path: Path) -> torch.Tensor:
    stack = runpy.run_path(str(path))["StreamedStack"]([torch.rand(WIDTH, WIDTH) / 32 for _ in range(STEPS)])
    return stack(torch.ones(8, WIDTH, device="cuda"))


def download_samples(path: Path) -> list[Any]:
    output, stream = runpy.run_path(str(path))["AsyncOutput"], torch.cuda.Stream()
    pending = []
    for step in range(1, 5):
        logprobs = torch.full((WIDTH,), -step / 8, device="cuda") if step % 2 else None
        pending.append(output([], torch.full((WIDTH,), step, device="cuda"), logprobs, stream))
    return [(result.tokens, result.logprobs or []) for result in (each.get() for each in pending)]


class Pipeline(NamedTuple):
    drive: Callable[[Path], Any]
    event_wait: str
    stream_wait: str
    """In place of `event_wait` in the good twin, this ends the overlap."""


DRIVERS = {
    "none_record_stream": ("engine/outputs.py", download_samples),
    "paste_undefined_name": ("engine/outputs.py", download_samples),
    "partial_prefetch": ("", prefetch_ahead),
    "serialises_prefetch": ("", prefetch_ahead),
    "serialises_double_buffer": ("", stream_layers),
}
"""For each case: the file to fix, if the case is a project, and what runs it."""

PIPELINES = {
    "partial_prefetch": Pipeline(prefetch, "current.wait_event(ready)", "current.wait_stream(self.stream)"),
    "serialises_prefetch": Pipeline(prefetch, "current.wait_event(ready)", "current.wait_stream(self.stream)"),
    "serialises_double_buffer": Pipeline(
        stream_layers, "self.loaded[slot].wait()", "torch.cuda.current_stream().wait_stream(self.copy_stream)"
    ),
}
