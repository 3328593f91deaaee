"""Entry points: the module's body, and the functions and classes that nothing in view calls."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from streamlint.analysis import attributes, callbacks, calls, classes, scopes, statements
from streamlint.analysis.caller import Caller
from streamlint.analysis.frames import Spelling
from streamlint.analysis.machine import Machine
from streamlint.analysis.program import is_short
from streamlint.analysis.relevance import Relevance
from streamlint.analysis.trace import HOST, Access, Via
from streamlint.analysis.values import Call, Class, Function, Partial, Role, Symbol, Value
from streamlint.models import python, training
from streamlint.source import ir

NewCaller = Callable[[Machine], Caller]
MODULE_ENTRY = "<module>"
OWN_CALL = re.compile(r"\bself\.(\w+)\(")
_BASE_CALLER_LEVELS = 2
SMALL_CLASS = 2_000
_CHEAP_ROUND = 250
_NOT_CALLED_DIRECTLY = frozenset(
    ("__init__", "__post_init__", "__new__", "__enter__", "__exit__", "__aenter__", "__aexit__", "__repr__", "__del__")
)


@dataclass(frozen=True)
class EntryPoint:
    name: str
    node: ir.Node
    drive: Callable[[Machine], None]
    is_script: bool = False
    """True if it starts on the default stream, and nothing runs after it."""


def entry_points(relevance: Relevance, executed: set[ir.Node]) -> Iterator[EntryPoint]:
    """`executed` grows as the entry points are run, and what they reach needs no caller made up for it."""
    relevant = relevance.program.relevant
    started = set()
    if relevance.runs_module_body:
        yield EntryPoint(MODULE_ENTRY, ir.Node(0, 0), _drive_module, is_script=True)
    for node in relevance.functions:
        if node in relevant and node not in executed and not relevance.callers(node):
            started.add(node)
            is_script = node.name == python.SCRIPT_ENTRY or node.name.startswith(python.TEST_PREFIX)
            yield EntryPoint(node.name, node, partial(_drive_function, node=node, once=is_script), is_script)
    # A class that uses another drives it better than a made-up caller can.
    for cls in sorted(relevance.methods, key=lambda cls: -cls.start):
        if any(node in relevant and node not in executed for node in relevance.methods[cls]):
            yield from _class_entry_points(relevance, cls, executed)
    for node in relevance.anchors:
        if node not in executed and node not in started:
            owner = next((cls for cls, methods in relevance.methods.items() if node in methods), None)
            presumes = not relevance.may_be_forked_for(node, owner)
            caller = partial(Caller, presumes=presumes, takes_results=not relevance.may_be_joined_for(node, owner))
            if owner is None:
                yield EntryPoint(node.name, node, partial(_drive_function, node=node, new_caller=caller))
            elif relevance.is_small or node.name == "__init__":
                drive = partial(_drive_class, relevance=relevance, node=owner, methods=[node], new_caller=caller)
                yield EntryPoint(owner.name, node, drive)
            else:
                yield EntryPoint(owner.name, node, partial(_drive_method, node=node, owner=owner, new_caller=caller))


def _class_entry_points(relevance: Relevance, cls: ir.ClassDef, executed: set[ir.Node]) -> Iterator[EntryPoint]:
    methods = relevance.entry_methods(cls)
    tests = [node for node in methods if node.name.startswith(python.TEST_PREFIX) and node.name != python.TEST_PREFIX]
    for test in tests:
        if test not in executed and (relevance.is_small or test in relevance.program.relevant):
            yield EntryPoint(cls.name, test, partial(_drive_test, node=cls, test=test), is_script=True)
    if not tests:
        yield EntryPoint(cls.name, cls, partial(_drive_class, relevance=relevance, node=cls, methods=methods))


def _drive_module(m: Machine) -> None:
    module = m.program.module
    frame = m.module_frame(module)

    def run() -> None:
        m.frame = frame
        m.frames.append(frame)
        for statement in module.body.statements():
            m.step_limit = max(m.step_limit, m.steps + 100)
            m.effort_limit = max(m.effort_limit, m.logic.effort + 500)
            statements.run_block(m, [statement])
        m.frames.pop()
        m.frame = m.root

    caller = Caller(m)
    caller.turn(MODULE_ENTRY, run)
    caller.run_callbacks()
    caller.finish_workers()


def function_for(m: Machine, node: ir.FunctionDef) -> Value:
    return m.definitions.setdefault(node, Function(m.program.module, node))


def class_for(m: Machine, node: ir.ClassDef) -> Class:
    cls = m.definitions.setdefault(node, Class(m.program.module, node))
    assert isinstance(cls, Class)
    return cls


def _drive_function(m: Machine, node: ir.FunctionDef, once: bool = False, new_caller: NewCaller = Caller) -> None:
    caller = new_caller(m)
    function = function_for(m, node)
    for round_number in range(2):
        caller.turn(node.name, lambda: caller.call(function))
        caller.run_callbacks(again=round_number > 0)
        if once or not m.notable_events or caller.is_spent:
            break
    if once:
        caller.run_callbacks(again=True)
    caller.finish_workers()


def construct(caller: Caller, cls: Class) -> Symbol:
    m = caller.m
    instance = classes.new_instance(m, cls)
    instance.path = ("self",)
    m.root.variables["self"] = instance

    def run() -> None:
        constructor = classes.member(m, cls, "__init__")
        if isinstance(constructor, Function):
            calls.invoke(m, constructor, caller.arguments(Partial(constructor, [instance])).prepend(instance))
        elif classes.is_record(m, cls):
            for name, (owner, field) in classes.fields(m, cls).items():
                instance.cells[name] = value = attributes.part_of(m, instance, name)
                value.default = (
                    None if field.value is None else classes.field_default(m, owner, field.value, Call(caller.site, []))
                )
                if value.default is not None and not hasattr(value.default, "value"):
                    instance.cells[name] = value.default
                classes.annotate(m, value, Spelling(owner.module, field.annotation or field))
            if (finish := classes.member(m, cls, "__post_init__")) is not None:
                calls.invoke(m, finish, Call(caller.site, [instance]))

    presumes, caller.presumes = caller.presumes, caller.presumes and cls.module is m.program.module
    caller.turn("__init__", run, setup=True)
    caller.presumes = presumes
    return instance


def _loosen(m: Machine, relevance: Relevance, instance: Symbol, node: ir.ClassDef) -> None:
    """Forgets the first value of each attribute that code which will not run here can change."""
    own = relevance.methods[node]
    driven = [
        method for method in own if method.name != "__init__" and (relevance.is_small or method in m.program.relevant)
    ]
    set_here = set().union(*map(relevance.stored, driven))
    set_elsewhere = set().union(
        *(relevance.stored(method) for method in own if method not in driven and method.name != "__init__")
    )
    for name, value in list(instance.cells.items()):
        if isinstance(name, str) and (name in set_elsewhere or name not in set_here):
            is_flag = name in set_elsewhere or getattr(value, "value", None) is False
            instance.cells[name] = scopes.loosened(m, value, ("self", name), is_flag)


def _drive_class(
    m: Machine, relevance: Relevance, node: ir.ClassDef, methods: list[ir.FunctionDef], new_caller: NewCaller = Caller
) -> None:
    caller = new_caller(m)
    cls = class_for(m, node)
    if classes.is_autograd_function(m, cls) and any(
        method.name == training.FORWARD for method in relevance.methods[node]
    ):
        _drive_autograd_function(caller, cls)
        return
    m.trace.has_small_class = is_short(m.program.code_text(cls.module, node), SMALL_CLASS)
    instance = construct(caller, cls)
    _loosen(m, relevance, instance, node)
    downloads = any(
        isinstance(event, Access) and event.via is Via.TRANSFER and event.writes for event in m.trace.events
    )
    if not downloads and not any(classes.member(m, cls, name) for name in ("__next__", "next")):
        caller.settle()
    elif not downloads:
        m.order(m.entry, HOST, caller.site, doubt=True)
    functions = [Function(cls.module, method, cls) for method in methods if method.name not in _NOT_CALLED_DIRECTLY]
    functions = [
        known if isinstance(known := classes.member(m, cls, f.name), Function) and known.node is f.node else f
        for f in functions
    ]
    functions = _through_bases(m, cls, functions)
    functions += [function for function in _inherited_waits(m, cls) if function not in functions]
    is_optional = len(functions) > 1
    for round_number in range(3):
        steps = m.steps
        for function in functions:
            if not caller.is_spent:
                caller.turn(function.name, partial(_call_method, caller, instance, function), optional=is_optional)
        caller.run_callbacks(again=round_number > 0)
        if caller.is_spent or round_number and (m.steps - steps > _CHEAP_ROUND or not m.notable_events):
            break
    caller.finish_workers()


def _drive_method(m: Machine, node: ir.FunctionDef, owner: ir.ClassDef, new_caller: NewCaller) -> None:
    """Runs a method on an instance of which nothing is known."""
    caller, cls = new_caller(m), class_for(m, owner)
    if classes.is_autograd_function(m, cls) and node.name in (training.FORWARD, training.BACKWARD):
        return
    function = Function(cls.module, node, cls)
    instance = m.root.variables["self"] = m.unknown(Role.OBJECT)
    instance.cls, instance.path = function.owner, ("self",)
    caller.turn(function.name, partial(_call_method, caller, instance, function))
    caller.run_callbacks()


def _through_bases(m: Machine, cls: Class, functions: list[Function]) -> list[Function]:
    """A method that a base class calls is reached through that base's methods, which may do the waiting."""
    inherited = [
        (function, set(OWN_CALL.findall(function.module.source.text, function.node.start, function.node.end)))
        for function in classes.methods(m, cls).values()
        if function.owner is not cls and function.name not in _NOT_CALLED_DIRECTLY
    ]
    reached: dict[Function, None] = {}
    for function in functions:
        callers = [function]
        for _ in range(_BASE_CALLER_LEVELS):
            names = {caller.name for caller in callers}
            outer = [base for base, called in inherited if called & names and base not in callers]
            if not outer or not any(
                m.program.may_order(base.module, base.node) or base.name.startswith("_") for base in outer
            ):
                break
            callers = outer[:2]
        reached.update(dict.fromkeys(callers))
    return list(reached)


def _inherited_waits(m: Machine, cls: Class) -> list[Function]:
    """The public methods of base classes that wait, since a caller may use them to finish what this class starts."""
    return [
        function
        for name, function in classes.methods(m, cls).items()
        if function.owner is not cls
        and not name.startswith("_")
        and len(text := m.program.code_text(function.module, function.node)) < 1500
        and ("wait" in text or "synchronize" in text)
    ][:4]


def _call_method(caller: Caller, instance: Symbol, function: Function) -> None:
    assert instance.cls is not None
    if function.name in ("__iter__", "__aiter__"):
        caller.iterate(instance)
    elif function.name == "run" and python.THREAD_CLASS in classes.library_bases(caller.m, instance.cls):
        if not caller.m.workers:
            callbacks.spawn(caller.m, Partial(function, [instance]), Call(caller.site, []))
    else:
        caller.call(classes.bind(caller.m, function, instance, instance.cls))


def _drive_autograd_function(caller: Caller, cls: Class) -> None:
    m = caller.m
    forward = classes.member(m, cls, training.FORWARD) or m.unknown()
    takes_context = classes.member(m, cls, "setup_context") is None
    apply = Partial(attributes.read(m, cls, training.APPLY, caller.site), [])
    for _ in range(2):
        caller.turn(
            training.FORWARD, lambda: caller.call(apply, caller.arguments(Partial(forward, [cls] * takes_context)))
        )
        caller.run_callbacks()


def _drive_test(m: Machine, node: ir.ClassDef, test: ir.FunctionDef) -> None:
    caller = Caller(m, presumes=False)
    cls = class_for(m, node)
    instance = construct(caller, cls)

    def run() -> None:
        for name in (*(start for start, _ in python.SET_UP_AND_TEAR_DOWN[:3]), test.name):
            if (method := attributes.class_member(m, instance, name)) is not None:
                calls.invoke(m, method, caller.arguments(method))

    caller.turn(test.name, run)
