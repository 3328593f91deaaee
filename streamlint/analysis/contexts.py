"""`with` statements, and cleanup that runs on every way out of a block."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from streamlint.analysis import (
    attributes,
    calls,
    devices,
    expressions,
    foreign_ops,
    graphs,
    statements,
    suspension,
    switches,
)
from streamlint.analysis.frames import Site
from streamlint.analysis.logic import FALSE, Guard
from streamlint.analysis.machine import DEVICE_CELL, Machine, is_scalar
from streamlint.analysis.values import (
    NONE,
    Call,
    DeviceContext,
    ExitStack,
    Role,
    StreamContext,
    Suspended,
    Symbol,
    Value,
)
from streamlint.models import streams
from streamlint.source import ir

Undo = Callable[[], object]


class Cleanup:
    """Tracks the paths that leave a block by `return`, `break` or `continue`, which its cleanup has to see too."""

    def __init__(self, m: Machine) -> None:
        self.m = m
        self.frame = m.frame
        self.entered = m.live
        self.gone = self._gone()

    def _gone(self) -> Guard:
        exits = self.frame.loops[-1:]
        return self.m.logic.any_of([self.frame.returned, *(g for loop in exits for g in (loop.broken, loop.continued))])

    def leaving(self) -> Guard:
        gone = self._gone()
        return FALSE if gone == self.gone else self.m.logic.without(gone, self.gone)

    def run(self, action: Undo) -> None:
        m = self.m
        normal = m.live
        m.live = m.logic.either(normal, self.leaving()) or self.entered
        m.cleanups += 1
        action()
        m.cleanups -= 1
        m.live = m.logic.both(m.live, normal)


def run_with(m: Machine, node: ir.With, position: int = 0) -> None:
    if position == len(node.items):
        statements.run_block(m, node.body)
        return
    expression, target = node.items[position]

    def inside(value: Value) -> None:
        if target is not None:
            statements.assign(m, target, value)
        run_with(m, node, position + 1)

    run_inside(m, expressions.evaluate(m, expression), m.site(expression), inside)


def run_inside(m: Machine, context: Value, site: Site, body: Callable[[Value], None]) -> None:
    options = m.options(context)
    generators = [option for option in options if isinstance(option[1], Suspended)]
    others = [option for option in options if option not in generators]
    if others:
        generators.append((m.logic.any_of(guard for guard, _ in others), NONE))

    def run(option: Value) -> Value:
        if isinstance(option, Suspended):
            _run_inside_generator(m, option, site, body)
        else:
            cleanup, stack, visible = Cleanup(m), ExitStack(), m.visible
            value = m.branch(others, lambda other: _push(m, stack, other, site))
            if any(isinstance(other, StreamContext) or getattr(other, "lane", None) for _, other in others):
                m.visible = m.logic.without(
                    m.visible, m.logic.any_of(guard for guard, other in others if is_scalar(other))
                )
            body(value)
            cleanup.run(lambda: _unwind(m, stack))
            m.visible = visible
        return NONE

    if m.live:
        m.branch(generators, run)


def _run_inside_generator(m: Machine, generator: Suspended, site: Site, body: Callable[[Value], None]) -> None:
    cleanup = Cleanup(m)

    def at_yield(value: Value, _: Site) -> None:
        entered = m.live
        body(value)
        m.live = m.logic.either(m.live, m.logic.both(entered, cleanup.leaving()))

    generator.is_context = True
    suspension.run_generator(m, generator, at_yield, site)
    m.live = m.logic.without(m.live, cleanup.leaving())


def _push(m: Machine, stack: ExitStack, context: Value, site: Site) -> Value:
    guard = m.live
    value, undo = enter(m, context, site)
    if undo is not None:
        stack.undo.append((guard, undo))
    return value


def _unwind(m: Machine, stack: ExitStack) -> None:
    before = m.live
    while stack.undo:
        guard, undo = stack.undo.pop()
        m.live = m.logic.both(before, guard) or guard
        undo()
    m.live = before


def enter(m: Machine, context: Value, site: Site) -> tuple[Value, Undo | None]:
    if isinstance(context, StreamContext):
        if context.graph is not None:
            return NONE, graphs.enter(m, context, site)
        return NONE, switches.enter(m, context.stream, site, is_guess=context.is_guess)
    if isinstance(context, DeviceContext):
        previous = m.state[DEVICE_CELL]
        devices.select(m, context.device)
        return NONE, lambda: m.state.update({DEVICE_CELL: previous})
    if isinstance(context, ExitStack):
        return context, lambda: _unwind(m, context)
    if isinstance(context, Suspended):
        return suspension.enter_detached(m, context, site)
    return _enter_symbol(m, context, site) if isinstance(context, Symbol) else (m.unknown(), None)


def _enter_symbol(m: Machine, context: Symbol, site: Site) -> tuple[Value, Undo | None]:
    if context.library and context.lane:
        return context, foreign_ops.make_current(m, context)
    if context.role is Role.STREAM:
        return context, switches.enter(m, context, site, is_guess=True)
    for entry, leave in (("__enter__", "__exit__"), ("__aenter__", "__aexit__")):
        if (start := attributes.class_member(m, context, entry)) is not None:
            value = suspension.run_to_end(m, calls.invoke(m, start, Call(site, [])), site)
            return value, partial(_exit_symbol, m, context, leave, site)
    name = context.name
    is_other_library = "." in name and not streams.LIKE_A_DEVICE_MODULE.search(name)
    if context.role is Role.UNKNOWN and streams.LIKE_A_STREAM.search(name) and not is_other_library:
        return context, switches.enter(m, context, site, is_guess=True)
    return attributes.part_of(m, context, "entered"), None


def _exit_symbol(m: Machine, context: Symbol, name: str, site: Site) -> None:
    failure = m.scalar()
    m.trace.two_valued.append(m.logic.atom(failure.key))
    suspension.run_to_end(m, calls.invoke_method(m, context, name, Call(site, [failure] * 3)), site)


def call_method(m: Machine, receiver: Value, name: str, call: Call) -> Value | None:
    """Contexts that are entered and left by hand."""
    if isinstance(receiver, ExitStack):
        if name in ("enter_context", "enter_async_context") and call.args:
            return m.each(call.args[0], lambda context: _push(m, receiver, context, call.site))
        if name == "callback" and call.args:
            later = Call(call.site, call.args[1:], call.kwargs)
            receiver.undo.append((m.live, lambda: calls.invoke(m, call.args[0], later)))
        elif name in ("close", "__exit__"):
            _unwind(m, receiver)
        return receiver
    if name == "__enter__":
        stack = m.entered_by_hand.setdefault(receiver, ExitStack())
        return _push(m, stack, receiver, call.site)
    if name == "__exit__":
        _unwind(m, m.entered_by_hand.pop(receiver, ExitStack()))
        return NONE
    return None
