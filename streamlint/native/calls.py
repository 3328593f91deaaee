"""Evaluates calls: those of the file's own functions in place, the others from the tables."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from tree_sitter import Node

from streamlint.native import cub, forks, handles, launches, operators, streams, tables
from streamlint.native.expressions import Expressions, held_handle
from streamlint.native.outline import Function, Parameter, read_parameter
from streamlint.native.program import Program, sets_stream
from streamlint.native.run import Frame, Run, is_number_type
from streamlint.native.state import State
from streamlint.native.text import Place, Token, split_at_commas
from streamlint.native.values import (
    CALLERS_STREAM,
    DEVICE_RANGE,
    FALSE,
    GIVEN_POINTER,
    ITERATOR,
    NUMBER,
    OTHER_STREAM,
    OWN_DATA,
    OWN_TENSOR,
    TENSOR_DATA,
    TRUE,
    Argument,
    Call,
    Handle,
    Lambda,
    LaunchConfig,
    Null,
    Passing,
    Pointer,
    Policy,
    Stream,
    Value,
    Variable,
    is_default,
    join,
    made_at,
)

MAX_CALL_DEPTH = 16
_OBJECTS = frozenset(
    {"identifier", "lambda_expression", "parenthesized_expression", "call_expression", "compound_literal_expression"}
)
_INSERTERS = frozenset({"emplace", "try_emplace", "insert", "insert_or_assign", "push_back", "emplace_back", "reset"})
_ACCESSORS = frozenset({"find", "at", "get", "value", "begin", "front", "back", "top", "data"})
_CONTAINER_QUERIES = frozenset({"end", "count", "contains", "size", "empty", "has_value", "erase", "clear", "resize"})
_RUNS_ON_EXIT = re.compile("scope|final|defer|guard|exit|cleanup", re.IGNORECASE)
_NO_DATA_TYPES = frozenset({"char", "void"})
_NO_WORK = re.compile(r"(?i:print|log)|^[A-Z_\d]+$")
_MAY_BIND = re.compile(r"(?:set|bind|use|attach|update)\w*stream", re.IGNORECASE)


class Calls(Expressions):
    def __init__(self, run: Run, program: Program) -> None:
        super().__init__(run, program)
        self._results: dict[tuple[object, ...], tuple[Value, State]] = {}
        self.called_lambdas: set[Node] = set()

    def call(self, node: Node) -> Value:
        callee = node.child_by_field_name("function") or node.child_by_field_name("type")
        argument_list = node.child_by_field_name("arguments") or node.child_by_field_name("value")
        nodes = argument_list.named_children if argument_list else []
        self.program.step(self.run.state.weight)
        if callee is None:
            return None
        if node.child_count > 2 and node.children[1].type == "kernel_call_syntax":
            self._kernel_call_syntax(node.children[1], [self.argument(each) for each in nodes])
            return None
        receiver, is_called_object = None, False
        if callee.type == "field_expression" and (owner := callee.child_by_field_name("argument")):
            receiver = self.argument(owner)
            callee = callee.child_by_field_name("field") or callee
        elif callee.type in _OBJECTS:
            target = self.argument(callee)
            if isinstance(target.value, Lambda):
                return self.call_lambda(target.value, [self.argument(each) for each in nodes])
            if operators.is_operator(self.run, target):
                receiver, is_called_object = target, True
        elif callee.type == "qualified_identifier" and isinstance(policy := self.evaluate(callee), Policy):
            place = self.place(node)
            return Policy(place, self.run.slot_at(place.last, place.last.end, ".on(", ")"), policy.has_stream)
        *scope, name = self.path(callee)
        if is_called_object:
            scope, name = [], operators.CALL_OPERATOR
        if name in tables.FACTORIES and (
            made := [word for word in self.words(callee) if word in self.run.outline.classes]
        ):
            scope, name = [], made[0]
        outer_tests, self.tested_streams = self.tested_streams, []
        arguments = [self.argument(each) for each in nodes]
        tests, self.tested_streams = self.tested_streams, outer_tests
        if tables.THROWING_CHECK.fullmatch(name) or name == "assert":
            self.run.state.knows_default |= any(map(is_default, tests))
        whole = self.place(node)
        call = Call(name, tuple(scope), self.name_place(callee), whole, arguments, receiver, self.run.frame.statement)
        return self.dispatch(call)

    def dispatch(self, call: Call) -> Value:
        run = self.run
        if operators.call_operator(run, call):
            return None
        receiver_type = call.receiver.variable.type_words if call.receiver and call.receiver.variable else frozenset()
        functions = self.program.candidates(call, run.frame.function, receiver_type, defined=True)
        if functions and call.name not in tables.CASTS and "Tensor" not in receiver_type:
            if self.program.relevant.isdisjoint(functions) and not any(map(_is_worth_following, call.arguments)):
                self._leave_view(call, may_bind=False)
                forks.escape(run, [argument.value for argument in call.arguments])
                return None
            return self._call_functions(functions[:4], call)
        prototypes = self.program.candidates(call, run.frame.function, receiver_type, defined=False)
        name = tables.cuda_spelling(call.name)
        if call.receiver:
            return self._call_method(call, call.receiver, prototypes)
        if not prototypes and (
            handles.call_library(run, call, name)
            or launches.call_runtime(run, call, name)
            or cub.call_cub(run, call)
            or streams.call_wait(run, call, name)
        ):
            return None
        return self._call_free_function(call, name, prototypes)

    def _kernel_call_syntax(self, node: Node, operands: Sequence[Argument] = ()) -> Value:
        piece = self.run.frame.piece
        if launch := piece.launches.get(piece.token(node)):
            stream = node.named_children[-1]
            variable = self.variable(stream.named_child(0)) if stream.named_child_count else None
            launches.launch_kernel(self.run, launch, self.evaluate(stream), variable, operands)
        return None

    def _call_free_function(self, call: Call, name: str, prototypes: list[Function]) -> Value:
        run, values = self.run, [argument.value for argument in call.arguments]
        if name in tables.CURRENT_STREAM_GETTERS:
            return streams.current_stream(run)
        if name == tables.DEFAULT_STREAM_GETTER:
            return streams.default_stream(run, call)
        if tables.STREAM_MAKER.fullmatch(name):
            stream = forks.make_stream(run, call)
            return stream if name.startswith("get") else None
        if name == tables.EXTERNAL_STREAM_GETTER:
            return Stream("other", call.whole, made=made_at(values[0]) if values else None)
        if name in tables.STREAM_WRAPPERS and ("cuda" in call.scope or name == "stream_ref"):
            return next((value for value in values if isinstance(value, Stream)), OTHER_STREAM)
        if name in tables.TORCH_HANDLES:
            return handles.torch_handle(run, call, tables.TORCH_HANDLES[name])
        if name in tables.CASTS or call.name in run.outline.stream_types:
            return values[-1] if values else Null(call.whole)
        if name == tables.STREAM_SETTER and values:
            streams.set_stream(run, call)
            return None
        if name in tables.THRUST_DEVICE_RANGES:
            return DEVICE_RANGE
        if call.scope[:1] == ("thrust",) and values:
            if tables.THRUST_ALGORITHM.fullmatch(name):
                launches.call_thrust(run, call)
            elif name.endswith(("_iterator", "make_tuple")):
                return DEVICE_RANGE if DEVICE_RANGE in values else ITERATOR
            return None
        if tables.THROWING_CHECK.fullmatch(name):
            streams.throw(run, call.place)
            return None
        if call.scope[:1] == ("std",) and (held := held_handle(values)) and name not in tables.THREAD_STARTERS:
            return held
        return self._call_unseen(call, prototypes)

    def _call_unseen(self, call: Call, prototypes: list[Function]) -> Value:
        result = forks.call_unseen(self.run, call)
        self._pass_streams(call, prototypes)
        self._leave_view(call)
        return result

    def _call_method(self, call: Call, receiver: Argument, prototypes: list[Function]) -> Value:
        run, name, owner = self.run, call.name, receiver.value
        values = [argument.value for argument in call.arguments]
        if isinstance(owner, Policy) and name == "on" and values:
            return replace(owner, has_stream=True, stream=run.as_stream(values[0], call.arguments[0].place))
        if isinstance(owner, Stream) and name in tables.STREAM_UNWRAPPERS:
            return owner
        if owner == DEVICE_RANGE:
            return owner if name in ("begin", "end", "cbegin", "cend", "data") else None
        if name in tables.DATA_METHODS or (tables.TENSOR_ACCESSOR.fullmatch(name) and forks.is_tensor(receiver)):
            return OWN_DATA if owner == OWN_TENSOR else TENSOR_DATA
        if name in _INSERTERS and receiver.variable and values and (made_at(values[-1]) or CALLERS_STREAM in values):
            run.write(receiver.variable, values[-1])
            return None
        if made_at(owner) and name in _ACCESSORS | _CONTAINER_QUERIES | tables.STREAM_PROPERTIES:
            return owner if name in _ACCESSORS else None
        if name in _INSERTERS and receiver.variable and (held := held_handle(values)):
            run.write(receiver.variable, held, weakly=True)
            return run.read(receiver.variable)
        if isinstance(owner, Handle) and name in _ACCESSORS | _CONTAINER_QUERIES | _INSERTERS:
            return None if name in _CONTAINER_QUERIES else owner
        if name in tables.NUMBER_METHODS:
            return NUMBER
        return None if streams.call_wait(run, call, name) else self._call_unseen(call, prototypes)

    def _pass_streams(self, call: Call, prototypes: list[Function]) -> None:
        """A function that is only declared is presumed to launch on the stream that it takes."""
        for prototype in prototypes:
            for parameter, argument in zip(prototype.parameters, call.arguments, strict=False):
                if argument.variable and _by_reference(parameter, argument):
                    self.forget(argument.variable)
        if len({len(each.parameters) for each in prototypes}) != 1 or tables.NO_WORK_NAME.search(call.name):
            return
        takers = [
            [position for position, parameter in enumerate(each.parameters) if self._takes_stream(parameter)]
            for each in prototypes
        ]
        if len(takers[0]) == 1 and all(taker == takers[0] for taker in takers) and not prototypes[0].is_constructor:
            position = takers[0][0]
            stream = self._passed_stream(prototypes[0], position, call)
            launch = Place(prototypes[0].name, prototypes[0].name)
            launches.use_stream(self.run, call.name, launch, "call", Argument(stream, call.place))

    def _leave_view(self, call: Call, may_bind: bool = True) -> None:
        """A call that is not followed may write through its arguments, bind handles and call its lambdas."""
        run = self.run
        if may_bind:
            handles.escape(run, call)
        if may_bind and _MAY_BIND.search(call.name) and not call.name.startswith(("cuda", "hip")):
            handles.doubt_all(run, call.place)
        if call.scope[:1] in (("at",), ("torch",)) and "cuda" not in call.scope and "empty" not in call.name:
            run.state.drained = False
        is_chore = tables.NO_WORK_NAME.search(call.name) or _NO_WORK.search(call.name)
        is_query = call.receiver and isinstance(call.receiver.value, Stream)
        if not (is_chore or is_query or call.scope[:1] in (("std",), ("py",), ("pybind11",))):
            run.note_work()
        for argument in call.arguments:
            value = argument.value
            if isinstance(value, Pointer):
                self.forget(value.target)
            elif isinstance(value, Lambda) and call.name.isupper():
                self.call_lambda(value, [])
            elif isinstance(value, Lambda) and _RUNS_ON_EXIT.search(call.name) and sets_stream(self.words(value.node)):
                self.called_lambdas.add(value.node)
                streams.enter_guard(run, None, None)
            elif isinstance(value, Lambda):
                self.call_lambda_later(value, is_binding=call.name in tables.BINDING_METHODS)
            elif isinstance(value, Null | LaunchConfig) and argument.variable and not argument.variable.is_kept:
                self.forget(argument.variable)

    def call_lambda(self, target: Lambda, arguments: list[Argument]) -> Value:
        run = self.run
        body = target.node.child_by_field_name("body")
        if body is None or len(run.frames) >= MAX_CALL_DEPTH or any(frame.body == body for frame in run.frames):
            return None
        self.called_lambdas.add(target.node)
        outer = run.frame
        frame = Frame(outer.function, target.piece, body, target.names.new_child(), outer.call, outer.handle)
        frame.handed = outer.handed
        declarator = target.node.child_by_field_name("declarator")
        listed = declarator.child_by_field_name("parameters") if declarator else None
        parts = split_at_commas(target.piece.tokens_of(listed)[1:-1]) if listed else []
        for position, parameter in enumerate(map(read_parameter, parts)):
            argument = arguments[position] if position < len(arguments) else None
            value = argument and argument.value
            if self._takes_stream(parameter):
                value = run.as_stream(value, argument.place) if argument else Stream("given")
            self._bind_parameter(frame, parameter, value, argument)
        return self.run_frame(frame)

    def call_lambda_later(self, target: Lambda, is_binding: bool = False) -> None:
        """It may run at any time. Unless Python calls it, it may run on any thread, whose stream is its own."""
        run = self.run
        switch, current, in_other_thread = run.state.switch, run.state.current, run.in_other_thread
        before, run.in_other_thread = run.state.copy(), not is_binding
        forks.escape(run, [self.call_lambda(target, [])])
        if (left := run.state.switch) and not switch:
            end = target.piece.place(target.node).last
            run.leaks.append((left, left.returned_at or Place(end, end), "return" if left.returned_at else "end"))
        run.state = run.merger.merge(run.state, before, lenient=True) or before
        run.state.switch, run.state.current, run.in_other_thread = switch, current, in_other_thread

    def run_frame(self, frame: Frame) -> Value:
        run = self.run
        guards, before = len(run.state.guards), run.state.copy()
        run.frames.append(frame)
        if self.execute(frame.body):
            frame.exits.append(run.state)
        for state in frame.exits:
            state.leave_guards(guards)
        run.state = run.merger.merge_all(frame.exits) or before
        if frame.piece.has_error and frame.body == frame.piece.body:
            for launch in frame.piece.launches.values():
                if launch.brackets.first not in run.reached_launches:
                    stream = launch.arguments[3:4]
                    is_null = stream and [token.text for token in stream[0]] in (["0"], ["nullptr"], ["NULL"])
                    launches.launch_kernel(run, launch, Null(Place.of(stream[0])) if is_null else None)
        run.frames.pop()
        return reduce(join, frame.results) if frame.results else None

    def enter(self, function: Function, call: Call | None) -> Value:
        """Runs a function; with no call, as an entry point whose arguments are unknown."""
        run = self.run
        run.visited.add(function)
        values = [self._parameter_value(function, position, call) for position in range(len(function.parameters))]
        pairs = zip(function.parameters, call.arguments if call else [], strict=False)
        shared = [
            argument.variable
            for parameter, argument in pairs
            if argument.variable and _by_reference(parameter, argument)
        ]
        shared += [value.target for value in values if isinstance(value, Pointer)]
        callers_locals = run.state.locals
        lent = {variable: callers_locals[variable] for variable in shared if variable in callers_locals}
        if any(isinstance(value, Lambda) for value in values) or any(
            isinstance(value, Pointer | Lambda) for value in lent.values()
        ):
            return self._run_function(function, values, call)
        # What reaches none of the caller's other variables gives the same result in the same state.
        key = (function, run.own.changes, *values, *shared, *lent.items(), *run.state.signature())
        if key in self._results:
            result, run.state = self._results[key][0], self._results[key][1].copy()
        else:
            run.state.locals = lent
            result = self._run_function(function, values, call)
            if isinstance(result, Pointer) and not result.target.is_kept and result.target not in shared:
                result = None
            run.state.locals = {each: value for each, value in run.state.locals.items() if each in shared}
            if not isinstance(result, Handle):
                self._results[key] = result, run.state.copy()
        run.state.locals = {
            each: value for each, value in callers_locals.items() if each not in shared
        } | run.state.locals
        return result

    def _parameter_value(self, function: Function, position: int, call: Call | None) -> Value:
        parameter = function.parameters[position]
        words = parameter.type_words
        if self._takes_stream(parameter):
            return self._passed_stream(function, position, call) if call else Stream("given")
        if call is None:
            is_data = "*" in words and words.isdisjoint(_NO_DATA_TYPES) and not self.run.is_stream_type(words)
            return GIVEN_POINTER if is_data else None
        value = call.arguments[position].value if position < len(call.arguments) else None
        return None if isinstance(value, Null) and is_number_type(words) else value

    def _run_function(self, function: Function, values: list[Value], call: Call | None) -> Value:
        run, arguments = self.run, call.arguments if call else []
        piece = self.program.body(function)
        frame = Frame(function, piece, piece.body, ChainMap(), call.place if call else None)
        frame.handle = next((each.place for each in arguments if isinstance(each.value, Handle)), None)
        for position, parameter in enumerate(function.parameters):
            self._bind_parameter(frame, parameter, values[position], (*arguments[position:], None)[0])
        switch = run.state.switch
        result = self.run_frame(frame)
        if function.is_constructor and switch is None and (left := run.state.switch):
            is_saved = CALLERS_STREAM in run.state.kept.values()
            if not self.program.may_restore(function, is_saved):
                run.state.switch = left._replace(constructor=Place(function.name, function.name))
        is_private = function.is_internal and function.name.file is run.outline.reading.file
        if call is None or (made_at(result) in run.merger.kept_streams and not is_private):
            # Callers out of view get the same stream.
            forks.escape(run, [result])
        return result

    def _call_functions(self, functions: list[Function], call: Call) -> Value:
        run = self.run
        if len(run.frames) >= MAX_CALL_DEPTH:
            handles.doubt_all(run, call.place)
            return None
        functions = [each for each in functions if all(frame.function is not each for frame in run.frames)]
        before, results, states = run.state, [], []
        for function in functions:
            run.state = before.copy()
            result = self.enter(function, call)
            if function.is_constructor:
                made = frozenset(origin for origin in run.state.bindings if origin not in before.bindings)
                result = Handle(made) if made else None
            results.append(result)
            states.append(run.state)
        run.state = run.merger.merge_all(states, lenient=True) or before
        return reduce(join, results) if results else None

    def _takes_stream(self, parameter: Parameter) -> bool:
        words = parameter.type_words
        return self.run.is_stream_type(words) and words.isdisjoint("*[") and ("&" not in words or "const" in words)

    def _passed_stream(self, function: Function, position: int, call: Call) -> Stream:
        run = self.run
        if position < len(call.arguments):
            argument = call.arguments[position]
            stream, place = run.as_stream(argument.value, argument.place), argument.place
        elif any(isinstance(each.value, Stream) and not is_default(each.value) for each in call.arguments):
            return OTHER_STREAM  # Another overload is meant, or a second stream is optional.
        else:
            default = self.program.default_of(function, position)
            stream, place = run.as_stream(self._evaluate_default(function, default), call.place), None
            if stream.kind == "default":
                slot = launches.append_slot(run, call) if position == len(call.arguments) else None
                stream = replace(stream, slot=slot)
        if stream.kind in ("default", "stale") and not stream.passing:
            return replace(stream, passing=Passing(call.name, call.place, place, run.frame.handed))
        return stream

    def _evaluate_default(self, function: Function, tokens: list[Token]) -> Value:
        if not tokens:
            return None
        if [token.text for token in tokens] == ["{", "}"]:
            return Null(Place.of(tokens))
        piece = self.program.statement(tokens)
        self.run.frames.append(Frame(function, piece, piece.body, ChainMap()))
        statements = piece.body.named_children
        value = self.evaluate(statements[0].named_child(0)) if statements and statements[0].named_child_count else None
        self.run.frames.pop()
        return value

    def _bind_parameter(self, frame: Frame, parameter: Parameter, value: Value, argument: Argument | None) -> None:
        if parameter.name is None:
            return
        if argument and argument.variable and _by_reference(parameter, argument):
            frame.names[parameter.name.text] = argument.variable
            return
        variable = Variable(parameter.name, type_words=frozenset() if value in (TRUE, FALSE) else parameter.type_words)
        frame.names[parameter.name.text] = variable
        if self.run.is_stream_type(parameter.type_words) and not is_default(value):
            value = value or Stream("given")
            frame.handed = frame.handed or Place(parameter.name, parameter.name)
        elif parameter.is_raw_stream:
            frame.handed = frame.handed or Place(parameter.name, parameter.name)
        if value is None and not tables.THRUST_DEVICE_RANGES.isdisjoint(parameter.type_words):
            value = DEVICE_RANGE
        self.run.write(variable, value)


def _by_reference(parameter: Parameter, argument: Argument) -> bool:
    words = parameter.type_words
    return argument.variable is not None and "&" in words and "const" not in words and "Tensor" not in words


def _is_worth_following(argument: Argument) -> bool:
    return isinstance(argument.value, Handle | Lambda | Policy)
