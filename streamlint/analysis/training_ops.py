"""Modules, gradients and optimisers."""

from __future__ import annotations

from dataclasses import replace

from streamlint.analysis import (
    accesses,
    attributes,
    callbacks,
    calls,
    classes,
    contents,
    devices,
    old_torch,
    tensor_ops,
)
from streamlint.analysis.frames import Site
from streamlint.analysis.logic import TRUE
from streamlint.analysis.machine import Machine
from streamlint.analysis.trace import ANY, Birth, Place, Storage
from streamlint.analysis.values import NONE, Call, Class, Const, Mapping, Role, Sequence, Symbol, Value
from streamlint.models import tensors, training
from streamlint.source import ir

_WEIGHTS = "parameters"
_MAX_ANCESTORS = 400


def call_new_module(m: Machine, dotted: str, call: Call) -> Value:
    name = dotted.rpartition(".")[2]
    if name in training.MODULE_LISTS:
        given = call.argument(0)
        return (
            given
            if given not in (None, NONE) and given
            else Mapping(born=m.live)
            if "Dict" in name
            else Sequence("list", born=m.live)
        )
    module = m.unknown(Role.MODULE, exists=True)
    parts = [part for part in calls.symbols_in(m, call.args) if part.role is Role.MODULE]
    module.detail = {name}.union(*(part.detail for part in parts))
    device = call.kwargs.get(tensors.DEVICE)
    made = [part.cells["initially", _WEIGHTS] for part in parts if ("initially", _WEIGHTS) in part.cells]
    if device is not None and devices.place_of(m, device)[0] is Place.DEVICE:
        made.append(tensor_ops.new_tensor(m, call.site, Place.DEVICE))
    if made:
        module.cells["initially", _WEIGHTS] = made[-1]
    return module


def weights_of(m: Machine, module: Symbol) -> Symbol:
    """One tensor stands for all the parameters of a module."""
    weights = attributes.part_of(m, module, _WEIGHTS)
    storage = m.storage_of(weights)
    storage.is_tensor = storage.is_persistent = True
    m.leaves[storage] = weights
    return weights


def call_module(m: Machine, module: Symbol, call: Call) -> Value:
    kinds = module.detail if module.role is Role.MODULE else set()
    if kinds & training.RECURRENT_MODULES:
        old_torch.note_recurrent(m, call.site)
    if kinds & training.RANDOM_MODULES:
        old_torch.note_random(m, "dropout", call)
    if call.args:
        tensor_ops.mark_tensor(m, call.args[0])
    weights = weights_of(m, module)
    weights.spelling = module.spelling
    return tensor_ops.compute(m, [*call.everything(), weights], call.site)


def has_weights(module: Symbol) -> bool:
    return module.role is Role.MODULE or ("initially", _WEIGHTS) in module.cells


def _parameters(m: Machine, module: Symbol, depth: int = 0) -> list[Symbol]:
    if module.role is not Role.OBJECT:
        return [weights_of(m, module)]
    found = []
    for part in calls.symbols_in(m, [value for key, value in module.cells.items() if isinstance(key, str)]):
        if part.storage in m.leaves:
            found.append(part)
        elif part.role is Role.MODULE or (part.role is Role.OBJECT and depth < 2):
            found += _parameters(m, part, depth + 1)
    return found if found or depth else [weights_of(m, module)]


def call_module_method(m: Machine, module: Symbol, name: str, call: Call) -> Value | None:
    if name in training.PARAMETER_LISTS or name in training.NAMED_PARAMETER_LISTS:
        is_named = name in training.NAMED_PARAMETER_LISTS
        entries = [
            (TRUE, Sequence("tuple", ((TRUE, m.scalar(weights.key, "name")), (TRUE, weights))) if is_named else weights)
            for weights in _parameters(m, module)
        ]
        return Sequence("list", tuple(entries), born=m.live, counted=False)
    if name in training.REGISTER_ATTRIBUTE and len(call.args) >= 2 and isinstance(call.args[0], Const):
        attributes.write(m, module, call.args[0].value, call.args[1], call.site)
        return NONE
    is_module = module.role is Role.MODULE or (module.cls is not None and classes.is_module(m, module.cls))
    if is_module and name in training.MODULE_METHODS_THAT_BLOCK:
        m.block_host(call.site)
    return module if is_module and name in training.MODULE_METHODS_RETURNING_SELF else None


def call_parameter(m: Machine, name: str, call: Call) -> Value:
    parameter = tensor_ops.each_tensor(m, call.argument(0, "data"))
    for _, symbol in tensor_ops.operands_in(m, [parameter]):
        m.leaves[m.storage_of(symbol)] = symbol
    return parameter


def gradient_of(m: Machine, owner: Symbol, name: str, site: Site) -> Symbol:
    """A gradient that no `backward` in view made was just written by the caller's."""
    known = m.gradients.get(m.storage_of(owner)) if name == "grad" else None
    if known is not None:
        return known
    is_new = ("initially", name) not in owner.cells
    gradient = attributes.part_of(m, owner, name)
    if is_new:
        follows_backward = any(training.LIKE_AFTER_BACKWARD.search(frame.name) for frame in m.frames)
        is_parameter = (
            owner.spelling is None or isinstance(owner.spelling.node, ir.Name) or "param" in owner.spelling.text
        )
        is_fresh = m.given.birth is Birth.GIVEN and (
            (follows_backward and is_parameter) or owner.origin.birth is Birth.GIVEN
        )
        gradient.origin = replace(m.given, site=site) if is_fresh else m.standing
        storage = m.storage_of(gradient)
        storage.is_tensor = storage.is_gradient = True
        storage.is_attribute = False
        # The gradients of a whole module are often views of one bucket.
        storage.is_persistent = owner.name == _WEIGHTS
    return gradient


def _ancestors(roots: list[Storage]) -> list[Storage]:
    seen = dict.fromkeys(roots)
    pending = list(roots)
    while pending and len(seen) < _MAX_ANCESTORS:
        for source in pending.pop().origin.sources:
            if source not in seen:
                seen[source] = None
                pending.append(source)
    return list(seen)


def call_backward(m: Machine, name: str, call: Call) -> Value:
    site = call.site
    ancestors = _ancestors([m.storage_of(symbol) for _, symbol in tensor_ops.operands_in(m, call.args[:1])])
    # The engine runs each step on the stream of its forward, and joins those streams at the end.
    lanes = dict.fromkeys(lane for storage in ancestors for _, lane in storage.origin.lanes) or {ANY: None}
    for guard, current in m.current_lanes():
        for lane in lanes:
            if lane is not current:
                m.order(lane, current, site, guard, doubt=True)
    if name == "grad":
        return tensor_ops.compute(m, call.args[:1], site)
    for storage in ancestors:
        if storage in m.leaves:
            _accumulate(m, m.leaves[storage], site)
    for callback in list(m.callbacks):
        if callback.tensor is not None and callback.tensor.storage in ancestors:
            callback.has_run = True
            gradient = attributes.read(m, callback.tensor, "grad", site)
            calls.invoke(m, callback.callee, Call(site, [gradient if callback.passes_gradient else callback.tensor]))
    return NONE


def _accumulate(m: Machine, leaf: Symbol, site: Site) -> None:
    storage = m.storage_of(leaf)
    stored = leaf.cells.get("grad")
    existing = m.gradients.get(storage) if stored is None else m.narrow(stored)
    if isinstance(existing, Symbol):
        accesses.on_stream(m, m.live, existing, site, writes=True)
        m.gradients[storage] = existing
        return
    gradient = tensor_ops.new_tensor(m, site, storage.place)
    gradient.path = (*leaf.path, "grad")
    m.storage_of(gradient).is_gradient = True
    m.gradients[storage] = gradient
    m.store(leaf.cells, "grad", gradient, leaf.born)


def call_new_optimizer(m: Machine, dotted: str, call: Call) -> Value:
    optimizer = m.unknown(Role.OPTIMIZER, exists=True)
    optimizer.detail = call.argument(0, "params") or NONE
    return optimizer


def call_step(m: Machine, optimizer: Symbol, call: Call) -> Value | None:
    if optimizer.role is Role.OPTIMIZER:
        parameters = [symbol for _, symbol in contents.leaves(m, [optimizer.detail])]
    elif training.LIKE_AN_OPTIMIZER.search(optimizer.name) and len(m.gradients) == 1:
        parameters = [m.leaves[storage] for storage in m.gradients]
    else:
        return None
    for parameter in parameters:
        gradient = m.gradients.get(m.storage_of(parameter))
        parameter.spelling = None
        if gradient is not None:
            gradient.spelling = None
        tensor_ops.in_place(m, parameter, [gradient or NONE], call.site)
    return NONE


def call_register_hook(m: Machine, tensor: Symbol, name: str, call: Call) -> Value:
    if call.args and not m.muted and len(m.callbacks) < 12:
        m.storage_of(tensor)
        m.callbacks.append(callbacks.Callback(call.args[0], call.site, tensor, passes_gradient=name == "register_hook"))
    return m.scalar()


def call_register_forward_hook(m: Machine, module: Symbol, name: str, call: Call) -> Value:
    known = next((callback for callback in m.callbacks if callback.module is module), None)
    if known is not None and name == training.FORWARD_HOOKS[1] and known.after_forward is None:
        known.after_forward = call.args[0]
    elif name == training.FORWARD_HOOKS[0] and not m.muted and len(m.callbacks) < 12:
        m.callbacks.append(callbacks.Callback(call.args[0], call.site, module=module))
    else:
        callbacks.register_given(m, call)
    return m.scalar()


def run_hooked_forward(m: Machine, callback: callbacks.Callback, call: Call) -> None:
    """Between its two hooks, a module reads the weights that they deal with."""
    module = call.args[0]
    calls.invoke(m, callback.callee, call)
    if isinstance(module, Symbol) and callback.after_forward is not None and m.live:
        weights = [part for part in module.cells.values() if tensor_ops.is_known_tensor(part)]
        output = tensor_ops.compute(m, weights, callback.site)
        calls.invoke(m, callback.after_forward, Call(call.site, [*call.args, output], call.kwargs))


def call_saved_tensor_hooks(m: Machine, name: str, call: Call) -> Value:
    pack, unpack = call.argument(0, "pack_hook"), call.argument(1, "unpack_hook")
    if pack is not None and unpack is not None and not m.muted:
        m.callbacks.append(callbacks.Callback(pack, call.site, unpack=unpack))
    return m.scalar()


def apply_function(m: Machine, cls: Class, call: Call) -> Value:
    """`Function.apply` runs `forward` now, and `backward` later."""
    forward, backward = (classes.member(m, cls, name) for name in (training.FORWARD, training.BACKWARD))
    context = m.unknown(Role.OBJECT, exists=True)
    context.path = ("self",)
    if backward is not None and cls.module is m.program.module and not m.muted and len(m.callbacks) < 12:
        m.callbacks.append(callbacks.Callback(backward, call.site, context=context))
    takes_context = classes.member(m, cls, "setup_context") is None
    result = calls.invoke(m, forward or m.unknown(), call.prepend(context) if takes_context else call)
    for _, symbol in tensor_ops.operands_in(m, [result]):
        storage = m.storage_of(symbol)
        storage.is_tensor |= storage.origin.birth is Birth.RETURNED and symbol is result
    return result
