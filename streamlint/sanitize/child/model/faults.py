"""What the model reports, and under which rule."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from .clocks import COLLECTIVE, HOST, Launch, Stack, Stream


class End(NamedTuple):
    stack: Stack
    stream: Stream | None = None
    writes: bool = False
    source: str = ""


@dataclass
class Fault:
    code: str
    first: End
    second: End | None = None
    context: dict[str, Stack] = field(default_factory=dict)
    """Other places that explain it, such as "allocated" and "released"."""
    variant: str = ""
    """Which of a rule's forms it is, where there are several."""
    needs_prediction: bool = False
    """It bears out a finding of the analysis, but is no finding by itself."""
    unsure: str = ""
    """Why it may be no fault: "native" (see the context of that name) or "part"."""


Report = Callable[[Fault], None]


def race(earlier: Launch, earlier_writes: bool, later: Launch, later_writes: bool, overlaps: bool | None) -> Fault:
    fault = Fault(
        _code(earlier, earlier_writes, later),
        End(earlier.stack, earlier.stream, earlier_writes, earlier.source),
        End(later.stack, later.stream, later_writes, later.source),
        unsure="" if overlaps else "part",
    )
    for name, launch in (("first switch", earlier), ("second switch", later)):
        if launch.switch and launch.switch.stream.handle == launch.stream.handle:
            fault.context[name] = launch.switch.stack
    if later.stream.futile_wait and fault.code in ("STL201", "STL202", "STL203"):
        fault.code, fault.context["futile wait"] = "STL206", later.stream.futile_wait
    exposure = earlier.stream.exposure
    if exposure is None or exposure.tick < earlier.tick:
        # The default stream needs no handle, so a library that keeps the other one can order the two.
        exposure = None if earlier.stream.handle else later.stream.exposure
        exposure = exposure if exposure and exposure.tick == math.inf else None
    if exposure:
        fault.unsure, fault.context["native"] = "native", exposure.stack
    return fault


def _code(earlier: Launch, earlier_writes: bool, later: Launch) -> str:
    if {earlier.source, later.source} - {"", COLLECTIVE}:
        return "STL403"
    if earlier.source == COLLECTIVE:
        return "STL207"
    if later.stream is HOST:
        return "STL204" if earlier_writes else "STL205"
    if not earlier_writes:
        return "STL203"
    forked_from_producer = later.switch is not None and later.switch.previous is earlier.stream
    return "STL201" if later.stream.handle and (forked_from_producer or not earlier.stream.handle) else "STL202"
