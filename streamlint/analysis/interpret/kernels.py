"""Kernels and custom operators whose source is in the project."""

from __future__ import annotations

import re

from streamlint.analysis.domain.guards import TRUE
from streamlint.analysis.domain.trace import ANY, Access, Via
from streamlint.analysis.domain.values import NONE, Call, Cells, Function, Partial, Sequence, Value
from streamlint.analysis.domain.verdicts import Reason
from streamlint.analysis.effects import foreign_ops, tensor_ops
from streamlint.analysis.interpret import calls, following, scopes
from streamlint.analysis.state import accesses
from streamlint.analysis.state.machine import Machine
from streamlint.models import foreign, lookup, training
from streamlint.models.effects import Effect
from streamlint.project.modules import Module
from streamlint.source import ir
from streamlint.source.walking import last_name, walk

GRID = "[grid]"
"""The keyword under which `kernel[grid](...)` passes its grid."""
_MAX_KERNEL_DEPTH = 2
_PLACEHOLDER_USES = 3


def without_grid(call: Call) -> Call:
    return Call(call.site, call.args, {key: value for key, value in call.kwargs.items() if key != GRID}, call.spread)


def configured(kernel: Value, call: Call) -> Value:
    """Numba's `kernel.forall(size, stream=...)`."""
    grid = NONE, NONE, call.argument(2, "stream") or NONE
    return Partial(kernel, [], {GRID: Sequence("tuple", tuple((TRUE, part) for part in grid))})


def launch_foreign(m: Machine, library: str, call: Call) -> Value:
    grid = call.kwargs.get(GRID)
    stream = grid.entries[2][1] if isinstance(grid, Sequence) and len(grid.entries) > 2 else call.kwargs.get("stream")
    return foreign_ops.launch(m, library, without_grid(call), stream)


def launch(m: Machine, kernel: Function, decorators: frozenset[str], call: Call) -> Value:
    for dotted in sorted(decorators):
        if lookup.effect_of(dotted) is Effect.FOREIGN_KERNEL:
            return launch_foreign(m, foreign_ops.library_of(dotted), call.prepend(kernel))
    arguments = calls.bind(m, kernel, without_grid(call))
    stored = _stored_parameters(m, kernel)
    is_signalled = _waits_for_a_flag(kernel)
    for guard, stream in m.current_streams() if is_signalled else ():
        m.order(ANY, stream, call.site, guard, doubt=Reason.SIGNALLED)
    for name, value in arguments.items():
        # A tensor that is passed several times fills in for outputs that this launch does not have.
        writes = name in stored and sum(other is value for other in arguments.values()) < _PLACEHOLDER_USES
        if writes:
            tensor_ops.mark_tensor(m, value)
        operands = [
            operand
            for operand in tensor_ops.operands_in(m, [value])
            if not tensor_ops.is_on_host(m.storage_of(operand[1]))
        ]
        for guard, symbol in operands:
            accesses.on_current(m, guard, symbol, call.site, writes=writes, via=Via.KERNEL)
    accesses.note_launch(m)
    if is_signalled:
        m.doubt_everything(call.site, Reason.SIGNALLED)
    return NONE


def _waits_for_a_flag(kernel: Function) -> bool:
    nodes = [node for statement in kernel.code.body for node in walk(statement)]
    tested = (part for node in nodes if isinstance(node, ir.While) for part in walk(node.test))
    return any(isinstance(node, ir.Call) and foreign.KERNEL_WAITS.search(last_name(node)) for node in nodes) or any(
        isinstance(node, ir.Call) and foreign.KERNEL_POLLS.search(last_name(node)) for node in tested
    )


def _stored_parameters(m: Machine, kernel: Function, depth: int = 0) -> set[str]:
    """The pointers that a Triton kernel stores through. A pointer is the leftmost name of an address."""
    nodes = [node for statement in kernel.code.body for node in walk(statement)]
    stored: set[str] = set()
    for node in nodes:
        if not isinstance(node, ir.Call):
            continue
        if foreign.KERNEL_STORES.match(last_name(node)):
            is_descriptor = isinstance(node.func, ir.Attr) and _base(node.func.value) in kernel.code.local_names
            stored.add(
                _base(node.func if is_descriptor else next(iter([*node.args, *dict(node.keywords).values()]), node))
            )
        elif isinstance(node.func, ir.Name) and depth < _MAX_KERNEL_DEPTH:
            helper = scopes.load_global(m, kernel.module, node.func.id)
            if isinstance(helper, Function) and calls.parses(m, helper):
                passed = [*zip((p.name for p in helper.code.parameters), node.args, strict=False), *node.keywords]
                inner = _stored_parameters(m, helper, depth + 1)
                stored.update(_base(argument) for name, argument in passed if name in inner)
    for node in reversed(nodes):
        if isinstance(node, ir.Assign) and node.value is not None and _base(node.targets[0]) in stored:
            stored.add(_base(node.value))
    return stored


def _base(address: ir.Node) -> str:
    if isinstance(address, ir.Name):
        return address.id
    if isinstance(address, ir.BinOp):
        return _base(address.first)
    if isinstance(address, (ir.Index, ir.Attr)):
        return _base(address.value)
    if isinstance(address, ir.Call) and last_name(address) != "load":
        is_cast = last_name(address) == "to"
        return _base(
            address.func if is_cast else next(iter([*address.args, *dict(address.keywords).values()]), address.func)
        )
    return ""


def operator_body(m: Machine, dotted: str) -> Value | None:
    """The Python function behind `torch.ops.namespace.name`, if the project registers one of that name."""
    name = dotted.removesuffix(".default").rpartition(".")[2]
    # Looking it up reads the whole project, which is worth it only while work is pending or on the way to some.
    here = m.program.graph.definitions(m.frame.module).defining(name)
    on_the_way = [definition for definition in m.focus.chain if definition.name == name]
    found = on_the_way or here or (m.program.graph.named(name) if following.is_hot(m) else None) or []
    for module, node, owner in found:
        if node is not None and owner is None and _is_registered(module, node):
            return m.heap.definitions.setdefault(node, Function(module, node))
    return None


def _is_registered(module: Module, node: ir.FunctionDef) -> bool:
    """By a decorator, or by a call that is given the function."""
    decorators = module.words(ir.Node(node.start, node.name_start))
    return not decorators.isdisjoint(training.CUSTOM_OP_DECORATORS) or node.name in re.findall(
        r"\w+", module.body.loose_code()
    )


def write_mutated(m: Machine, function: Function, variables: Cells, since: int) -> None:
    """An operator's `mutates_args`, for the writes that its body makes out of view."""
    declared = [
        part.value
        for decorator in function.decorators
        if isinstance(decorator, ir.Call) and (names := dict(decorator.keywords).get("mutates_args")) is not None
        for part in walk(names)
        if isinstance(part, ir.Const)
    ]
    touched = {event.storage: event for event in m.trace.events[since:] if isinstance(event, Access)}
    for _, symbol in tensor_ops.operands_in(m, [variables[name] for name in declared if name in variables]):
        access = touched.get(m.storage_of(symbol))
        if access is not None and access.via is Via.OPAQUE_CALL:
            access.writes = access.storage.is_written = access.storage.is_tensor = True
