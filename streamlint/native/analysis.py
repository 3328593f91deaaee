"""Runs every entry point of one reading of a file, and keeps the sightings that stand."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from streamlint.native import HEADER_SUFFIXES
from streamlint.native.findings import LeakedSwitch, UnboundHandleUse
from streamlint.native.outline import Declaration, Function, Outline
from streamlint.native.program import Program, sets_stream
from streamlint.native.reachability import Reachability
from streamlint.native.run import Frame, Run, Sighting, is_number_type
from streamlint.native.state import Memory, Merger
from streamlint.native.statements import Interpreter
from streamlint.native.text import Place
from streamlint.native.values import OTHER_STREAM, HandleOrigin, Stream, Variable, is_default, made_at

MAX_PASSES = 4


@dataclass
class Outcome:
    sightings: list[tuple[Function, Sighting]] = field(default_factory=list)
    """Each with its entry point."""
    switches: list[LeakedSwitch] = field(default_factory=list)


def analyse(outline: Outline, is_included: Callable[[], bool]) -> Outcome:
    """Each pass starts its calls from what the one before left in statics, globals and members."""
    program = Program(outline, Reachability(outline, is_included))
    memory: Memory = {}
    for _ in range(MAX_PASSES):
        written: Memory = {}
        runs = list(_run_all(program, Merger(memory), written))
        written = _trusted(written, program)
        if written == memory:
            break
        memory = written
    binds = _Binds(runs, outline)
    makes_streams = outline.reading.makes_streams
    saved = {variable for run in runs for variable in run.saved_in}
    own_streams = _OwnStreams(runs, _private_variables(program))
    outcome = Outcome()
    for run in runs:
        leaks = list(_leaked_switches(run, program, saved))
        outcome.switches += leaks
        # A stream that is left current needs no join, and the switch is the one cause.
        if not (leaks or run.state.switch):
            outcome.sightings += [(run.entry, sighting) for sighting in own_streams.judge(run)]
        for sighting in run.sightings:
            if not _is_synchronised(run, sighting) and (judged := binds.judge(run, sighting)):
                handed = judged.handed or (run.uses_stored_stream and not makes_streams)
                outcome.sightings.append((run.entry, replace(judged, handed=handed)))
    return outcome


def _run_all(program: Program, merger: Merger, written: Memory) -> Iterator[Run]:
    outline = program.outline
    for declaration in program.declarations:
        yield _run_declaration(declaration, program, merger, written)
    visited: set[Function] = set()

    def is_called(function: Function) -> bool:
        return function.name.text in program.called and function.name.text not in program.exported

    # Those that are called come last, and run by themselves only if no caller reached them.
    roots = [function for function in program.entry_points if not is_called(function)]
    for function in (*roots, *filter(is_called, reversed(program.entry_points))):
        if function not in visited and program.reachability.is_unreachable(function):
            continue
        if function not in visited or not is_called(function):
            run = Run(function, outline, merger, written)
            run.in_other_thread = function.name.text in program.thread_targets
            Interpreter(run, program).enter(function, None)
            visited |= run.visited
            yield run


def _run_declaration(declaration: Declaration, program: Program, merger: Merger, written: Memory) -> Run:
    entry = Function(declaration.tokens[0].respelled(declaration.owner), declaration.owner)
    run = Run(entry, program.outline, merger, written)
    piece = program.statement(declaration.tokens)
    Interpreter(run, program, outside_functions=True).run_frame(Frame(entry, piece, piece.body, ChainMap()))
    return run


def _private_variables(program: Program) -> Callable[[Variable], bool]:
    """A test for the kept variables that no code out of view can reach."""
    main = program.outline.reading.file
    constructed = {function.owner for function in program.outline.functions if function.is_constructor}
    private: set[str] = set()
    for each in program.declarations:
        words = {token.text for token in each.tokens}
        is_ours = each.tokens[0].file is main and not main.path.endswith(HEADER_SUFFIXES) and "extern" not in words
        is_constant = not words.isdisjoint({"const", "constexpr"}) and not each.owner
        if is_constant or (is_ours and (not each.is_aggregate or each.owner in constructed)):
            private |= words

    return lambda variable: not isinstance(variable.key, str) or variable.key in private


def _trusted(written: Memory, program: Program) -> Memory:
    """Drops the unknown, and each default or own stream that code out of view could replace."""
    is_private = _private_variables(program)
    return {
        variable: value
        for variable, value in written.items()
        if value not in (None, OTHER_STREAM) and (not (is_default(value) or made_at(value)) or is_private(variable))
    }


def _takes_data(function: Function) -> bool:
    return any(not is_number_type(parameter.type_words) for parameter in function.parameters)


def _is_synchronised(run: Run, sighting: Sighting) -> bool:
    """The host waits for the work, and either waited before it too or has none of the caller's data to race on."""
    if sighting.finding.place in run.state.in_flight:
        return False
    return sighting.drained or not (_takes_data(run.entry) or any("Tensor" in each.words for each in run.visited))


class _Binds:
    """What all the entry points together show about how each handle gets its stream."""

    def __init__(self, runs: list[Run], outline: Outline) -> None:
        self.file = outline.reading.file
        self.rebound: set[Place] = set()
        self.in_header = self.file.path.endswith(HEADER_SUFFIXES)
        self.managed: set[HandleOrigin] = set()
        """Given a stream of their own, or bound by a function that callers are expected to call first."""
        self.own_stream_binds: set[Place] = set()
        self.places: dict[Place, tuple[Place, bool]] = {}
        for run in runs:
            for origin, place, stream, is_new in run.binds:
                if is_default(stream):
                    continue
                kind = stream.kind if isinstance(stream, Stream) else "other"
                is_setup = is_new or run.entry.is_constructor
                is_used = origin in run.used_handles
                if (kind == "other" and is_setup) or not (is_used or (kind == "current" and is_setup)):
                    self.managed.add(origin)
                if kind == "other" and is_setup:
                    self.own_stream_binds.add(place)
                if not is_setup:
                    self.rebound.add(origin.made)
                self.places.setdefault(origin.made, (place, is_setup))

    def judge(self, run: Run, sighting: Sighting) -> Sighting | None:
        use = sighting.finding
        if not isinstance(use, UnboundHandleUse) or use.cause in ("default", "before-switch"):
            return sighting
        if use.bind in self.own_stream_binds:
            return None
        if use.cause != "some-paths" and not self.managed.isdisjoint(sighting.origins):
            return None
        if use.made.file is not self.file and use.made in self.rebound:
            # All the operators of a project share a header's handle, and the one called before may have bound it.
            return None
        if use.cause in ("never", "cached") and use.made in self.places:
            place, is_setup = self.places[use.made]
            if self.in_header and is_setup and not any("Tensor" in each.type_words for each in run.entry.parameters):
                # The header's users may build one object for each call.
                return None
            if use.cause == "never":
                use = replace(use, cause="at-creation" if is_setup else "elsewhere", bind=place)
        return replace(sighting, finding=use)


class _OwnStreams:
    """What all the entry points together show about who orders each own stream."""

    def __init__(self, runs: list[Run], is_private: Callable[[Variable], bool]) -> None:
        self.escaped: set[Place] = set()
        self.kept: set[Place] = set()
        self.forked: set[Place] = set()
        self.joined: set[Place] = set()
        """Like `forked`: by a function that launches nothing on it, and that callers are expected to call."""
        self.joined_at_end: set[tuple[Place, str]] = set()
        """With the class whose destructor waits: in time for its users, but too late for its own methods' callers."""
        for run in runs:
            own = run.own
            self.escaped |= own.escaped
            for variable, streams in own.holders.items():
                if variable.is_kept:
                    (self.kept if is_private(variable) else self.escaped).update(streams)
            busy = {work.finding.made for work in own.work}
            self.forked |= own.forked - busy
            if run.entry.is_destructor:
                self.joined_at_end |= {(made, run.entry.owner) for made in own.joined}
            else:
                self.joined |= own.joined - busy

    def judge(self, run: Run) -> Iterator[Sighting]:
        own = run.own
        for finding, is_early, handed in own.work:
            made, is_kept = finding.made, finding.made in self.kept
            # An object or a service loop that is given no tensors may keep its own on its own stream.
            is_self_contained = (is_kept or "while" in run.entry.words) and not _takes_data(run.entry)
            if made in self.escaped or run.entry.name.text == "main" or is_self_contained:
                continue
            lacks_fork = is_early and not (is_kept and made in self.forked)
            is_scoped = any(each == made and owner != run.entry.owner for each, owner in self.joined_at_end)
            lacks_join = made not in own.joined and not (is_kept and (made in self.joined or is_scoped))
            if lacks_fork or lacks_join:
                unordered = replace(finding, lacks_fork=lacks_fork, lacks_join=lacks_join)
                yield Sighting(unordered, False, run.entry, handed=handed)


def _leaked_switches(run: Run, program: Program, saved: set[Variable]) -> Iterator[LeakedSwitch]:
    """Setting one of the `saved` variables undoes a switch that another function made."""
    entry = run.entry
    siblings = (each for each in program.functions if each.owner == entry.owner and each is not entry)
    if entry.name.text == "main" or entry.is_destructor or entry.body is None:
        return
    if (switch := run.state.switch) and (constructor := switch.constructor):
        yield LeakedSwitch(constructor.text, switch.place, switch.stream, constructor, "constructor")
        return
    is_half = entry.owner and run.leaves_restore_to_others and not run.restores
    if is_half and any(sets_stream(each.words) for each in siblings):
        return
    leaks = list(run.leaks)
    if (switch := run.state.switch) and not (run.leaves_restore_to_others and switch.place not in run.restores):
        end = entry.body[-1] if entry.body else entry.name
        leaks.insert(0, (switch, switch.returned_at or Place(end, end), "return" if switch.returned_at else "end"))
    for switch, exit_place, kind in leaks:
        if switch.variable in saved:
            continue
        restore = run.restores.get(switch.place)
        leak = LeakedSwitch(entry.name.text, switch.place, switch.stream, exit_place, kind, restore, switch.can_guard)
        if switch.reset_at and kind != "throw":
            yield replace(leak, exit=switch.reset_at, exit_kind="default")
        elif restore or (switch.did_work and kind != "throw"):
            yield leak
