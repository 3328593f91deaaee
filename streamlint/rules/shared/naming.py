"""Finds how the author would write a stream, event or tensor at some place in the code."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from streamlint.analysis.domain.frames import Frame, Site
from streamlint.analysis.domain.values import ITEM, NONE, Choice, Mapping, Sequence, Symbol, Value

_MAX_STEPS = 3
_MAX_VISITS = 3000


class Expression(NamedTuple):
    text: str
    may_be_none: bool


def spell(site: Site, is_wanted: Callable[[Symbol], bool], module_frame: Frame | None) -> Expression | None:
    """The shortest expression that gives a wanted value just before the statement at `site`."""
    pending = deque((name, value, 0) for name, value in _variables(site, module_frame))
    for _ in range(_MAX_VISITS):
        if not pending:
            break
        text, value, steps = pending.popleft()
        options = [option for _, option in value.options] if isinstance(value, Choice) else [value]
        if any(isinstance(option, Symbol) and is_wanted(option) for option in options):
            return Expression(text, NONE in options)
        if steps < _MAX_STEPS:
            pending += ((text + suffix, part, steps + 1) for option in options for suffix, part in _parts(option))
    return None


def _variables(site: Site, module_frame: Frame | None) -> Iterator[tuple[str, Value]]:
    position = site.statement.start if site.statement else site.node.start
    frame: Frame | None = site.frame
    while frame is not None:
        for name, value in frame.variables.items():
            is_parameter = frame.function is not None and any(p.name == name for p in frame.function.code.parameters)
            if isinstance(name, str) and (
                frame is not site.frame or is_parameter or frame.bound_at.get(name, position + 1) <= position
            ):
                yield name, value
        frame = frame.enclosing or (module_frame if frame.function is not None else None)


def _parts(value: Value) -> Iterator[tuple[str, Value]]:
    if isinstance(value, Symbol):
        for key, part in value.cells.items():
            step = key[1] if isinstance(key, tuple) and key[0] == "initially" else key
            if isinstance(step, str) and step not in ("parameters", "result", "entered"):
                yield f".{step}", part
            elif isinstance(step, tuple) and step[0] == ITEM and isinstance(step[1], (int, str)):
                yield _subscript(step[1]), part
    elif isinstance(value, Mapping):
        yield from ((_subscript(key), part) for key, part in value.cells.items() if isinstance(key, (int, str)))
    elif isinstance(value, Sequence) and value.counted and value.kind in ("list", "tuple"):
        yield from ((_subscript(position), part) for position, (_, part) in enumerate(value.entries))


def _subscript(key: int | str) -> str:
    return f'["{key}"]' if isinstance(key, str) else f"[{key}]"
