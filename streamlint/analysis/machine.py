"""The interpreter's state, and the few primitives that all its parts use.

There is one heap and one pass. Both sides of an undecided branch run in turn, each under its guard, and a variable
that they set differently holds a Choice.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

from streamlint.analysis.frames import Frame, Site
from streamlint.analysis.logic import FALSE, MAX_GROWTH, MAX_SIZE, TRUE, Guard, Logic
from streamlint.analysis.trace import (
    ANY,
    HOST,
    Birth,
    Edge,
    Event,
    Lane,
    LaneKind,
    Lanes,
    Origin,
    Storage,
    StreamBlock,
    Trace,
    Turn,
)
from streamlint.analysis.values import (
    MISSING,
    Cells,
    Choice,
    Const,
    ExitStack,
    Function,
    Option,
    Reference,
    Role,
    Sequence,
    Symbol,
    Truth,
    Value,
)
from streamlint.models import tensors

if TYPE_CHECKING:
    from streamlint.analysis.callbacks import Callback, Worker
    from streamlint.analysis.hazards import StateHazard
    from streamlint.analysis.lifetimes import Watch
    from streamlint.analysis.program import Program
    from streamlint.analysis.switches import Switch
    from streamlint.project.modules import Module
    from streamlint.source import ir

T = TypeVar("T")
MAX_OPTIONS = 6
MAX_SCALAR_OPTIONS = 4
DEVICE_CELL = "device"


class Machine:
    def __init__(self, program: Program, *, thorough: bool = False, devices: int = 1, is_script: bool = False) -> None:
        self.program = program
        self.thorough = thorough
        """Whether to follow calls that show no sign of mattering."""
        self.devices = devices
        """Every device counts as one and the same, except when a context manager is tried across two."""
        self.logic = Logic()
        self.live: Guard = TRUE
        """The paths that reach the statement being run."""
        self.trace = Trace(program.module, program.is_small, program.forked_streams)
        self.turn = Turn("", 0, TRUE)
        self.clock = 0
        self.steps = 0
        self.step_limit = 0
        self.effort_limit = 0
        self.notable_events = 0
        """Counts waits and work off the entry stream, so that a loop can tell whether it matters."""
        self.side_accesses = 0
        self.unjoined: set[Lane] = set()
        self.muted = 0
        self.inexact_loops = 0
        self.cleanups = 0

        self.root = Frame(program.module, None, None, TRUE)
        self.frame = self.root
        self.frames = [self.root]
        self.module_frames: dict[str, Frame] = {}
        self.definitions: dict[ir.Node, Value] = {}
        self.executed: set[ir.Node] = set()

        self.entry = Lane(LaneKind.ENTRY, device=0)
        self.default = self.entry if is_script else Lane(LaneKind.DEFAULT, device=0)
        self.collectives = Lane(LaneKind.COLLECTIVE)
        self.symbolic_lanes: dict[Hashable, Lane] = {}
        self.visible: Guard = TRUE
        """Leaves out the paths on which an optional stream is None: there the code means to use one stream only."""
        self.standing = Origin(Birth.STANDING, -1, TRUE, [], None, self.turn)
        self.given = self.standing
        """The history presumed for what the caller has just made."""
        self._keys: dict[Hashable, int] = {}
        self._key_count = 0
        self.state: Cells = {DEVICE_CELL: Const(0)}
        """The current device, each device's current stream, and those of other libraries."""
        for device in range(devices):
            self.state[device] = self.stream_of(Lane(LaneKind.ENTRY, device=device) if device else self.entry)
        self.block: StreamBlock | None = None
        self.restoring_contexts = 0

        self.switches: list[Switch] = []
        self.state_hazards: list[StateHazard] = []
        self.watches: dict[Storage, Watch] = {}
        self.references_dropped = False
        self.search_effort = 0
        self.callbacks: list[Callback] = []
        self.closures: list[Function] = []
        self.gradients: dict[Storage, Symbol] = {}
        self.leaves: dict[Storage, Symbol] = {}
        """The tensors that `backward` gives a gradient."""
        self.worker: Worker | None = None
        self.workers: list[Worker] = []
        self.entered_by_hand: dict[Value, ExitStack] = {}
        self.equalities: dict[Hashable, Guard] = {}
        self.selectors: dict[Hashable, list[Guard]] = {}
        self.indices: dict[Hashable, Hashable] = {}
        self.outside_holders: dict[Value, None] = {}
        """Objects that were stored into, and that code out of view keeps."""
        self.parameters: dict[str, Symbol] = {}
        self.completed: Guard = FALSE
        """The paths on which the latest call from outside returned."""
        self.has_drawn = False

    def site(self, node: ir.Node) -> Site:
        return Site(self.frame, node, self.frame.statement)

    def module_frame(self, module: Module) -> Frame:
        frame = self.module_frames.get(module.location)
        if frame is None:
            frame = self.module_frames[module.location] = Frame(module, None, None, TRUE)
        return frame

    @property
    def is_over_budget(self) -> bool:
        return self.steps > self.step_limit or self.logic.effort > self.effort_limit

    def intern(self, structure: Hashable) -> int:
        key = self._keys.get(structure)
        if key is None:
            key = self._keys[structure] = self.fresh_key()
        return key

    def fresh_key(self) -> int:
        self._key_count += 1
        return self._key_count

    def key_of(self, value: Value) -> Hashable:
        """Equal for values presumed equal: the constant itself, or a tuple."""
        if isinstance(value, Const):
            return value.value  # type: ignore[no-any-return]
        if isinstance(value, Symbol):
            return ("symbol", value.key)
        if isinstance(value, Reference):
            return value.dotted
        if isinstance(value, Truth):
            return ("truth", value.guard)
        if isinstance(value, Choice):
            return ("choice", *(self.key_of(option) for _, option in value.options))
        if isinstance(value, Sequence) and value.kind == "tuple":
            return ("tuple", *(self.key_of(entry) for _, entry in value.entries))
        return ("object", value)

    def unknown(self, role: Role = Role.UNKNOWN, *, exists: bool = False) -> Symbol:
        key = self.fresh_key()
        return Symbol(key, self.standing, role, (key,), self.live if exists else TRUE, exists)

    def scalar(self, *structure: Hashable) -> Symbol:
        return Symbol(self.intern(structure) if structure else self.fresh_key(), self.standing, Role.SCALAR)

    def stream_of(self, lane: Lane) -> Symbol:
        return Symbol(self.intern(lane), self.standing, Role.STREAM, exists=True, lane=lane)

    def storage_of(self, symbol: Symbol) -> Storage:
        storage = symbol.storage
        if storage is None:
            name = symbol.name
            storage = symbol.storage = Storage(symbol.origin, name=name)
            if symbol.parent is not None:
                storage.container = self.storage_of(symbol.parent)
                storage.is_attribute = storage.container.is_attribute or isinstance(symbol.path[-1], str)
            steps = (step for step in symbol.path if isinstance(step, str))
            storage.may_be_host = any(
                map(tensors.LIKE_HOST_DATA.search, steps)
            ) and not tensors.LIKE_DEVICE_DATA.search(name)
            storage.is_tensor = bool(tensors.LIKE_A_TENSOR.search(name))
        return storage

    def options(self, value: Value) -> list[Option]:
        """What `value` can be here, each with the paths on which it is that."""
        if not isinstance(value, Choice):
            return [(self.live, value)]
        both, live = self.logic.both, self.live
        return [(paths, option) for guard, option in value.options if (paths := both(guard, live))]

    def narrow(self, value: Value) -> Value:
        if not isinstance(value, Choice):
            return value
        both, live = self.logic.both, self.live
        options = [option for option in value.options if both(option[0], live)]
        if len(options) == len(value.options):
            return value
        if len(options) == 1:
            return options[0][1]
        return Choice(options) if options else self.unknown()

    def choose(self, options: list[Option]) -> Value:
        """One value from the values on several paths, the most recent first."""
        if len(options) == 1:
            return options[0][1]
        logic = self.logic
        merged: dict[Hashable, Option] = {}
        for guard, value in options:
            parts = value.options if isinstance(value, Choice) else [(TRUE, value)]
            for inner, part in parts:
                if paths := logic.both(guard, inner):
                    identity = _identity(part)
                    known = merged.get(identity)
                    merged[identity] = (logic.either(known[0], paths), known[1]) if known else (paths, part)
        result = list(merged.values())
        if len(result) == 1:
            return result[0][1]
        if not result:
            return self.unknown()
        is_tangled = any(logic.size(guard) >= MAX_SIZE for guard, _ in result)
        if all(is_scalar(value) for _, value in result):
            is_vague = any(
                isinstance(value, Symbol) and value.role is Role.SCALAR and not value.exists for _, value in result
            )
            if is_vague or is_tangled or len(result) > MAX_SCALAR_OPTIONS:
                return self.scalar()
        if is_tangled:
            result = list(zip(logic.partition(len(result), vague=True), (value for _, value in result), strict=True))
        if len(result) > MAX_OPTIONS:
            lost = logic.any_of(guard for guard, _ in result[MAX_OPTIONS - 1 :])
            storages = [getattr(value, "storage", None) for _, value in result[MAX_OPTIONS - 1 :]]
            for storage in filter(None, storages):
                storage.is_persistent = True
            rest = self.unknown()
            self.storage_of(rest).is_tensor = all(storage and storage.is_tensor for storage in storages)
            result[MAX_OPTIONS - 1 :] = [(lost, rest)]
        return Choice(result)

    def on_paths(self, options: Iterable[tuple[Guard, T]]) -> Iterator[T]:
        """Gives each item while only its paths are live. Use it up, so that the earlier paths come back."""
        before = self.live
        for guard, item in options:
            self.live = guard
            yield item
        self.live = before

    def each(self, value: Value, action: Callable[[Value], Value]) -> Value:
        """Runs `action` on everything that `value` can be, each on its own paths."""
        if not isinstance(value, Choice):
            return action(value)
        return self.branch(self.options(value), action)

    def branch(self, options: list[Option], action: Callable[[Value], Value]) -> Value:
        before = self.live
        ended = FALSE
        results = []
        for guard, option in options:
            self.live = guard
            result = action(option)
            if self.live:
                results.append((self.live, result))
            if self.live != guard:
                ended = self.logic.either(ended, self.logic.without(guard, self.live))
        self.live = self.continuing(before, self.logic.without(before, ended))
        return self.choose(results)

    def continuing(self, before: Guard, after: Guard) -> Guard:
        """The paths that go on after some have left, kept simple even if that lets some of those go on too."""
        if after in (before, FALSE) or self.logic.size(after) < min(self.logic.size(before) + MAX_GROWTH, MAX_SIZE):
            return after
        return (
            before if self.logic.size(before) > MAX_SIZE - MAX_GROWTH else self.logic.both(before, self.logic.fresh())
        )

    def store(self, cells: Cells, key: Hashable, value: Value, base: Guard, absent: Value | None = None) -> None:
        """Sets a cell on the live paths. `base` is where the cell's owner exists."""
        old = cells.get(key, absent)
        if old is not None and self.live != base and self.logic.without(base, self.live):
            value = self.choose([(self.live, value), (self.logic.without(base, self.live), old)])
        if self.watches and old is not None and old is not MISSING:
            self.references_dropped = True
        cells[key] = value

    @property
    def device(self) -> int:
        if self.devices == 1:
            return 0
        _, device = (self.options(self.state[DEVICE_CELL]) or [(TRUE, Const(0))])[0]
        return device.value if isinstance(device, Const) else 0

    def current_stream(self) -> Value:
        return self.narrow(self.state[self.device])

    def current_lanes(self) -> Lanes:
        options = self.options(self.state[self.device])
        lanes = [(guard, stream.lane) for guard, stream in options if isinstance(stream, Symbol) and stream.lane]
        if self.visible != TRUE:
            lanes = [(paths, lane) for guard, lane in lanes if (paths := self.logic.both(guard, self.visible))]
        return lanes

    def origin(self, birth: Birth, site: Site, sources: tuple[Storage, ...] = ()) -> Origin:
        if self.muted:
            return self.standing
        return Origin(birth, self.tick(), self.live, self.current_lanes(), site, self.turn, self.block, sources)

    def tick(self) -> int:
        # Two apart, to leave room for the wait that a finding asks for.
        self.clock += 2
        return self.clock

    def emit(self, event: Event) -> None:
        if event.guard and not self.muted:
            self.trace.events.append(event)

    def order(self, source: Lane, target: Lane, site: Site, guard: Guard | None = None, *, doubt: bool = False) -> Edge:
        edge = Edge(self.tick(), self.live if guard is None else guard, site, self.turn, source, target, doubt)
        self.emit(edge)
        if not doubt and (source.is_side or target.is_side or source.kind is LaneKind.MARK):
            self.notable_events += 1
            if target is HOST or target is self.entry:
                self.unjoined.discard(source)
        return edge

    def block_host(self, site: Site, guard: Guard = TRUE, *, doubt: bool = False) -> None:
        """The host waits for the current stream."""
        for paths, lane in self.current_lanes():
            self.order(lane, HOST, site, self.logic.both(paths, guard), doubt=doubt)

    def doubt_everything(self, site: Site) -> None:
        self.order(ANY, HOST, site, doubt=True)


def is_scalar(value: Value) -> bool:
    return isinstance(value, (Const, Truth)) or (isinstance(value, Symbol) and value.role in _SCALAR_ROLES)


_SCALAR_ROLES = (Role.SCALAR, Role.DEVICE, Role.DEVICE_COUNT, Role.DTYPE)


def _identity(value: Value) -> Hashable:
    if isinstance(value, Const):
        return type(value.value).__name__, value.value
    if isinstance(value, Reference):
        return value.dotted
    if isinstance(value, Symbol):
        if value.role is Role.STREAM and not value.library:
            return value.lane
        if value.role is Role.SCALAR:
            return value.key
    return value
