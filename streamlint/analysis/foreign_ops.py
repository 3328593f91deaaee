"""Other GPU libraries, which launch on a current stream of their own."""

from __future__ import annotations

from collections.abc import Callable

from streamlint.analysis import accesses, conditions, stream_ops, tensor_ops
from streamlint.analysis.logic import TRUE
from streamlint.analysis.machine import Machine
from streamlint.analysis.trace import HOST, Birth, LaneKind, Lanes, Place
from streamlint.analysis.values import NONE, Call, Const, Role, Sequence, Symbol, Value
from streamlint.models import foreign, tensors

_BOUND_CELL = ("bound",)


def library_of(dotted: str) -> str:
    return foreign.LIBRARIES.get(dotted.partition(".")[0], "")


def _current(m: Machine, library: str) -> Value:
    return m.narrow(m.state.get(("library", library)) or m.stream_of(m.default))


def _tagged(m: Machine, lanes: Lanes, library: str) -> Value:
    options = [(guard, m.stream_of(lane)) for guard, lane in lanes]
    for _, stream in options:
        stream.library = library
    return m.choose(list(options))


def call_new_stream(m: Machine, dotted: str, call: Call) -> Value:
    is_null = conditions.truth(m, call.kwargs.get("null", NONE))
    # Unless made non-blocking, such a stream is ordered with the default one, which is all that a script uses.
    if is_null or (m.entry is m.default and not conditions.truth(m, call.kwargs.get(tensors.NON_BLOCKING, NONE))):
        return _tagged(m, [(TRUE, m.default)], library_of(dotted))
    lane = stream_ops.new_lane(m, LaneKind.CREATED, 0)
    lane.library, lane.entered = library_of(dotted), True
    return _tagged(m, [(TRUE, lane)], lane.library)


def call_external_stream(m: Machine, dotted: str, call: Call) -> Value:
    handle = next(iter(call.everything()), NONE)
    return _tagged(m, _lanes_of_handle(m, handle), library_of(dotted))


def _lanes_of_handle(m: Machine, handle: Value) -> Lanes:
    if isinstance(handle, Const):
        return [(m.live, m.default)]
    if all(isinstance(option, Symbol) and option.lane for _, option in m.options(handle)):
        return stream_ops.lanes_of(m, handle)
    # A handle from out of view is presumably the right one.
    return m.current_lanes()


def call_current_stream(m: Machine, dotted: str, call: Call) -> Value:
    return _tagged(m, stream_ops.lanes_of(m, _current(m, library_of(dotted))), library_of(dotted))


def make_current(m: Machine, stream: Symbol) -> Callable[[], None]:
    cell = ("library", stream.library)
    previous = _current(m, stream.library)
    m.store(m.state, cell, stream, TRUE, previous)
    return lambda: m.state.update({cell: previous})


def call_view(m: Machine, dotted: str, call: Call) -> Value:
    """An array of the other library over a tensor's memory."""
    result = tensor_ops.each_tensor(m, call.argument(0))
    for _, option in m.options(result):
        if isinstance(option, Symbol):
            option.library = library_of(dotted)
    return result


def call_ordered_view(m: Machine, dotted: str, call: Call) -> Value:
    for guard, source in m.current_lanes():
        for paths, target in stream_ops.lanes_of(m, _current(m, library_of(dotted))):
            m.order(source, target, call.site, m.logic.both(guard, paths), doubt=True)
    return call_view(m, dotted, call)


def call_new_kernel(m: Machine, dotted: str, call: Call) -> Value:
    kernel = m.unknown(Role.KERNEL, exists=True)
    kernel.library = library_of(dotted)
    return kernel


def call_launch(m: Machine, dotted: str, call: Call) -> Value:
    return launch(m, library_of(dotted), call, call.kwargs.get("stream"))


def launch(m: Machine, library: str, call: Call, stream: Value | None) -> Value:
    streams = [value for value in call.args if isinstance(value, Symbol) and value.lane]
    stream = stream or (streams[0] if streams else None)
    lanes = (
        stream_ops.lanes_of(m, _current(m, library)) if stream in (None, NONE) else _lanes_of_handle(m, stream or NONE)
    )
    outputs = {symbol for _, symbol in tensor_ops.operands_in(m, [call.kwargs.get("out", NONE)])}
    for guard, symbol in tensor_ops.operands_in(m, call.everything()):
        storage = m.storage_of(symbol)
        if storage.is_tensor and storage.place is not Place.HOST:
            writes = symbol in outputs or (storage.origin.birth is Birth.EMPTY and not storage.is_written)
            for paths, lane in lanes:
                accesses.on_lane(m, lane, m.logic.both(guard, paths), symbol, call.site, writes=writes, library=library)
    return m.unknown()


def call_engine_method(m: Machine, context: Symbol, name: str, call: Call) -> Value:
    bound = context.cells.get(_BOUND_CELL)
    earlier = bound.entries if isinstance(bound, Sequence) else ()
    if name in foreign.ENGINE_BINDS:
        context.cells[_BOUND_CELL] = Sequence("list", (*earlier, *((m.live, value) for value in call.args)))
        return NONE
    context.cells.pop(_BOUND_CELL, None)
    is_blocking = name in foreign.ENGINE_BLOCKING_LAUNCHES
    stream = Const(0) if is_blocking else call.kwargs.get("stream_handle") or next(reversed(call.args), m.unknown())
    launch(m, foreign.ENGINE_LIBRARY, Call(call.site, [Sequence("list", earlier), *call.everything()]), stream)
    if is_blocking:
        m.order(m.default, HOST, call.site)
    return m.scalar()
