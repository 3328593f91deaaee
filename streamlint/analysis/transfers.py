"""Copies, and moves between the host and a device."""

from __future__ import annotations

from streamlint.analysis import accesses, conditions, devices, tensor_ops, unresolved
from streamlint.analysis.frames import Site
from streamlint.analysis.logic import FALSE, TRUE, Guard
from streamlint.analysis.machine import Machine
from streamlint.analysis.trace import HOST, Birth, Place, Via
from streamlint.analysis.values import NONE, Call, Const, Role, Sequence, Symbol, Value
from streamlint.models import streams, tensors


def _non_blocking(m: Machine, call: Call, position: int | None) -> Guard:
    flag = call.argument(position, tensors.NON_BLOCKING)
    if flag is None and call.spread:
        return FALSE
    return conditions.truth(m, flag or NONE)


def call_move(m: Machine, name: str, call: Call) -> Value:
    """`.to`, `.cuda` and `.cpu`."""
    if any(map(streams.LIKE_A_STREAM.search, call.kwargs)):
        # No method of a tensor takes a stream, so this is a batch's own.
        return unresolved.call_library(m, name, call)
    flags = [value for value in call.args[1:] if isinstance(value, Const) and isinstance(value.value, bool)]
    others = [value for value in call.args[1:] if value not in flags]
    casts = tensors.DTYPE in call.kwargs or any(map(devices.is_dtype, others))
    device = call.kwargs.get(tensors.DEVICE) or next((value for value in others if not devices.is_dtype(value)), None)
    destination: tuple[Place, bool] | None = None
    if name != "to":
        destination = Place.HOST if name == "cpu" else Place.DEVICE, True
    elif device is not None and device is not NONE:
        destination = devices.place_of(m, device)
    non_blocking = conditions.truth(m, flags[0]) if flags else _non_blocking(m, call, None)

    def move(source: Value) -> Value:
        if not isinstance(source, Symbol) or source.role is not Role.UNKNOWN:
            return m.unknown()
        if destination is None:
            m.storage_of(source).is_tensor |= casts and source.origin.birth is not Birth.STANDING
            return tensor_ops.compute(m, [source], call.site)
        return _move(m, source, destination, non_blocking, casts or "copy" in call.kwargs, call.site)

    return m.each(call.argument(0) or NONE, move)


def _move(
    m: Machine, source: Symbol, destination: tuple[Place, bool], non_blocking: Guard, copies: bool, site: Site
) -> Value:
    place, is_certain = destination
    storage = m.storage_of(source)
    if storage.place is place or (storage.place is Place.DEVICE and place is Place.UNKNOWN):
        if not is_certain:
            m.block_host(site, non_blocking ^ 1, doubt=True)
        return tensor_ops.compute(m, [source], site) if copies else tensor_ops.view(m, source)
    if place is Place.HOST:
        storage.is_tensor = True
        result = tensor_ops.new_tensor(m, site, Place.HOST)
        m.storage_of(result).pinned = non_blocking
        _download(m, source, result, non_blocking, site)
        return result
    if place is Place.UNKNOWN:
        m.block_host(site, non_blocking ^ 1, doubt=True)
        return m.unknown()
    _read_upload_source(m, source, non_blocking, site)
    result = tensor_ops.new_tensor(m, site, Place.DEVICE)
    m.storage_of(result).holds_indices = storage.holds_indices
    if not m.muted and non_blocking:
        result.origin.guard = m.logic.both(m.live, non_blocking)
    accesses.note_launch(m)
    m.block_host(site, non_blocking ^ 1, doubt=storage.place is Place.UNKNOWN)
    return result


def _download(m: Machine, source: Symbol, target: Symbol, non_blocking: Guard, site: Site) -> None:
    m.storage_of(target).is_running_total = m.storage_of(source).is_running_total
    # A download into pageable memory blocks, whatever the flag says.
    in_flight = m.logic.both(non_blocking, m.storage_of(target).pinned)
    accesses.on_stream(m, m.logic.both(m.live, in_flight) or m.live, source, site)
    accesses.on_stream(m, m.logic.both(m.live, in_flight), target, site, writes=True, via=Via.TRANSFER)
    m.block_host(site, in_flight ^ 1)
    accesses.on_lane(m, HOST, m.logic.without(m.live, in_flight), target, site, writes=True)


def _read_upload_source(m: Machine, source: Symbol, non_blocking: Guard, site: Site) -> None:
    storage = m.storage_of(source)
    storage.is_uploaded = True
    if storage.place is Place.HOST:
        # Pageable memory is staged before the call returns, after the stream's earlier work.
        accesses.on_stream(
            m, m.logic.both(m.live, m.logic.both(non_blocking, storage.pinned)), source, site, via=Via.TRANSFER
        )
    elif not storage.is_written:
        storage.may_be_host = True


def call_copy(m: Machine, name: str, call: Call) -> Value:
    target, source = call.argument(0) or NONE, call.argument(1, "src", "other") or NONE
    non_blocking = _non_blocking(m, call, 2)
    tensor_ops.mark_tensor(m, target)
    tensor_ops.mark_tensor(m, source)
    targets, sources = tensor_ops.operands_in(m, [target]), tensor_ops.operands_in(m, [source])
    if isinstance(target, Sequence):
        pairs = list(zip(targets, sources, strict=False))
        # Lists that were cut short may not line up, so a download between them is not held against later code.
        non_blocking = non_blocking if target.counted else FALSE
    else:
        pairs = [(into, out_of) for into in targets for out_of in sources or [(TRUE, m.unknown())]]
    before = m.live
    for (target_paths, into), (source_paths, out_of) in pairs:
        m.live = m.logic.both(target_paths, source_paths)
        if m.live:
            _copy(m, into, out_of, non_blocking, call.site)
    m.live = before
    return target


def _copy(m: Machine, target: Symbol, source: Symbol, non_blocking: Guard, site: Site) -> None:
    into, out_of = m.storage_of(target), m.storage_of(source)
    if into.place is Place.HOST:
        is_staging = out_of.may_be_host or (out_of.place is Place.UNKNOWN and into.is_uploaded and not non_blocking)
        if out_of.place is Place.HOST or is_staging:
            tensor_ops.in_place(m, target, [source], site)
        else:
            _download(m, source, target, non_blocking, site)
        return
    is_upload = out_of.place is Place.HOST or out_of.may_be_host
    may_be_upload = out_of.place is Place.UNKNOWN and non_blocking and not into.may_be_host
    if is_upload or (may_be_upload and out_of.origin.birth in (Birth.GIVEN, Birth.STANDING) and not out_of.is_gradient):
        _read_upload_source(m, source, non_blocking, site)
    else:
        accesses.on_stream(m, m.live, source, site)
    crosses = is_upload or into.may_be_host
    accesses.on_stream(m, (crosses and m.logic.both(m.live, non_blocking)) or m.live, target, site, writes=True)
    if crosses:
        m.block_host(site, non_blocking ^ 1, doubt=out_of.place is not Place.HOST)


def call_from_host_data(m: Machine, name: str, call: Call) -> Value:
    data = call.argument(1 if name == "new_tensor" else 0, "data") or NONE
    device = call.kwargs.get(tensors.DEVICE, NONE)
    if device is NONE and name == "new_tensor":
        device = call.args[0]
    if name != "tensor" and device is NONE and isinstance(data, Symbol):
        return tensor_ops.each_tensor(m, data)
    place = Place.HOST if device is NONE else devices.place_of(m, device)[0]
    tensor_ops.to_python(m, [data], call.site, known_tensors_only=True)
    result = tensor_ops.new_tensor(m, call.site, place)
    storage = m.storage_of(result)
    storage.pinned = conditions.truth(m, call.kwargs.get(tensors.PINNED, NONE))
    storage.holds_indices = not getattr(call.kwargs.get(tensors.DTYPE), "dotted", "").endswith("bool")
    if place is not Place.HOST or call.spread:
        m.block_host(call.site)
    return result


def call_pin(m: Machine, name: str, call: Call) -> Value:
    operands = tensor_ops.operands_in(m, call.args[:1])
    if len(operands) == 1 and m.storage_of(operands[0][1]).pinned == TRUE:
        return operands[0][1]
    tensor_ops.touch(m, operands, call.site, Place.HOST)
    result = tensor_ops.new_tensor(m, call.site, Place.HOST)
    m.storage_of(result).pinned = TRUE
    m.storage_of(result).holds_indices = any(m.storage_of(symbol).holds_indices for _, symbol in operands)
    return result


def call_host_view(m: Machine, name: str, call: Call) -> Value:
    """A NumPy array and a host tensor that share memory."""

    def shared(source: Value) -> Value:
        if not isinstance(source, Symbol) or m.storage_of(source).place is not Place.HOST:
            return tensor_ops.new_tensor(m, call.site, Place.HOST)
        result = tensor_ops.view(m, source)
        # Whoever is given an array reads it on the host.
        result.detail = None if name.startswith("from") else Place.HOST
        return result

    return m.each(call.argument(0) or NONE, shared)
