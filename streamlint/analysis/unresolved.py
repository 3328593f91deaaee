"""Calls whose code is out of view: they read their tensors, and may wait on any stream or event they are given."""

from __future__ import annotations

from collections.abc import Hashable

from streamlint.analysis import (
    accesses,
    callbacks,
    calls,
    classes,
    contents,
    stream_ops,
    suspension,
    tensor_ops,
)
from streamlint.analysis.machine import Machine
from streamlint.analysis.trace import ANY, HOST, Birth, Place, Skip, Storage, Via
from streamlint.analysis.values import Call, Const, Function, Role, Suspended, Symbol, Value
from streamlint.models import python, streams, tensors, training


def call(m: Machine, callee: Symbol | None, receiver: Symbol | None, name: str, given: Call) -> Value:
    is_private_to_tensor = name.startswith("_") and receiver is not None and tensor_ops.is_known_tensor(receiver)
    if name in python.INERT_METHODS or is_private_to_tensor:
        return m.scalar()
    return _run(m, callee.path if callee else (name,), receiver, name, given, may_order=False)


def call_library(m: Machine, dotted: str, given: Call) -> Value:
    return _run(m, (dotted,), None, dotted.rpartition(".")[2], given, may_order=False)


def skip(m: Machine, function: Function, given: Call) -> Value:
    """A project function that is not followed."""
    started = m.tick()
    receiver = given.args[0] if function.owner and given.args and isinstance(given.args[0], Symbol) else None
    if receiver is not None and (receiver.role is Role.OBJECT or receiver.cls):
        given = Call(given.site, given.args[1:], given.kwargs, given.spread)
    may_order = m.program.may_wait(function.module, function.node) or function.node in m.program.leads_to_wait
    result = _run(m, (function.qualified_name,), receiver, function.name, given, may_order=may_order)
    if function.enclosing is None and not result.region:
        m.emit(Skip(m.tick(), m.live, given.site, m.turn, function, started, m.current_lanes(), result.storage))
    return result


def _run(
    m: Machine, path: tuple[Hashable, ...], receiver: Symbol | None, name: str, given: Call, *, may_order: bool
) -> Symbol:
    site = given.site
    base = next(calls.symbols_in(m, given.args[:1]), None) if tensors.LIKE_A_VIEW.search(name) else None
    if base is not None and base.role is Role.UNKNOWN:
        return tensor_ops.view(m, base, (name, site.position))
    if may_order or streams.MAY_ORDER.search(name):
        m.doubt_everything(site)
    has_stream = doubt_streams_in(m, given)
    for value in given.everything():
        if isinstance(value, Suspended):
            suspension.run_to_end(m, value, site)
    callbacks.register_given(m, given)
    is_transfer = tensors.NON_BLOCKING in given.kwargs or bool(tensors.LIKE_A_TRANSFER.search(name))
    may_keep = has_stream or may_order or name[:1].isupper() or bool(python.LIKE_KEEPING.search(name))
    operands = given.everything()
    if receiver is not None and tensor_ops.is_known_tensor(receiver):
        operands.append(receiver)
    outputs = {id(value) for keyword, value in given.kwargs.items() if keyword in tensors.OUTPUT_KEYWORDS}
    sources: list[Storage] = []
    first_arguments = [symbol for _, symbol in contents.leaves(m, [*given.args, *given.spread][:1])]
    is_submodule = (
        receiver is not None
        and receiver.cls is not None
        and path[:-1] == receiver.path
        and classes.is_module(m, receiver.cls)
    )
    runs_model = m.block is not None and not is_transfer and (is_submodule or bool(training.LIKE_A_MODEL.search(name)))
    for guard, symbol in contents.leaves(m, operands):
        if symbol.role is Role.OBJECT and may_keep:
            calls.let_escape(m, symbol)
        if symbol.role is not Role.UNKNOWN:
            continue
        storage = m.storage_of(symbol)
        storage.is_persistent |= may_keep
        # What a model is called with in a stream block is, or holds, tensors.
        storage.is_tested_as_tensor |= runs_model and symbol in first_arguments
        words = f"{storage.name} {symbol.spelling.text.rpartition('.')[2] if symbol.spelling else ''}".split()
        if is_transfer and storage.place is not Place.DEVICE and not any(map(tensors.LIKE_DEVICE_DATA.search, words)):
            storage.may_be_host = True
        elif storage.place is Place.HOST:
            if symbol.detail is Place.HOST:
                accesses.on_lane(m, HOST, guard, symbol, site, via=Via.UNRESOLVED_CALL)
        elif not name[:1].isupper() and not (may_keep and not _computes(m, receiver, name)):
            is_output = id(symbol) in outputs or (
                storage.origin.birth is Birth.EMPTY and storage.origin.turn is m.turn and not storage.is_written
            )
            accesses.on_stream(m, guard, symbol, site, writes=is_output, via=Via.UNRESOLVED_CALL)
        sources.append(storage)
    if has_stream or may_order:
        doubt_streams_in(m, given)
    return _result(m, path, name, given, sources)


def _computes(m: Machine, receiver: Symbol | None, name: str) -> bool:
    """A name such as `store_kv` or `set_buffer` on a side stream launches work, though it may keep its arguments."""
    return m.block is not None and name not in ("append", "add", "put", "push", "submit", "record", "register")


def _result(m: Machine, path: tuple[Hashable, ...], name: str, given: Call, sources: list[Storage]) -> Symbol:
    constants = tuple(value.value for value in given.args if isinstance(value, Const))
    arguments = tuple(m.key_of(value) for value in given.everything())
    # The same question gets the same answer, but the same computation makes a new tensor.
    is_query = not any(source.is_tensor for source in sources)
    key = m.intern((path, arguments)) if is_query else m.fresh_key()
    is_recursive = any(frame.function and frame.function.name == name for frame in m.frames) and name != "forward"
    sources = [] if is_recursive or python.LIKE_A_LOOKUP.search(name) else sources
    origin = m.origin(Birth.RETURNED, given.site, tuple(sources))
    result = Symbol(key, origin, path=(*path, ("()", constants)), born=m.live)
    if sources and not m.muted:
        storage = m.storage_of(result)
        storage.name = ""
        storage.may_be_host = bool(tensors.LIKE_HOST_DATA.search(name)) and not tensors.LIKE_A_TRANSFER.search(name)
        storage.is_tensor = False
        m.trace.allocations.append(storage)
        accesses.note_launch(m)
    return result


def doubt_streams_in(m: Machine, given: Call) -> bool:
    """Allows for every wait that the streams and events among the arguments make possible."""
    found = False
    named = {id(value) for keyword, value in given.kwargs.items() if streams.LIKE_A_STREAM.search(keyword)}
    for guard, symbol in contents.leaves(m, given.everything(), into_objects=True):
        if symbol.role in (Role.UNKNOWN, Role.STREAM) and (
            symbol.lane or id(symbol) in named or streams.LIKE_A_STREAM.search(symbol.name)
        ):
            lane = stream_ops.lane_of(m, symbol)
            if lane.is_side:
                m.order(lane, HOST, given.site, guard, doubt=True)
            m.order(ANY, lane, given.site, guard, doubt=True)
            for paths, current in m.current_lanes():
                m.order(lane, current, given.site, m.logic.both(guard, paths), doubt=True)
            found = True
        elif symbol.marks is not None:
            for paths, lane in stream_ops.marks_of(m, symbol, given.site):
                m.order(lane, HOST, given.site, m.logic.both(guard, paths), doubt=True)
            symbol.detail = stream_ops.RECORDED_OUT_OF_VIEW
            found = True
    return found
