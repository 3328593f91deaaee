"""Notices when the last reference to a tensor goes, for the few tensors that another stream has used."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from streamlint.analysis import contents
from streamlint.analysis.frames import Frame, Site
from streamlint.analysis.logic import Guard
from streamlint.analysis.machine import Machine
from streamlint.analysis.trace import ANY, HOST, Access, Birth, Lane, LaneKind, Place, Reallocation, Release, Storage
from streamlint.analysis.values import (
    Choice,
    Class,
    Cursor,
    Function,
    Mapping,
    Method,
    Partial,
    Sequence,
    Suspended,
    Symbol,
    Value,
    Zip,
)

MAX_WATCHES = 40
MAX_SEARCH_EFFORT = 30_000


@dataclass(slots=True)
class Watch:
    paths: Guard
    """Where it was used on another stream and has not been released."""
    lanes: set[Lane]
    chain: tuple[object, ...] = ()
    """The references from a frame that last led to it, which is the first place to look."""


def watch(m: Machine, access: Access) -> None:
    storage, origin = access.storage, access.storage.origin
    if storage.is_persistent or storage.place is Place.HOST or access.lane.kind is LaneKind.COLLECTIVE:
        return
    if origin.birth is Birth.STANDING or all(lane is access.lane for _, lane in origin.lanes):
        return
    known = m.watches.get(storage)
    if known is not None:
        known.paths = m.logic.either(known.paths, access.guard)
        known.lanes.add(access.lane)
    elif len(m.watches) < MAX_WATCHES:
        m.watches[storage] = Watch(access.guard, {access.lane})
    m.references_dropped = True


def note_wait(m: Machine, source: Lane, target: Lane, guard: Guard) -> None:
    """Once its owner has waited for every use, a tensor can go at any time."""
    for storage, known in list(m.watches.items()):
        is_owner = target is HOST or all(lane is target for _, lane in storage.origin.lanes)
        if is_owner and (source is ANY or known.lanes == {source}) and not m.logic.without(known.paths, guard):
            del m.watches[storage]


def reallocate(m: Machine, storage: Storage, site: Site) -> None:
    """Resizing gives a storage a new block, from the current stream."""
    m.emit(Reallocation(m.tick(), m.live, site, m.turn, storage, m.origin(Birth.EMPTY, site)))


def end_of(frame: Frame) -> Site:
    assert frame.function is not None
    last = frame.function.code.body[-1]
    return Site(frame, last, last)


def release(m: Machine, storage: Storage, site: Site, guard: Guard, *, by_caller: bool = False) -> None:
    m.emit(Release(m.tick(), guard, site, m.turn, storage, by_caller))
    known = m.watches.get(storage)
    if known is not None:
        known.paths = m.logic.without(known.paths, guard)
        if not known.paths:
            del m.watches[storage]


def release_unreachable(m: Machine, site: Site, *, by_caller: bool = False) -> None:
    m.references_dropped = False
    if m.muted or m.search_effort > MAX_SEARCH_EFFORT:
        return
    wanted = {}
    for storage, known in list(m.watches.items()):
        if storage.is_persistent:
            del m.watches[storage]
        elif (
            (paths := m.logic.both(known.paths, m.live))
            and not m.logic.is_vague(paths)
            and not _is_still_held(m, known, paths)
        ):
            wanted[storage] = paths
    for paths in dict.fromkeys(wanted.values()):
        for storage in _unreachable(m, {storage for storage in wanted if wanted[storage] == paths}, paths):
            release(m, storage, site, paths, by_caller=by_caller)


def promised_lanes(m: Machine, result: Value) -> set[Lane]:
    """The streams that are in the result, or that recorded an event in this call which is still referred to."""
    lanes = {symbol.lane for _, symbol in contents.leaves(m, [result], into_objects=True) if symbol.lane}
    pending: list[object] = [result, m.root, *m.module_frames.values()]
    seen: set[int] = set()
    while pending and len(seen) < MAX_SEARCH_EFFORT:
        holder = pending.pop()
        if id(holder) not in seen:
            seen.add(id(holder))
            if isinstance(holder, Symbol) and holder.marks:
                lanes.update(mark.source for mark in holder.marks if mark.turn is m.turn)
            elif (
                isinstance(holder, Symbol) and holder.lane and "self" not in m.root.variables and not m.program.is_small
            ):
                # Any other module can join a global stream.
                lanes.update([holder.lane] if not holder.lane.is_argument else [])
            pending.extend(_referents(m, holder, m.live))
    return lanes


def _is_still_held(m: Machine, known: Watch, paths: Guard) -> bool:
    chain = known.chain
    if not chain or not (chain[0] in m.frames or chain[0] in m.module_frames.values() or chain[0] in m.outside_holders):
        return False
    return all(inner in _referents(m, outer, paths) for outer, inner in pairwise(chain))


def _unreachable(m: Machine, wanted: set[Storage], paths: Guard) -> list[Storage]:
    """Those of `wanted` that nothing refers to on any of `paths`."""
    missing = set(wanted)
    roots = (
        *reversed(m.frames),
        *m.module_frames.values(),
        *m.outside_holders,
        *(callback.callee for callback in m.callbacks),
    )
    reached_from: dict[object, object] = dict.fromkeys(roots)
    pending = deque[object](reached_from)
    while pending and missing:
        holder = pending.popleft()
        if isinstance(holder, Symbol) and holder.storage is not None:
            if holder.storage in missing:
                missing.remove(holder.storage)
                chain: list[object] = [holder]
                while (outer := reached_from[chain[-1]]) is not None:
                    chain.append(outer)
                m.watches[holder.storage].chain = tuple(reversed(chain))
            if holder.storage.is_persistent and holder.cells:
                _keep_parts(m, holder, paths)
        for inner in _referents(m, holder, paths):
            if inner is not None and inner not in reached_from:
                reached_from[inner] = holder
                pending.append(inner)
    m.search_effort += len(reached_from)
    return [storage for storage in m.watches if storage in missing and not _is_kept_out_of_view(storage)]


def _keep_parts(m: Machine, holder: Symbol, paths: Guard) -> None:
    for part in _referents(m, holder, paths):
        if isinstance(part, Symbol) and part.storage is not None and part.parent is not holder:
            part.storage.is_persistent = True


def _is_kept_out_of_view(storage: Storage | None) -> bool:
    while storage is not None and not storage.is_persistent:
        storage = None if storage.is_gradient else storage.container
    return storage is not None


def _referents(m: Machine, holder: object, paths: Guard) -> Iterator[object]:
    both = m.logic.may_meet
    if isinstance(holder, Symbol):
        yield from holder.cells.values()
        yield holder.contents
        if holder.origin.birth is Birth.RETURNED:
            yield holder.parent
    elif isinstance(holder, (Choice, Sequence)):
        options = holder.options if isinstance(holder, Choice) else holder.entries
        yield from (value for guard, value in options if both(guard, paths))
        if isinstance(holder, Sequence):
            yield from (holder.rest, holder.ghost)
    elif isinstance(holder, Mapping):
        yield from holder.cells.values()
        yield from holder.keys.values()
        yield holder.rest
    elif isinstance(holder, Frame):
        yield from holder.variables.values()
        yield from holder.temporaries
        yield from (value for _, value in holder.results)
    elif isinstance(holder, Function):
        yield from holder.defaults.values()
        yield from holder.cached.values()
        if holder.enclosing is not None:
            used = m.program.words(holder.module, holder.node)
            yield from (value for name, value in holder.enclosing.variables.items() if name in used)
    elif isinstance(holder, Partial):
        yield holder.callee
        yield from holder.args
        yield from holder.kwargs.values()
    elif isinstance(holder, Class):
        yield from holder.cells.values()
    elif isinstance(holder, Suspended):
        yield from holder.variables.values()
    elif isinstance(holder, Zip):
        yield from holder.parts
    elif isinstance(holder, Cursor):
        yield holder.source
    elif isinstance(holder, Method):
        yield holder.receiver
