"""Plays the caller that is out of view: makes up arguments, calls, and uses and drops what it gets back."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from streamlint.analysis import (
    accesses,
    callbacks,
    calls,
    classes,
    contents,
    contexts,
    lifetimes,
    loops,
    suspension,
    training_ops,
)
from streamlint.analysis.frames import Frame, Site, Spelling
from streamlint.analysis.logic import TRUE
from streamlint.analysis.machine import Machine
from streamlint.analysis.trace import ANY, HOST, Access, Birth, Origin, Place, Turn, Via
from streamlint.analysis.values import NONE, Call, Cells, Const, Function, Partial, Role, Suspended, Symbol, Value
from streamlint.models import python, tensors, training
from streamlint.source import ir

STEPS_PER_CALL = 700
STEPS_PER_SECOND_LOOK = 80
EFFORT_PER_CALL = 8000
STEPS_PER_RUN = 1500
EFFORT_PER_RUN = 12_000
_MAX_CALLBACKS = 8


class Caller:
    def __init__(self, m: Machine, *, presumes: bool = True, takes_results: bool = True) -> None:
        self.m = m
        self.presumes = presumes
        """False where real callers are in view but were not reached: what they do first is unknown."""
        self.takes_results = takes_results and presumes
        """False where the real callers are in view, and wait for what they get."""
        self._set_up_cost = 0, 0
        self._has_promised = False
        self._notable_events = 0
        self._unpacking: tuple[Value, Value] | None = None
        self.site = Site(m.root, ir.Node(0, 0), None)

    def turn(self, name: str, action: Callable[[], object], *, optional: bool = False, setup: bool = False) -> None:
        m = self.m
        m.live = m.logic.fresh() if optional else TRUE
        m.turn = turn = Turn(name, m.tick(), m.live, optional, setup)
        m.trace.turns.append(turn)
        m.given = (
            Origin(Birth.GIVEN, turn.start, m.live, m.current_lanes(), self.site, turn) if self.presumes else m.standing
        )
        m.step_limit = m.steps + (STEPS_PER_SECOND_LOOK if m.thorough else STEPS_PER_CALL)
        m.effort_limit = m.logic.effort + EFFORT_PER_CALL
        m.visible = TRUE
        self._notable_events = m.notable_events
        m.unjoined.clear()
        m.root.returns, m.root.results = [], []
        action()
        turn.end = m.tick()
        if setup:
            self._set_up_cost = m.steps, m.logic.effort
        m.live = TRUE

    @property
    def is_spent(self) -> bool:
        """Whether this run has had its share. What it has not reached gets a run of its own."""
        steps, effort = self._set_up_cost
        return self.m.steps - steps > STEPS_PER_RUN or self.m.logic.effort - effort > EFFORT_PER_RUN

    def settle(self) -> None:
        """What a constructor launched has long finished when the methods are called."""
        self.m.order(ANY, HOST, self.site, doubt=True)

    def arguments(self, callee: Value) -> Call:
        """Unknown arguments for the parameters that `callee` still lacks."""
        m, call = self.m, Call(self.site, [])
        function = callbacks.function_in(callee)
        if function is None:
            return call
        bound, named = 0, set[str]()
        while isinstance(callee, Partial):
            bound += len(callee.args)
            named |= callee.kwargs.keys()
            callee = callee.callee
        for position, parameter in enumerate(function.code.parameters):
            if parameter.kind in ("star", "double-star"):
                call.spread.append(self.parameter(function, parameter))
            elif position >= bound and parameter.name not in named and not _binds_loop_variable(function, parameter):
                symbol = self.parameter(function, parameter)
                if parameter.kind == "positional" and len(call.args) + bound == position:
                    call.args.append(symbol)
                else:
                    call.kwargs[parameter.name] = symbol
        if function.name == training.FORWARD and function.owner and classes.is_module(m, function.owner) and call.args:
            first = call.args[0]
            if isinstance(first, Symbol) and first.role is Role.UNKNOWN and first.annotation is None:
                m.storage_of(first).is_tested_as_tensor = True
        return call

    def parameter(self, function: Function, parameter: ir.Parameter) -> Symbol:
        m, name = self.m, parameter.name
        text = function.module.source.text
        start = getattr(function.node, "name_start", function.node.start)
        match = re.compile(rf"[(,*\s]({re.escape(name)})\s*[:=,)]").search(text, start, function.node.end)
        node = ir.Node(*match.span(1)) if match else ir.Node(start, start + len(function.name))
        site = Site(Frame(function.module, function, None, TRUE), node, None)
        origin = replace(m.given, site=site) if self.presumes and not tensors.LIKE_A_WEIGHT.search(name) else m.standing
        symbol = Symbol(
            m.fresh_key(),
            origin,
            path=("self" if m.turn.is_setup else "parameter", name),
            born=m.live,
            spelling=Spelling(function.module, node),
        )
        if isinstance(parameter.default, ir.Const) and parameter.default.value is not None:
            symbol.role, symbol.default = Role.SCALAR, Const(parameter.default.value)
        elif isinstance(parameter.default, ir.Const):
            symbol.default = NONE
        if parameter.annotation is not None:
            classes.annotate(m, symbol, Spelling(function.module, parameter.annotation))
        m.parameters.setdefault(f"{function.qualified_name}.{name}", symbol)
        return symbol

    def call(self, callee: Value, call: Call | None = None) -> Value:
        m = self.m
        call = call or self.arguments(callee)
        held = m.root.variables
        arguments: Cells = {(m.turn, position): value for position, value in enumerate(call.everything())}
        held.update(arguments)
        state, block = dict(m.state), m.block
        result = self._finish(calls.invoke(m, callee, call))
        m.live = m.live or m.turn.guard
        m.state, m.block = state, block
        m.root.results, m.root.temporaries = [], []
        held.pop("item", None)
        function = callbacks.function_in(callee) or (m.root.returns[-1][1].frame.function if m.root.returns else None)
        if m.watches and function is not None:
            end = (
                m.root.returns[-1][1]
                if m.root.returns
                else lifetimes.end_of(Frame(function.module, function, None, TRUE))
            )
            dropped = {
                key: value
                for key, value in arguments.items()
                if self.takes_results and _may_be_dropped(value) and not self._has_promised
            }
            for key in dropped:
                del held[key]
            lifetimes.release_unreachable(m, end, by_caller=True)
            # What the callee has stored, the caller may well keep too.
            held.update(dropped)
        return result

    def _finish(self, result: Value) -> Value:
        m = self.m
        if isinstance(result, Suspended) and result.is_context:
            contexts.run_inside(m, result, self.site, lambda _: None)
        elif isinstance(result, Suspended) and result.function.code.is_generator:
            suspension.run_generator(m, result, self._take, self.site)
        else:
            result = suspension.run_to_end(m, result, self.site)
            self._has_promised = m.notable_events > self._notable_events and any(
                lane.is_side for lane in lifetimes.promised_lanes(m, result)
            )
            if self._has_promised:
                # The caller has been left a stream or an event to wait on.
                m.root.results = (
                    [(guard, NONE) for guard, _ in m.root.results] if _is_made_in(m, result) else m.root.results
                )
            returns = zip(m.root.results, m.root.returns, strict=False)
            for value, site in m.on_paths((guard, (value, site)) for (guard, value), (_, site) in returns):
                self._use(value, site)
        return result

    def _take(self, value: Value, site: Site) -> None:
        m = self.m
        m.store(m.root.variables, "item", value, TRUE)
        lifetimes.release_unreachable(m, site)
        self._use(value, site)

    def _use(self, value: Value, site: Site) -> None:
        m = self.m
        if not self.takes_results:
            return
        for guard, symbol in contents.leaves(m, [value]):
            if symbol.role is not Role.UNKNOWN or symbol.storage is None:
                continue
            if symbol.storage.place is not Place.HOST:
                accesses.on_stream(m, guard, symbol, site, via=Via.CALLER)

    def iterate(self, iterable: Symbol) -> None:
        source = loops.iterator_of(self.m, iterable, self.site)
        if isinstance(source, Suspended):
            self._finish(source)
            self.m.root.variables.pop("item", None)

    def run_callbacks(self, *, again: bool = False) -> None:
        """Calls the hooks and closures that nothing in view has called."""
        m = self.m
        for closure in m.closures:
            is_known = any(
                closure in (callbacks.function_in(known.callee), known.after_forward) for known in m.callbacks
            )
            if closure.node not in m.executed and not is_known and not isinstance(closure.node, ir.Lambda):
                m.callbacks.append(callbacks.Callback(closure, self.site))
        m.closures.clear()
        seen: set[ir.Node] = set()
        # The latest registration comes first, as in a backward pass.
        for callback in m.callbacks[::-1]:
            function = callbacks.function_in(callback.callee)
            is_due = not callback.has_run or (again and callback.is_driven and callback.context is None)
            if (
                function is None
                or not is_due
                or function.node in seen
                or len(seen) >= _MAX_CALLBACKS
                or (again and self.is_spent)
            ):
                continue
            seen.add(function.node)
            callback.has_run = callback.is_driven = True
            self.turn(function.name, partial(self._run_callback, callback), optional=callback.context is None)
            if self._unpacking is not None:
                (unpack, packed), self._unpacking = self._unpacking, None
                self.turn("unpack", partial(self.call, unpack, Call(self.site, [packed])))

    def _run_callback(self, callback: callbacks.Callback) -> None:
        m = self.m
        callee = Partial(callback.callee, [callback.context]) if callback.context else callback.callee
        call = self.arguments(callee)
        if callback.tensor is not None and not callback.passes_gradient and call.args:
            call.args[0] = tensor = callback.tensor
            tensor.cells.pop("grad", None)
            tensor.cells.pop(("initially", "grad"), None)
        elif callback.tensor is not None or callback.unpack is not None or callback.context is not None:
            for value in call.args:
                if isinstance(value, Symbol) and value.role is Role.UNKNOWN:
                    m.storage_of(value).is_tensor = True
        if callback.module is not None and call.args:
            # Each call is the next layer's.
            m.root.variables[m.turn, "module"] = call.args[0]
            training_ops.run_hooked_forward(m, callback, call)
            return
        if callback.unpack is None:
            self.call(callee, call)
            return
        # Autograd keeps what the pack hook returns, in place of the tensor.
        packed = calls.invoke(m, callee, call)
        m.root.variables[m.turn, "packed"] = packed
        m.root.results, m.root.temporaries = [], []
        if m.root.returns and m.live:
            lifetimes.release_unreachable(m, m.root.returns[-1][1])
        self._unpacking = callback.unpack, packed

    def finish_workers(self) -> None:
        """Workers whose queue nothing in view has fed get unknown elements."""
        for worker in list(self.m.workers):
            if worker.is_waiting and not worker.was_fed:
                worker.may_wait = False
                self.turn("worker", worker.run, optional=True)


def _is_made_in(m: Machine, result: Value) -> bool:
    """Whether this call launched work on any part of its result."""
    storages = {symbol.storage for _, symbol in contents.leaves(m, [result]) if symbol.storage}
    written = (
        e.storage for e in reversed(m.trace.events[-400:]) if isinstance(e, Access) and e.turn is m.turn and e.writes
    )
    return any(storage.origin.turn is m.turn for storage in storages) or not storages.isdisjoint(written)


def _binds_loop_variable(function: Function, parameter: ir.Parameter) -> bool:
    return function.enclosing is not None and function.defaults.get(parameter.name, NONE) is not NONE


def _may_be_dropped(argument: Value) -> bool:
    """Whether a caller can be expected to let go of an argument. Buffers, weights and outputs live on."""
    if not isinstance(argument, Symbol) or (storage := argument.storage) is None:
        return False
    return (
        storage.is_tensor
        and not storage.is_written
        and not tensors.LIKE_A_WEIGHT.search(argument.name)
        and not python.LIKE_LONG_LIVED.search(argument.name)
    )
