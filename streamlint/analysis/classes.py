"""Classes of the project: their bases, members and instances."""

from __future__ import annotations

from streamlint.analysis import calls, expressions, scopes, statements
from streamlint.analysis.frames import Frame, Spelling
from streamlint.analysis.logic import TRUE
from streamlint.analysis.machine import Machine
from streamlint.analysis.values import (
    NONE,
    Call,
    Class,
    Const,
    Function,
    Partial,
    Reference,
    Role,
    Symbol,
    Value,
)
from streamlint.models import lookup, python, tensors, training
from streamlint.models.effects import Effect
from streamlint.source import ir
from streamlint.source.text import SourceError

FIELDS_CELL = ("fields",)
UNRESOLVED_BASE = "?"


def body_frame(cls: Class) -> Frame:
    return Frame(cls.module, None, None, TRUE, enclosing=cls.enclosing)


def lineage(m: Machine, cls: Class) -> list[Class]:
    """The class and its bases in the project, in the order that Python searches them."""
    if cls.lineage is None:
        cls.lineage = [cls]
        order = [cls]
        with scopes.settled(m, body_frame(cls)):
            for node in _header(cls)[0]:
                base = expressions.evaluate(m, node.value if isinstance(node, ir.Index) else node)
                base = m.options(base)[0][1]
                if isinstance(base, Class):
                    inherited = lineage(m, base)
                    order = [known for known in order if known is cls or known not in inherited] + inherited
                    cls.library_bases += base.library_bases
                else:
                    cls.library_bases.append(base.dotted if isinstance(base, Reference) else UNRESOLVED_BASE)
        cls.lineage = list(dict.fromkeys(order))
    return cls.lineage


def _header(cls: Class) -> tuple[list[ir.Expr], list[ir.Expr]]:
    try:
        return cls.node.header()
    except SourceError:
        return [], []


def library_bases(m: Machine, cls: Class) -> list[str]:
    lineage(m, cls)
    return cls.library_bases


def _has_base_named(m: Machine, cls: Class, names: frozenset[str]) -> bool:
    return any(base.rpartition(".")[2] in names for base in library_bases(m, cls))


def is_module(m: Machine, cls: Class) -> bool:
    return any(base.startswith(training.MODULE_NAMESPACE) for base in library_bases(m, cls))


def is_autograd_function(m: Machine, cls: Class) -> bool:
    return any(base in training.AUTOGRAD_FUNCTIONS for base in library_bases(m, cls))


def is_record(m: Machine, cls: Class) -> bool:
    decorators = {calls.last_name(node) for ancestor in lineage(m, cls) for node in _header(ancestor)[1]}
    return bool(decorators & python.RECORD_DECORATORS) or _has_base_named(m, cls, python.RECORD_BASES)


def member(m: Machine, cls: Class, name: str, after: Class | None = None) -> Value | None:
    ancestors = lineage(m, cls)
    if after in ancestors:
        ancestors = ancestors[ancestors.index(after) + 1 :]
    for ancestor in ancestors:
        value = _own_member(m, ancestor, name)
        if value is not None:
            return value
    return None


def _own_member(m: Machine, cls: Class, name: str) -> Value | None:
    if name in cls.cells:
        return m.narrow(cls.cells[name])
    if ("looked up", name) in cls.cells:
        return None
    cls.cells["looked up", name] = NONE
    try:
        bindings = cls.node.body.binding(name)
    except SourceError:
        return None
    if not bindings:
        return None
    definitions = [statement for statement in bindings if isinstance(statement, ir.FunctionDef)]
    if definitions:
        # A property's getter comes first; of overloads, the real one comes last.
        is_property = "@" in (head := cls.module.source.text[definitions[0].start : definitions[0].name_start])
        node = definitions[0] if is_property and "property" in head else definitions[-1]
        cls.cells[name] = Function(cls.module, node, cls, cls.enclosing)
    elif _has_base_named(m, cls, python.ENUM_BASES):
        cls.cells[name] = Const((cls.node.name, name))
    else:
        frame = body_frame(cls)
        with scopes.settled(m, frame):
            for statement in bindings:
                statements.run_binding(m, statement, name)
        if name not in frame.variables:
            return None
        value = frame.variables[name]
        if isinstance(value, Function) and value.node.start > cls.node.start and value.node.end <= cls.node.end:
            value.owner, value.enclosing = cls, cls.enclosing
        is_flag = isinstance(value, Const) and isinstance(value.value, bool)
        cls.cells[name] = scopes.loosened(m, value, (cls.node.name, name), is_flag)
    return cls.cells[name]


def methods(m: Machine, cls: Class) -> dict[str, Function]:
    """Every method, inherited ones too, in the order of definition."""
    found: dict[str, Function] = {}
    for ancestor in lineage(m, cls):
        for node in ancestor.node.body.definitions():
            if isinstance(node, ir.FunctionDef) and node.name not in found:
                function = _own_member(m, ancestor, node.name)
                if isinstance(function, Function):
                    found[node.name] = function
    return found


def fields(m: Machine, cls: Class) -> dict[str, tuple[Class, ir.Assign]]:
    """The annotated fields of a dataclass or the like."""
    found = {}
    for ancestor in reversed(lineage(m, cls)):
        try:
            body = ancestor.node.body.statements()
        except SourceError:
            continue
        for node in body:
            if isinstance(node, ir.Assign) and node.annotation and isinstance(target := node.targets[0], ir.Name):
                found[target.id] = ancestor, node
    return found


def new_instance(m: Machine, cls: Class) -> Symbol:
    instance = m.unknown(Role.OBJECT, exists=True)
    instance.cls = cls
    return instance


def instantiate(m: Machine, cls: Class, call: Call) -> Value:
    if any(lookup.effect_of(base) is Effect.NEW_STREAM for base in library_bases(m, cls)):
        return calls.invoke(m, Reference("torch.Stream"), call)
    if _has_base_named(m, cls, python.ENUM_BASES):
        return m.scalar()
    instance = new_instance(m, cls)
    if "__new__" in m.program.words(cls.module, cls.node) or "metaclass" in m.program.words(cls.module, cls.node):
        # Probably a singleton, whose constructor runs once.
        known = cls.cells.setdefault(("instance",), instance)
        if known is not instance and not call.everything():
            return known
    initialise(m, instance, cls, call)
    return instance


def initialise(m: Machine, instance: Symbol, cls: Class, call: Call) -> None:
    constructor = member(m, cls, "__init__")
    if constructor is None and is_record(m, cls):
        _fill_fields(m, instance, cls, call)
        constructor, call = member(m, cls, "__post_init__"), Call(call.site, [])
    if isinstance(constructor, Function) and calls.is_worth_following(m, constructor, call):
        calls.invoke(m, constructor, call.prepend(instance))
    else:
        calls.keep_arguments(m, instance, call)


def _fill_fields(m: Machine, instance: Symbol, cls: Class, call: Call) -> None:
    declared = fields(m, cls)
    instance.cells[FIELDS_CELL] = Const(tuple(declared))
    for position, (name, (owner, node)) in enumerate(declared.items()):
        value = call.argument(position, name)
        if value is None and node.value is not None and not call.spread:
            value = field_default(m, owner, node.value, call)
        if value is not None:
            instance.cells[name] = value
            if node.annotation:
                annotate(m, value, Spelling(owner.module, node.annotation))


def field_default(m: Machine, owner: Class, node: ir.Expr, call: Call) -> Value | None:
    is_field = isinstance(node, ir.Call) and calls.last_name(node) == "field"
    settings = dict(node.keywords) if isinstance(node, ir.Call) and is_field else {"default": node}
    source = settings.get("default") or settings.get("default_factory")
    if source is None:
        return None
    with scopes.settled(m, body_frame(owner)):
        value = expressions.evaluate(m, source)
    return value if "default" in settings else calls.invoke(m, value, Call(call.site, []))


def annotate(m: Machine, value: Value, annotation: Spelling) -> None:
    """Lets a type annotation say what an unknown value is."""
    if not isinstance(value, Symbol) or value.role is not Role.UNKNOWN or value.annotation or value.cls:
        return
    names = type_names(annotation.node)
    if names and names <= tensors.TENSOR_TYPES:
        m.storage_of(value).is_tensor = True
    elif names and names <= python.SCALAR_TYPES:
        value.role = Role.SCALAR
    else:
        value.annotation = annotation


def type_names(node: ir.Node) -> set[str]:
    if isinstance(node, ir.BinOp):
        return set().union(type_names(node.first), *(type_names(part) for _, part in node.rest))
    if isinstance(node, ir.Index) and calls.last_name(node.value) in ("Optional", "Union"):
        parts = node.index.items if isinstance(node.index, ir.Display) else [node.index]
        return set().union(*map(type_names, parts))
    if isinstance(node, ir.Const):
        return set() if node.value is None else {str(node.value).rpartition(".")[2]}
    return {calls.last_name(node)}


def class_of(m: Machine, symbol: Symbol) -> Class | None:
    """The class that the symbol was made from or annotated with."""
    annotation, symbol.annotation = symbol.annotation, None
    if annotation is not None:
        names = type_names(annotation.node)
        if len(names) == 1 and (name := names.pop()).isidentifier() and name[0].isupper():
            value = scopes.load_global(m, annotation.module, name)
            if isinstance(value, Class):
                symbol.cls = value
    return symbol.cls


def bind(m: Machine, value: Value, instance: Value, cls: Class) -> Value:
    """What reading a class member through an instance, or through the class itself, gives."""
    if not isinstance(value, Function):
        return value
    decorators = calls.decorator_names(m, value)
    if "staticmethod" in decorators:
        return value
    if "classmethod" in decorators:
        return Partial(value, [cls])
    return value if isinstance(instance, Class) else Partial(value, [instance])
