"""Changes of the current stream, and the ways in which they fail to be undone."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from streamlint.analysis import calls, conditions, statements, stream_ops, tensor_ops
from streamlint.analysis.frames import Frame, Site
from streamlint.analysis.hazards import Fault, StateHazard
from streamlint.analysis.logic import FALSE, TRUE, Guard
from streamlint.analysis.machine import DEVICE_CELL, Machine
from streamlint.analysis.program import without_prose
from streamlint.analysis.trace import Lane, Lanes, StreamBlock, Turn
from streamlint.analysis.values import NONE, Call, Const, StreamContext, Suspended, Symbol, Value
from streamlint.models import python
from streamlint.source import ir

SETTER_RESULT = Const(None)
"""The None that a setter returns, which some code mistakes for the previous stream."""


@dataclass(slots=True, eq=False)
class Switch:
    """A call of a setter that left the stream which was current."""

    site: Site
    guard: Guard
    turn: Turn
    lane: Lane | None
    """None if a library did it."""
    previous: Lanes
    outer_block: StreamBlock | None
    cleanups: int
    is_protected: bool
    """Whether an exception undoes it too."""
    restored: Guard = FALSE
    restore: Site | None = None
    last_setter: Site | None = None


def _make_current(m: Machine, lane: Lane) -> None:
    lane.entered = True
    device = lane.device or 0
    m.store(m.state, device, m.stream_of(lane), TRUE)
    if m.devices > 1:
        m.store(m.state, DEVICE_CELL, Const(device), TRUE)


def _streams(m: Machine, stream: Value, *, is_guess: bool = False) -> Lanes:
    """The streams that a value may be, on the paths where it is not None."""
    lanes = []
    for guard, option in m.options(stream):
        if isinstance(option, Symbol) and m.logic.without(guard, conditions.is_none(m, option)):
            lanes.append((guard, stream_ops.lane_of(m, option, is_guess=is_guess)))
    return lanes


def enter(m: Machine, stream: Value, site: Site, *, is_guess: bool = False) -> Callable[[], None]:
    """Enters a stream context, and returns what leaves it."""
    state, block, before = dict(m.state), m.block, m.live
    outer = m.current_lanes()
    lanes = _streams(m, stream, is_guess=is_guess)
    for lane in m.on_paths(lanes):
        _make_current(m, lane)
    if any(lane.is_side for _, lane in lanes):
        m.block = StreamBlock(site, m.tick(), outer, block)
        m.notable_events += 1
    for _, lane in lanes:
        lane.is_optional |= lane.is_argument and any(not other.is_side for _, other in lanes)
    m.restoring_contexts += bool(lanes)
    visible, side_accesses = m.visible, m.side_accesses
    if lanes:
        m.visible = m.logic.without(visible, m.logic.both(before, conditions.is_none(m, stream)))

    def leave() -> None:
        m.restoring_contexts -= bool(lanes)
        site.frame.has_idle_block |= m.side_accesses == side_accesses
        if lanes:
            m.state.update({key: value for key, value in state.items() if not isinstance(key, tuple)})
            m.block, m.visible = block, visible

    return leave


def call_stream_context(m: Machine, name: str, call: Call) -> Value:
    return StreamContext(call.argument(0, "stream") or next(iter(call.kwargs.values()), m.unknown()), call.site)


def _open_switches(m: Machine, paths: Guard) -> list[Switch]:
    return [switch for switch in m.switches if m.logic.both(m.logic.without(switch.guard, switch.restored), paths)]


def call_set_stream(m: Machine, name: str, call: Call) -> Value:
    stream = call.argument(0, "stream", "stream_id") or next(iter(call.kwargs.values()), m.unknown())
    before, block = m.live, m.block
    if stream is SETTER_RESULT and (opened := _open_switches(m, before)) and not m.muted:
        m.state_hazards.append(StateHazard(Fault.RESTORES_NONE, call.site, m.turn, opened[-1].site, opened[-1].lane))
    for lane in m.on_paths(_streams(m, stream)):
        if not _undo_switch(m, lane, call.site) and not m.muted:
            previous = [(guard, known) for guard, known in m.current_lanes() if known is not lane]
            if previous or lane.device != m.device:
                is_protected = m.restoring_contexts > 0
                m.switches.append(Switch(call.site, m.live, m.turn, lane, previous, block, m.cleanups, is_protected))
                if lane.is_side:
                    m.block = StreamBlock(call.site, m.tick(), previous, block)
        _make_current(m, lane)
    m.notable_events += 1
    return SETTER_RESULT


def _undo_switch(m: Machine, lane: Lane, site: Site) -> bool:
    opened = _open_switches(m, m.live)
    for switch in opened:
        switch.last_setter = site
    first = next((at for at, switch in enumerate(opened) if any(lane is known for _, known in switch.previous)), None)
    if first is None:
        if lane is m.default and opened and opened[-1].site.seen_from(site) and not opened[-1].is_protected:
            m.state_hazards.append(StateHazard(Fault.RESTORES_DEFAULT, site, m.turn, opened[-1].site, opened[-1].lane))
        return False
    for switch in opened[first:]:
        switch.restored = m.logic.either(switch.restored, m.live)
        switch.restore = site
        switch.is_protected |= m.cleanups > switch.cleanups
    m.block = opened[first].outer_block
    return True


def call_raw_setter(m: Machine, name: str, call: Call) -> Value:
    # A package may use its own private functions.
    if call.site.module.name.partition(".")[0] != "torch":
        m.state_hazards.append(StateHazard(Fault.PRIVATE_SETTER, call.site, m.turn))
    return call_set_stream(m, name, call)


def call_switching_operator(m: Machine, name: str, call: Call) -> Value:
    result = tensor_ops.compute(m, call.everything(), call.site)
    is_on_host = m.storage_of(result).place.name == "HOST"
    if not is_on_host and not m.muted:
        previous = m.current_lanes()
        m.switches.append(Switch(call.site, m.live, m.turn, None, previous, m.block, 0, m.restoring_contexts > 0))
    return result


def run_handler(m: Machine, body: list[ir.Stmt]) -> None:
    """An `except` block that sets the stream is taken to undo the switches before it."""
    state, block, count = dict(m.state), m.block, len(m.switches)
    text = m.frame.module.source.text[body[0].start : body[-1].end]
    for switch in m.switches:
        switch.is_protected |= "tream" in text
    m.cleanups += 1
    statements.run_block(m, body)
    m.cleanups -= 1
    del m.switches[count:]
    if not m.live:
        m.state, m.block = state, block


def check_returns(m: Machine, frame: Frame) -> None:
    """At the end of a call: did it undo its own switches on every exit?"""
    for switch in m.switches:
        if switch.restore is None or switch.lane is None:
            continue
        start, end = switch.site.seen_from(switch.restore), switch.restore.seen_from(switch.site)
        if start is None or end is None or start.frame is not frame or not start.statement or not end.statement:
            continue
        unrestored = m.logic.without(switch.guard, switch.restored)
        for guard, site in frame.returns:
            if start.node.end < site.node.start < end.node.start and m.logic.both(guard, unrestored):
                m.state_hazards.append(StateHazard(Fault.EARLY_RETURN, start, m.turn, end, switch.lane, detail=site))
                break
        else:
            between = without_prose(frame.module.source.text[start.statement.end : end.statement.start])
            is_fixture = frame.function and calls.decorator_names(m, frame.function) & python.FIXTURE_DECORATORS
            if between.strip() and not switch.is_protected and not is_fixture:
                m.state_hazards.append(StateHazard(Fault.NO_FINALLY, start, m.turn, end, switch.lane))


def check_library_switches(m: Machine) -> None:
    for switch in m.switches:
        if switch.lane is None and not switch.restored and not switch.is_protected:
            m.state_hazards.append(StateHazard(Fault.LIBRARY_SWITCH, switch.site, switch.turn))


def check_discarded(m: Machine, value: Value, site: Site) -> None:
    """A call whose result is thrown away."""
    if isinstance(value, StreamContext):
        is_context = value.stream is not NONE and not value.is_guess and value.undo is None and value.graph is None
    else:
        is_context = (
            isinstance(value, Suspended)
            and value.is_context
            and m.program.starts_hazards(m.program.code_text(value.function.module, value.function.node))
        )
    if is_context and not m.muted:
        m.state_hazards.append(StateHazard(Fault.CONTEXT_NOT_ENTERED, site, m.turn))
