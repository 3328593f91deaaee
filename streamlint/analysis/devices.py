"""Devices. When a context manager is tried across two, device 0 is the caller's and every unknown device is 1."""

from __future__ import annotations

from streamlint.analysis.logic import TRUE
from streamlint.analysis.machine import DEVICE_CELL, Machine
from streamlint.analysis.trace import Place
from streamlint.analysis.values import NONE, Call, Choice, Const, Reference, Role, Symbol, Value
from streamlint.models import streams, tensors


def index_of(m: Machine, device: Value | None) -> int:
    if m.devices == 1:
        return 0
    if isinstance(device, Choice):
        return max((index_of(m, option) for _, option in m.options(device)), default=0)
    if device is None or device is NONE:
        return m.device
    if isinstance(device, Const):
        name, _, number = str(device.value).rpartition(":")
        return min(int(number), m.devices - 1) if number.isdigit() else m.device
    if isinstance(device, Symbol) and device.role is Role.DEVICE:
        return int(device.detail)
    return m.devices - 1


def _device(m: Machine, key: int, index: int, name: Value | None) -> Symbol:
    return Symbol(key, m.standing, Role.DEVICE, exists=True, detail=index, default=name)


def current(m: Machine) -> Symbol:
    return _device(m, m.intern(("device", m.device)), m.device, Const("cuda"))


def named(m: Machine, call: Call) -> Symbol:
    name = call.argument(0, "type", "device") or NONE
    number = call.argument(1, "index")
    return _device(m, m.intern(("device", m.key_of(name))), index_of(m, number or name), name)


def device_of(m: Machine, owner: Symbol) -> Symbol:
    index = owner.lane.device if owner.lane and owner.lane.device is not None else m.devices - 1
    place = owner.storage.place if owner.storage else Place.UNKNOWN
    name = {Place.HOST: Const("cpu"), Place.DEVICE: Const("cuda")}.get(place)
    device = _device(m, m.intern((owner.key, "device")), index, name)
    device.parent, device.path = owner, (*owner.path, "device")
    return device


def select(m: Machine, device: Value | None) -> None:
    m.store(m.state, DEVICE_CELL, Const(index_of(m, device)), TRUE)


def place_of(m: Machine, device: Value) -> tuple[Place, bool]:
    """Where a `device=` argument puts a tensor, and whether that is certain rather than presumed."""
    if isinstance(device, Choice):
        places = [place_of(m, option) for _, option in m.options(device)]
        # `"cuda" if available else "cpu"`: only the first can have stream bugs.
        return next(
            (found for found in places if found[0] is Place.DEVICE), places[0] if places else (Place.UNKNOWN, False)
        )
    if isinstance(device, Const):
        is_host = device.value is None or str(device.value).partition(":")[0] in tensors.HOST_DEVICES
        return (Place.HOST if is_host else Place.DEVICE), True
    if isinstance(device, Symbol):
        if device.default is not None and device.default is not NONE:
            place, is_certain = place_of(m, device.default)
            return place, is_certain and (device.role is Role.DEVICE or place is Place.DEVICE)
        if device.storage is not None and device.storage.is_tensor:
            return device.storage.place, True
        if any(
            tensors.LIKE_HOST_DATA.search(step) or "offload" in step
            for step in device.path[-2:]
            if isinstance(step, str)
        ):
            return Place.UNKNOWN, False
    return Place.DEVICE, False


def is_dtype(value: Value) -> bool:
    if isinstance(value, Choice):
        return any(is_dtype(option) for _, option in value.options)
    if isinstance(value, Reference):
        return bool(tensors.DTYPES.match(value.dotted.rpartition(".")[2]))
    return isinstance(value, Symbol) and (value.role is Role.DTYPE or bool(tensors.LIKE_A_DTYPE.search(value.name)))


def is_device_name(value: Value) -> bool:
    return not isinstance(value, Const) or value.value in streams.DEVICE_NAMES
