"""Analyses one file: runs its entry points, and checks their traces."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from streamlint.analysis import captures, entries, recorders, restoration, switches
from streamlint.analysis.doubt import Doubt, Link
from streamlint.analysis.hazards import Entry, Fault, Futility, Hazard, Race, Reuse, StateHazard
from streamlint.analysis.logic import TooComplexError
from streamlint.analysis.machine import Machine
from streamlint.analysis.ordering import Ordering
from streamlint.analysis.program import Program
from streamlint.analysis.races import RaceFinder
from streamlint.analysis.relevance import Relevance
from streamlint.analysis.reuse import ReuseFinder
from streamlint.analysis.second_look import SecondLook
from streamlint.analysis.trace import Access, Edge, LaneKind, Place, Via
from streamlint.analysis.values import Role, Symbol
from streamlint.source import ir
from streamlint.source.text import SourceError

if TYPE_CHECKING:
    from streamlint.options import AnalysisOptions
    from streamlint.project.modules import Module, Project

# After one of these, work runs on the wrong stream, and the races that follow are no separate cause.
_DERAILING = frozenset(Fault) - {Fault.PRIVATE_SETTER, Fault.NO_FINALLY, Fault.FIRST_RANDOM_OP, Fault.RECURRENT_OP}
_RESTORATION_FAULTS = (
    Fault.NO_FINALLY,
    Fault.EARLY_RETURN,
    Fault.NOT_RESTORED,
    Fault.RESTORES_DEFAULT,
    Fault.RESTORES_NONE,
)


@dataclass
class Findings:
    module: Module
    hazards: list[Hazard] = field(default_factory=list)
    abandoned: list[entries.EntryPoint] = field(default_factory=list)
    """Entry points whose conditions were too many to follow."""


@dataclass
class _Run:
    point: entries.EntryPoint
    machine: Machine
    doubt: Doubt


def analyse(module: Module, project: Project, options: AnalysisOptions, helpers: Collection[str] = ()) -> Findings:
    """The hazards that this file's entry points reach, less those that an imported file reports by itself.

    `helpers` are imported names that are known to use streams.
    """
    findings = _analyse_alone(module, project, options, helpers)
    causes: dict[Module, set[Hashable]] = {}
    kept = []
    for hazard in findings.hazards:
        block = getattr(hazard, "block", None)
        home = (block.site if block and not getattr(hazard, "futile_wait", None) else hazard.focus).module
        if home is not module and home not in causes:
            try:
                causes[home] = {known.cause for known in _analyse_alone(home, project, options).hazards}
            except SourceError:
                causes[home] = set()
        if home is module or hazard.cause not in causes[home]:
            kept.append(hazard)
    findings.hazards = kept
    return findings


def _analyse_alone(
    module: Module, project: Project, options: AnalysisOptions, helpers: Collection[str] = ()
) -> Findings:
    program = Program(module, project, options)
    relevance = Relevance(program, helpers)
    findings = Findings(module)
    hazards: list[Hazard] = []
    for point, crosses_devices in restoration.trials(relevance):
        hazards += _restoration_hazards(program, point, crosses_devices, findings)
    leaking: set[ir.Node] = {
        hazard.site.frame.function.node
        for hazard in hazards
        if isinstance(hazard, StateHazard) and hazard.site.frame.function
    }

    executed: set[ir.Node] = set()
    runs = []
    for point in entries.entry_points(relevance, executed):
        if (run := _run(program, point, findings)) is not None:
            executed |= run.machine.executed
            runs.append(run)
    second_look = SecondLook(program)
    for run in runs:
        elsewhere = _waits_elsewhere(run, runs)
        found = _hazards(run, elsewhere, leaking, findings)
        if second_look.amend(run.machine.trace, found):
            run.doubt = Doubt(run.machine.logic, run.machine.trace, program.waiting_functions)
            found = _hazards(run, elsewhere, leaking, findings)
        hazards += found
    # Where the harm itself is in view, that is the better report.
    for point in () if any(isinstance(hazard, Reuse) for hazard in hazards) else recorders.trials(relevance):
        if (run := _run(program, point, findings)) is not None:
            hazards += _attributed(list(run.machine.state_hazards), run)
    unique: dict[Hashable, Hazard] = {}
    for hazard in hazards:
        if any(site.module is module and site.frame is not None for site in hazard.focus.outward()):
            unique.setdefault(hazard.cause, hazard)
    findings.hazards = list(unique.values())
    return findings


def _run(program: Program, point: entries.EntryPoint, findings: Findings, *, devices: int = 1) -> _Run | None:
    m = Machine(program, devices=devices, is_script=point.is_script)
    try:
        point.drive(m)
        switches.check_library_switches(m)
    except TooComplexError:
        findings.abandoned.append(point)
        return None
    return _Run(point, m, Doubt(m.logic, m.trace, program.waiting_functions))


def _restoration_hazards(
    program: Program, point: entries.EntryPoint, crosses_devices: bool, findings: Findings
) -> list[Hazard]:
    run = _run(program, point, findings)
    found = run.machine.state_hazards if run else []
    if (
        run
        and crosses_devices
        and run.machine.switches
        and not any(hazard.fault in _RESTORATION_FAULTS for hazard in found)
    ):
        across = _run(program, point, findings, devices=2)
        wanted = (Fault.OTHER_DEVICE_NOT_RESTORED, Fault.DEVICE_LEFT_SWITCHED)
        found += [hazard for hazard in across.machine.state_hazards if hazard.fault in wanted] if across else []
    return _attributed(list(found), run) if run else []


def _waits_elsewhere(run: _Run, runs: list[_Run]) -> set[Link]:
    """A function's stream may be joined anywhere in the file; a class's own, in its methods or in a function."""
    name = run.point.name
    others = [
        other
        for other in runs
        if other is not run
        and (
            other.point.name == name
            or "self" not in run.machine.root.variables
            or "self" not in other.machine.root.variables
        )
    ]
    return {
        link
        for other in others
        if not other.point.is_script
        for links in other.doubt.bare_waits.values()
        for link in links
    }


def _hazards(run: _Run, elsewhere: set[Link], leaking: set[ir.Node], findings: Findings) -> list[Hazard]:
    m = run.machine
    found: list[Hazard] = list(m.state_hazards)
    is_derailed = any(hazard.fault in _DERAILING for hazard in m.state_hazards)
    if not is_derailed and not (leaking & m.executed):
        run.doubt.elsewhere = elsewhere
        try:
            found += _trace_hazards(m, run.doubt, caller_continues=not run.point.is_script)
        except TooComplexError:
            findings.abandoned.append(run.point)
    return _attributed(found, run)


def _trace_hazards(m: Machine, doubt: Doubt, *, caller_continues: bool) -> Iterator[Hazard]:
    trace = m.trace
    ordering = Ordering(m.logic, m.entry, trace.lanes)
    races = list(RaceFinder(trace, ordering, doubt).find())
    yield from races
    racing = {race.block.site.position for race in races if race.block}
    reuses = ReuseFinder(trace, ordering, doubt, caller_continues=caller_continues).find()
    yield from (reuse for reuse in reuses if not (reuse.block and reuse.block.site.position in racing))
    yield from captures.unjoined_forks(trace, ordering, doubt)
    lanes = (
        lane
        for e in trace.events
        for lane in ((e.source, e.target) if isinstance(e, Edge) else (e.lane,) if isinstance(e, Access) else ())
    )
    if any(lane.kind is LaneKind.DEFAULT for lane in lanes):
        # The caller need not be on the default stream. That is held against the code only where it names that stream.
        apart = Ordering(m.logic, m.entry, trace.lanes, default_is_entry=False)
        yield from (race for race in RaceFinder(trace, apart, doubt).find() if _blames_default(m, race))


def _blames_default(m: Machine, race: Race) -> bool:
    if race.futility is Futility.DEFAULT_STREAM:
        # An object that keeps the default stream as its compute stream has made that its contract.
        function = race.focus.frame.function
        return function is not None and "default_stream" in m.program.words(function.module, function.node)
    # A thread starts on the default stream, which matters to code that knows that it may run on another.
    is_on_thread = race.second.lane is m.default and race.first.lane is m.entry and not race.second.library
    is_plain = (
        race.second.via is Via.OPERATION and race.first.storage.container is None and race.first.storage.is_tensor
    )
    return is_on_thread and is_plain and bool(m.workers) and "current_stream" in m.program.module.source.text


def _attributed(hazards: list[Hazard], run: _Run) -> list[Hazard]:
    if hazards:
        m = run.machine
        methods = tuple(turn.name for turn in m.trace.turns if not turn.is_setup and turn.name != run.point.name)
        kinds = tuple((name, kind) for name, symbol in m.parameters.items() if (kind := _kind_of(symbol)))
        entry = Entry(run.point.name, m.trace, m.module_frames, methods, kinds)
        for hazard in hazards:
            hazard.entry = entry
    return hazards


def _kind_of(parameter: Symbol) -> str:
    storage = parameter.storage
    if parameter.role in (Role.STREAM, Role.EVENT):
        return parameter.role.name.lower()
    if storage is not None and (storage.is_uploaded or storage.place is Place.HOST):
        return "host-tensor"
    if storage is not None and (storage.is_tensor or storage.is_tested_as_tensor):
        return "tensor"
    if ("initially", "parameters") in parameter.cells:
        return "module"
    return "iterable" if ("initially", ("[]", 0)) in parameter.cells else ""
