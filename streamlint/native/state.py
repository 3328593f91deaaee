"""What is known at one point of one path, and how paths are merged."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from streamlint.native.findings import UnorderedWork
from streamlint.native.text import Place
from streamlint.native.values import CALLERS_STREAM, Handle, HandleOrigin, Stream, Value, Variable, join, made_at

Condition = tuple[str, bool]
"""The text of a test, and its outcome."""
Memory = dict[Variable, Value]
"""What the statics, globals and members may hold when a call begins."""


class Binding(NamedTuple):
    """A handle with no entry is still as an earlier call left it."""

    kind: Literal["fresh", "bound", "default", "some-paths"]
    place: Place | None = None
    stream: Value = None
    at_creation: bool = False
    bound_if: Condition | None = None


class Switch(NamedTuple):
    """A `setCurrentCUDAStream` that has not been undone."""

    place: Place
    stream: Place
    depth: int
    can_guard: bool
    variable: Variable | None = None
    """Where the stream came from."""
    did_work: bool = False
    only_if: Condition | None = None
    returned_at: Place | None = None
    reset_at: Place | None = None
    """Where the default stream was set in place of the caller's."""
    constructor: Place | None = None
    """The constructor that made it, if nothing in its class can undo it."""


class OwnWork(NamedTuple):
    finding: UnorderedWork
    is_early: bool
    """It touches the caller's tensors, and its stream has not waited yet."""
    handed: bool


@dataclass
class OwnStreams:
    """What one run did with own streams, each named by where it was made. A wait on any path counts."""

    made: set[Place] = field(default_factory=set)
    forked: set[Place] = field(default_factory=set)
    joined: set[Place] = field(default_factory=set)
    """Waited for since their last work."""
    escaped: set[Place] = field(default_factory=set)
    holders: dict[Variable, set[Place]] = field(default_factory=dict)
    handles: dict[str, Value] = field(default_factory=dict)
    """The stream that each handle was last given, by the handle's spelling."""
    work: list[OwnWork] = field(default_factory=list)
    changes: int = 0
    """Grows with each wait and launch, so that no call with such an effect is answered from an earlier one."""


@dataclass
class State:
    locals: Memory = field(default_factory=dict)
    kept: Memory = field(default_factory=dict)
    bindings: dict[HandleOrigin, Binding] = field(default_factory=dict)
    current: Stream = CALLERS_STREAM
    guards: tuple[Stream, ...] = ()
    """The stream that each live guard will restore."""
    switch: Switch | None = None
    drained: bool = False
    """The host has waited for the current stream, and nothing was put on it since."""
    knows_default: bool = False
    """The code has tested for the default stream, or made it wait: it is used on purpose."""
    in_flight: frozenset[Place] = frozenset()
    """Default-stream work that the host has not waited for."""

    def copy(self) -> State:
        return replace(self, locals=dict(self.locals), kept=dict(self.kept), bindings=dict(self.bindings))

    @property
    def weight(self) -> int:
        """What it costs to copy or search, in analysis steps."""
        return (len(self.locals) + len(self.kept) + len(self.bindings)) // 2 + len(self.in_flight) // 20

    def signature(self) -> tuple[object, ...]:
        """All but the local variables."""
        facts = (self.current, self.guards, self.switch, self.drained, self.knows_default, self.in_flight)
        return frozenset(self.kept.items()), frozenset(self.bindings.items()), *facts

    def leave_guards(self, keep: int) -> None:
        if len(self.guards) > keep:
            self.current, self.guards = self.guards[keep], self.guards[:keep]

    def assume(self, condition: Condition) -> None:
        """Enters a branch whose test may have been made before."""
        for origin, binding in self.bindings.items():
            if binding.bound_if == condition:
                self.bindings[origin] = Binding("bound", binding.place)
        if self.switch and self.switch.only_if == (condition[0], not condition[1]):
            self.switch, self.current = None, CALLERS_STREAM


class Merger:
    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.kept_handles = {
            origin for value in memory.values() if isinstance(value, Handle) for origin in value.origins
        }
        self.kept_streams = {made for value in memory.values() if (made := made_at(value))}

    def merge_all(self, states: Iterable[State | None], lenient: bool = False) -> State | None:
        merged = None
        for state in states:
            merged = self.merge(merged, state, lenient)
        return merged

    def merge(
        self, left: State | None, right: State | None, lenient: bool = False, condition: Condition | None = None
    ) -> State | None:
        """None is a path that has ended. `condition` held on the left path.

        With `lenient`, a bind or a restore on either path counts for both.
        """
        if left is None or right is None:
            return left or right
        merged = replace(left, locals={}, kept={}, bindings={})
        for variable, value in (left.locals | right.locals).items():
            if variable in left.locals and variable in right.locals:
                merged.locals[variable] = join(left.locals[variable], value)
            elif isinstance(value, Handle):
                merged.locals[variable] = value
        for variable, value in (left.kept | right.kept).items():
            before = self.memory.get(variable, value)
            merged.kept[variable] = join(left.kept.get(variable, before), right.kept.get(variable, before))
        for origin in left.bindings | right.bindings:
            pair = left.bindings.get(origin), right.bindings.get(origin)
            if binding := self._merge_bindings(origin, *pair, lenient, condition):
                merged.bindings[origin] = binding
        if left.current != right.current:
            switched = right.current if left.current == CALLERS_STREAM else left.current
            merged.current = replace(switched, is_default=left.current.is_default or right.current.is_default)
        merged.guards = max(left.guards, right.guards, key=len)
        merged.switch = left.switch or right.switch
        if left.switch and right.switch:
            merged.switch = left.switch._replace(did_work=left.switch.did_work or right.switch.did_work)
        merged.drained = left.drained or right.drained
        merged.knows_default = left.knows_default and right.knows_default
        merged.in_flight = left.in_flight | right.in_flight
        return merged

    def _merge_bindings(
        self,
        origin: HandleOrigin,
        left: Binding | None,
        right: Binding | None,
        lenient: bool,
        condition: Condition | None,
    ) -> Binding | None:
        if left == right or (None in (left, right) and origin not in self.kept_handles):
            return left or right
        bound = [binding for binding in (left, right) if binding and binding.kind == "bound"]
        if len(bound) == 2:
            return Binding("bound", bound[0].place)
        if not bound:
            return next((binding for binding in (left, right) if binding and binding.kind != "fresh"), None)
        if lenient and not bound[0].at_creation:
            return bound[0]
        if condition and bound[0] is not left:
            condition = condition[0], not condition[1]
        return bound[0]._replace(kind="some-paths", bound_if=condition)
