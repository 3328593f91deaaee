"""What the analysis finds, with its evidence. Rules turn these into diagnostics."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import Enum, auto

from streamlint.analysis.frames import Frame, Site
from streamlint.analysis.trace import (
    HOST,
    Access,
    Edge,
    EmptyWait,
    Lane,
    Origin,
    Protect,
    Release,
    StreamBlock,
    Trace,
    Turn,
    Via,
)


@dataclass(slots=True)
class Entry:
    """How the analysis got there."""

    name: str
    trace: Trace
    module_frames: dict[str, Frame]
    methods: tuple[str, ...] = ()
    parameters: tuple[tuple[str, str], ...] = ()


class Fault(Enum):
    PRIVATE_SETTER = auto()
    NO_FINALLY = auto()
    EARLY_RETURN = auto()
    RESTORES_NONE = auto()
    RESTORES_DEFAULT = auto()
    NOT_RESTORED = auto()
    OTHER_DEVICE_NOT_RESTORED = auto()
    DEVICE_LEFT_SWITCHED = auto()
    LIBRARY_SWITCH = auto()
    CONTEXT_NOT_ENTERED = auto()
    YIELD_WHILE_SWITCHED = auto()
    AWAIT_WHILE_SWITCHED = auto()
    FIRST_RANDOM_OP = auto()
    RECURRENT_OP = auto()
    UNJOINED_FORK = auto()
    FIELD_NOT_RECORDED = auto()


@dataclass(slots=True, eq=False, repr=False)
class StateHazard:
    """The current stream is, or is left, wrong."""

    fault: Fault
    site: Site
    turn: Turn
    other: Site | None = None
    lane: Lane | None = None
    detail: Site | None = None
    entry: Entry = field(init=False)

    @property
    def focus(self) -> Site:
        return self.site

    @property
    def cause(self) -> Hashable:
        if self.fault in (Fault.YIELD_WHILE_SWITCHED, Fault.AWAIT_WHILE_SWITCHED) and self.other:
            return "suspends", self.other.position
        return "restore" if self.fault in (
            Fault.RESTORES_DEFAULT,
            Fault.NOT_RESTORED,
        ) else self.fault, self.site.position


class Futility(Enum):
    """Why a wait orders nothing."""

    ON_ITSELF = auto()
    NOT_YET_RECORDED = auto()
    DEFAULT_STREAM = auto()


def in_block(access: Access) -> Site:
    """The access, or the call leading to it, in the function that switched the stream."""
    return (access.block and access.site.seen_from(access.block.site)) or access.site


@dataclass(slots=True, eq=False, repr=False)
class Race:
    """Two accesses to the same memory, one of them a write, that nothing orders."""

    first: Access
    second: Access
    futile_wait: Edge | EmptyWait | None = None
    futility: Futility | None = None
    entry: Entry = field(init=False)

    @property
    def forks(self) -> bool:
        """Whether the later access runs in a stream block that was entered from the earlier one's stream."""
        block = self.second.block
        if block is None or not self.second.lane.is_side:
            return False
        return not self.first.lane.is_side or any(lane is self.first.lane for _, lane in block.outer)

    @property
    def focus(self) -> Site:
        if self.futile_wait is not None:
            return self.futile_wait.site
        return in_block(self.second) if self.second.lane.is_side and not self.second.library else self.second.site

    @property
    def block(self) -> StreamBlock | None:
        """The stream block whose fork or join is missing."""
        return self.second.block if self.second.lane.is_side or not self.first.lane.is_side else self.first.block

    @property
    def cause(self) -> Hashable:
        if self.futile_wait is not None:
            return "futile", self.futile_wait.site.position
        if self.first.library or self.second.library:
            return "foreign", (self.second if self.second.library else self.first).site.position
        if self.second.lane is HOST or self.first.via is Via.COLLECTIVE or self.block is None:
            return "launch", self.first.site.position
        return "fork" if self.second.lane.is_side else "join", self.block.site.position


@dataclass(slots=True, eq=False, repr=False)
class Reuse:
    """Memory is released, and can be handed out again, while another stream still uses it."""

    use: Access
    release: Release
    allocation: Origin
    owner: Lane
    next_allocation: Origin | None
    """None if the unseen caller makes it."""
    misplaced: Protect | None
    entry: Entry = field(init=False)

    @property
    def focus(self) -> Site:
        if self.misplaced is not None:
            return self.misplaced.site
        if self.use.lane.is_side:
            return in_block(self.use)
        return self.use.storage.handover or self.use.site

    @property
    def block(self) -> StreamBlock | None:
        return self.use.block if self.use.lane.is_side else self.allocation.block

    @property
    def cause(self) -> Hashable:
        if self.use.lane.is_side and not self.misplaced and self.release.site.frame.function:
            # Several tensors that go at the end of one function lack one and the same join.
            frame = self.release.site.frame
            if frame.function and self.release.site.statement is frame.function.code.body[-1]:
                return "reuse", self.release.site.position
        return "reuse", (self.block.site if self.block else self.focus).position


Hazard = StateHazard | Race | Reuse
