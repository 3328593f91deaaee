"""What the interpreter knows about an expression. None is unknown, and what is unknown is never reported."""

from __future__ import annotations

from collections import ChainMap
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from streamlint.native.findings import Slot
from streamlint.native.tables import Library
from streamlint.native.text import Place, Token

if TYPE_CHECKING:
    from tree_sitter import Node

    from streamlint.native.syntax import Piece


@dataclass(frozen=True)
class Null:
    """`0`, `nullptr`, `NULL` or `{}`: the default stream, if it is used as a stream."""

    place: Place


class Passing(NamedTuple):
    """The call that gave a helper the default stream."""

    name: str
    place: Place
    argument: Place | None
    handed: Place | None
    """The stream that the caller itself was given."""


@dataclass(frozen=True)
class Stream:
    kind: Literal["default", "current", "given", "stale", "other"]
    origin: Place | None = None
    """For "current": the switch that made it current, or None for the caller's stream."""
    slot: Slot | None = None
    passing: Passing | None = None
    is_default: bool = False
    """For "current": the code has switched to the default stream."""
    made: Place | None = None
    """For an own stream: the call that made it, or took it from the pool."""


@dataclass(frozen=True)
class Event:
    """A local event that was last recorded on an own stream."""

    made: Place
    work_before: int
    """How much work on own streams the run had seen by then."""


class HandleOrigin(NamedTuple):
    library: Library
    made: Place
    caller: Place | None
    """Tells apart the handles that one helper makes."""
    by_torch: bool = False


@dataclass(frozen=True)
class Handle:
    """One of these handles, or a container, iterator or wrapper that holds one."""

    origins: frozenset[HandleOrigin]


@dataclass(frozen=True)
class Policy:
    """A Thrust execution policy for the device. It has a stream once `on` was called."""

    place: Place
    slot: Slot | None
    has_stream: bool = False
    stream: Value = None


@dataclass(frozen=True)
class LaunchConfig:
    declared: Place
    stream: Value


@dataclass(frozen=True)
class Plain:
    kind: str


@dataclass(frozen=True)
class Variable:
    key: Token | str
    """Its declaration; for a global or a member, its name."""
    is_kept: bool = False
    """It outlives the call: static, global or member."""
    type_words: frozenset[str] = field(default=frozenset(), compare=False)


@dataclass(frozen=True)
class Pointer:
    target: Variable


@dataclass(frozen=True, eq=False)
class Lambda:
    node: Node
    piece: Piece
    names: ChainMap[str, Variable]


Value = Null | Stream | Event | Handle | Policy | LaunchConfig | Plain | Pointer | Lambda | None

CALLERS_STREAM = Stream("current")
OTHER_STREAM = Stream("other")
NUMBER = Plain("number")
TRUE = Plain("true")
FALSE = Plain("false")
TENSOR_DATA = Plain("tensor-data")
DEVICE_RANGE = Plain("device-range")
ITERATOR = Plain("iterator")
TENSOR = Plain("tensor")
OWN_TENSOR = Plain("own-tensor")
"""Allocated while an own stream was current, so that no other stream has work on it."""
OWN_DATA = Plain("own-data")
GIVEN_POINTER = Plain("given-pointer")
OPERATOR_ARGUMENTS = Plain("cutlass-arguments")


def made_at(value: Value) -> Place | None:
    return value.made if isinstance(value, Stream) else None


def is_default(value: Value) -> bool:
    return isinstance(value, Null) or (isinstance(value, Stream) and value.kind == "default")


def join(left: Value, right: Value) -> Value:
    """A value that may be either."""
    if left == right:
        return left
    if isinstance(left, Handle) and isinstance(right, Handle):
        return Handle(left.origins | right.origins)
    if isinstance(left, Handle) or isinstance(right, Handle):
        return right if isinstance(left, Null) else left if isinstance(right, Null) else None
    if is_default(left) and is_default(right):
        return left
    if isinstance(left, Event) or isinstance(right, Event):
        return left if isinstance(left, Event) else right
    for own, other in ((left, right), (right, left)):
        # A stream that is made on first use, or only if overlap is asked for.
        if (made := made_at(own)) and (isinstance(other, Null) or other == CALLERS_STREAM or made_at(other) == made):
            return Stream("other", made=made)
    return OTHER_STREAM if isinstance(left, Stream) or isinstance(right, Stream) else None


class Argument(NamedTuple):
    value: Value
    place: Place
    variable: Variable | None = None
    is_pack: bool = False


class Call(NamedTuple):
    name: str
    scope: tuple[str, ...]
    place: Place
    """The callee's name."""
    whole: Place
    arguments: list[Argument]
    receiver: Argument | None = None
    statement: Token | None = None
    """The start of the statement that holds the call, if another can be put in front of it."""
