"""Names the wait that could stand in for a device-wide `synchronize()`."""

from __future__ import annotations

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Race, Reuse
from streamlint.analysis.domain.trace import HOST, Edge, Stream, StreamKind
from streamlint.analysis.domain.values import ITEM
from streamlint.rules.shared import spelling
from streamlint.rules.shared.audit.lanes import Lanes
from streamlint.rules.shared.audit.moments import streams_of
from streamlint.source import ir


def advice(hazard: Race | Reuse, lanes: Lanes) -> list[str]:
    """Empty unless the whole device is awaited for this hand-off."""
    guard = hazard.order.guard
    if not (hazard.order.holds and isinstance(guard, Edge) and guard.is_written):
        return []
    site = lanes.shown(guard.site)
    if guard.source.kind is not StreamKind.ANY or guard.target is not HOST or not site.node.end:
        return []
    if _runs_on_several_streams(hazard):
        return []
    awaited, waiter = streams_of(hazard)
    source, target = _spelt(hazard, site, awaited), _spelt(hazard, site, waiter)
    if source and waiter is HOST:
        wait = f"`{source}.synchronize()`"
    elif source and target:
        wait = f"`{target}.wait_stream({source})`"
    else:
        wait = f"that {lanes.phrase(waiter)} waits for {lanes.phrase(awaited)}"
    return [f"{lanes.place(site)} waits for the whole device; what is known to rest on it needs only {wait}"]


def _runs_on_several_streams(hazard: Race | Reuse) -> bool:
    """A block in a loop over a pool is one hand-off, but a wait for one of its streams would not do."""
    if hazard.block is None:
        return False
    place = hazard.block.site.position, hazard.block.entry_call
    passes = (block for block in hazard.entry.trace.blocks if (block.site.position, block.entry_call) == place)
    streams = {stream for block in passes for _, stream in block.streams if stream.is_side}
    return len(streams) > 1 or any((ITEM, "*") in stream.path for stream in streams)


def _spelt(hazard: Race | Reuse, site: Site, stream: Stream) -> str | None:
    if stream.is_side:
        found = spelling.stream(hazard, site, stream)
    elif stream.kind is StreamKind.ENTRY and not _may_be_switched(hazard, site):
        found = spelling.current_stream(site, stream)
    else:
        return None
    return found.text if found else None


def _may_be_switched(hazard: Race | Reuse, site: Site) -> bool:
    """Whether `current_stream()` may mean another stream at the site than at the start."""
    for block in hazard.entry.trace.blocks:
        statements = [(outer.frame, outer.statement) for outer in block.site.outward()]
        withs = [(frame, statement) for frame, statement in statements if isinstance(statement, ir.With)]
        if not withs or any(
            inner.frame is frame and statement.start <= inner.node.start < statement.end
            for frame, statement in withs[:1]
            for inner in site.outward()
        ):
            return True
    return False
