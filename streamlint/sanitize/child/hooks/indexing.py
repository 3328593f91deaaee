"""Operators that touch only the elements that an index or a mask picks.

Two streams may use different rows of one cache. So the indices are copied to the host as the operator runs, and read
if it is ever unordered with another access.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..model.clocks import Stream
from ..model.regions import SOMEWHERE, Grid, Part, layout
from .process import C, Process

MOST_INDICES = 1 << 16
Indices = list[torch.Tensor | None]
"""One entry for each leading dimension, as in `tensor[...]`."""


def _along(given: dict[str, Any], rank: int) -> Indices:
    return [*[None] * (given["dim"] % rank), given["index"]]


def _everywhere(given: dict[str, Any], rank: int) -> Indices:
    index = given["index"]
    ranges = [torch.arange(size, device="cpu") for size in index.shape]
    grids: Indices = list(torch.meshgrid(*ranges, indexing="ij"))
    grids[given["dim"] % rank] = index
    return grids


def _listed(given: dict[str, Any], rank: int) -> Indices:
    return list(given["indices"])


def _masked(given: dict[str, Any], rank: int) -> Indices:
    return [given["mask"].expand(given["shape"])]


def _rows(given: dict[str, Any], rank: int) -> Indices:
    return [given["indices"]]


Reading = Callable[[dict[str, Any], int], Indices]
_FAMILIES: dict[Reading, str] = {
    _along: "index_select index_copy_ index_add_ index_fill_ index_reduce_",
    _everywhere: "gather scatter_ scatter_add_ scatter_reduce_",
    _listed: "index _unsafe_index index_put_ _index_put_impl_",
    _masked: "masked_select masked_fill_ masked_scatter_",
    _rows: "embedding",
}
INDEXED = {name: reading for reading, names in _FAMILIES.items() for name in names.split()}
"""Each of these picks from its first argument."""


def part_picked(process: Process, stream: Stream, name: str, given: dict[str, Any], tensor: torch.Tensor) -> Part:
    keys = [key for key in ("index", "indices", "mask") if key in given]
    indices = given[keys[0]]
    listed = [index for index in (indices if isinstance(indices, (list, tuple)) else [indices]) if index is not None]
    if stream.graph or not tensor.dim() or any(index.numel() > MOST_INDICES for index in listed):
        return SOMEWHERE
    return _Picked(process, INDEXED[name], keys[0], given, tensor)


class _Picked(Part):
    def __init__(
        self, process: Process, reading: Reading, key: str, given: dict[str, Any], tensor: torch.Tensor
    ) -> None:
        self._process, self._reading = process, reading
        self._start, self._item_size = tensor.data_ptr(), tensor.element_size()
        self._shape, self._strides = tensor.shape, tensor.stride()
        self._cells: tuple[Sequence[int], Grid] | None = None
        indices, cuda = given[key], torch.cuda
        with process.muted():
            copies = [_copy(index) for index in indices] if isinstance(indices, (list, tuple)) else _copy(indices)
            self._copied = cuda.current_stream(tensor.device).record_event()
        self._given = {key: copies, "dim": given.get("dim", 0), "shape": tensor.shape}

    def cells(self) -> tuple[Sequence[int], Grid] | None:
        if self._cells is None:
            # Indices that were themselves raced on may be anything.
            with self._process.muted(), contextlib.suppress(RuntimeError, IndexError):
                self._copied.synchronize()
                with C._DisableTorchDispatch():
                    self._cells = self._locate(self._reading(self._given, len(self._shape)))
        return self._cells

    def _locate(self, indices: Indices) -> tuple[Sequence[int], Grid]:
        flat: Indices = []
        for index in indices:
            is_mask = index is not None and index.dtype in (torch.bool, torch.uint8)
            flat += index.nonzero().unbind(1) if index is not None and is_mask else [index]
        picked = {dim: index.long() % self._shape[dim] for dim, index in enumerate(flat) if index is not None}
        offsets = sum((index * self._strides[dim] for dim, index in picked.items()), torch.tensor(0, device="cpu"))
        rest = [dim for dim in range(len(self._shape)) if dim not in picked]
        shape, strides = (tuple(sizes[dim] for dim in rest) for sizes in (self._shape, self._strides))
        size, grid = layout(shape, strides, self._item_size)
        return (torch.unique(offsets) * self._item_size + self._start).tolist(), grid or ((size, 1),)


def _copy(index: torch.Tensor | None) -> torch.Tensor | None:
    if index is None:
        return None
    return index.to("cpu", non_blocking=True) if index.is_cuda else index.clone()
