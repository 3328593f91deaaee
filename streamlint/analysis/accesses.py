"""Writes reads and writes of memory into the trace."""

from __future__ import annotations

from streamlint.analysis import lifetimes
from streamlint.analysis.frames import Site
from streamlint.analysis.logic import Guard
from streamlint.analysis.machine import Machine
from streamlint.analysis.trace import HOST, Access, Lane, Via
from streamlint.analysis.values import Symbol


def on_stream(
    m: Machine, guard: Guard, tensor: Symbol, site: Site, *, writes: bool = False, via: Via = Via.OPERATION
) -> None:
    """An access by work launched on the current stream."""
    for paths, lane in m.current_lanes():
        on_lane(m, lane, m.logic.both(guard, paths), tensor, site, writes=writes, via=via)


def on_lane(
    m: Machine,
    lane: Lane,
    guard: Guard,
    tensor: Symbol,
    site: Site,
    *,
    writes: bool = False,
    via: Via = Via.OPERATION,
    library: str = "",
) -> None:
    if not guard or m.muted:
        return
    storage = m.storage_of(tensor)
    storage.is_written |= writes
    access = Access(
        m.tick(), guard, site, m.turn, lane, storage, tensor.region, writes, via, m.block, tensor.spelling, library
    )
    m.emit(access)
    if lane is not HOST:
        if lane is not m.entry or via is Via.TRANSFER:
            m.notable_events += via in (Via.TRANSFER, Via.COLLECTIVE)
            m.side_accesses += 1
            m.unjoined.add(lane)
        lifetimes.watch(m, access)


def note_launch(m: Machine) -> None:
    """Work that touches nothing in view still makes its stream worth watching."""
    for _, lane in m.current_lanes():
        if lane is not m.entry:
            m.unjoined.add(lane)
