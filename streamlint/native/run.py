"""One call of one entry point: its stack, its state, its variables and what it has met."""

from __future__ import annotations

from collections import ChainMap
from dataclasses import dataclass, field, replace
from typing import Literal

from tree_sitter import Node

from streamlint.native import tables
from streamlint.native.findings import DefaultStreamWork, Slot, UnboundHandleUse, UnorderedWork
from streamlint.native.outline import Function, Outline
from streamlint.native.state import Memory, Merger, OwnStreams, State, Switch
from streamlint.native.syntax import Piece
from streamlint.native.text import Place, Token
from streamlint.native.values import (
    CALLERS_STREAM,
    NUMBER,
    OTHER_STREAM,
    Event,
    Handle,
    HandleOrigin,
    Null,
    Stream,
    Value,
    Variable,
    is_default,
    join,
    made_at,
)


@dataclass
class Frame:
    function: Function
    piece: Piece
    body: Node
    names: ChainMap[str, Variable]
    call: Place | None = None
    handle: Place | None = None
    """The handle among the arguments of that call."""
    handed: Place | None = None
    """Its stream parameter."""
    exits: list[State] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    breaks: list[list[State]] = field(default_factory=list)
    statement: Token | None = None
    nesting: int = 0


@dataclass(frozen=True)
class Sighting:
    """A finding, before it is known whether the code serves torch or means it."""

    finding: DefaultStreamWork | UnboundHandleUse | UnorderedWork
    drained: bool
    function: Function
    origins: frozenset[HandleOrigin] = frozenset()
    handed: bool = False
    on_callers_stream: bool = True


@dataclass
class Run:
    entry: Function
    outline: Outline
    merger: Merger
    written: Memory
    """Collects what is stored in kept variables, for the next pass."""
    state: State = field(default_factory=State)
    frames: list[Frame] = field(default_factory=list)
    sightings: list[Sighting] = field(default_factory=list)
    visited: set[Function] = field(default_factory=set)
    reached_launches: set[Token] = field(default_factory=set)
    uses_stored_stream: bool = False
    """It launches on a stream that is a member or a global."""
    binds: list[tuple[HandleOrigin, Place, Value, bool]] = field(default_factory=list)
    """Each with its stream, and whether the handle had just been made."""
    used_handles: set[HandleOrigin] = field(default_factory=set)
    leaks: list[tuple[Switch, Place, Literal["return", "throw", "end"]]] = field(default_factory=list)
    restores: dict[Place, Place] = field(default_factory=dict)
    read_callers_stream: bool = False
    leaves_restore_to_others: bool = False
    saved_in: set[Variable] = field(default_factory=set)
    """The members and globals that it saves the caller's stream in."""
    in_other_thread: bool = False
    own: OwnStreams = field(default_factory=OwnStreams)

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    def read(self, variable: Variable) -> Value:
        if variable.is_kept:
            return self.state.kept.get(variable, self.merger.memory.get(variable))
        return self.state.locals.get(variable, NUMBER if is_number_type(variable.type_words) else None)

    def write(self, variable: Variable, value: Value, weakly: bool = False) -> None:
        """`weakly` adds to a container."""
        if made := made_at(value):
            self.own.holders.setdefault(variable, set()).add(made)
        elif isinstance(value, Event) and (weakly or variable.is_kept):
            self.own.escaped.add(value.made)
        if weakly and not made:
            if not isinstance(value, Handle):
                return
            value = join(value, held) if isinstance(held := self.read(variable), Handle) else value
        if variable.is_kept:
            self.state.kept[variable] = value
            if value == CALLERS_STREAM:
                self.leaves_restore_to_others = True
                self.saved_in.add(variable)
            lasting = _lasting(value)
            self.written[variable] = join(self.written.get(variable, lasting), lasting)
        elif value is None or is_number_type(variable.type_words):
            self.state.locals.pop(variable, None)
        else:
            self.state.locals[variable] = value

    def is_stream_type(self, type_words: frozenset[str]) -> bool:
        return not self.outline.stream_types.isdisjoint(type_words) and "<" not in type_words

    def as_stream(self, value: Value, place: Place) -> Stream:
        """The value of the expression at `place`, where a stream is expected."""
        if isinstance(value, Null):
            value = Stream("default", value.place)
        if not isinstance(value, Stream):
            return OTHER_STREAM
        if value.kind in ("default", "stale") and not value.slot and not value.passing:
            return replace(value, slot=self.slot_over(place))
        return value

    def slot_over(self, place: Place, before: str = "", after: str = "") -> Slot | None:
        if not place.is_whole:
            return None
        stream = "" if place.first.use else self._stream_in_scope()
        return Slot(place.file, place.first.start, place.end, before, after, stream)

    def slot_at(self, token: Token, offset: int, before: str, after: str = "") -> Slot:
        """Inserts next to `token`. No local name is safe inside a macro's body."""
        return Slot(token.file, offset, offset, before, after, "" if token.use else self._stream_in_scope())

    def slot_before(self, bracket: Token, offset: int, before: str) -> Slot:
        """Inserts one more argument in front of a closing bracket, next to the last one."""
        text, end = bracket.file.text, offset
        while end and text[end - 1] in " \t\n\\":
            end -= 1
        line = text[text.rfind("\n", 0, end) + 1 : end]
        return self.slot_at(bracket, offset if "//" in line or line.lstrip().startswith("#e") else end, before)

    def sight(
        self,
        finding: DefaultStreamWork | UnboundHandleUse,
        function: Function,
        origins: frozenset[HandleOrigin] = frozenset(),
    ) -> None:
        state = self.state
        state.in_flight |= {finding.place}
        handed = any(frame.handed for frame in self.frames)
        self.sightings.append(
            Sighting(finding, state.drained, function, origins, handed, state.current == CALLERS_STREAM)
        )

    def note_work(self) -> None:
        if self.state.switch and not self.state.switch.did_work:
            self.state.switch = self.state.switch._replace(did_work=True)

    def _stream_in_scope(self) -> str:
        handed = ""
        for name, variable in self.frame.names.items():
            value = None if variable.is_kept else self.read(variable)
            if not isinstance(value, Stream) or is_default(value):
                continue
            if value == self.state.current:
                return name
            is_handed = self.frame.handed and variable.key == self.frame.handed.first
            if is_handed and variable.type_words.isdisjoint("*["):
                handed = name
        return handed


def is_number_type(type_words: frozenset[str]) -> bool:
    return type_words.isdisjoint("*[<") and any(tables.NUMBER_TYPE.fullmatch(word) for word in type_words)


def _lasting(value: Value) -> Value:
    """What a later call may assume of a stored value."""
    if isinstance(value, Stream):
        if value.made:
            return Stream("other", made=value.made)
        return Stream(value.kind, value.origin) if value.kind in ("default", "stale") else OTHER_STREAM
    return value if isinstance(value, Handle | Null) else None
