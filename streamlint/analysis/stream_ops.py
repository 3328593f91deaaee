"""Streams and events: creating them, and the waits between them."""

from __future__ import annotations

from collections.abc import Hashable

from streamlint.analysis import attributes, conditions, contents, devices, lifetimes
from streamlint.analysis.frames import Site
from streamlint.analysis.logic import Guard
from streamlint.analysis.machine import Machine
from streamlint.analysis.trace import ANY, HOST, PAST, Birth, EmptyWait, Lane, LaneKind, Lanes, Place, Protect
from streamlint.analysis.values import NONE, Call, Role, Symbol, Value
from streamlint.models import streams

RECORDED_OUT_OF_VIEW = "recorded out of view"
ANY_ITEM = ("[]", "*")
ROOTS_IN_VIEW = ("self", "parameter")
_MARK_CELL = ("mark",)


def new_lane(m: Machine, kind: LaneKind, device: int, path: tuple[Hashable, ...] = ()) -> Lane:
    lane = Lane(kind, path=path, device=device)
    m.trace.lanes.append(lane)
    return lane


def lane_of(m: Machine, stream: Symbol, *, is_guess: bool = False) -> Lane:
    """An unknown value that is used as a stream becomes one."""
    if stream.lane is None:
        path = tuple(ANY_ITEM if _is_unknown_item(step) else step for step in stream.path)
        if path not in m.symbolic_lanes:
            m.symbolic_lanes[path] = new_lane(m, LaneKind.SYMBOLIC, m.devices - 1, path)
            m.symbolic_lanes[path].is_guess = True
            m.symbolic_lanes[path].is_optional = stream.default is NONE and path[:1] == ("parameter",)
        stream.lane = m.symbolic_lanes[path]
        stream.role = Role.STREAM
    lane = stream.lane
    lane.is_guess &= is_guess
    if not lane.name and lane.is_side and stream.spelling:
        lane.name = stream.spelling.text
    return lane


def _is_item(step: Hashable) -> bool:
    return isinstance(step, tuple) and step[0] == attributes.ITEM


def _is_unknown_item(step: Hashable) -> bool:
    return _is_item(step) and isinstance(step[1], tuple)  # type: ignore[index]


def lanes_of(m: Machine, stream: Value | None) -> Lanes:
    """The streams that an argument may be. None means the current one."""
    lanes: Lanes = []
    for option in m.on_paths(m.options(stream or NONE)):
        if option is NONE:
            lanes += m.current_lanes()
        else:
            lanes.append((m.live, lane_of(m, option if isinstance(option, Symbol) else m.unknown())))
    return lanes


def _connect(m: Machine, sources: Lanes, targets: Lanes, site: Site) -> None:
    for source_paths, source in sources:
        for target_paths, target in targets:
            m.order(source, target, site, m.logic.both(source_paths, target_paths), doubt=source in (ANY, PAST))
            lifetimes.note_wait(m, source, target, m.logic.both(source_paths, target_paths))


def call_new_stream(m: Machine, name: str, call: Call) -> Value:
    m.notable_events += 1
    return m.stream_of(new_lane(m, LaneKind.CREATED, devices.index_of(m, call.argument(0, "device"))))


def call_external_stream(m: Machine, name: str, call: Call) -> Value:
    handle = call.argument(0, "stream_ptr", "ptr")
    lanes = lanes_of(m, handle if isinstance(handle, Symbol) and handle.role is not Role.SCALAR else m.unknown())
    return m.choose([(guard, m.stream_of(lane)) for guard, lane in lanes])


def call_current_stream(m: Machine, name: str, call: Call) -> Value:
    return m.narrow(m.state[devices.index_of(m, call.argument(0, "device"))])


def call_default_stream(m: Machine, name: str, call: Call) -> Value:
    return m.stream_of(m.default)


def call_new_event(m: Machine, name: str, call: Call) -> Symbol:
    event = m.unknown(Role.EVENT, exists=True)
    event.marks, event.detail = [], m.turn
    return event


def call_wait_stream(m: Machine, name: str, call: Call) -> Value:
    _connect(m, lanes_of(m, call.argument(1, "stream")), lanes_of(m, call.argument(0)), call.site)
    return NONE


def record(m: Machine, event: Value, lanes: Lanes, site: Site) -> None:
    for option in m.on_paths(m.options(event)):
        if isinstance(option, Symbol):
            mark = Lane(LaneKind.MARK)
            option.marks = [] if option.marks is None else option.marks
            option.role = Role.EVENT if option.role is Role.UNKNOWN else option.role
            option.marks += [m.order(lane, mark, site, m.logic.both(guard, m.live)) for guard, lane in lanes]
            m.store(option.cells, _MARK_CELL, m.stream_of(mark), option.born, NONE)


def call_record(m: Machine, name: str, call: Call) -> Value:
    record(m, call.args[0], lanes_of(m, call.argument(1, "stream")), call.site)
    return NONE


def call_record_event(m: Machine, name: str, call: Call) -> Value:
    event = call.argument(1, "event") or NONE
    event = m.choose([(g, call_new_event(m, name, call) if e is NONE else e) for g, e in m.options(event)])
    record(m, event, lanes_of(m, call.args[0]), call.site)
    return event


def marks_of(m: Machine, event: Value, site: Site) -> Lanes:
    """What waiting on an event waits for."""
    marks: Lanes = []
    for option in m.on_paths(m.options(event)):
        if not isinstance(option, Symbol) or option.detail is RECORDED_OUT_OF_VIEW:
            marks.append((m.live, PAST if option is NONE else ANY))
            continue
        for guard, mark in m.options(option.cells.get(_MARK_CELL, NONE)):
            if isinstance(mark, Symbol) and mark.lane:
                marks.append((guard, mark.lane))
                if not option.exists and option.marks and option.marks[-1].turn is not m.turn:
                    # Whoever made the event may have recorded it again since.
                    marks.append((guard, PAST))
            elif not option.exists:
                # An attribute was set before this call. An item or a result may be an event recorded during it.
                is_older = (
                    bool(option.path)
                    and option.path[0] in ROOTS_IN_VIEW
                    and not any(isinstance(s, tuple) for s in option.path)
                )
                marks.append((guard, PAST if is_older else ANY))
            elif option.detail is not m.turn and not option.marks:
                marks.append((guard, PAST))
    return marks


def _wait_for_event(m: Machine, event: Value, waiters: Lanes, site: Site) -> None:
    marks = marks_of(m, event, site)
    _connect(m, marks, waiters, site)
    if isinstance(event, Symbol) and event.exists and event.marks == []:
        for guard, lane in waiters:
            m.emit(EmptyWait(m.tick(), guard, site, m.turn, lane, event.marks))


def call_wait_event(m: Machine, name: str, call: Call) -> Value:
    _wait_for_event(m, call.argument(1, "event") or NONE, lanes_of(m, call.argument(0)), call.site)
    return NONE


def call_wait(m: Machine, name: str, call: Call) -> Value:
    """`event.wait(stream)` and `work.wait()`."""
    waited = call.args[0]
    if isinstance(waited, Symbol) and waited.role is Role.UNKNOWN and not streams.LIKE_AN_EVENT.search(waited.name):
        # It may be a signal from a thread that has synchronised.
        m.doubt_everything(call.site)
    is_work = isinstance(waited, Symbol) and waited.role is Role.WORK
    _wait_for_event(m, waited, lanes_of(m, None if is_work else call.argument(1, "stream")), call.site)
    if isinstance(waited, Symbol) and waited.role is Role.UNKNOWN:
        # A future's result.
        return attributes.part_of(m, waited, "result")
    return NONE


def _completed_by(m: Machine, waited: Symbol, site: Site) -> Lanes:
    if waited.lane or (waited.role is Role.UNKNOWN and streams.LIKE_A_STREAM.search(waited.name)):
        return lanes_of(m, waited)
    if waited.marks is not None or streams.LIKE_AN_EVENT.search(waited.name):
        return marks_of(m, waited, site)
    return [(m.live, ANY)]


def call_synchronize(m: Machine, name: str, call: Call) -> Value:
    if isinstance(waited := call.args[0], Symbol):
        _connect(m, _completed_by(m, waited, call.site), [(m.live, HOST)], call.site)
    return NONE


def call_synchronize_device(m: Machine, name: str, call: Call) -> Value:
    m.order(ANY, HOST, call.site)
    m.unjoined.clear()
    m.notable_events += 1
    return NONE


def call_query(m: Machine, name: str, call: Call) -> Value:
    is_done: Guard = m.logic.fresh()
    if isinstance(waited := call.args[0], Symbol):
        _connect(m, _completed_by(m, waited, call.site), [(m.logic.both(m.live, is_done), HOST)], call.site)
    return conditions.as_value(is_done)


def call_record_stream(m: Machine, name: str, call: Call) -> Value:
    lanes = lanes_of(m, call.argument(1, "stream") or m.unknown())
    for guard, symbol in contents.leaves(m, call.args[:1], into_objects=True):
        if symbol.role is Role.UNKNOWN:
            storage = m.storage_of(symbol)
            storage.is_tensor |= symbol is call.args[0]
            if storage.is_tensor and storage.place is Place.UNKNOWN:
                storage.place = Place.DEVICE
            if storage.container is not None and storage.origin.birth is Birth.RETURNED:
                # A call out of view may have listed the very tensors that it was given.
                for source in storage.origin.sources:
                    source.is_persistent = True
            owners = [lane for _, lane in storage.origin.lanes]
            storage.is_persistent |= all(lane not in owners for _, lane in lanes) and guard == m.live
            for paths, lane in lanes:
                m.emit(Protect(m.tick(), m.logic.both(guard, paths), call.site, m.turn, storage, lane))
    m.notable_events += 1
    return NONE
