"""Looks for made-up arguments with which the flagged lines run, guided by how far each attempt gets."""

from __future__ import annotations

import collections
import re
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .drivers import Driver
from .guessing import Picks

PATIENCE = 250
"""Attempts without anything new, before giving up; half as many once one has succeeded."""


class Progress(NamedTuple):
    """How far an attempt got. Greater is better."""

    succeeded: bool
    """It passed the flagged lines and ended without an error."""
    ends: int
    near: int
    """Lines run in the functions that hold the flagged lines."""
    finished: bool
    lines: int
    rounds: int
    """Roughly how often the first access ran: many bugs need one round to meet the next."""
    depth: int
    """How far into the failing line's function the error came."""


class Attempt(NamedTuple):
    progress: Progress
    error: BaseException | None
    failing_line: int
    """In the driver."""
    hopeless: bool
    """No other input can avoid the error."""


class Search:
    def __init__(self, write: Callable[[Picks], Driver], attempt: Callable[[Driver], Attempt]) -> None:
        self._write, self._attempt = write, attempt
        self.best: Attempt | None = None

    def successes(self, seconds: float) -> Iterator[tuple[Driver, bool]]:
        """Drivers that got somewhere new come at once, with True; the others are spread between them."""
        alike: collections.deque[Driver] = collections.deque()
        deadline = time.monotonic() + seconds
        for number, (driver, succeeded, is_news) in enumerate(self._attempts()):
            left = deadline - time.monotonic()
            if succeeded and is_news:
                yield driver, True
            elif succeeded:
                alike.append(driver)
            if alike and number % 6 == 0:
                yield alike.popleft(), False
            if left < 0:
                break
            deadline = time.monotonic() + left  # What the caller does with a driver is not search time.
        yield from ((driver, False) for driver in alike)

    def _attempts(self) -> Iterator[tuple[Driver, bool, bool]]:
        """Each changes one choice of an earlier one that got somewhere new; half build on the best so far."""
        tried: set[str] = set()
        outcomes: set[tuple[Progress, str]] = set()
        leads: list[tuple[Progress | None, Iterator[dict[str, int]]]] = [(None, iter([{}]))]
        last_news = 0
        while leads and len(tried) - last_news <= PATIENCE // (2 if self.best and self.best.progress.succeeded else 1):
            turn = len(tried)
            lead = leads[turn // 2 % len(leads)] if turn % 2 else max(leads, key=lambda lead: lead[0] or ())
            taken = next(lead[1], None)
            if taken is None:
                leads.remove(lead)
                continue
            picks = Picks(taken)
            driver = self._write(picks)
            if driver.source in tried:
                continue
            tried.add(driver.source)
            attempt = self._attempt(driver)
            if self.best is None or attempt.progress > self.best.progress:
                self.best = attempt
                if attempt.hopeless and attempt.progress.ends:
                    return
            outcome = attempt.progress, re.sub(r"0x\w+|\d+", "", str(attempt.error))[:60]
            is_news = outcome not in outcomes
            if is_news:
                outcomes.add(outcome)
                last_news = len(tried)
                leads.append((attempt.progress, _changes(picks, driver.steps.get(attempt.failing_line))))
            yield driver, attempt.progress.succeeded, is_news


def _changes(picks: Picks, failing_step: str | None) -> Iterator[dict[str, int]]:
    """Likely options come first, and those of the failing call before the rest."""

    def cost(change: tuple[str, int]) -> float:
        key, option = change
        step = key.partition("/")[0]
        if key.endswith("!"):  # Making a call or leaving it out.
            return 0.5 if key == f"{failing_step}!" else 2.5
        if step == failing_step or failing_step is None:
            return option
        return 1.5 * option + 0.5 if step in ("new", "shape") else 2 * option + 1

    changes = [(key, n) for key, count in picks.offered.items() for n in range(count) if n != picks.taken.get(key, 0)]
    for key, option in sorted(changes, key=cost):
        # Parameters of one name, such as the key of a `put` and of a `get`, usually have to agree.
        name = key.partition("/")[2]
        yield picks.taken | {other: option for other in picks.offered if name and other.partition("/")[2] == name}
        yield picks.taken | {key: option}
