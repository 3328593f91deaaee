"""Tries each hand-written stream context, and each set-up with its tear-down: is the current stream put back?"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from streamlint.analysis import attributes, calls, contexts, entries
from streamlint.analysis.caller import Caller
from streamlint.analysis.doubt import Doubt
from streamlint.analysis.hazards import Fault, StateHazard
from streamlint.analysis.logic import Guard
from streamlint.analysis.machine import DEVICE_CELL, Machine
from streamlint.analysis.relevance import Relevance
from streamlint.analysis.switches import Switch
from streamlint.analysis.trace import LaneKind
from streamlint.analysis.values import Call, Const, Suspended, Symbol, Value
from streamlint.models import python
from streamlint.source import ir

Trial = Callable[[Caller], None]


def trials(relevance: Relevance) -> Iterator[tuple[entries.EntryPoint, bool]]:
    """Entry points that each go through one context, and whether that context should work across devices."""
    program, module = relevance.program, relevance.module
    if not any(word in module.source.text for word in ("set_stream", "setStream", *program.wrapper_names)):
        return
    scopes: list[tuple[ir.ClassDef | None, list[ir.FunctionDef]]] = [
        (None, relevance.functions),
        *relevance.methods.items(),
    ]
    for cls, functions in scopes:
        by_name = {node.name: node for node in functions}
        for node in functions:
            if node in program.relevant and "yield" in program.words(module, node):
                trial = partial(_try_generator, cls=cls, node=node)
                yield entries.EntryPoint(cls.name if cls else node.name, node, partial(_run, trial=trial)), True
        for start, end in (("__enter__", "__exit__"), ("__aenter__", "__aexit__"), *python.SET_UP_AND_TEAR_DOWN):
            if start in by_name and end in by_name and by_name[start] in program.relevant:
                is_context = start.startswith("__")
                trial = partial(_try_pair, cls=cls, start=by_name[start], end=by_name[end], is_context=is_context)
                yield (
                    entries.EntryPoint(cls.name if cls else start, by_name[start], partial(_run, trial=trial)),
                    is_context,
                )


def _run(m: Machine, trial: Trial) -> None:
    trial(Caller(m, presumes=False))


def _callables(caller: Caller, cls: ir.ClassDef | None, *nodes: ir.FunctionDef) -> tuple[Symbol | None, list[Value]]:
    m = caller.m
    if cls is None:
        return None, [entries.function_for(m, node) for node in nodes]
    instance = entries.construct(caller, entries.class_for(m, cls))
    return instance, [attributes.class_member(m, instance, node.name) or m.unknown() for node in nodes]


def _try_generator(caller: Caller, cls: ir.ClassDef | None, node: ir.FunctionDef) -> None:
    m = caller.m
    _, (callee,) = _callables(caller, cls, node)

    def run() -> None:
        generator = calls.invoke(m, callee, caller.arguments(callee))
        if isinstance(generator, Suspended):
            is_fixture = bool(calls.decorator_names(m, generator.function) & python.FIXTURE_DECORATORS)
            if generator.is_context or (is_fixture and m.devices == 1):
                _try_context(caller, generator)

    caller.turn(node.name, run)


def _try_context(caller: Caller, context: Value) -> None:
    m = caller.m
    before = dict(m.state)
    entered: list[Switch] = []
    contexts.run_inside(m, context, caller.site, lambda _: entered.extend(s for s in m.switches if not s.restored))
    _compare(m, before, entered)


def _try_pair(
    caller: Caller, cls: ir.ClassDef | None, start: ir.FunctionDef, end: ir.FunctionDef, is_context: bool
) -> None:
    m = caller.m
    instance, (set_up, tear_down) = _callables(caller, cls, start, end)

    def run() -> None:
        if is_context and instance is not None:
            _try_context(caller, instance)
            return
        before = dict(m.state)
        calls.invoke(m, set_up, caller.arguments(set_up))
        entered = [switch for switch in m.switches if not switch.restored]
        calls.invoke(m, tear_down, Call(caller.site, [], spread=[m.unknown()]))
        # Without a setter in the tear-down, the switch is meant to last or is undone by a cleanup out of view.
        _compare(m, before, [switch for switch in entered if switch.last_setter])

    caller.turn(start.name, run)


def _compare(m: Machine, before: dict[object, Value], entered: list[Switch]) -> None:
    entered = [switch for switch in entered if switch.lane is not None]
    if not entered or not m.live:
        return
    logic, doubt = m.logic, Doubt(m.logic, m.trace)
    switched_to = {switch.lane for switch in entered}

    def wrong(cell: object) -> Guard:
        """The paths on which a cell certainly differs from what it was."""
        guards = []
        for guard, now in m.options(m.state[cell]):
            was = before[cell]
            if isinstance(now, Symbol) and isinstance(was, Symbol) and now.lane and now.lane is not was.lane:
                guards += [guard] if now.lane in switched_to or now.lane.kind is LaneKind.DEFAULT else []
            elif isinstance(now, Const) and isinstance(was, Const) and now.value != was.value:
                guards.append(guard)
        return logic.any_of(guards)

    checks = (
        [(0, Fault.NOT_RESTORED)]
        if m.devices == 1
        else [(1, Fault.OTHER_DEVICE_NOT_RESTORED), (DEVICE_CELL, Fault.DEVICE_LEFT_SWITCHED)]
    )
    switch = entered[-1] if m.devices > 1 else entered[0]
    paths = logic.both(m.live, switch.guard)
    for cell, fault in checks:
        if doubt.is_unordered(paths, wrong(cell) ^ 1):
            setter = switch.last_setter if fault is Fault.NOT_RESTORED else None
            other = switch.site if setter else switch.last_setter
            m.state_hazards.append(StateHazard(fault, setter or switch.site, m.turn, other, switch.lane))
            return
