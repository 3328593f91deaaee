"""What each operator reads and writes: its schema, and the facts that schemas leave out."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import torch

from ..model.regions import READ, WRITE
from .indexing import INDEXED

C: Any = torch._C

UNDECLARED_VIEWS = {"_unsafe_view", "unsafe_split", "unsafe_split_with_sizes", "lift", "set_", "resize_", "resize_as_"}
READ_INTO_PYTHON = {"_local_scalar_dense", "equal", "allclose", "_assert_async", "_linalg_check_errors"}
"""The other operators that neither return nor change a tensor look at metadata only."""
COPIES = {"copy_", "_to_copy", "_foreach_copy_"}
STATISTICS = {"running_mean", "running_var"}
"""Batch normalisation updates them in training, though its schemas do not say so."""
BLOCK_UNTRACED = {"unique_dim", "unique_dim_consecutive", "unique_consecutive", "_unique", "_unique2"}
"""They wait for their stream inside Thrust, which torch's trace does not report."""
WRITE_AFTER_BLOCKING = {"nonzero", "index", "masked_select", "repeat_interleave", "bincount"}
"""They wait to learn the result's size, and fill it afterwards."""
BUILT_IN = {"aten", "prims", "prim", "quantized", "inductor"}
FUNCTIONAL_COLLECTIVES = {"_c10d_functional", "_c10d_functional_autograd", "c10d_functional", "_dtensor", "fsdp"}


class Kind(Enum):
    IDLE = auto()
    ALLOCATES = auto()
    LAUNCHES = auto()
    COMPOSITE = auto()
    """Its body calls other operators, which are followed in its place."""
    COLLECTIVE = auto()
    RECORDS_STREAM = auto()


@dataclass(slots=True)
class Signature:
    operator: Any
    call: Any
    kind: Kind
    name: str = ""
    tensors: tuple[tuple[int, str, int], ...] = ()
    """The position and name of each tensor argument that is accessed, with READ or WRITE."""
    names: tuple[str, ...] = ()
    returns_fresh: bool = False
    is_special: bool = False
    """One of the tables above, or that of indexing, has something to say about it."""
    is_extension: bool = False

    def arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        return dict(zip(self.names, args, strict=False)) | kwargs


def signature_of(operator: Any) -> Signature:
    if not isinstance(operator, torch._ops.OpOverload):  # A higher-order operator, such as `cond`.
        return Signature(operator, operator, Kind.IDLE)
    schema = operator._schema
    name = schema.name.partition("::")[2]
    tensors = tuple(
        (position, argument.name, WRITE if argument.alias_info and argument.alias_info.is_write else READ)
        for position, argument in enumerate(schema.arguments)
        if "Tensor" in str(argument.type) and not (argument.name == "self" and _takes_only_shape(name))
    )
    names = tuple(argument.name for argument in schema.arguments)
    returns_fresh = any("Tensor" in str(result.type) and not result.alias_info for result in schema.returns)
    changes = any(mode == WRITE for _, _, mode in tensors)
    kind = _kind(operator, name, does_work=returns_fresh or changes or name in READ_INTO_PYTHON)
    is_special = operator.namespace == "aten" and (
        any(name in table for table in (COPIES, BLOCK_UNTRACED, WRITE_AFTER_BLOCKING, INDEXED))
        or STATISTICS.issubset(names)
    )
    is_extension = kind is Kind.LAUNCHES and operator.namespace not in BUILT_IN
    call = operator._op if type(operator) is torch._ops.OpOverload else operator
    return Signature(operator, call, kind, name, tensors, names, returns_fresh, is_special, is_extension)


def _takes_only_shape(name: str) -> bool:
    return name.endswith("_like") or name.startswith(("new_", "_new_"))


def _kind(operator: Any, name: str, does_work: bool) -> Kind:
    if operator.namespace == "c10d":
        return Kind.COLLECTIVE
    if name == "record_stream":
        return Kind.RECORDS_STREAM
    if operator.namespace in ("profiler", "prim"):
        return Kind.IDLE
    if _is_composite(operator):
        return Kind.COMPOSITE
    if not does_work or name in UNDECLARED_VIEWS or torch.Tag.inplace_view in operator.tags:
        return Kind.IDLE
    return Kind.ALLOCATES if name.startswith(("empty", "new_empty")) else Kind.LAUNCHES


def _is_composite(operator: Any) -> bool:
    """Autograd takes torch's own composites apart, but not under `inference_mode`."""
    if not hasattr(operator, "redispatch") or not C._dispatch_has_kernel(operator.name()):
        return False
    if operator.namespace in FUNCTIONAL_COLLECTIVES:
        return True
    backends = ("CUDA", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")
    if operator.namespace not in BUILT_IN:
        written_in_python = getattr(torch.library, "_impls", ())
        if any(f"{operator.name().replace('::', '/')}/{key}" in written_in_python for key in (*backends, "CPU", "")):
            return True
    has_kernel = [C._dispatch_has_kernel_for_dispatch_key(operator.name(), key) for key in backends]
    return not any(has_kernel) and C._dispatch_has_kernel_for_dispatch_key(operator.name(), "CompositeImplicitAutograd")
