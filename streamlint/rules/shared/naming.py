"""Finds how the author would write a stream, event or tensor at some place in the code."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from streamlint.analysis.domain.frames import Frame, Site
from streamlint.analysis.domain.hazards import Hazard
from streamlint.analysis.domain.trace import Stream
from streamlint.analysis.domain.values import ITEM, NONE, Choice, Mapping, Sequence, Symbol, Trait, Value
from streamlint.rules.shared import scope, syntax

_MAX_STEPS = 3
_MAX_VISITS = 3000
_BOOKKEEPING = ("parameters", "result", "entered")


class Expression(NamedTuple):
    text: str
    may_be_none: bool = False
    has_own_device: bool = False
    """A stream that was made for a device, which need not be the current one."""


def spell(hazard: Hazard, site: Site, is_wanted: Callable[[Symbol], bool]) -> Expression | None:
    """The shortest expression that gives a wanted value just before the statement at `site`."""
    found = spellings(hazard, site, lambda value: isinstance(value, Symbol) and is_wanted(value))
    return next((expression for expression, _ in found), None)


def spellings(hazard: Hazard, site: Site, is_wanted: Callable[[Value], bool]) -> Iterator[tuple[Expression, Value]]:
    """Shortest first, each with the value that it gives."""
    pending = deque((name, value, 0) for name, value in _variables(hazard, site))
    for _ in range(_MAX_VISITS):
        if not pending:
            break
        text, value, steps = pending.popleft()
        options = options_of(value)
        wanted = next(filter(is_wanted, options), None)
        # On other paths the same words may give a list or a context.
        is_mixed = any(option is not NONE and type(option) is not type(wanted) for option in options)
        if wanted is not None and not is_mixed and _is_usable(site, text):
            yield Expression(text, scope.may_be_none(site, text, is_known_to=NONE in options)), wanted
        if steps < _MAX_STEPS:
            pending += ((text + suffix, part, steps + 1) for option in options for suffix, part in _parts(option))


def options_of(value: Value) -> list[Value]:
    return [option for _, option in value.options] if isinstance(value, Choice) else [value]


def is_stream(value: Value, stream: Stream) -> bool:
    """The object itself, and not its raw handle."""
    return isinstance(value, Symbol) and value.stream is stream and value.trait is not Trait.RAW_HANDLE


def _is_usable(site: Site, text: str) -> bool:
    root = scope.root_of(text)
    if not scope.is_bound(site, root) or scope.is_set_later(site, root) or not scope.has_attribute(site, text):
        return False
    is_foreign_private = "._" in text.removeprefix(f"{syntax.instance_name(site)}.")
    # One run's `streams[0]` is not what a loop over the streams means.
    is_made_up = is_foreign_private or re.search(r"\[\d", text) is not None
    return not is_made_up or text in site.module.source.text


def _variables(hazard: Hazard, site: Site) -> Iterator[tuple[str, Value]]:
    module_frame, hidden = hazard.entry.module_frames.get(site.module.location), set[str]()
    frame: Frame | None = site.frame
    while frame is not None:
        for name, value in frame.variables.items():
            if isinstance(name, str) and name not in hidden:
                yield name, value
        hidden.update(frame.function.code.local_names if frame.function else ())
        frame = frame.enclosing or (module_frame if frame.function is not None else None)


def _parts(value: Value) -> Iterator[tuple[str, Value]]:
    if isinstance(value, Symbol):
        for key, part in value.cells.items():
            step = key[1] if isinstance(key, tuple) and key[0] == "initially" else key
            if isinstance(step, str) and step not in _BOOKKEEPING:
                yield f".{step}", part
            elif isinstance(step, tuple) and step[0] == ITEM and isinstance(step[1], (int, str)):
                yield _subscript(step[1]), part
    elif isinstance(value, Mapping):
        yield from ((_subscript(key), part) for key, part in value.cells.items() if isinstance(key, (int, str)))
    elif isinstance(value, Sequence) and value.counted and value.kind in ("list", "tuple"):
        yield from ((_subscript(position), part) for position, (_, part) in enumerate(value.entries))


def _subscript(key: int | str) -> str:
    return f'["{key}"]' if isinstance(key, str) else f"[{key}]"
