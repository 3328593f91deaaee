"""Tries each class's own `record_stream` method: does it reach every tensor that the class declares?"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from streamlint.analysis import attributes, classes, entries, scopes
from streamlint.analysis.caller import Caller
from streamlint.analysis.frames import Frame, Site
from streamlint.analysis.hazards import Fault, StateHazard
from streamlint.analysis.logic import TRUE
from streamlint.analysis.machine import Machine
from streamlint.analysis.relevance import Relevance
from streamlint.analysis.trace import Protect, Skip, Storage
from streamlint.analysis.values import Class, Function, Partial, Role
from streamlint.models import python, streams, tensors
from streamlint.source import ir


def trials(relevance: Relevance) -> Iterator[entries.EntryPoint]:
    text = relevance.module.source.text
    for cls in relevance.classes:
        if text.find(f"def {streams.RECORD_STREAM}", cls.start, cls.end) >= 0:
            for node in cls.body.definitions():
                if isinstance(node, ir.FunctionDef) and node.name == streams.RECORD_STREAM:
                    yield entries.EntryPoint(cls.name, node, partial(_try, owner=cls, node=node))


def _try(m: Machine, owner: ir.ClassDef, node: ir.FunctionDef) -> None:
    cls = entries.class_for(m, owner)
    function = Function(cls.module, node, cls)
    instance = m.root.variables["self"] = m.unknown(Role.OBJECT)
    instance.cls, instance.path = cls, ("self",)
    caller = Caller(m, presumes=False)
    caller.turn(node.name, lambda: caller.call(Partial(function, [instance])))
    walks_all_fields = any(m.program.words(ran.module, ran.node) & python.REFLECTION for ran in _recorders(m, cls))
    if (
        walks_all_fields
        or not m.completed
        or m.storage_of(instance).is_persistent
        or any(isinstance(event, Skip) for event in m.trace.events)
    ):
        return
    recorded: set[Storage] = set()
    for event in m.trace.events:
        storage = event.storage if isinstance(event, Protect) else None
        while storage is not None:
            recorded.add(storage)
            storage = storage.container
    method = Site(
        Frame(cls.module, function, None, TRUE), ir.Node(node.name_start, node.name_start + len(node.name)), None
    )
    for name, declaration in _tensor_fields(m, cls):
        field = attributes.part_of(m, instance, name)
        storage = m.storage_of(field)
        if (
            field.role is Role.UNKNOWN
            and storage not in recorded
            and not storage.is_persistent
            and not storage.may_be_host
            and not _is_recorded_by_users(cls, name)
        ):
            m.state_hazards.append(StateHazard(Fault.FIELD_NOT_RECORDED, method, m.turn, declaration))
            return


def _is_recorded_by_users(cls: Class, field: str) -> bool:
    text = cls.module.source.text
    return f".{field}.{streams.RECORD_STREAM}(" in text[: cls.node.start] + text[cls.node.end :]


def _recorders(m: Machine, cls: Class) -> list[Function]:
    """The class's own method, and those of its bases."""
    found = (classes.member(m, ancestor, streams.RECORD_STREAM) for ancestor in classes.lineage(m, cls))
    return [function for function in found if isinstance(function, Function)]


def _tensor_fields(m: Machine, cls: Class) -> Iterator[tuple[str, Site]]:
    """The fields whose declared type is a tensor, or a class with a `record_stream` of its own."""
    for name, (owner, field) in classes.fields(m, cls).items():
        if field.annotation is not None and _needs_recording(m, owner, field.annotation):
            yield name, Site(classes.body_frame(owner), field.targets[0], None)
    constructor = classes.member(m, cls, "__init__")
    if not isinstance(constructor, Function) or constructor.owner is None:
        return
    declared = {parameter.name: parameter.annotation for parameter in constructor.code.parameters}
    for statement in constructor.code.body:
        if isinstance(statement, ir.Assign) and isinstance(target := statement.targets[0], ir.Attr):
            annotation = statement.annotation or declared.get(getattr(statement.value, "id", ""))
            if annotation is not None and _needs_recording(m, constructor.owner, annotation):
                yield target.name, Site(classes.body_frame(constructor.owner), target, None)


def _needs_recording(m: Machine, owner: Class, annotation: ir.Expr) -> bool:
    names = classes.type_names(annotation)
    if len(names) != 1:
        return False
    (name,) = names
    if name == tensors.DEVICE_TENSOR_TYPE:
        return True
    declared = scopes.load_global(m, owner.module, name) if name.isidentifier() else None
    recorder = classes.member(m, declared, streams.RECORD_STREAM) if isinstance(declared, Class) else None
    return isinstance(recorder, Function) and f".{streams.RECORD_STREAM}(" in m.program.code_text(
        recorder.module, recorder.node
    )
