"""The effect of calls that get, switch and wait for streams."""

from __future__ import annotations

from streamlint.native import forks, tables
from streamlint.native.run import Run
from streamlint.native.state import Switch
from streamlint.native.text import Place
from streamlint.native.values import CALLERS_STREAM, Call, Event, Null, Stream, Value, is_default, made_at


def current_stream(run: Run) -> Stream:
    run.read_callers_stream |= run.state.current == CALLERS_STREAM
    return run.state.current


def default_stream(run: Run, call: Call) -> Stream:
    slot = run.slot_over(call.whole)
    # Methods may be called on the result, so a raw cudaStream_t cannot replace it.
    return Stream("default", call.whole, slot and slot._replace(stream=""))


def enter_guard(run: Run, stream: Value, place: Place | None) -> None:
    """`place` is None for a guard that only restores."""
    run.state.guards += (run.state.current,)
    if place is None or stream == CALLERS_STREAM:
        run.state.switch = None
    if place:
        _make_current(run, stream, place)


def _make_current(run: Run, stream: Value, place: Place) -> None:
    if isinstance(stream, Stream) and stream.kind == "current":
        run.state.current = stream
    else:
        run.state.current = Stream("current", place, is_default=is_default(stream), made=made_at(stream))


def set_stream(run: Run, call: Call) -> None:
    state, stream = run.state, call.arguments[0]
    _make_current(run, stream.value, call.place)
    if state.guards or run.in_other_thread:
        return
    earlier = state.switch
    if earlier is None:
        if stream.value != CALLERS_STREAM:
            stands_alone = call.statement == call.whole.first
            can_guard = stands_alone and run.frame.nesting == 1 and len(run.frames) == 1 and not call.whole.first.use
            state.switch = Switch(call.whole, stream.place, len(run.frames), can_guard, stream.variable)
    elif is_default(stream.value):
        state.switch = earlier._replace(reset_at=call.whole)
    elif stream.value == CALLERS_STREAM or _may_be_callers(run, stream.value, stream.place, earlier):
        run.restores[earlier.place] = call.whole
        state.switch, state.current = None, CALLERS_STREAM
    elif not isinstance(stream.value, Stream) or stream.value.origin is None or stream.value.kind == "given":
        # The last call of all may be a restore of a stream that was passed in; work after it shows that it is not.
        run.restores[earlier.place] = call.whole
        state.switch = Switch(call.whole, stream.place, len(run.frames), can_guard=False)


def _may_be_callers(run: Run, stream: Value, place: Place, switch: Switch) -> bool:
    is_known = isinstance(stream, Stream) and stream.origin is not None
    return run.read_callers_stream and not is_known and place.text != switch.stream.text


def throw(run: Run, place: Place) -> None:
    """An exception may leave the entry point here."""
    switch = run.state.switch
    macro = place.first.use
    if switch and len(run.frames) <= switch.depth and not (macro and tables.STATUS_CHECK.search(macro.text)):
        run.leaks.append((switch, Place(macro, macro) if macro else place, "throw"))


def call_wait(run: Run, call: Call, name: str) -> bool:
    """False if the call is none of those that order streams."""
    state, receiver = run.state, call.receiver
    operands = [receiver, *call.arguments] if receiver else call.arguments
    first, second = (*(each.value for each in operands), None, None)[:2]
    if name in tables.DEVICE_WAITS or (name == "synchronize" and "cuda" in call.scope):
        state.drained, state.in_flight = True, frozenset()
        forks.wait_on_host(run, None)
    elif name in tables.STREAM_WAITS or (name == "synchronize" and receiver):
        forks.wait_on_host(run, first)
        if is_default(first):
            state.in_flight = frozenset()
            forks.wait_for_legacy_stream(run)
        elif not (made_at(first) or isinstance(first, Event)):
            state.drained = True
    elif name == "cudaMemcpy":
        state.in_flight = frozenset()
        forks.wait_for_legacy_stream(run)
    elif name in tables.EVENT_WAITS or (name == "wait" and isinstance(first, Stream)):
        waiter, event = (second, first) if name == "block" else (first, second)
        state.knows_default |= is_default(waiter)
        forks.wait_on_stream(run, waiter, event)
    elif operands and (tables.EVENT_RECORDS.fullmatch(name) or (name == "record" and len(operands) < 3)):
        forks.record(run, operands[0], second if len(operands) > 1 else state.current if receiver else Null(call.place))
    elif tables.HOST_POLLS.fullmatch(name) or (name == "query" and isinstance(first, Stream | Event)):
        forks.wait_on_host(run, first)
        state.drained |= not (is_default(first) or made_at(first) or isinstance(first, Event))
    elif name in tables.IMPLICIT_DEVICE_WAITS:
        forks.wait_on_host(run, None)
    else:
        return False
    return True
