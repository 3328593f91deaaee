"""CUDA graph capture and replay."""

from __future__ import annotations

from collections.abc import Callable

from streamlint.analysis import accesses, stream_ops, switches
from streamlint.analysis.frames import Site
from streamlint.analysis.machine import Machine
from streamlint.analysis.trace import ANY, HOST, Access, Capture, Event, LaneKind
from streamlint.analysis.values import NONE, Call, Role, StreamContext, Symbol, Value

_MAX_REPLAYED = 60


def call_new_graph(m: Machine, name: str, call: Call) -> Value:
    return m.unknown(Role.GRAPH, exists=True)


def call_graph_context(m: Machine, name: str, call: Call) -> Value:
    stream = call.argument(2, "stream") or NONE
    own = m.stream_of(stream_ops.new_lane(m, LaneKind.CREATED, m.device))
    streams = m.choose([(guard, own if option is NONE else option) for guard, option in m.options(stream)])
    if isinstance(streams, Symbol):
        streams.exists = True
    return StreamContext(streams, call.site, graph=call.argument(0, "cuda_graph") or m.unknown())


def enter(m: Machine, context: StreamContext, site: Site) -> Callable[[], None]:
    graph = context.graph or NONE
    # Entering the context synchronises the device.
    m.order(ANY, HOST, site)
    leave_stream = switches.enter(m, context.stream, site)
    call_capture_begin(m, "", Call(site, [graph]))

    def leave() -> None:
        call_capture_end(m, "", Call(site, [graph]))
        leave_stream()

    return leave


def call_capture_begin(m: Machine, name: str, call: Call) -> Value:
    # Captured work does not run now, so it cannot race with what came before.
    m.doubt_everything(call.site)
    if not m.muted:
        m.trace.captures.append(Capture(Event(m.tick(), m.live, call.site, m.turn), m.current_lanes()))
    return NONE


def call_capture_end(m: Machine, name: str, call: Call) -> Value:
    capture = next((capture for capture in reversed(m.trace.captures) if capture.end is None), None)
    if capture is not None:
        capture.end = Event(m.tick(), m.live, call.site, m.turn)
        captured = [
            e for e in m.trace.events if isinstance(e, Access) and e.index > capture.start.index and e.lane is not HOST
        ]
        for access in captured:
            access.storage.is_persistent |= access.storage.origin.index > capture.start.index
        for _, graph in m.options(call.args[0]):
            if isinstance(graph, Symbol):
                graph.detail = captured[:_MAX_REPLAYED], capture
    m.doubt_everything(call.site)
    return NONE


def call_replay(m: Machine, name: str, call: Call) -> Value:
    graph = call.args[0]
    if isinstance(graph, Symbol) and isinstance(graph.detail, tuple):
        captured, capture = graph.detail
        touched = [(access.storage, access.region, access.writes, access.spelling) for access in captured]
        made = [s for s in m.trace.allocations if capture.start.index < s.origin.index < capture.end.index]
        for storage, region, writes, spelling in touched + [(storage, (), True, None) for storage in made[-4:]]:
            storage.is_persistent = True
            tensor = Symbol(0, storage.origin, storage=storage, region=region, spelling=spelling)
            accesses.on_stream(m, m.live, tensor, call.site, writes=writes)
    return NONE
