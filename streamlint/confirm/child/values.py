"""What a run produced, in a form that can be compared with another run's. Needs no torch."""

from __future__ import annotations

import math
from typing import NamedTuple


class Value(NamedTuple):
    numbers: list[float]
    """The elements; for a large tensor a sample, then the sum of all magnitudes."""
    tolerance: float = 0.0
    text: str = ""
    """For printed lines and errors, and for the shape of a tensor."""


Values = dict[str, Value]


def _first_gap(a: Value, b: Value, slack: float) -> int | None:
    if a.numbers == b.numbers:
        return None
    scale = max((abs(x) for x in a.numbers[:-1] or a.numbers if math.isfinite(x)), default=0.0)
    allowed = a.tolerance * slack
    for index, (x, y) in enumerate(zip(a.numbers, b.numbers, strict=True)):
        if not math.isclose(x, y, rel_tol=allowed, abs_tol=allowed * scale) and not (math.isnan(x) and math.isnan(y)):
            return index
    return None


def same(a: Value | None, b: Value | None, slack: float = 1.0) -> bool:
    """Equal but for rounding. A larger `slack` allows that many times more."""
    if a is None or b is None:
        return a is b
    return a.text == b.text and len(a.numbers) == len(b.numbers) and _first_gap(a, b, slack) is None


def clearly_differ(a: Value | None, b: Value | None) -> bool:
    # The gap between this and `same` keeps rounding noise near the threshold from passing for a race.
    return not same(a, b, slack=5.0)


def contrast(expected: Value, observed: Value | None) -> str:
    if observed is None:
        return "never produced"
    if expected.text != observed.text or len(expected.numbers) != len(observed.numbers):
        return f"expected {expected.text[:80]!r}, observed {observed.text[:80]!r}"
    index = _first_gap(expected, observed, 5.0) or 0

    def show(numbers: list[float]) -> str:
        shown = ", ".join(f"{number:.6g}" for number in numbers[index : index + 3])
        if len(numbers) == 1:
            return shown
        return f"[{'..., ' * (index > 0)}{shown}{', ...' * (index + 3 < len(numbers))}]"

    return f"expected {show(expected.numbers)}, observed {show(observed.numbers)}"
