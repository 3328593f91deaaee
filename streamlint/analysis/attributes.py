"""Reading and writing attributes."""

from __future__ import annotations

from collections.abc import Hashable

from streamlint.analysis import calls, classes, devices, scopes, tensor_ops, training_ops
from streamlint.analysis.frames import Site, Spelling
from streamlint.analysis.logic import TRUE
from streamlint.analysis.machine import Machine
from streamlint.analysis.trace import Birth
from streamlint.analysis.values import (
    Call,
    Class,
    Const,
    Function,
    Method,
    Partial,
    ProjectModule,
    Reference,
    Role,
    Super,
    Symbol,
    Value,
)
from streamlint.models import python, streams, tensors, training

ITEM = "[]"
_MAX_PATH = 8
_STREAM_ROLES = (Role.STREAM, Role.EVENT)


def part_of(m: Machine, parent: Symbol, step: Hashable) -> Symbol:
    """The attribute or item that an unknown value had all along. It shares the history of the whole."""
    cell = ("initially", step)
    part = parent.cells.get(cell)
    if not isinstance(part, Symbol):
        is_number = isinstance(step, str) and looks_like_number(step)
        role = Role.SCALAR if parent.role is Role.SCALAR or is_number else Role.UNKNOWN
        path = (*parent.path[-_MAX_PATH:], step)
        origin = m.standing if parent.origin.birth is Birth.GIVEN and _is_long_lived(path) else parent.origin
        part = parent.cells[cell] = Symbol(m.intern((parent.key, step)), origin, role, path, parent=parent)
    return part


def looks_like_number(name: str) -> bool:
    """Bookkeeping that is known to be no tensor stays out of the trace, and its conditions stay simple."""
    return bool(tensors.LIKE_A_NUMBER.search(name)) and not streams.LIKE_A_STREAM.search(name)


def _is_long_lived(path: tuple[Hashable, ...]) -> bool:
    """An argument's fields are as fresh as it is, but not the fields of those, nor state that it merely refers to."""
    names = [step for step in path[1:] if isinstance(step, str)]
    return len(names) > 2 or (len(names) == 2 and any(tensors.LIKE_STATE.search(name) for name in names))


def read(m: Machine, owner: Value, name: str, site: Site) -> Value:
    if isinstance(owner, Symbol):
        return _read_symbol(m, owner, name, site)
    if isinstance(owner, Reference):
        return scopes.library_member(m, owner, name)
    if isinstance(owner, ProjectModule):
        return scopes.module_member(m, owner.module, name)
    if isinstance(owner, Class):
        value = classes.member(m, owner, name)
        if value is not None:
            return classes.bind(m, value, owner, owner)
        if name == training.APPLY and classes.is_autograd_function(m, owner):
            return Method(owner, name)
        return owner.cells.setdefault(name, scopes.named_unknown(m, owner.node.name, name))
    if isinstance(owner, Super):
        cls = owner.instance if isinstance(owner.instance, Class) else getattr(owner.instance, "cls", None)
        value = classes.member(m, cls or owner.after, name, after=owner.after)
        return Method(owner, name) if value is None else classes.bind(m, value, owner.instance, cls or owner.after)
    if isinstance(owner, Const):
        return m.scalar(owner.value, name)
    if isinstance(owner, Function):
        return scopes.named_unknown(m, owner.qualified_name, name)
    if hasattr(owner, "options"):
        return m.each(owner, lambda option: read(m, option, name, site))
    return Method(owner, name)


def _read_symbol(m: Machine, owner: Symbol, name: str, site: Site) -> Value:
    stored = owner.cells.get(name)
    if stored is not None:
        return m.narrow(stored)
    declared = class_member(m, owner, name)
    if isinstance(declared, Partial) and isinstance(getter := declared.callee, Function):
        decorators = calls.decorator_names(m, getter)
        if decorators & python.PROPERTY_DECORATORS:
            is_followed = calls.is_worth_following(m, getter, Call(site, []))
            value = calls.invoke(m, declared, Call(site, [])) if is_followed else part_of(m, owner, name)
            if "cached_property" in decorators:
                owner.cells[name] = value
            return value
    if declared is not None:
        return declared
    if owner.cls is None and (modelled := _read_library_attribute(m, owner, name, site)) is not None:
        return modelled
    return part_of(m, owner, name)


def class_member(m: Machine, owner: Symbol, name: str) -> Value | None:
    cls = classes.class_of(m, owner)
    if cls is None:
        return None
    value = classes.member(m, cls, name)
    if not isinstance(value, Function) and not owner.exists:
        # The defaults in the class say little about an instance made elsewhere.
        return None
    return None if value is None else classes.bind(m, value, owner, cls)


def _read_library_attribute(m: Machine, owner: Symbol, name: str, site: Site) -> Value | None:
    if name in streams.DEVICE_ATTRIBUTES:
        return devices.device_of(m, owner)
    if owner.role is Role.DEVICE:
        if name == "type" and isinstance(owner.default, Const) and isinstance(owner.default.value, str):
            return Const(owner.default.value.partition(":")[0])
        return owner if name == "index" and m.devices > 1 else m.scalar(owner.key, name)
    if name in streams.HANDLE_ATTRIBUTES and (owner.role in _STREAM_ROLES or "_" in name):
        return owner
    if owner.role is not Role.UNKNOWN:
        return None
    if name in tensors.METADATA_ATTRIBUTES:
        if name in tensors.TELLTALE_ATTRIBUTES:
            m.storage_of(owner).is_tensor = True
        return tensor_ops.metadata(m, owner, name)
    is_tensor = owner.storage is not None and owner.storage.is_tensor
    if name in tensors.VIEW_ATTRIBUTES or (is_tensor and name in ("values", "indices")):
        return tensor_ops.view(m, owner)
    if name in tensors.GRADIENT_ATTRIBUTES:
        return training_ops.gradient_of(m, owner, name, site)
    return None


def write(m: Machine, owner: Value, name: str, value: Value, site: Site) -> None:
    for option in m.on_paths(m.options(owner)):
        if isinstance(option, Symbol):
            _write_symbol(m, option, name, value, site)
        elif isinstance(option, Class):
            classes.member(m, option, name)
            m.store(option.cells, name, value, TRUE)
        elif isinstance(option, ProjectModule):
            scopes.load_global(m, option.module, name)
            m.store(m.module_frame(option.module).variables, name, value, TRUE)
        else:
            calls.let_escape(m, value)


def _write_symbol(m: Machine, owner: Symbol, name: str, value: Value, site: Site) -> None:
    if name == "data" and owner.role is Role.UNKNOWN and owner.cls is None:
        tensor_ops.replace_data(m, owner, value)
        return
    if not owner.exists:
        m.outside_holders[owner] = None
    absent = None
    if name not in owner.cells:
        if m.logic.without(owner.born, m.live) and not (owner.exists and m.frame.name.endswith("__init__")):
            absent = m.gradients.get(owner.storage) if owner.storage and name == "grad" else None
            absent = absent or part_of(m, owner, name)
        m.references_dropped = True
        owner.cells.pop(("initially", name), None)
    if isinstance(value, Symbol) and value.role is Role.STREAM and value.lane and not value.lane.name:
        value.lane.name = Spelling(site.module, site.node).text if value.lane.is_side else ""
    m.store(owner.cells, name, value, owner.born, absent)
