"""The effect of calls that get, switch and wait for streams."""

from __future__ import annotations

from streamlint.native import tables
from streamlint.native.run import Run
from streamlint.native.state import Switch
from streamlint.native.text import Place
from streamlint.native.values import CALLERS_STREAM, Call, Stream, Value, is_default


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
        run.state.current = Stream("current", place, is_default=is_default(stream))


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
    """False if the call waits for nothing."""
    state = run.state
    first = call.arguments[0].value if call.arguments else None
    if name in tables.DEVICE_WAITS or (name == "synchronize" and "cuda" in call.scope):
        state.drained, state.in_flight = True, frozenset()
    elif name in tables.STREAM_WAITS or (name == "synchronize" and call.receiver):
        if is_default(call.receiver.value if call.receiver else first):
            state.in_flight = frozenset()
        else:
            state.drained = True
    elif name == "cudaMemcpy":
        state.in_flight = frozenset()
    elif name in tables.EVENT_WAITS:
        state.knows_default |= is_default(first)
    else:
        return False
    return True
