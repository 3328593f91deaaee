"""What the interpreter writes down: every launch, wait and release, each with the condition under which it happens."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING

from streamlint.analysis.logic import FALSE, Guard
from streamlint.analysis.regions import Region

if TYPE_CHECKING:
    from streamlint.analysis.frames import Site, Spelling
    from streamlint.analysis.values import Function
    from streamlint.project.modules import Module


class LaneKind(Enum):
    ENTRY = auto()
    """The stream that is current when the entry point is called."""
    DEFAULT = auto()
    CREATED = auto()
    SYMBOLIC = auto()
    """A stream that comes from code out of view."""
    HOST = auto()
    MARK = auto()
    """One recording of an event."""
    COLLECTIVE = auto()
    ANY = auto()
    """As the source of a wait: every stream."""
    PAST = auto()
    """As the source of a wait: everything launched before the entry point was called."""


@dataclass(slots=True, eq=False, repr=False)
class Lane:
    """Something that runs its work in order: a stream or the host."""

    kind: LaneKind
    name: str = ""
    path: tuple[Hashable, ...] = ()
    """How a symbolic stream was reached, such as ("self", "streams", 0)."""
    device: int | None = None
    entered: bool = False
    is_guess: bool = False
    """True while only its name suggests that it is a stream."""
    is_optional: bool = False
    """An argument that defaults to None."""
    library: str = ""

    @property
    def is_argument(self) -> bool:
        """A caller that passes a stream to a call can wait for it afterwards."""
        return self.path[:1] == ("parameter",)

    @property
    def is_side(self) -> bool:
        return self.kind in (LaneKind.CREATED, LaneKind.SYMBOLIC)


HOST = Lane(LaneKind.HOST, "the host")
ANY = Lane(LaneKind.ANY)
PAST = Lane(LaneKind.PAST)

Lanes = list[tuple[Guard, Lane]]


@dataclass(slots=True, eq=False, repr=False)
class Turn:
    """One call that the unseen caller makes."""

    name: str
    start: int
    guard: Guard
    is_optional: bool = False
    is_setup: bool = False
    end: int = 0


@dataclass(slots=True, eq=False, repr=False)
class StreamBlock:
    """A `with` statement or a setter call that made a stream current."""

    site: Site
    index: int
    outer: Lanes
    parent: StreamBlock | None


class Place(Enum):
    DEVICE = auto()
    HOST = auto()
    UNKNOWN = auto()


class Birth(Enum):
    COMPUTED = auto()
    EMPTY = auto()
    RETURNED = auto()
    """The result of a call out of view."""
    GIVEN = auto()
    """An argument of the entry point, or a part of one."""
    STANDING = auto()
    """It was there before, with a history out of view."""


@dataclass(slots=True, eq=False, repr=False)
class Origin:
    birth: Birth
    index: int
    guard: Guard
    lanes: Lanes
    site: Site | None
    turn: Turn
    block: StreamBlock | None = None
    sources: tuple[Storage, ...] = ()


@dataclass(slots=True, eq=False, repr=False)
class Storage:
    """The memory that a tensor and its views share. Values of unknown type have one too, in case they are tensors."""

    origin: Origin
    place: Place = Place.UNKNOWN
    is_tensor: bool = False
    is_tested_as_tensor: bool = False
    container: Storage | None = None
    """The unknown value that it was taken out of."""
    pinned: Guard = FALSE
    holds_mask: bool = False
    holds_indices: bool = False
    may_be_host: bool = False
    is_uploaded: bool = False
    is_written: bool = False
    is_running_total: bool = False
    """Only ever added to, or a copy of such a one: polling it early just gives an older total."""
    is_gradient: bool = False
    is_attribute: bool = False
    is_persistent: bool = False
    """A module's parameters, or memory that something out of view keeps alive."""
    name: str = ""
    handover: Site | None = None
    """Where a generator yielded it."""


@dataclass(slots=True, eq=False, repr=False)
class Event:
    index: int
    guard: Guard
    site: Site
    turn: Turn


class Via(Enum):
    OPERATION = auto()
    TRANSFER = auto()
    UNRESOLVED_CALL = auto()
    COLLECTIVE = auto()
    HANDOFF = auto()
    """The launch of an asynchronous collective, which then runs elsewhere."""
    CALLER = auto()
    """The unseen caller, using what it was handed."""
    BIRTH = auto()


@dataclass(slots=True, eq=False, repr=False)
class Access(Event):
    lane: Lane
    storage: Storage
    region: Region
    writes: bool
    via: Via
    block: StreamBlock | None
    spelling: Spelling | None
    library: str = ""


@dataclass(slots=True, eq=False, repr=False)
class Edge(Event):
    """From here on, `target` has seen all that `source` has."""

    source: Lane
    target: Lane
    is_doubt: bool = False
    """True if the wait is only possible: the code is out of view."""


@dataclass(slots=True, eq=False, repr=False)
class EmptyWait(Event):
    """A wait on an event that has not been recorded."""

    target: Lane
    marks: list[Edge]
    """The event's recordings, which come later."""


@dataclass(slots=True, eq=False, repr=False)
class Protect(Event):
    storage: Storage
    lane: Lane


@dataclass(slots=True, eq=False, repr=False)
class Release(Event):
    storage: Storage
    by_caller: bool = False


@dataclass(slots=True, eq=False, repr=False)
class Reallocation(Event):
    storage: Storage
    origin: Origin


@dataclass(slots=True, eq=False, repr=False)
class Skip(Event):
    """The end of a call to a project function that was not followed."""

    function: Function
    started: int
    lanes: Lanes
    result: Storage | None


@dataclass(slots=True, eq=False, repr=False)
class Capture:
    start: Event
    lanes: Lanes
    end: Event | None = None


@dataclass(slots=True)
class Trace:
    module: Module
    """The linted file."""
    is_small: bool
    """Whether the file is short enough that all of its code is in view and is run."""
    forked_in_text: frozenset[str]
    """The names of the streams that anything in the file makes wait."""
    has_small_class: bool = False
    """Whether the class under test is short enough for any order of its methods to be a likely one."""
    events: list[Event] = field(default_factory=list)
    turns: list[Turn] = field(default_factory=list)
    allocations: list[Storage] = field(default_factory=list)
    captures: list[Capture] = field(default_factory=list)
    lanes: list[Lane] = field(default_factory=list)
    cut_short: list[Guard] = field(default_factory=list)
    """The paths on which a loop needs more iterations than were run, and so lacks the waits of the last ones."""
    two_valued: list[Guard] = field(default_factory=list)
    """Conditions known to be true in some runs and false in others."""
