"""Which part of a storage a view covers. A region is the list of selections that leads to it; () is the whole."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple


class Interval(NamedTuple):
    """Bounds are ints, None for an open end, or keys of unknown values."""

    lower: Hashable
    upper: Hashable


Region = tuple[Hashable, ...]
EVERYTHING = Interval(0, None)


def overlap(a: Region, b: Region) -> bool:
    """Selections that cannot be compared count as apart: streams that write slices mostly write different ones."""
    return all(_selections_overlap(x, y) for x, y in zip(a, b, strict=False))


def _selections_overlap(a: Hashable, b: Hashable) -> bool:
    if a == b or EVERYTHING in (a, b):
        return True
    if not isinstance(a, Interval):
        a, b = b, a
    if not isinstance(a, Interval):
        return False
    if not isinstance(b, Interval):
        return isinstance(b, int) and b >= 0 and _selections_overlap(a, Interval(b, b + 1))
    if a.lower == b.lower:
        return True
    if a.upper == b.lower or b.upper == a.lower:
        return False
    if isinstance(a.lower, int) and isinstance(b.lower, int) and min(a.lower, b.lower) >= 0:
        (_, end), (start, _) = sorted((a, b), key=lambda interval: interval.lower)  # type: ignore[arg-type,return-value]
        return end is None or (isinstance(end, int) and end > start)  # type: ignore[operator]
    return False
