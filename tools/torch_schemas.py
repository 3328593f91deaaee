"""Rewrites streamlint/models/torch_operators.tsv from the installed torch: `python tools/torch_schemas.py`."""

import inspect
from collections import defaultdict
from types import ModuleType

import torch
from torch import FunctionSchema

from streamlint.models.operators import FLAGS, TABLE, Operator, Result

PREFIXED_MODULES = {"linalg_": torch.linalg, "fft_": torch.fft, "special_": torch.special}
# Where overloads disagree, the result that ties more memory together wins.
PRECEDENCE: tuple[Result, ...] = ("self", "view", "views", "new", "scalar", "none")
TENSOR_TYPES = ("Tensor", "Optional[Tensor]", "List[Tensor]", "List[Optional[Tensor]]")


def operators() -> dict[str, Operator]:
    overloads: dict[str, list[FunctionSchema]] = defaultdict(list)
    functions = set()
    for name, schemas in tensor_schemas().items():
        short_name = without_prefix(name)
        if short_name or has_function(torch, name) or has_function(torch.nn.functional, name):
            functions |= {name, short_name or name}
        elif not hasattr(torch.Tensor, name) and (name.startswith("_") or "backward" in name):
            continue
        for spelling in {name, short_name or name}:
            overloads[spelling] += schemas
    return {name: merge(name, overloads[name], name in functions) for name in sorted(overloads)}


def tensor_schemas() -> dict[str, list[FunctionSchema]]:
    """The aten schemas by name, less TorchScript's primitives for lists, strings, dicts and numbers."""
    registered = set(torch._C._dispatch_get_all_op_names())
    dispatched: dict[str, list[FunctionSchema]] = defaultdict(list)
    scripted: dict[str, list[FunctionSchema]] = defaultdict(list)
    for schema in torch._C._jit_get_all_schemas():
        namespace, name = schema.name.split("::")
        if namespace != "aten":
            continue
        if f"{schema.name}.{schema.overload_name}".rstrip(".") in registered:
            dispatched[name].append(schema)
        elif restates_python_binding(name, schema):
            scripted[name].append(schema)
    return scripted | dispatched


def restates_python_binding(name: str, schema: FunctionSchema) -> bool:
    """A few calls, such as `cpu` and `as_tensor`, bypass the dispatcher, and only TorchScript has their schema."""
    if hasattr(torch.Tensor, name) and schema.arguments and str(schema.arguments[0].type) == "Tensor":
        return True
    return has_function(torch, name) and [str(result.type) for result in schema.returns] == ["Tensor"]


def has_function(module: ModuleType, name: str) -> bool:
    return inspect.isroutine(vars(module).get(name))


def without_prefix(name: str) -> str | None:
    for prefix, module in PREFIXED_MODULES.items():
        if name.startswith(prefix) and has_function(module, name.removeprefix(prefix)):
            return name.removeprefix(prefix)
    return None


def merge(name: str, schemas: list[FunctionSchema], is_function: bool) -> Operator:
    written = [
        (position, argument)
        for schema in schemas
        for position, argument in enumerate(schema.arguments)
        if is_written(argument)
    ]
    outs = {argument.name for _, argument in written if argument.kwarg_only}
    tags = {tag for schema in schemas for tag in tags_of(schema)}
    return Operator(
        result=min(map(result_of, [s for s in schemas if not has_out(s)] or schemas), key=PRECEDENCE.index),
        writes=tuple(sorted({(position, argument.name) for position, argument in written if not argument.kwarg_only})),
        # Whatever the schema calls them, the Python binding takes them all as `out`.
        outs=("out", *sorted(outs - {"out"})) if outs else (),
        takes_tensor=any(str(first.type) in TENSOR_TYPES for schema in schemas for first in schema.arguments[:1]),
        is_method=hasattr(torch.Tensor, name),
        is_function=is_function,
        is_random=torch.Tag.nondeterministic_seeded in tags,
        has_dynamic_shape=bool(tags & {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}),
    )


def is_written(argument: torch.Argument) -> bool:
    return argument.alias_info is not None and argument.alias_info.is_write


def has_out(schema: FunctionSchema) -> bool:
    return any(argument.kwarg_only and is_written(argument) for argument in schema.arguments)


def tags_of(schema: FunctionSchema) -> list[torch.Tag]:
    packet = getattr(torch.ops.aten, schema.name.removeprefix("aten::"))
    return getattr(packet, schema.overload_name or "default").tags


def result_of(schema: FunctionSchema) -> Result:
    if not schema.returns:
        return "none"
    if not any("Tensor" in str(result.type) for result in schema.returns):
        return "scalar"
    result = schema.returns[0]
    if result.alias_info is None or schema.arguments[0].alias_info is None:
        return "new"
    if is_written(result):
        return "self"
    return "views" if isinstance(result.type, torch.ListType) else "view"


def row(name: str, operator: Operator) -> str:
    writes = [f"{position}:{keyword}" for position, keyword in operator.writes]
    flags = [flag for flag in FLAGS if getattr(operator, flag)]
    return "\t".join([name, operator.result, *(" ".join(field) or "-" for field in (writes, operator.outs, flags))])


def release() -> str:
    return ".".join(torch.__version__.split(".")[:2])


def table() -> str:
    header = [f"# torch {release()}, written by tools/torch_schemas.py", "# name\tresult\twrites\touts\tflags"]
    return "\n".join([*header, *(row(name, operator) for name, operator in operators().items()), ""])


if __name__ == "__main__":
    TABLE.write_text(table(), encoding="utf-8", newline="\n")
