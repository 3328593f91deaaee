"""A fault that a process reported, placed in the user's source."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from streamlint.sanitize.sources import Frame, Sources, Spot

Line = tuple[str, int]
"""A real path and a line."""


@dataclass(frozen=True)
class Place:
    spot: Spot
    line: Line
    callers: tuple[Spot, ...]
    """The user's calls that lead here, innermost first."""
    lines: frozenset[Line]
    """Every line on the stack."""
    within: Spot | None
    """Where it happened, if that is deeper, in a file that is not the user's."""


@dataclass(frozen=True)
class End:
    place: Place
    stream: str
    writes: bool
    source: str


@dataclass(frozen=True)
class Observation:
    """See `child.model.faults.Fault`."""

    code: str
    first: End
    second: End | None
    context: dict[str, Place]
    variant: str
    needs_prediction: bool
    unsure: str
    test: str
    rank: str

    @property
    def family(self) -> str:
        return family(self.code)

    @property
    def key(self) -> object:
        """One pair of lines gives one report, whichever came first and however often."""
        other = self.context.get("released") or (self.second and self.second.place)
        if self.family == "state" or not other:
            return self.code, self.first.place.line
        return self.family, frozenset([self.first.place.line, other.line])


def family(code: str) -> str:
    """Rules of one family can describe the same fault."""
    if code in ("STL101", "STL102", "STL103", "STL104"):
        return "state"
    if code == "STL403" or (code.startswith("STL2") and code != "STL208"):
        return "race"
    return "reuse" if code.startswith("STL3") else code


def locate_all(records: Iterable[dict[str, Any]], sources: Sources) -> list[Observation]:
    found = []
    for record in records:
        ends = [
            End(place, end["stream"], end["writes"], end["source"])
            for end in record["ends"]
            if (place := _place(end["places"], sources))
        ]
        if ends:
            # One end may be in a thread that runs no Python.
            second = ends[-1] if len(record["ends"]) > 1 else None
            context = {name: place for name, stack in record["context"].items() if (place := _place(stack, sources))}
            plain = {name: record[name] for name in ("code", "variant", "needs_prediction", "unsure", "rank")}
            test = record["test"] or _unittest_name(record["ends"][-1]["places"])
            found.append(Observation(first=ends[0], second=second, context=context, test=test, **plain))
    return found


def _place(stack: list[list[Any]], sources: Sources) -> Place | None:
    frames = [Frame(*fields) for fields in stack]
    own = sources.own_frames(frames)
    if not own:
        return None
    spot, *callers = map(sources.spot, own)
    lines = frozenset((frame.path, frame.line) for frame in frames)
    deepest = sources.innermost_written(frames)
    within = sources.spot(deepest) if deepest and deepest != own[0] else None
    return Place(spot, (own[0].path, own[0].line), tuple(callers), lines, within)


def _unittest_name(stack: list[list[Any]]) -> str:
    frames = [Frame(*fields) for fields in stack]
    pairs = zip(frames, frames[1:], strict=False)
    return next((test.function for test, caller in pairs if caller.function == "_callTestMethod"), "")
