"""Looks for made-up arguments with which the flagged lines run, guided by how far each attempt gets."""

from __future__ import annotations

import heapq
import itertools
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .drivers import Driver
from .guessing import Picks


class Progress(NamedTuple):
    """How far an attempt got. Greater is better."""

    succeeded: bool
    """It passed the flagged lines and ended without an error."""
    ends: int
    near: int
    """Lines run in the functions that hold the flagged lines."""
    finished: bool
    lines: int
    depth: int
    """How far into the failing line's function the error came."""


class Attempt(NamedTuple):
    progress: Progress
    error: BaseException | None
    failing_line: int
    """In the driver."""


class Search:
    def __init__(self, write: Callable[[Picks], Driver], attempt: Callable[[Driver], Attempt]) -> None:
        self._write, self._attempt = write, attempt
        self.best: Attempt | None = None

    def successes(self, deadline: float) -> Iterator[Driver]:
        """Best first: each attempt changes one choice of the best one that still has choices left."""
        tried: set[str] = set()
        age = itertools.count()
        queue: list[tuple[list[int], int, Iterator[dict[str, int]]]] = [([], next(age), iter([{}]))]
        while queue and not (tried and time.monotonic() > deadline):
            taken = next(queue[0][2], None)
            if taken is None:
                heapq.heappop(queue)
                continue
            picks = Picks(taken)
            driver = self._write(picks)
            if driver.source in tried:
                continue
            tried.add(driver.source)
            attempt = self._attempt(driver)
            if self.best is None or attempt.progress > self.best.progress:
                self.best = attempt
            rank = [-int(measure) for measure in attempt.progress]
            heapq.heappush(queue, (rank, next(age), _changes(picks, driver.steps.get(attempt.failing_line))))
            if attempt.progress.succeeded:
                yield driver


def _changes(picks: Picks, failing_step: str | None) -> Iterator[dict[str, int]]:
    """Likely options come first, and those of the failing call before the rest."""

    def cost(change: tuple[str, int]) -> float:
        key, option = change
        step = key.partition("/")[0]
        if key.endswith("!"):  # Leaving a call out: only after its arguments have had their chance.
            return 8.5 if key == f"{failing_step}!" else 4.5
        if step == failing_step or failing_step is None:
            return option
        return 1.5 * option + 0.5 if step in ("new", "shape") else 2 * option + 1

    changes = [(key, n) for key, count in picks.offered.items() for n in range(count) if n != picks.taken.get(key, 0)]
    for key, option in sorted(changes, key=cost):
        yield {**picks.taken, key: option}
