"""Evaluates expressions, other than calls."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace

from tree_sitter import Node

from streamlint.native import forks, tables
from streamlint.native.program import Program
from streamlint.native.run import Run
from streamlint.native.text import Place
from streamlint.native.values import (
    DEVICE_RANGE,
    FALSE,
    GIVEN_POINTER,
    ITERATOR,
    NUMBER,
    OWN_DATA,
    TENSOR_DATA,
    TRUE,
    Argument,
    Event,
    Handle,
    Lambda,
    LaunchConfig,
    Null,
    Pointer,
    Policy,
    Stream,
    Value,
    Variable,
    is_default,
    join,
    made_at,
)

_WRAPPERS = {"cast_expression": "value", "compound_literal_expression": "value", "initializer_pair": "value"}
_UNEVALUATED = frozenset({"sizeof_expression", "alignof_expression", "decltype", "template_argument_list"})
_ADDRESSES = (TENSOR_DATA, OWN_DATA, GIVEN_POINTER, DEVICE_RANGE, ITERATOR)
_ARITHMETIC = frozenset({"+", "-", "*", "/", "+=", "-=", "*=", "/="})
_PAIR_FIELDS = frozenset({"first", "second"})


class Expressions(ABC):
    def __init__(self, run: Run, program: Program) -> None:
        self.run = run
        self.program = program
        self.tested_streams: list[Value] = []
        """The streams that the condition being evaluated compares."""

    @abstractmethod
    def call(self, node: Node) -> Value: ...

    @abstractmethod
    def execute(self, node: Node | None) -> bool:
        """Runs a statement. False if control does not reach its end."""

    def place(self, node: Node) -> Place:
        return self.run.frame.piece.place(node)

    def text(self, node: Node) -> str:
        return self.run.frame.piece.token(node).text

    def words(self, node: Node | None) -> list[str]:
        return self.run.frame.piece.words(node) if node else []

    def path(self, callee: Node) -> list[str]:
        """The parts of a qualified name, without template arguments."""
        path, depth = [], 0
        for word in self.words(callee):
            depth += (word == "<") - (0 if word.strip(">") else len(word))
            if depth <= 0 and word.isidentifier() and word != "template":
                path.append(word)
        return path or [""]

    def name_place(self, callee: Node) -> Place:
        last = callee
        while inner := last.child_by_field_name("name"):
            last = inner
        return Place(self.place(callee).first, self.place(last).last)

    def argument(self, node: Node) -> Argument:
        is_pack = node.type == "parameter_pack_expansion" or self.text(node) == "__VA_ARGS__"
        return Argument(self.evaluate(node), self.place(node), self.variable(node), is_pack)

    def evaluate(self, node: Node | None) -> Value:
        if node is None:
            return None
        self.program.step()
        kind = node.type
        if kind in ("identifier", "qualified_identifier", "type_identifier"):
            return self._name(node)
        if kind in ("call_expression", "new_expression"):
            return self.call(node)
        if kind in ("number_literal", "null"):
            is_zero = kind == "null" or self.text(node).rstrip("uUlL") in ("0", "0x0")
            return Null(self.place(node)) if is_zero else NUMBER
        if kind == "compound_literal_expression" and self.text(node) in self.run.outline.classes:
            return self.call(node)
        if kind == "compound_literal_expression" and not tables.STREAM_WRAPPERS.isdisjoint(self.words(node)[:6]):
            return self.call(node)
        if kind in _WRAPPERS:
            return self.evaluate(node.child_by_field_name(_WRAPPERS[kind]))
        if kind in ("parenthesized_expression", "initializer_list", "argument_list"):
            return self._group(node)
        if kind in ("true", "false"):
            return NUMBER if self._varies_by_build(node) else TRUE if kind == "true" else FALSE
        if kind == "lambda_expression":
            return Lambda(node, self.run.frame.piece, self.run.frame.names)
        if kind in _UNEVALUATED:
            return NUMBER
        if evaluator := getattr(self, f"_{kind}", None):
            value: Value = evaluator(node)
            return value
        for child in node.named_children:
            self.execute(child)
        return None

    def _varies_by_build(self, literal: Node) -> bool:
        frame = self.run.frame
        return self.run.outline.reading.is_optional(frame.piece.token(literal), frame.statement or frame.function.name)

    def truth(self, node: Node | None) -> Value:
        """Evaluates a condition, where a literal number is TRUE or FALSE."""
        value = self.evaluate(node)
        while node and node.type == "parenthesized_expression" and node.named_child_count == 1:
            node = node.named_child(0)
        if node and node.type == "number_literal" and self.text(node) in ("0", "1"):
            return NUMBER if self._varies_by_build(node) else FALSE if isinstance(value, Null) else TRUE
        return value

    def skip(self, node: Node | None) -> None:
        """Passes over code that cannot run."""
        tokens = self.run.frame.piece.tokens_of(node) if node else []
        self.run.reached_launches.update(token for token in tokens if token.text == "<<<")
        main = self.run.outline.reading.file
        written = (token.use or token for token in tokens)
        self.program.reachability.skipped.update(token.start for token in written if token.file is main)

    def variable(self, node: Node | None) -> Variable | None:
        """The variable that an expression names. An element stands for its container."""
        while node is not None:
            kind = node.type
            if kind in ("identifier", "type_identifier"):
                variable = self.run.frame.names.get(self.text(node)) or Variable(self.text(node), is_kept=True)
                value = self.run.read(variable)
                return value.target if isinstance(value, Pointer) else variable
            if kind == "qualified_identifier":
                return Variable(self.words(node)[-1], is_kept=True)
            if kind == "field_expression" and (field := self.words(node.child_by_field_name("field"))):
                if field[-1] not in _PAIR_FIELDS:
                    return Variable(field[-1], is_kept=True)
                node = node.child_by_field_name("argument")
            elif kind in ("subscript_expression", "pointer_expression"):
                node = node.child_by_field_name("argument")
            elif kind == "call_expression" and (callee := node.child_by_field_name("function")):
                is_access = callee.type == "field_expression" and self.words(callee)[-1] in (
                    "at",
                    "back",
                    "get",
                    "data",
                )
                node = callee.child_by_field_name("argument") if is_access else None
            else:
                return None
        return None

    def assign(self, variable: Variable, value: Value, place: Place, weakly: bool = False) -> None:
        if self.run.is_stream_type(variable.type_words) and not weakly:
            value = self.run.as_stream(value, place)
        self.run.write(variable, value, weakly)

    def _name(self, node: Node) -> Value:
        words = self.words(node)
        name = words[-1]
        if variable := self.run.frame.names.get(name) if len(words) == 1 else None:
            if "Tensor" in variable.type_words:
                self.run.note_work()
            return self.run.read(variable)
        if tables.cuda_spelling(name) in tables.DEFAULT_STREAM_NAMES:
            return Stream("default", self.place(node))
        if name in tables.THRUST_DEVICE_POLICIES and "thrust" in words and tables.THRUST_HOST_SYSTEMS.isdisjoint(words):
            place = self.place(node)
            spelling = "thrust::cuda::par" if name == "device" else place.text
            return Policy(place, self.run.slot_over(place, f"{spelling}.on(", ")"))
        if len(words) == 1 and name in self.run.outline.constants:
            return TRUE if self.run.outline.constants[name] else FALSE
        return self.run.read(Variable(name, is_kept=True))

    def _group(self, node: Node) -> Value:
        values = [self.evaluate(child) for child in node.named_children]
        if len(values) == 1:
            return values[0]
        if node.type != "parenthesized_expression":
            forks.escape(self.run, values)
        return (held_handle(values) or self.held_data(values)) if values else Null(self.place(node))

    def held_data(self, values: list[Value]) -> Value:
        """A struct or array that holds a tensor's pointer stands for that memory."""
        held = (self.run.read(value.target) if isinstance(value, Pointer) else value for value in values)
        return TENSOR_DATA if TENSOR_DATA in held else None

    def _field_expression(self, node: Node) -> Value:
        owner_node = node.child_by_field_name("argument")
        owner = self.evaluate(owner_node)
        variable = self.variable(node)
        if self.words(node.child_by_field_name("field"))[-1:] in (["first"], ["second"]) or variable is None:
            return owner if isinstance(owner, Handle) else None
        value = self.run.read(variable)
        if is_default(value) and self.words(owner_node) != ["this"]:
            # Members are told apart by name only, and this object may have been filled elsewhere.
            return None
        return value if value or not isinstance(owner, Handle) else owner

    def _subscript_expression(self, node: Node) -> Value:
        container = self.evaluate(node.child_by_field_name("argument"))
        self.evaluate(node.child_by_field_name("indices"))
        return container if isinstance(container, Handle) or made_at(container) else None

    def _pointer_expression(self, node: Node) -> Value:
        operand = node.child_by_field_name("argument")
        value = self.evaluate(operand)
        if self.text(node) == "&":
            variable = self.variable(operand)
            return Pointer(variable) if variable else None
        if isinstance(value, Pointer):
            return self.run.read(value.target)
        return value if isinstance(value, Handle | Stream) else None

    def _unary_expression(self, node: Node) -> Value:
        value = self.truth(node.child_by_field_name("argument"))
        if isinstance(value, Stream):
            self.tested_streams += [value, Null(self.place(node))]
        if self.text(node) == "!" and value in (TRUE, FALSE):
            return FALSE if value == TRUE else TRUE
        return NUMBER

    def _binary_expression(self, node: Node) -> Value:
        chain = [node]
        while (left := chain[-1].child_by_field_name("left")) and left.type == "binary_expression":
            chain.append(left)
        value = self.truth(left) if _symbol(chain[-1]) in ("&&", "||") else self.evaluate(left)
        for link in reversed(chain):
            symbol, operand = _symbol(link), link.child_by_field_name("right")
            deciding = {"&&": FALSE, "||": TRUE}.get(symbol)
            if deciding and value == deciding:
                self.skip(operand)
                continue
            right = self.truth(operand) if deciding else self.evaluate(operand)
            if result := self._operate(link, value, right):
                value = result
                continue
            if symbol in ("==", "!=", "&&", "||") and (isinstance(value, Stream) or isinstance(right, Stream)):
                self.tested_streams += [value, right]
            is_offset = symbol in ("+", "-") and value in _ADDRESSES and right != value
            if deciding and (right == deciding or (value == right and right in (TRUE, FALSE))):
                value = right
            elif not is_offset:
                value = None if symbol == "+" and NUMBER not in (value, right) else NUMBER
        return value

    def _operate(self, node: Node, left: Value, right: Value) -> Value:
        """Arithmetic on tensors is work on the current stream. Only that on an own stream matters."""
        if not self.run.state.current.made or _symbol(node) not in _ARITHMETIC:
            return None
        sides = ((left, node.child_by_field_name("left")), (right, node.child_by_field_name("right")))
        operands = [Argument(value, self.place(side), self.variable(side)) for value, side in sides if side]
        if not any(map(forks.is_tensor, operands)):
            return None
        return forks.operate(self.run, f"operator{_symbol(node)}", self.place(node), operands)

    def _conditional_expression(self, node: Node) -> Value:
        test = self.truth(node.child_by_field_name("condition"))
        if test in (TRUE, FALSE):
            taken, other = ("consequence", "alternative") if test == TRUE else ("alternative", "consequence")
            self.skip(node.child_by_field_name(other))
            return self.evaluate(node.child_by_field_name(taken))
        run = self.run
        known = run.state.knows_default
        run.state.knows_default |= isinstance(test, Stream)
        before = run.state.copy()
        first = self.evaluate(node.child_by_field_name("consequence"))
        after_first, run.state = run.state, before
        second = self.evaluate(node.child_by_field_name("alternative"))
        run.state = run.merger.merge(after_first, run.state, lenient=True) or before
        run.state.knows_default = known
        return join(first, second)

    def _assignment_expression(self, node: Node) -> Value:
        left, right = node.child_by_field_name("left"), node.child_by_field_name("right")
        if left is None or right is None:
            return None
        value = self.evaluate(right)
        if _symbol(node) != "=":
            if self._operate(node, self.evaluate(left), value):
                return None
            value = None
        if left.type == "field_expression":
            owner = self.variable(left.child_by_field_name("argument"))
            if owner and isinstance(config := self.run.read(owner), LaunchConfig):
                if self.words(left)[-1] in tables.LAUNCH_CONFIG_STREAM_FIELDS:
                    self.run.write(owner, replace(config, stream=self.run.as_stream(value, self.place(right))))
                return value
            if owner and value == TENSOR_DATA and not owner.is_kept and self.run.read(owner) is None:
                self.run.write(owner, value)
        if left.type != "identifier":
            self.evaluate(left)
        if variable := self.variable(left):
            is_element = left.type in ("subscript_expression", "call_expression")
            if not variable.type_words.isdisjoint("*&") or (isinstance(value, Event) and is_element):
                forks.escape(self.run, [value])
            if value in (TRUE, FALSE) or (is_element and not (isinstance(value, Handle) or made_at(value))):
                self.forget(variable)
            else:
                self.assign(variable, value, self.place(right), weakly=is_element)
        return value

    def forget(self, variable: Variable) -> None:
        """Something unknown was stored in it. A handle is most likely being destroyed or set up."""
        if not isinstance(self.run.read(variable), Handle) and self.run.read(variable) != DEVICE_RANGE:
            self.run.write(variable, None)


def _symbol(node: Node) -> str:
    operator = node.child_by_field_name("operator")
    return operator.type if operator else "="


def held_handle(values: list[Value]) -> Value:
    handles = [value.origins for value in values if isinstance(value, Handle)]
    return Handle(frozenset().union(*handles)) if handles else None
