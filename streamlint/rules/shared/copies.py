"""Finds the source of a racing copy. If the destination is a host buffer, the source is what matters."""

from __future__ import annotations

from streamlint.analysis.domain.hazards import Race
from streamlint.analysis.domain.trace import Access, Edge, Place, Storage
from streamlint.source import ir


def unordered_source(race: Race) -> Access | None:
    """The read, in the copy's stream block, of the older tensor that the copy takes its data from."""
    copy, call = race.second, race.second.site.node
    may_be_download = isinstance(call, ir.Call) and "non_blocking" in dict(call.keywords)
    if not (copy.is_copy and copy.writes and may_be_download and copy.storage.place is Place.UNKNOWN and copy.block):
        return None
    earlier = [
        each for each in race.entry.trace.events if each.entry_call is copy.entry_call and each.index < copy.index
    ]
    if any(isinstance(each, Edge) and each.target is copy.stream and each.is_written for each in earlier):
        return None
    reads = [
        each
        for each in earlier
        if isinstance(each, Access) and each.block is copy.block and each.stream is copy.stream and not each.writes
    ]
    source = next((each for each in reversed(reads) if each.site is copy.site), None)
    while source is not None and source.storage.origin.block is copy.block:
        source = _last_read(reads, source.storage.origin.sources[:1], before=source.index)
    if source is None or source.storage is copy.storage or source.storage.place is Place.HOST:
        return None
    return None if any(stream is copy.stream for _, stream in source.storage.origin.streams) else source


def _last_read(reads: list[Access], among: tuple[Storage, ...], before: int) -> Access | None:
    return next((each for each in reversed(reads) if each.storage in among and each.index < before), None)
