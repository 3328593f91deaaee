"""What the analysis of a native file yields. The rules turn these into diagnostics."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from streamlint.native.tables import Library
from streamlint.native.text import Place, SourceFile


class Slot(NamedTuple):
    """An edit that lacks only its stream: `before + stream + after` replaces the text from `start` to `end`."""

    file: SourceFile
    start: int
    end: int
    before: str = ""
    after: str = ""
    stream: str = ""
    """A variable in scope that holds the right stream, if there is one."""


@dataclass(frozen=True)
class DefaultStreamWork:
    name: str
    place: Place
    kind: Literal["kernel", "call", "thrust"]
    cause: Literal["omitted", "default", "stale"]
    slot: Slot | None = None
    argument: Place | None = None
    """The stream or policy as it is written at `place`."""
    origin: Place | None = None
    """Where that got its value."""
    launch: Place | None = None
    """If `place` is a call that passes the stream on, or the use of a header's macro: the launch itself."""
    handed: Place | None = None
    """The stream that the function was given."""
    others: tuple[Place, ...] = ()
    """More launches with the same cause."""
    binding: Place | None = None
    """If the file does not use torch: the call that leads to it from a file that does."""


@dataclass(frozen=True)
class UnboundHandleUse:
    name: str
    place: Place
    library: Library
    handle: Place
    made: Place
    cause: Literal["never", "at-creation", "some-paths", "elsewhere", "default", "cached", "before-switch"]
    bind: Place | None = None
    """The call that binds the handle, but not well enough."""
    slot: Slot | None = None
    launch: Place | None = None
    others: tuple[Place, ...] = ()
    binding: Place | None = None

    @property
    def bind_name(self) -> str:
        name = self.library.prefix + self.library.bind
        return name.replace("cu", "hip", 1) if self.made.text.startswith("hip") else name


@dataclass(frozen=True)
class UnorderedWork:
    """Work on a stream that the code made, or took from the pool."""

    name: str
    place: Place
    made: Place
    stream: str = ""
    """A variable that holds the stream."""
    lacks_fork: bool = False
    lacks_join: bool = False
    others: tuple[Place, ...] = ()
    binding: Place | None = None


@dataclass(frozen=True)
class LeakedSwitch:
    function: str
    place: Place
    stream: Place
    exit: Place
    exit_kind: Literal["return", "throw", "end", "default", "constructor"]
    """For "default", `exit` is a call that sets the default stream in place of the caller's."""
    restore: Place | None = None
    """The restore that the exit skips."""
    can_guard: bool = False
    """True if a guard in place of the call would live until the function ends."""


@dataclass
class Findings:
    file: SourceFile
    includes: frozenset[str] = frozenset()
    include_offset: int = 0
    serves_torch: bool = False
    editable: bool = True
    work: list[DefaultStreamWork] = field(default_factory=list)
    handles: list[UnboundHandleUse] = field(default_factory=list)
    unordered: list[UnorderedWork] = field(default_factory=list)
    switches: list[LeakedSwitch] = field(default_factory=list)
