"""Which bytes an access covers, and whether two accesses share any."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Sequence

Grid = tuple[tuple[int, int], ...]
"""(count, stride) for each dimension, in bytes, widest stride first. The last stride is 1: a run of adjacent bytes."""

MOST_STEPS = 20_000


class Part:
    """Some of a tensor's bytes, picked by indices or by a kernel. This base class does not know which."""

    def cells(self) -> tuple[Sequence[int], Grid] | None:
        """The sorted addresses where the picked cells begin, and the shape of one cell."""
        return None


SOMEWHERE = Part()
READ, WRITE, ACCUMULATE = 0, 1, 2
"""Atomic updates may run together, like reads."""

Access = tuple[int, int, int, Grid | None, Part | None]
"""The first address, the one past the last, READ or the like, the grid if there are gaps, and the part if not all.

It is a plain tuple because a training step makes thousands.
"""


@functools.lru_cache(maxsize=4096)
def layout(shape: Sequence[int], strides: Sequence[int], item_size: int) -> tuple[int, Grid | None]:
    """The distance from the first byte to past the last, and the grid if there are gaps. `strides` count items."""
    if 0 in shape:
        return 0, None
    grid = [(item_size, 1)]
    for stride, count in sorted((stride * item_size, count) for count, stride in zip(shape, strides, strict=True)):
        inner_count, inner_stride = grid[-1]
        if stride == inner_count * inner_stride:
            grid[-1] = count * inner_count, inner_stride
        elif count > 1 and stride:
            grid.append((count, stride))
    found = tuple(reversed(grid))
    return _extent(found), found if len(found) > 1 else None


def overlap(one: Access, other: Access) -> bool | None:
    """None if that cannot be told."""
    if max(one[0], other[0]) >= min(one[1], other[1]):
        return False
    search = _Search()
    try:
        if not search.meet(one[0], _grid(one), other[0], _grid(other)):
            return False
        if _contains(one, other) or _contains(other, one) or (one[4] is None and other[4] is None):
            return True
        mine, theirs = _cells(one), _cells(other)
        return None if mine is None or theirs is None else search.any_meet(*mine, *theirs)
    except _TooIntricate:
        return None


def _contains(whole: Access, inner: Access) -> bool:
    if whole[4] is not None:
        return False
    return whole[0] <= inner[0] and inner[1] <= whole[1] if whole[3] is None else whole[:4:3] == inner[:4:3]


def _grid(access: Access) -> Grid:
    return access[3] or ((access[1] - access[0], 1),)


def _cells(access: Access) -> tuple[Sequence[int], Grid] | None:
    return ([access[0]], _grid(access)) if access[4] is None else access[4].cells()


def _extent(grid: Grid) -> int:
    return sum((count - 1) * stride for count, stride in grid) + 1


class _TooIntricate(Exception):
    pass


class _Search:
    def __init__(self) -> None:
        self._steps = 0

    def any_meet(self, starts: Sequence[int], grid: Grid, other_starts: Sequence[int], other_grid: Grid) -> bool:
        reach, other_reach = _extent(grid), _extent(other_grid)
        return any(
            self.meet(start, grid, other_starts[near], other_grid)
            for start in starts
            for near in range(
                bisect.bisect_right(other_starts, start - other_reach), bisect.bisect_left(other_starts, start + reach)
            )
        )

    def meet(self, start: int, grid: Grid, other_start: int, other: Grid) -> bool:
        self._steps += 1
        if self._steps > MOST_STEPS:
            raise _TooIntricate
        if start + _extent(grid) <= other_start or other_start + _extent(other) <= start:
            return False
        if len(grid) == len(other) == 1:
            return True
        if len(grid) == 1 or (len(other) > 1 and grid[0][1] < other[0][1]):
            start, grid, other_start, other = other_start, other, start, grid
        (count, stride), inner, first = grid[0], grid[1:], 0
        if len(other) > 1 and other[0][1] == stride:  # Only the distance between two rows matters.
            first, other = 1 - other[0][0], other[1:]
        lowest = max(first, (other_start - start - _extent(inner)) // stride + 1)
        highest = min(count - 1, (other_start + _extent(other) - 1 - start) // stride)
        return any(self.meet(start + row * stride, inner, other_start, other) for row in range(lowest, highest + 1))
