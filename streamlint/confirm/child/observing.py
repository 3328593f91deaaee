"""Turns what a program left behind into comparable values."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

import torch

from .values import Value, Values

MOST_VALUES, MOST_ITEMS, MOST_ELEMENTS, DEEPEST = 1500, 200, 2048, 7
NOT_DATA = (type, ModuleType, FunctionType, MethodType)
MODULE_TABLES = ("_parameters", "_buffers", "_modules")


def observe(roots: dict[str, Any]) -> Values:
    """Call it only once the device is idle."""
    visited: dict[int, object] = {}
    found = itertools.chain.from_iterable(_walk(root, name, 0, visited) for name, root in roots.items())
    return dict(itertools.islice(found, MOST_VALUES))


def _walk(value: Any, name: str, depth: int, visited: dict[int, object]) -> Iterator[tuple[str, Value]]:
    if isinstance(value, (int, float)):
        yield name, Value([float(value)], 1e-5 * isinstance(value, float)) if abs(value) < 1e300 else Value([])
        return
    if value is None or depth > DEEPEST or id(value) in visited or isinstance(value, (str, bytes, *NOT_DATA)):
        return
    visited[id(value)] = value
    if type(value).__module__ == "numpy" and getattr(getattr(value, "dtype", None), "kind", "?") in "biuf":
        yield name, value_of(torch.tensor(value.copy()))
    elif type(value).__module__ == "cupy" and hasattr(value, "__cuda_array_interface__"):
        yield from _walk(value.get(), name, depth, visited)
    elif isinstance(value, torch.Tensor):
        if is_plain(value) and value.untyped_storage().size() and value.numel() and not value.is_quantized:
            yield name, value_of(value)
            if value.is_leaf:
                yield from _walk(value.grad, f"{name}.grad", depth + 1, visited)
    else:
        for part_name, part in itertools.islice(_parts(value, name), MOST_ITEMS):
            yield from _walk(part, part_name, depth + 1, visited)


def _parts(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for index, (key, item) in enumerate(list(value.items())):
            yield f"{name}[{key if isinstance(key, (str, int)) else index!r}]", item
    elif isinstance(value, (list, tuple, collections.deque)):
        yield from ((f"{name}[{index}]", item) for index, item in enumerate(list(value)))
    elif not type(value).__module__.startswith(("logging", "threading", "torch.cuda")):
        for key, item in list(getattr(value, "__dict__", {}).items()):
            members = item.items() if isinstance(value, torch.nn.Module) and key in MODULE_TABLES else [(key, item)]
            yield from ((f"{name}.{member}", part) for member, part in members)


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether the tensor is one strided range of real memory."""
    return (
        type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and tensor.layout is torch.strided
        and not (tensor.is_meta or tensor.is_nested)
    )


def value_of(tensor: torch.Tensor) -> Value:
    inexact = tensor.is_floating_point() or tensor.is_complex()
    tolerance = (2e-2 if tensor.element_size() <= 2 else 1e-4) * inexact
    flat = tensor.detach().cpu().reshape(-1)
    flat = (flat.abs() if flat.is_complex() else flat).double()
    numbers = flat[:: len(flat) // MOST_ELEMENTS + 1].tolist()
    if len(flat) > len(numbers):
        numbers.append(flat.abs().sum().item())
    return Value(numbers, tolerance, f"shape {tuple(tensor.shape)}")
