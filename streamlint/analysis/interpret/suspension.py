"""Generators and coroutines. A generator's consumer runs at each `yield`, in place."""

from __future__ import annotations

from collections.abc import Callable

from streamlint.analysis.domain.frames import Frame, Site
from streamlint.analysis.domain.hazards import Fault, StateHazard
from streamlint.analysis.domain.trace import Stream
from streamlint.analysis.domain.values import NONE, Choice, Suspended, Symbol, Value
from streamlint.analysis.effects import tensor_ops
from streamlint.analysis.interpret import calls, expressions, loops
from streamlint.analysis.state.machine import Machine
from streamlint.models import python
from streamlint.source import ir


def run_generator(m: Machine, generator: Suspended, consume: Callable[[Value, Site], None], site: Site) -> None:
    if generator.has_run or not generator.function.code.is_generator:
        consume(m.unknown(), site)
        return
    generator.has_run = True
    consumer = m.frame
    frame = calls.new_frame(m, generator.function, generator.variables, generator.site)
    decorators = {name for name in calls.decorator_names(m, generator.function) if "." not in name}
    frame.suspends_safely = (
        generator.is_context or consumer.suspends_safely or bool(decorators - python.TRANSPARENT_DECORATORS)
    )

    def on_yield(value: Value, at: Site) -> None:
        inner, m.frame = m.frame, consumer
        consume(value, at)
        m.frame = inner

    frame.on_yield = on_yield
    calls.run(m, frame)


def run_to_end(m: Machine, value: Value, site: Site) -> Value:
    """Runs a coroutine, or a generator that nobody in view consumes."""
    if isinstance(value, Choice):
        return m.each(value, lambda option: run_to_end(m, option, site))
    if not isinstance(value, Suspended) or value.has_run:
        return value
    if value.function.code.is_generator:
        run_generator(m, value, lambda *_: None, site)
        return m.unknown()
    value.has_run = True
    return calls.run(m, calls.new_frame(m, value.function, value.variables, value.site))


def enter_detached(m: Machine, generator: Suspended, site: Site) -> tuple[Value, Callable[[], None]]:
    """Enters a generator context outside a `with`: it runs whole, and what follows its `yield` is held back."""
    before, outer = dict(m.streams.current), m.streams.block
    inside, block, cut = before, outer, len(m.trace.events)
    yielded: Value = NONE

    def at_yield(value: Value, _: Site) -> None:
        nonlocal inside, block, cut, yielded
        inside, block, cut, yielded = dict(m.streams.current), m.streams.block, len(m.trace.events), value

    generator.is_context = True
    run_generator(m, generator, at_yield, site)
    held_back = m.trace.events[cut:]
    del m.trace.events[cut:]
    m.streams.current, m.streams.block = inside, block

    def leave() -> None:
        m.streams.current, m.streams.block = before, outer
        for event in held_back:
            event.index, event.entry_call = m.tick(), m.entry_call
            m.emit(event)

    return yielded, leave


def run_yield(m: Machine, node: ir.Yield) -> Value:
    frame, site = m.frame, m.site(node)
    value = NONE if node.value is None else expressions.evaluate(m, node.value)
    # A lone bare `yield` is a context manager or fixture whose decorator is applied elsewhere.
    if not frame.suspends_safely and (node.value is not None or frame.loops):
        _check_not_switched(m, frame, site, Fault.YIELD_WHILE_SWITCHED)

    def hand_over(element: Value, _: Site | None = None) -> None:
        for _guard, symbol in tensor_ops.operands_in(m, [element]):
            if symbol.storage is not None and not frame.suspends_safely:
                node = symbol.spelling.node if symbol.spelling and symbol.spelling.module is site.module else site.node
                symbol.storage.handover = (
                    site._replace(node=node) if site.node.start <= node.start < site.node.end else site
                )
        if frame.on_yield is not None and m.live:
            frame.on_yield(element, site)

    if not node.delegates:
        hand_over(value)
    elif isinstance(source := loops.iterator_of(m, value, site), Suspended):
        run_generator(m, source, hand_over, site)
    else:
        for _, element in loops.elements(m, value, 2, site).entries:
            hand_over(element)
    return m.unknown()


def run_await(m: Machine, node: ir.Await) -> Value:
    site = m.site(node)
    value = expressions.evaluate(m, node.value)
    if not isinstance(value, Suspended) and m.streams.block is not None:
        owner = site.seen_from(m.streams.block.site)
        opener = m.streams.block.site.seen_from(site)
        is_async = owner is not None and owner.frame.function is not None and owner.frame.function.code.is_async
        if owner and opener and is_async and isinstance(opener.statement, ir.With):
            _check_not_switched(m, owner.frame, owner, Fault.AWAIT_WHILE_SWITCHED)
    return run_to_end(m, value, site)


def _check_not_switched(m: Machine, frame: Frame, site: Site, fault: Fault) -> None:
    opener = m.streams.block.site.seen_from(site) if m.streams.block else None
    if opener is None or opener.frame is not frame or m.muted:
        return
    on_entry: set[Stream | None] = {
        stream_value.stream
        for _, stream_value in m.options(frame.stream_on_entry or NONE)
        if isinstance(stream_value, Symbol)
    }
    for _, stream in m.current_streams():
        if stream.is_side and not stream.is_guess and stream not in on_entry:
            hazard = StateHazard(fault, site, m.entry_call, opener, stream)
            if not _is_bare_yield(site):
                # A block is reported once, and best where the consumer is given something to work on.
                m.state_hazards[:] = [
                    known for known in m.state_hazards if known.cause != hazard.cause or not _is_bare_yield(known.site)
                ]
            m.state_hazards.append(hazard)
            return


def _is_bare_yield(site: Site) -> bool:
    return isinstance(site.node, ir.Yield) and site.node.value is None
