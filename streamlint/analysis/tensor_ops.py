"""Tensor operations: what they read, write, allocate and wait for."""

from __future__ import annotations

from collections.abc import Hashable

from streamlint.analysis import accesses, conditions, contents, devices, lifetimes, loops, old_torch
from streamlint.analysis.frames import Site
from streamlint.analysis.logic import Guard
from streamlint.analysis.machine import Machine, is_scalar
from streamlint.analysis.regions import Interval
from streamlint.analysis.trace import HOST, Birth, Place, Storage
from streamlint.analysis.values import NONE, Call, Choice, Const, Role, Sequence, SliceValue, Symbol, Value
from streamlint.models import tensors
from streamlint.models.effects import Effect

Operands = list[tuple[Guard, Symbol]]
_COMPARISONS = frozenset(("==", "!=", "<", "<=", ">", ">="))
_MASK_OPERATORS = frozenset(("~", "&", "|", "^"))
_MAX_REGION_DEPTH = 4
_PIECES = 3
POINTER = "an address, which stands for the tensor in a launch"


def is_known_tensor(value: Value) -> bool:
    if isinstance(value, Choice):
        return any(is_known_tensor(option) for _, option in value.options)
    return isinstance(value, Symbol) and value.storage is not None and value.storage.is_tensor


def is_on_host(storage: Storage) -> bool:
    return storage.place is Place.HOST or (storage.place is Place.UNKNOWN and storage.may_be_host)


def operands_in(m: Machine, values: list[Value]) -> Operands:
    """Whatever among the values may be a tensor."""
    return [(guard, symbol) for guard, symbol in contents.leaves(m, values) if symbol.role is Role.UNKNOWN]


def mark_tensor(m: Machine, value: Value) -> None:
    for _, symbol in operands_in(m, [value]):
        m.storage_of(symbol).is_tensor = True


def new_tensor(
    m: Machine, site: Site, place: Place, sources: tuple[Storage, ...] = (), birth: Birth = Birth.COMPUTED
) -> Symbol:
    origin = m.origin(birth, site, sources)
    storage = Storage(origin, place, is_tensor=True)
    if place is not Place.HOST and not m.muted:
        m.trace.allocations.append(storage)
    return Symbol(m.fresh_key(), origin, born=m.live, exists=True, storage=storage)


def _joint_place(m: Machine, operands: Operands) -> Place:
    places = {m.storage_of(symbol).place for _, symbol in operands}
    return Place.DEVICE if Place.DEVICE in places else Place.HOST if Place.HOST in places else Place.UNKNOWN


def touch(m: Machine, operands: Operands, site: Site, place: Place, *, writes: bool = False) -> None:
    for guard, symbol in operands:
        if m.storage_of(symbol).place is Place.HOST:
            accesses.on_lane(m, HOST, guard, symbol, site, writes=writes)
        elif place is not Place.HOST:
            accesses.on_stream(m, guard, symbol, site, writes=writes)


def compute(m: Machine, values: list[Value], site: Site, place: Place | None = None) -> Symbol:
    operands = operands_in(m, values)
    place = place or _joint_place(m, operands)
    touch(m, operands, site, place)
    sources = tuple(m.storage_of(symbol) for _, symbol in operands)
    result = new_tensor(m, site, place, sources)
    m.storage_of(result).may_be_host = place is Place.UNKNOWN and any(source.may_be_host for source in sources)
    if place is not Place.HOST:
        accesses.note_launch(m)
    return result


def operator(m: Machine, op: str, values: list[Value], site: Site) -> Value:
    pointers = [value for value in values if isinstance(value, Symbol) and value.detail is POINTER]
    if pointers:
        return m.scalar() if op in _COMPARISONS or op == "%" else pointers[0]
    is_tensor = any(map(is_known_tensor, values))
    result = compute(m, values, site)
    storage = m.storage_of(result)
    storage.is_tensor = result.exists = is_tensor
    sources = storage.origin.sources
    storage.holds_mask = op in _COMPARISONS or (op in _MASK_OPERATORS and any(s.holds_mask for s in sources))
    storage.holds_indices = not storage.holds_mask and op not in _MASK_OPERATORS
    if not is_tensor:
        result.key = m.intern((op, *map(m.key_of, values)))
    return result


def call_compute(m: Machine, name: str, call: Call) -> Value:
    if call.args and name not in ("where", "max", "min", "pow"):
        mark_tensor(m, call.args[0])
    old_torch.note_random(m, name, call)
    output = next((value for key, value in call.kwargs.items() if key in tensors.OUTPUT_KEYWORDS), NONE)
    inputs = [value for value in call.everything() if value is not output]
    if output is NONE and conditions.truth(m, call.kwargs.get("inplace", NONE)) == 1 and call.args:
        output = call.args[0]
    if output is not NONE:
        mark_tensor(m, output)
        return in_place(m, output, inputs, call.site)
    result = compute(m, inputs, call.site)
    storage = m.storage_of(result)
    storage.holds_mask = name in tensors.MASK_RESULTS
    storage.holds_indices = name in tensors.INDEX_RESULTS or (
        not storage.holds_mask and any(source.holds_indices for source in storage.origin.sources[:1])
    )
    if name == "where" and len(call.args) == 1:
        m.block_host(call.site)
    return result


def call_blocking(m: Machine, name: str, call: Call) -> Value:
    result = call_compute(m, name, call)
    is_sized = name == "repeat_interleave" and ("output_size" in call.kwargs or all(map(is_scalar, call.args[1:2])))
    if not is_sized and not (isinstance(result, Symbol) and m.storage_of(result).place is Place.HOST):
        m.block_host(call.site)
    return result


def call_on_host(m: Machine, name: str, call: Call) -> Value:
    """A NumPy function."""
    output = call.kwargs.get("out") or (call.args[0] if name in ("copyto", "put") and call.args else None)
    inputs = [value for value in call.everything() if value is not output]
    touch(m, operands_in(m, inputs), call.site, Place.HOST)
    if output is not None:
        touch(m, operands_in(m, [output]), call.site, Place.HOST, writes=True)
    return output or new_tensor(m, call.site, Place.HOST)


def in_place(m: Machine, target: Value, values: list[Value], site: Site) -> Value:
    targets, operands = operands_in(m, [target]), operands_in(m, values)
    place = _joint_place(m, targets)
    place = _joint_place(m, operands) if place is Place.UNKNOWN else place
    touch(m, operands, site, place)
    touch(m, targets, site, place, writes=True)
    return target


def call_in_place(m: Machine, name: str, call: Call) -> Value:
    if not call.args:
        return m.unknown()
    mark_tensor(m, call.args[0])
    old_torch.note_random(m, name, call)
    for _, symbol in operands_in(m, call.args[:1]):
        storage = m.storage_of(symbol)
        storage.is_running_total = name == "add_" and (storage.is_running_total or not storage.is_written)
    return in_place(m, call.args[0], call.everything()[1:], call.site)


def view(m: Machine, base: Symbol, *selection: Hashable) -> Symbol:
    region = (*base.region, *selection)[:_MAX_REGION_DEPTH]
    key = m.intern((base.key, "view", selection))
    result = Symbol(key, base.origin, born=m.live, exists=True, storage=m.storage_of(base), region=region)
    result.path, result.spelling, result.library = base.path, base.spelling, base.library
    result.detail = Place.HOST if base.detail is Place.HOST else None
    return result


def each_tensor(m: Machine, value: Value | None, *selection: Hashable) -> Value:
    def of(option: Value) -> Value:
        if not isinstance(option, Symbol) or option.role is not Role.UNKNOWN:
            return m.unknown()
        m.storage_of(option).is_tensor = True
        return view(m, option, *selection)

    return m.each(value or NONE, of)


def call_view(m: Machine, name: str, call: Call) -> Value:
    if name == "requires_grad_" and call.args and isinstance(leaf := call.args[0], Symbol):
        m.leaves[m.storage_of(leaf)] = leaf
        return leaf
    result = each_tensor(m, call.argument(0, "input"))
    if tensors.METHODS.get(name) is Effect.POINTER and isinstance(result, Symbol):
        result.detail = POINTER
    return result


def call_slice(m: Machine, name: str, call: Call) -> Value:
    keys = [m.key_of(value) for value in call.everything()[1:]]
    if name == "narrow" and len(call.args) == 4 and keys[0] == 0:
        end = conditions.scalar_arithmetic(m, "+", call.args[2], call.args[3])
        return each_tensor(m, call.args[0], Interval(keys[1], m.key_of(end)))
    return each_tensor(m, call.argument(0, "input"), (name, *keys))


def call_split(m: Machine, name: str, call: Call) -> Value:
    sizes = call.argument(1)
    count = sizes.value if name == "chunk" and isinstance(sizes, Const) else None
    if isinstance(sizes, Sequence) and sizes.counted and sizes.rest is None and name != "tensor_split":
        count = len(sizes.entries)
    is_counted = isinstance(count, int) and 0 < count <= loops.MAX_COUNTED_ITERATIONS
    how = (name, *map(m.key_of, call.everything()[1:]))
    source = call.argument(0, "input", "tensor")
    pieces = [each_tensor(m, source, (how, piece)) for piece in range(count if count and is_counted else _PIECES)]
    rest = None if is_counted else each_tensor(m, source, how)
    entries = tuple((1, piece) for piece in pieces)
    kind = "tuple" if is_counted else "unknown"
    return Sequence(kind, entries, rest if isinstance(rest, Symbol) else None, m.live, is_counted)


def metadata(m: Machine, tensor: Value, name: str, *arguments: Value) -> Value:
    if name == "is_cuda" and isinstance(tensor, Symbol) and (place := m.storage_of(tensor).place) is not Place.UNKNOWN:
        return Const(place is Place.DEVICE)
    result = m.scalar(m.key_of(tensor), name, *map(m.key_of, arguments))
    result.role = Role.DTYPE if name == tensors.DTYPE else Role.SCALAR
    return result


def call_metadata(m: Machine, name: str, call: Call) -> Value:
    if name in ("numel", "element_size", "is_contiguous", "stride") and call.args:
        mark_tensor(m, call.args[0])
    return metadata(m, call.argument(0) or NONE, name, *call.args[1:])


def call_create(m: Machine, name: str, call: Call) -> Value:
    """Factories. Those like `zeros_like` read only metadata."""
    if (output := call.kwargs.get("out", NONE)) is not NONE:
        return in_place(m, output, [], call.site)
    place = Place.UNKNOWN if call.spread else Place.HOST
    if name in tensors.LIKE_CREATORS and call.args:
        mark_tensor(m, call.args[0])
        place = _joint_place(m, operands_in(m, call.args[:1]))
    if (device := call.kwargs.get(tensors.DEVICE, NONE)) is not NONE:
        place = devices.place_of(m, device)[0]
    pinned = conditions.truth(m, call.kwargs.get(tensors.PINNED, NONE))
    place = Place.HOST if pinned == 1 or (pinned and place is Place.UNKNOWN) else place
    result = new_tensor(m, call.site, place, birth=Birth.EMPTY if name in tensors.UNINITIALISED else Birth.COMPUTED)
    storage = m.storage_of(result)
    storage.pinned = pinned
    dtype = getattr(call.kwargs.get(tensors.DTYPE), "dotted", "")
    storage.holds_mask = dtype.endswith("bool")
    storage.holds_indices = name in tensors.INDEX_RESULTS or "int" in dtype or "long" in dtype
    if "requires_grad" in call.kwargs:
        m.leaves[storage] = result
    if place is not Place.HOST:
        accesses.note_launch(m)
        old_torch.note_random(m, name, call, result)
    return result


def to_python(m: Machine, values: list[Value], site: Site, *, known_tensors_only: bool = False) -> None:
    """The host reads the values, and waits for the current stream if they are on a device."""
    for guard, symbol in operands_in(m, values):
        if symbol.detail is POINTER or (known_tensors_only and not is_known_tensor(symbol)):
            continue
        place = m.storage_of(symbol).place
        touch(m, [(guard, symbol)], site, place)
        if not is_on_host(m.storage_of(symbol)):
            m.block_host(site, guard)


def call_to_python(m: Machine, name: str, call: Call) -> Value:
    if name == "item" and call.args:
        mark_tensor(m, call.args[0])
    to_python(m, call.args, call.site)
    return m.scalar()


def call_resize(m: Machine, name: str, call: Call) -> Value:
    size = call.argument(1)
    for guard, symbol in operands_in(m, call.args[:1]):
        storage = m.storage_of(symbol)
        storage.is_tensor = True
        if size is None or (isinstance(size, Const) and size.value == 0):
            lifetimes.release(m, storage, call.site, guard)
        elif name == "set_":
            replace_data(m, symbol, size)
        else:
            lifetimes.reallocate(m, storage, call.site)
    return call.argument(0) or NONE


def replace_data(m: Machine, tensor: Symbol, value: Value) -> None:
    """`tensor.data = value` lets go of the old memory."""
    replacement = next((symbol for _, symbol in operands_in(m, [value])), None)
    if replacement is not None:
        m.storage_of(replacement).is_persistent |= m.storage_of(tensor).is_persistent
        tensor.storage, tensor.region = replacement.storage, replacement.region
        m.references_dropped = True


def _selection(m: Machine, index: Value) -> Hashable:
    if isinstance(index, Sequence) and index.kind == "tuple" and index.entries:
        first, *others = (_selection(m, part) for _, part in index.entries)
        return first if first != Interval(0, None) and first is not ... else (first, *others)
    if isinstance(index, SliceValue):
        interval = Interval(m.key_of(index.lower) or 0, m.key_of(index.upper))
        return interval if index.step is NONE else (*interval, m.key_of(index.step))
    return Interval(0, None) if index is NONE else m.key_of(index)


def _index_parts(index: Value) -> list[Value]:
    return [part for _, part in index.entries] if isinstance(index, Sequence) and index.kind == "tuple" else [index]


def _index_tensors(m: Machine, index: Value, site: Site, place: Place) -> list[Value]:
    """The tensors in an index. A mask, or a list that has to be uploaded, makes the host wait."""
    found = []
    for part in _index_parts(index):
        is_list = isinstance(part, Sequence)
        candidates = [] if is_list else operands_in(m, [part])
        if is_list or any(is_known_tensor(symbol) for _, symbol in candidates):
            found.append(part)
        may_block = is_list or any(_may_block(m, symbol) for _, symbol in candidates)
        if may_block and place is not Place.HOST:
            m.block_host(site, doubt=not is_list)
    return found


def _may_block(m: Machine, index: Symbol) -> bool:
    storage = m.storage_of(index)
    if storage.place is Place.UNKNOWN and storage.may_be_host:
        return False
    if storage.holds_mask or storage.place is Place.HOST or "mask" in storage.name:
        return True
    is_named_like_indices = tensors.LIKE_INDICES.search(
        f"{storage.name} {index.spelling.text if index.spelling else ''}"
    )
    return (storage.is_tensor or index.exists) and not storage.holds_indices and not is_named_like_indices


def read_index(m: Machine, tensor: Symbol, index: Value, site: Site) -> Value:
    selected = view(m, tensor, _selection(m, index))
    parts = _index_parts(index)
    if not any(isinstance(part, Sequence) or is_known_tensor(part) for part in parts):
        _index_tensors(m, index, site, m.storage_of(tensor).place)
        return selected
    result = compute(m, [selected, *parts], site, m.storage_of(tensor).place if is_known_tensor(tensor) else None)
    _index_tensors(m, index, site, m.storage_of(result).place)
    return result


def write_index(m: Machine, tensor: Symbol, index: Value, value: Value, site: Site) -> None:
    storage = m.storage_of(tensor)
    storage.is_tensor |= is_known_tensor(value)
    selected = view(m, tensor, _selection(m, index))
    places = {storage.place, _joint_place(m, operands_in(m, [value]))}
    crosses = places == {Place.HOST, Place.DEVICE}
    if crosses:
        to_python(m, [value], site)
    in_place(m, selected, [*([] if crosses else [value]), *filter(is_known_tensor, _index_parts(index))], site)
    _index_tensors(m, index, site, storage.place)
    is_element = not any(isinstance(part, SliceValue) for part in _index_parts(index))
    if not any(is_on_host(m.storage_of(t)) for _, t in operands_in(m, [tensor, index])) and (
        crosses or (is_scalar(value) and is_element)
    ):
        m.block_host(site)
