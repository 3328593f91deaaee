"""Finds the expression that stands for a tensor in an operation, or in a call that leads to the operation."""

from __future__ import annotations

from streamlint.analysis.domain.frames import Frame, Site
from streamlint.analysis.domain.trace import Access, Storage, Via
from streamlint.analysis.domain.values import Choice, Mapping, Sequence, Symbol, Value
from streamlint.rules.shared import syntax
from streamlint.source import ir
from streamlint.source.walking import last_name, walk

_WHOLE_VIEWS = ("T", "mT", "H", "mH", "data")
_JOINERS = ("cat", "concat", "concatenate", "stack", "hstack", "vstack", "dstack", "column_stack")
_MAX_CONTAINER_DEPTH = 4


def operand(access: Access, site: Site | None = None) -> Site | None:
    """`site` is one of the calls that lead to the access; by default, the access itself."""
    if is_called(access):
        return None
    found = None
    for step in access.site.outward():
        if step is access.site:
            found = spelled(access) or _list_given(access)
        elif found is not None:
            found = _argument_for(found, step)
        if found is None and not access.library:
            found = _holder(step, access.storage)
        if site is None or step.frame is site.frame:
            return found
    return None


def is_called(access: Access) -> bool:
    """A module that is called stands for its weights, and is no tensor itself."""
    written, call = spelled(access), access.site.node
    return written is not None and isinstance(call, ir.Call) and written.node is call.func


def result(site: Site) -> Site | None:
    """The variable that the value made at `site` is assigned to."""
    statement = site.statement
    if isinstance(statement, ir.Assign) and statement.value is site.node and len(statement.targets) == 1:
        (target,) = statement.targets
        return syntax.at(site, target) if syntax.is_reference(target) else None
    return None


def spelled(access: Access) -> Site | None:
    """The tensor itself, as the operation names it."""
    spelling, site = access.spelling, access.site
    if spelling is None or spelling.module is not site.module or not syntax.contains(site.node, spelling.node):
        return None
    node = _receiver_written(access) or next(
        # The spelling is the last mention, which may be a mere `x.device`.
        (part for part in walk(site.node) if _is_alike(site, part, spelling.node)),
        spelling.node,
    )
    while isinstance(node, ir.Attr) and node.name in _WHOLE_VIEWS and not _is_instance(site, node.value):
        node = node.value
    return syntax.at(site, node)


def takes_a_list(call: ir.Node) -> bool:
    """Whether the first argument is a list of tensors."""
    name = last_name(call)
    return isinstance(call, ir.Call) and bool(call.args) and (name in _JOINERS or name.startswith("_foreach_"))


def _list_given(access: Access) -> Site | None:
    call = access.site.node
    if isinstance(call, ir.Call) and takes_a_list(call) and last_name(call) in _JOINERS and not access.writes:
        return syntax.at(access.site, call.args[0]) if syntax.is_reference(call.args[0]) else None
    return None


def _is_alike(site: Site, node: ir.Node, other: ir.Node) -> bool:
    return type(node) is type(other) and syntax.at(site, node).text == syntax.at(site, other).text


def _receiver_written(access: Access) -> ir.Node | None:
    """The `x` of `x.add_(y)`, where `y` may be the same memory."""
    found = syntax.method_call(access.site.node)
    if found is None or not access.writes or access.via not in (Via.OPERATION, Via.TRANSFER):
        return None
    receiver, name = found[1].value, found[1].name
    is_tensor = holds(value_of(access.site.frame, receiver), access.storage)
    return receiver if name.endswith("_") and is_tensor else None


def _is_instance(site: Site, node: ir.Expr) -> bool:
    """Tells `batch.data` and `self.T`, which are tensors of their own, from views."""
    value = value_of(site.frame, node)
    return isinstance(value, Symbol) and (value.cls is not None or value.storage is None)


def _argument_for(inner: Site, caller: Site) -> Site | None:
    """What the call passes for a parameter."""
    function, call, node = inner.frame.function, caller.node, inner.node
    if function is None or not isinstance(call, ir.Call) or not isinstance(node, ir.Name):
        return None
    if syntax.at(caller, call.func).text.rpartition(".")[2] != function.name and function.owner is None:
        return None
    names = [parameter.name for parameter in function.code.parameters if parameter.kind == "positional"]
    if names[:1] in (["self"], ["cls"], ["ctx"]):
        del names[0]
    is_spread = any(isinstance(argument, ir.Starred) for argument in call.args)
    passed = {} if is_spread else dict(zip(names, call.args, strict=False))
    passed.update((name, value) for name, value in call.keywords if name)
    return syntax.at(caller, passed[node.id]) if node.id in passed else None


def _holder(site: Site, storage: Storage) -> Site | None:
    """A variable or attribute in the expression that is the tensor, or a container with it inside."""
    nodes = (node for node in walk(site.node) if holds(value_of(site.frame, node), storage))
    return next((syntax.at(site, node) for node in nodes), None)


def parameter_with(site: Site, storage: Storage) -> Site | None:
    """The parameter of the site's function that is the tensor, or the object that it was taken out of."""
    function = site.frame.function
    names = [parameter.name for parameter in function.code.parameters] if function else []
    part: Storage | None = storage
    while part is not None:
        if name := next((name for name in names if holds(site.frame.variables.get(name), part)), None):
            return syntax.parameter(site, name)
        part = part.container
    return None


def value_of(frame: Frame, node: ir.Node) -> Value | None:
    if isinstance(node, ir.Name):
        return frame.variables.get(node.id)
    if isinstance(node, ir.Attr) and isinstance(owner := value_of(frame, node.value), Symbol):
        return owner.cells.get(node.name) or owner.cells.get(("initially", node.name))
    return None


def holds(value: Value | None, storage: Storage) -> bool:
    """Whether the value is the tensor, or a container with it inside."""
    level = [] if value is None else [value]
    for _ in range(_MAX_CONTAINER_DEPTH):
        if any(isinstance(part, Symbol) and part.storage is storage for part in level):
            return True
        level = list(dict.fromkeys(inner for part in level for inner in _contents(part)))
    return False


def _contents(value: Value) -> list[Value]:
    if isinstance(value, Choice):
        return [option for _, option in value.options]
    if isinstance(value, Sequence):
        return [entry for _, entry in value.entries]
    return list(value.cells.values()) if isinstance(value, Mapping) else []
