"""Runs statements over every path, merging the paths where they meet."""

from __future__ import annotations

from dataclasses import replace

from tree_sitter import Node

from streamlint.native import forks, handles, operators, streams, tables
from streamlint.native.calls import Calls
from streamlint.native.program import Program, sets_stream
from streamlint.native.run import Run, is_number_type
from streamlint.native.state import Condition, State
from streamlint.native.text import Place, Token
from streamlint.native.values import (
    CALLERS_STREAM,
    DEVICE_RANGE,
    FALSE,
    NUMBER,
    TRUE,
    Argument,
    Call,
    Handle,
    Lambda,
    LaunchConfig,
    Null,
    Stream,
    Value,
    Variable,
    is_default,
    made_at,
)

_LOOPS = frozenset({"for_statement", "for_range_loop", "while_statement", "do_statement"})
_LASTING = frozenset({"static", "thread_local"})


class Interpreter(Calls):
    def __init__(self, run: Run, program: Program, outside_functions: bool = False) -> None:
        """`outside_functions` is for the declarations of globals and members."""
        super().__init__(run, program)
        self.outside_functions = outside_functions
        self.initialised: dict[Token, Variable] = {}

    def execute(self, node: Node | None) -> bool:
        if node is None:
            return True
        kind = node.type
        if kind in _LOOPS:
            return self._run_loop(node)
        if runner := getattr(self, f"_run_{kind}", None):
            self.program.step()
            goes_on: bool = runner(node)
            return goes_on
        self.evaluate(node)
        return True

    def _run_compound_statement(self, node: Node) -> bool:
        run, frame = self.run, self.run.frame
        names, guards = frame.names, len(run.state.guards)
        frame.names = names.new_child()
        frame.nesting += 1
        goes_on = self._run_in_order(node, node.named_children)
        for variable in frame.names.maps[0].values():
            value = run.state.locals.get(variable) if not variable.is_kept else None
            if isinstance(value, Lambda) and value.node not in self.called_lambdas:
                is_named_again = isinstance(variable.key, str) or self.words(node).count(variable.key.text) > 1
                if is_named_again:
                    self.call_lambda_later(value)
                elif value.piece is frame.piece:
                    self.skip(value.node)
        frame.nesting -= 1
        frame.names = names
        run.state.leave_guards(guards)
        return goes_on

    def _run_in_order(self, parent: Node, statements: list[Node]) -> bool:
        frame, reading = self.run.frame, self.run.outline.reading
        outer, opening = frame.statement, frame.piece.token(parent)
        ending: Token | None = None
        for statement in statements:
            first = frame.piece.token(statement)
            # Another build may leave the `return` out, and what the grammar rejects may hide its condition.
            if ending and not (
                reading.is_optional(ending, first) or parent.has_error or self._is_jump_target(statement)
            ):
                self.skip(statement)
                continue
            if not (opening.use and first.use == opening.use):
                frame.statement = first.use or first
            ending = None if self.execute(statement) else first
        frame.statement = outer
        return ending is None or reading.is_optional(ending, opening)

    def _is_jump_target(self, statement: Node) -> bool:
        if statement.type in ("labeled_statement", "case_statement"):
            return True
        return "goto" in self.run.frame.function.words and any(map(self._is_jump_target, statement.named_children))

    def _run_labeled_statement(self, node: Node) -> bool:
        return self.execute(node.named_children[-1])

    def _run_goto_statement(self, _: Node) -> bool:
        return False

    def _run_nested(self, node: Node | None) -> State | None:
        """Runs the body of a branch or loop, in front of which no statement can be put."""
        frame = self.run.frame
        outer = frame.statement
        if node is None or frame.piece.token(node).use != outer:
            frame.statement = None
        goes_on = self.execute(node)
        frame.statement = outer
        return self.run.state if goes_on else None

    def _continue_with(self, state: State | None) -> bool:
        self.run.state = state or self.run.state
        return state is not None

    def _run_if_statement(self, node: Node) -> bool:
        run = self.run
        before, known = run.state.switch, run.state.knows_default
        arms: list[tuple[State | None, bool, Condition]] = []
        rest: Node | None = node
        last: State | None = None
        while rest is not None and rest.type == "if_statement":
            test, tested, condition = self._test(rest.child_by_field_name("condition"))
            run.state.knows_default |= any(map(is_default, tested))
            self.program.step(run.state.weight)
            other = run.state.copy()
            other.assume((condition[0], not condition[1]))
            run.state.assume(condition)
            if test == FALSE:
                self.skip(rest.child_by_field_name("consequence"))
            else:
                arms.append((self._run_nested(rest.child_by_field_name("consequence")), bool(tested), condition))
            run.state = other
            otherwise = rest.child_by_field_name("alternative")
            if test == TRUE:
                self.skip(otherwise)
                break
            rest = otherwise.named_child(0) if otherwise and otherwise.named_child_count else None
        else:
            last = self._run_nested(rest)
        for state, compares_streams, condition in reversed(arms):
            both = state is not None and last is not None
            switches = [each.switch for each in (state, last) if each]
            last = run.merger.merge(state, last, compares_streams, condition)
            if last and both:
                last.knows_default = known
            if last and last.switch and None in switches:
                if before is None:
                    last.switch = last.switch._replace(only_if=(condition[0], condition[1] == bool(switches[0])))
                elif before.only_if or compares_streams:
                    last.switch, last.current = None, CALLERS_STREAM
        return self._continue_with(last)

    def _test(self, node: Node | None) -> tuple[Value, list[Value], Condition]:
        """Evaluates a condition: its value, the streams that it compares, and its text."""
        self.tested_streams = []
        value = None
        if node is not None:
            self.execute(node.child_by_field_name("initializer"))
            test = node.child_by_field_name("value")
            value = None if test and test.type == "declaration" and self.execute(test) else self.truth(test)
        if node and isinstance(value, Stream):
            self.tested_streams += [value, Null(self.place(node))]
        words = self.words(node)[1:-1]
        is_negated = words[:1] == ["!"] and {"&&", "||"}.isdisjoint(words)
        return value, self.tested_streams, (" ".join(words[is_negated:]), not is_negated)

    def _run_loop(self, node: Node) -> bool:
        """One turn of the body, which is presumed to run."""
        run, frame = self.run, self.run.frame
        names, frame.names = frame.names, frame.names.new_child()
        self.execute(node.child_by_field_name("initializer"))
        condition = node.child_by_field_name("condition")
        test = self._test(condition)[0] if node.type == "while_statement" else self.truth(condition)
        if test == FALSE and node.type != "do_statement":
            self.skip(node.child_by_field_name("body"))
            frame.names = names
            return True
        if declarator := node.child_by_field_name("declarator"):
            held = self.evaluate(node.child_by_field_name("right"))
            self._declare_all(declarator, held)
        frame.breaks.append([])
        before = run.state.copy()
        end = self._run_nested(node.child_by_field_name("body"))
        frame.names = names
        breaks = frame.breaks.pop()
        exits = [end, *breaks]
        for state in filter(None, exits):
            state.leave_guards(len(before.guards))
        is_endless = test == TRUE or (node.type == "for_statement" and condition is None)
        if not breaks and (is_endless or (node.type == "do_statement" and end is None)):
            # What its turns store must outlast it, as if it returned.
            frame.exits += [end] if end else []
            return False
        return self._continue_with(run.merger.merge_all(exits, lenient=True) or before)

    def _run_switch_statement(self, node: Node) -> bool:
        run, frame = self.run, self.run.frame
        self._test(node.child_by_field_name("condition"))
        body = node.child_by_field_name("body")
        frame.breaks.append([])
        before, falling = run.state, None
        for case in body.named_children if body else []:
            run.state = run.merger.merge(before.copy(), falling, lenient=True) or before
            statements = case.named_children if case.type == "case_statement" else [case]
            falling = run.state if self._run_in_order(case, statements) else None
        exits = [falling, *frame.breaks.pop()]
        for state in filter(None, exits):
            state.leave_guards(len(before.guards))
        return self._continue_with(run.merger.merge_all(exits) or before)

    def _run_break_statement(self, _: Node) -> bool:
        if breaks := self.run.frame.breaks:
            breaks[-1].append(self.run.state.copy())
        return False

    _run_continue_statement = _run_break_statement

    def _run_return_statement(self, node: Node) -> bool:
        run = self.run
        value = self.evaluate(node.named_child(0)) if node.named_child_count else None
        if isinstance(value, Lambda):
            self.call_lambda_later(value)
        run.frame.results.append(value)
        state = run.state.copy()
        if state.switch and len(run.frames) == state.switch.depth:
            keyword = self.place(node).first
            state.switch = state.switch._replace(returned_at=Place(keyword.use or keyword, keyword.use or keyword))
        run.leaves_restore_to_others |= value == CALLERS_STREAM and len(run.frames) == 1
        run.frame.exits.append(state)
        return False

    def _run_expression_statement(self, node: Node) -> bool:
        expression = node.named_child(0) if node.named_child_count else None
        self.evaluate(expression)
        for child in node.named_children[1:]:
            self.evaluate(child)
        is_call = expression is not None and expression.type == "call_expression"
        return not (is_call and tables.NEVER_RETURNS.match("".join(self.words(node)[:4])))

    def _run_throw_statement(self, node: Node) -> bool:
        keyword = self.place(node).first
        streams.throw(self.run, Place(keyword, keyword))
        return False

    def _run_try_statement(self, node: Node) -> bool:
        run = self.run
        before, leaks = run.state.copy(), len(run.leaks)
        ends = [self._run_nested(node.child_by_field_name("body"))]
        caught = run.leaks[leaks:]
        del run.leaks[leaks:]
        for clause in node.named_children:
            if clause.type == "catch_clause":
                run.state = (ends[0] or before).copy()
                run.state.switch = before.switch or (caught[0][0] if caught else None)
                ends.append(self._run_nested(clause.child_by_field_name("body")))
        return self._continue_with(run.merger.merge_all(ends, lenient=True))

    def _run_struct_specifier(self, node: Node) -> bool:
        if sets_stream(self.words(node)):
            streams.enter_guard(self.run, None, None)
        return True

    _run_class_specifier = _run_struct_specifier

    def _run_declaration(self, node: Node) -> bool:
        type_node = node.child_by_field_name("type")
        declarators = node.children_by_field_name("declarator")
        if type_node and type_node.child_by_field_name("body"):
            self.execute(type_node)
        specifiers = {self.text(child) for child in node.children if child.type.endswith(("specifier", "qualifier"))}
        for declarator in declarators:
            self._declare(declarator, frozenset(self.words(type_node)) | specifiers, type_node)
        for child in node.children:
            if child.type == "ERROR":
                self.evaluate(child)
        if len(declarators) == 1 and (value := node.child_by_field_name("value")):
            self._declare_all(declarators[0], self.evaluate(value))
        return True

    def _declare(self, node: Node, type_words: frozenset[str], type_node: Node | None) -> None:
        run = self.run
        initial = node.child_by_field_name("value") or node.child_by_field_name("parameters")
        declarator = (node.child_by_field_name("declarator") if initial else None) or node
        tokens = run.frame.piece.tokens_of(declarator)
        name = next((token for token in tokens if token.is_name and token.text != "const"), None)
        if name is None or [token.text for token in tokens[:2] if token.text != "&"][:1] == ["["]:
            self._declare_all(declarator, self.evaluate(initial))
            return
        type_words |= {token.text for token in tokens if token.text in "*&["}
        if "auto" in type_words and run.outline.operators.types:
            type_words |= operators.deduced_type(run, self.words(initial))
        is_global = self.outside_functions and len(run.frames) == 1
        is_lasting = is_global or not _LASTING.isdisjoint(type_words)
        if is_lasting and name in self.initialised:
            run.frame.names[name.text] = self.initialised[name]
            return
        before = run.state.copy() if is_lasting else None
        value = self._initial_value(initial, type_words, Place(name, name), type_node)
        if (
            "&" in type_words
            and not is_lasting
            and (target := self.variable(initial))
            and not isinstance(value, Stream)
        ):
            run.frame.names[name.text] = replace(target, type_words=type_words)
            return
        if value == NUMBER and "auto" in type_words:
            type_words |= {"int"}
        # A dispatch macro declares its flag once for each value, and its block is read under just one.
        is_written_out = type_node is not None and run.frame.piece.token(type_node).use is None
        if is_written_out and not is_global and (constant := self._constant(name, type_words, value)):
            run.frame.names[name.text] = Variable(name)
            run.write(Variable(name), constant)
            return
        variable = Variable(name.text if is_global else name, is_lasting, type_words)
        run.frame.names[name.text] = variable
        place = self.place(initial) if initial else Place(name, name)
        if before is None:
            if initial and initial.type in ("initializer_list", "argument_list") and isinstance(value, Null):
                value = Stream("default", value.place) if run.is_stream_type(type_words) else value
                run.write(variable, value)
            elif not initial:
                run.write(variable, value)
            else:
                self.assign(variable, None if value in (TRUE, FALSE) else value, place)
            return
        self.initialised[name] = variable
        is_member = is_global and bool(run.frame.function.owner)
        if isinstance(value, Stream) and value.kind == "current" and not is_member:
            value = Stream("stale", place)
        if not initial and run.is_stream_type(type_words) and not is_member and "extern" not in type_words:
            value = Null(place)
        if value is not None and not is_number_type(type_words):
            run.write(variable, value)
        # Only the first call runs the initialiser, and others have run since.
        run.state = run.merger.merge(run.state, before) or before
        if not isinstance(value, Handle) or variable in run.merger.memory:
            run.state.kept.pop(variable, None)

    def _constant(self, name: Token, type_words: frozenset[str], value: Value) -> Value:
        """TRUE or FALSE for a flag that is the same in every build."""
        is_flag = value in (TRUE, FALSE) and not type_words.isdisjoint({"const", "constexpr"})
        return (
            value if is_flag and not self.run.outline.reading.is_optional(name, self.run.frame.function.name) else None
        )

    def _initial_value(
        self, initial: Node | None, type_words: frozenset[str], name: Place, type_node: Node | None
    ) -> Value:
        run = self.run
        is_list = initial is not None and initial.type in ("argument_list", "initializer_list", "parameter_list")
        nodes = (initial.named_children if is_list else [initial]) if initial else []
        # `Guard guard(stream);` reads as a prototype whose parameter has the type `stream`.
        nodes = [each.named_children[0] if each.type == "parameter_declaration" else each for each in nodes]
        arguments = [self.argument(each) for each in nodes]
        values = [argument.value for argument in arguments]
        class_name = self.path(type_node)[-1] if type_node else ""
        if self.program.restores_on_exit(type_words) or any(map(tables.STREAM_GUARD.fullmatch, type_words)):
            streams.enter_guard(run, values[0] if values else None, name)
            return None
        if not tables.LAUNCH_CONFIG_TYPES.isdisjoint(type_words) and "*" not in type_words:
            return self._launch_config(nodes, arguments, name) if is_list else values[0] if values else None
        if not tables.THRUST_DEVICE_RANGES.isdisjoint(type_words):
            return DEVICE_RANGE
        if (is_list or not initial) and type_words.isdisjoint("*&") and class_name in run.outline.definitions:
            return self.dispatch(Call(class_name, (), name, self.place(initial) if initial else name, arguments))
        if is_list and type_words.isdisjoint("*&[<") and not any(map(tables.HANDLE_TYPE.fullmatch, type_words)):
            handles.escape(run, Call(class_name, (), name, name, arguments))
        if is_list and not run.is_stream_type(type_words) and "auto" not in type_words:
            forks.escape(run, values)
        for value in values:
            if is_list and isinstance(value, Lambda) and class_name != "auto":
                self._hold_lambda(value, class_name)
        if is_list and initial and not values:
            return Null(self.place(initial))
        if "[" in type_words or len(values) != 1:
            return next((value for value in values if isinstance(value, Handle)), self.held_data(values))
        return values[0]

    def _hold_lambda(self, target: Lambda, class_name: str) -> None:
        """An object that is built from a lambda which sets the stream is a guard, unless it is a thread."""
        if class_name not in tables.THREAD_STARTERS and sets_stream(self.words(target.node)):
            self.called_lambdas.add(target.node)
            streams.enter_guard(self.run, None, None)
        else:
            self.call_lambda_later(target)

    def _launch_config(self, nodes: list[Node], arguments: list[Argument], name: Place) -> LaunchConfig:
        for position, (node, argument) in enumerate(zip(nodes, arguments, strict=True)):
            designator = self.words(node.child_by_field_name("designator"))
            is_named = bool(designator) and designator[-1] in tables.LAUNCH_CONFIG_STREAM_FIELDS
            if is_named or (not designator and position == tables.LAUNCH_CONFIG_STREAM_POSITION):
                place = self.place(node.child_by_field_name("value") or node) if is_named else argument.place
                return LaunchConfig(name, self.run.as_stream(argument.value, place))
            if isinstance(argument.value, Stream):
                return LaunchConfig(name, argument.value)
        return LaunchConfig(name, Null(name))

    def _declare_all(self, declarator: Node, value: Value) -> None:
        """Gives each name of a loop variable or structured binding the handle or own stream that `value` holds."""
        for token in self.run.frame.piece.tokens_of(declarator):
            if token.is_name:
                self.run.frame.names[token.text] = Variable(token)
                self.run.write(Variable(token), value if isinstance(value, Handle) or made_at(value) else None)
