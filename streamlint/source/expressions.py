"""Lowers libcst expressions to the IR.

libcst's position metadata is slow and drifts, so a cursor follows the tree through the mask instead. It takes every
word and bracket in source order, and those operators that can start or end an expression; other marks it steps over.
"""

from __future__ import annotations

import re
import warnings
from ast import literal_eval
from collections.abc import Callable, Sequence
from typing import Any, Literal

import libcst as cst

from streamlint.source import ir
from streamlint.source.layout import Layout, identifier
from streamlint.source.literals import Range, interpolates, scan_string
from streamlint.source.masking import mask_literals
from streamlint.source.parsing import parse_statement

OPERATORS = {
    "Add": "+", "Subtract": "-", "Multiply": "*", "Divide": "/", "FloorDivide": "//", "Modulo": "%", "Power": "**",
    "LeftShift": "<<", "RightShift": ">>", "BitOr": "|", "BitAnd": "&", "BitXor": "^", "MatrixMultiply": "@",
    "Plus": "+", "Minus": "-", "BitInvert": "~", "Not": "not",
    "LessThan": "<", "GreaterThan": ">", "Equal": "==", "NotEqual": "!=", "LessThanEqual": "<=",
    "GreaterThanEqual": ">=", "In": "in", "NotIn": "not in", "Is": "is", "IsNot": "is not",
}  # fmt: skip
_NAMED_CONSTANTS = {"None": None, "True": True, "False": False}
_STRING_OPENING = re.compile(r"""([A-Za-z]*)('''|\"\"\"|'|")""")
_NEXT_STRING = re.compile(r' *"')
_NEXT_STRING_IN_BRACKETS = re.compile(r'\s*"')
_DOTTED_NAME = re.compile(r"(?!None|True|False|yield)[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*", re.ASCII)
_TRAILED = (cst.Attribute, cst.Call, cst.Subscript)


class Scope:
    """What lowering has found out about the function, class or module that it is in."""

    __slots__ = ("bound", "declared", "yields")

    def __init__(self) -> None:
        self.bound: set[str] = set()
        self.declared: set[str] = set()
        self.yields = False

    def local_names(self) -> frozenset[str]:
        return frozenset(self.bound - self.declared)


class ExpressionLowering:
    def __init__(self, layout: Layout, position: int) -> None:
        self.layout = layout
        self.mask = layout.mask
        self.mask_start = 0
        """The offset at which `mask` starts. It is not 0 inside an f-string, whose fields have their own masks."""
        self.position = position
        """Just after the last token taken."""
        self.outer_start = position
        """Where the expression lowered last starts, with its parentheses."""
        self.open_brackets = 0
        self.scope = Scope()

    def take(self, token: str) -> int:
        """Moves the cursor past the next `token`, and returns where that starts."""
        start = self.mask.index(token, self.position - self.mask_start) + self.mask_start
        self.position = start + len(token)
        return start

    def open(self, bracket: str) -> int:
        self.open_brackets += 1
        return self.take(bracket)

    def close(self, bracket: str) -> int:
        """Returns the offset just after the bracket."""
        self.open_brackets -= 1
        return self.take(bracket) + 1

    def word(self, name: cst.Name) -> str:
        self.take(name.value)
        return identifier(name.value)

    def expression(self, node: Any) -> ir.Expr:
        """Leaves the node's range with its parentheses in `outer_start` and `position`."""
        lower = _LOWERINGS.get(type(node).__name__)
        if lower is None:
            raise self.layout.error(self.position, f"unsupported syntax: {type(node).__name__}")
        if not node.lpar:
            result = lower(self, node)
            self.outer_start = result.start
            return result
        openings = [self.open("(") for _ in node.lpar]
        result = lower(self, node)
        closings = [self.close(")") for _ in node.lpar]
        if type(node) in (cst.Tuple, cst.GeneratorExp):
            result.start, result.end = openings[-1], closings[0]
        self.outer_start = openings[0]
        return result

    def optional(self, node: cst.BaseExpression | None) -> ir.Expr | None:
        return None if node is None else self.expression(node)

    def annotation(self, node: cst.Annotation | None) -> ir.Expr | None:
        return None if node is None else self.expression(node.annotation)

    def arguments(self, nodes: Sequence[cst.Arg]) -> tuple[list[ir.Expr], list[tuple[str | None, ir.Expr]]]:
        positional: list[ir.Expr] = []
        keywords: list[tuple[str | None, ir.Expr]] = []
        for node in nodes:
            if node.keyword is not None:
                keywords.append((self.word(node.keyword), self.expression(node.value)))
            elif node.star == "*":
                positional.append(self._starred(node))
            elif node.star:
                keywords.append((None, self.expression(node.value)))
            else:
                positional.append(self.expression(node.value))
        return positional, keywords

    def parameters(self, node: cst.Parameters) -> list[ir.Parameter]:
        result = [self._parameter(each, "positional") for each in (*node.posonly_params, *node.params)]
        if isinstance(node.star_arg, cst.Param):
            result.append(self._parameter(node.star_arg, "star"))
        result += [self._parameter(each, "keyword") for each in node.kwonly_params]
        if node.star_kwarg is not None:
            result.append(self._parameter(node.star_kwarg, "double-star"))
        return result

    def enter_function(self, parameters: list[ir.Parameter]) -> Scope:
        """Returns the scope that it leaves."""
        outer, self.scope = self.scope, Scope()
        self.scope.bound.update(parameter.name for parameter in parameters)
        return outer

    def _parameter(
        self, node: cst.Param, kind: Literal["positional", "star", "keyword", "double-star"]
    ) -> ir.Parameter:
        return ir.Parameter(self.word(node.name), kind, self.annotation(node.annotation), self.optional(node.default))

    def _name(self, node: cst.Name) -> ir.Expr:
        written = node.value
        start = self.take(written)
        if written in _NAMED_CONSTANTS:
            return ir.Const(start, self.position, _NAMED_CONSTANTS[written])
        return ir.Name(start, self.position, identifier(written))

    def _number(self, node: cst.Integer | cst.Float | cst.Imaginary) -> ir.Expr:
        start = self.take(node.value)
        try:
            value = int(node.value, 0) if isinstance(node, cst.Integer) else node.evaluated_value
        except (ValueError, SyntaxError):
            raise self.layout.error(start, "invalid or overlong number") from None
        return ir.Const(start, self.position, value)

    def _ellipsis(self, node: cst.Ellipsis) -> ir.Expr:
        return ir.Const(self.take("..."), self.position, ...)

    def _strings(self, node: cst.SimpleString) -> ir.Expr:
        """libcst saw one empty string in place of all the adjacent ones, so they are read from the text."""
        text = self.layout.text
        start = self.take('"')
        following = _NEXT_STRING_IN_BRACKETS if self.open_brackets else _NEXT_STRING
        values: list[Any] = []
        fields: list[Range] = []
        formatted = False
        while opening := _STRING_OPENING.match(text, self.position - 1):
            prefix, quotes = opening[1].lower(), len(opening[2])
            end = self.position = scan_string(text, opening.start(2), prefix, fields)
            body = text[opening.end() : end - quotes]
            if interpolates(prefix):
                formatted = True
            else:
                values.append(self._evaluate(opening.start(), end) if "\\" in body or "b" in prefix else body)
            if not following.match(self.mask, end - self.mask_start):
                break
            self.take('"')
        end = self.position
        if formatted:
            return ir.FString(start, end, [self._field(*field) for field in fields])
        if len({type(value) for value in values}) != 1:
            raise self.layout.error(start, "cannot mix bytes and nonbytes literals")
        return ir.Const(start, end, values[0][:0].join(values))

    def _evaluate(self, start: int, end: int) -> object:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                return literal_eval(self.layout.text[start:end])
            except (SyntaxError, ValueError):
                raise self.layout.error(start, "invalid string literal") from None

    def _field(self, start: int, end: int) -> ir.Expr:
        text = self.layout.text
        if _DOTTED_NAME.fullmatch(text, start, end):
            root, *attributes = text[start:end].split(".")
            result: ir.Expr = ir.Name(start, start + len(root), root)
            for name in attributes:
                result = ir.Attr(start, result.end + 1 + len(name), result, name)
            return result
        inner = ExpressionLowering(self.layout, start - 1)
        inner.scope, inner.mask_start = self.scope, start - 1
        inner.mask = "(" + re.sub(r"\\\n|\s", lambda blank: " " * len(blank[0]), mask_literals(text, start, end)) + ")"
        line = parse_statement(self.layout, start, [inner.mask])
        if not (inner.mask[1:-1].strip() and isinstance(line, cst.SimpleStatementLine)):
            raise self.layout.error(start, "f-string: invalid expression")
        if not isinstance(line.body[0], cst.Expr):
            raise self.layout.error(start, "f-string: invalid expression")
        return inner.expression(line.body[0].value)

    def _trailers(self, node: Any) -> ir.Expr:
        chain = [node]
        while True:
            node = node.func if type(node) is cst.Call else node.value
            if type(node) not in _TRAILED or node.lpar:
                break
            chain.append(node)
        result = self.expression(node)
        start = self.outer_start
        for link in reversed(chain):
            if type(link) is cst.Attribute:
                name = self.word(link.attr)
                result = ir.Attr(start, self.position, result, name)
            elif type(link) is cst.Call:
                result = self._call(link, start, result)
            else:
                self.open("[")
                index = self._index(link.slice)
                result = ir.Index(start, self.close("]"), result, index)
        return result

    def _call(self, node: cst.Call, start: int, function: ir.Expr) -> ir.Expr:
        opening = self.open("(")
        positional, keywords = self.arguments(node.args)
        end = self.close(")")
        if len(positional) == 1 and type(node.args[0].value) is cst.GeneratorExp and not node.args[0].value.lpar:
            positional[0].start, positional[0].end = opening, end
        return ir.Call(start, end, function, positional, keywords)

    def _index(self, elements: Sequence[cst.SubscriptElement]) -> ir.Expr:
        items = [self._index_item(elements[0].slice)]
        start = self.outer_start
        items += [self._index_item(element.slice) for element in elements[1:]]
        if isinstance(elements[-1].comma, cst.Comma):
            self.take(",")
        elif len(items) == 1 and not isinstance(items[0], ir.Starred):
            return items[0]
        return ir.Display(start, self.position, "tuple", items)

    def _index_item(self, node: Any) -> ir.Expr:
        if type(node) is cst.Index:
            return self._starred(node) if node.star else self.expression(node.value)
        lower = self.optional(node.lower)
        colon = self.take(":")
        start = colon if lower is None else self.outer_start
        upper = self.optional(node.upper)
        if isinstance(node.second_colon, cst.Colon):
            self.take(":")
        step = self.optional(node.step)
        self.outer_start = start
        return ir.Slice(start, self.position, lower, upper, step)

    def _starred(self, node: cst.StarredElement | cst.Arg | cst.Index) -> ir.Expr:
        start = self.take("*")
        value = self.expression(node.value)
        self.outer_start = start
        return ir.Starred(start, self.position, value)

    def _element(self, node: cst.BaseElement) -> ir.Expr:
        return self.expression(node.value if type(node) is cst.Element else node)

    def _tuple(self, node: cst.Tuple) -> ir.Expr:
        items = [self._element(element) for element in node.elements[:1]]
        start = self.outer_start
        items += [self._element(element) for element in node.elements[1:]]
        if not node.lpar and isinstance(node.elements[-1].comma, cst.Comma):
            self.take(",")
        return ir.Display(start, self.position, "tuple", items)

    def _list(self, node: cst.List) -> ir.Expr:
        start = self.open("[")
        items = [self._element(element) for element in node.elements]
        return ir.Display(start, self.close("]"), "list", items)

    def _set(self, node: cst.Set) -> ir.Expr:
        start = self.open("{")
        items = [self._element(element) for element in node.elements]
        return ir.Display(start, self.close("}"), "set", items)

    def _dict(self, node: cst.Dict) -> ir.Expr:
        start = self.open("{")
        items = [(self.optional(getattr(each, "key", None)), self.expression(each.value)) for each in node.elements]
        return ir.DictDisplay(start, self.close("}"), items)

    def _generator(self, node: cst.GeneratorExp) -> ir.Expr:
        element = self.expression(node.elt)
        start = self.outer_start
        clauses = self._clauses(node.for_in)
        return ir.Comprehension(start, self.position, "generator", None, element, clauses)

    def _list_comprehension(self, node: cst.ListComp) -> ir.Expr:
        start = self.open("[")
        element, clauses = self.expression(node.elt), self._clauses(node.for_in)
        return ir.Comprehension(start, self.close("]"), "list", None, element, clauses)

    def _set_comprehension(self, node: cst.SetComp) -> ir.Expr:
        start = self.open("{")
        element, clauses = self.expression(node.elt), self._clauses(node.for_in)
        return ir.Comprehension(start, self.close("}"), "set", None, element, clauses)

    def _dict_comprehension(self, node: cst.DictComp) -> ir.Expr:
        start = self.open("{")
        key = self.optional(getattr(node, "key", None))  # `{**each for each in mappings}` has none.
        element, clauses = self.expression(node.value), self._clauses(node.for_in)
        return ir.Comprehension(start, self.close("}"), "dict", key, element, clauses)

    def _clauses(self, node: cst.CompFor | None) -> list[ir.Clause]:
        clauses = []
        while node is not None:
            self.take("for")
            target = self.expression(node.target)
            iterable = self.after("in", node.iter)
            clauses.append(ir.Clause(target, iterable, [self.after("if", each.test) for each in node.ifs]))
            node = node.inner_for_in
        return clauses

    def after(self, token: str, node: cst.BaseExpression) -> ir.Expr:
        """Lowers the expression that follows a keyword or operator."""
        self.take(token)
        return self.expression(node)

    def _binary(self, node: cst.BinaryOperation) -> ir.Expr:
        chain = [node]
        while type(node.left) is cst.BinaryOperation and not node.left.lpar:
            node = node.left
            chain.append(node)
        first = self.expression(node.left)
        start = self.outer_start
        rest = [self._operation(link.operator, link.right) for link in reversed(chain)]
        return ir.BinOp(start, self.position, first, rest)

    def _comparison(self, node: cst.Comparison) -> ir.Expr:
        first = self.expression(node.left)
        start = self.outer_start
        rest = [self._operation(link.operator, link.comparator) for link in node.comparisons]
        return ir.Compare(start, self.position, first, rest)

    def _operation(self, operator: cst.CSTNode, operand: cst.BaseExpression) -> tuple[str, ir.Expr]:
        written = OPERATORS[type(operator).__name__]
        for token in written.split():
            self.take(token)
        return written, self.expression(operand)

    def _boolean(self, node: cst.BooleanOperation) -> ir.Expr:
        operator = type(node.operator)
        operands = [node.right]
        while type(node.left) is cst.BooleanOperation and type(node.left.operator) is operator and not node.left.lpar:
            node = node.left
            operands.append(node.right)
        word: Literal["and", "or"] = "and" if operator is cst.And else "or"
        values = [self.expression(node.left)]
        start = self.outer_start
        values += [self.after(word, operand) for operand in reversed(operands)]
        return ir.BoolOp(start, self.position, word, values)

    def _unary(self, node: cst.UnaryOperation) -> ir.Expr:
        operator = OPERATORS[type(node.operator).__name__]
        start = self.take(operator)
        operand = self.expression(node.expression)
        return ir.UnaryOp(start, self.position, operator, operand)

    def _conditional(self, node: cst.IfExp) -> ir.Expr:
        body = self.expression(node.body)
        start = self.outer_start
        test, orelse = self.after("if", node.test), self.after("else", node.orelse)
        return ir.IfExp(start, self.position, test, body, orelse)

    def _lambda(self, node: cst.Lambda) -> ir.Expr:
        start = self.take("lambda")
        parameters = self.parameters(node.params)
        outer = self.enter_function(parameters)
        value = self.after(":", node.body)
        body: list[ir.Stmt] = [ir.Return(value.start, value.end, value)]
        code = ir.Code(parameters, body, None, False, self.scope.yields, self.scope.local_names())
        self.scope = outer
        return ir.Lambda(start, self.position, code)

    def _walrus(self, node: cst.NamedExpr) -> ir.Expr:
        target = self.expression(node.target)
        if not isinstance(target, ir.Name):
            raise self.layout.error(target.start, "only a name can stand before `:=`")
        self.scope.bound.add(target.id)
        value = self.expression(node.value)
        return ir.Walrus(target.start, self.position, target, value)

    def _await(self, node: cst.Await) -> ir.Expr:
        start = self.take("await")
        value = self.expression(node.expression)
        return ir.Await(start, self.position, value)

    def _yield(self, node: cst.Yield) -> ir.Expr:
        start = self.take("yield")
        self.scope.yields = True
        value = self.after("from", node.value.item) if isinstance(node.value, cst.From) else self.optional(node.value)
        return ir.Yield(start, self.position, value, isinstance(node.value, cst.From))


# By name, since older releases of libcst lack the newest nodes.
_LOWERINGS: dict[str, Callable[[ExpressionLowering, Any], ir.Expr]] = {
    "Name": ExpressionLowering._name,
    "Integer": ExpressionLowering._number,
    "Float": ExpressionLowering._number,
    "Imaginary": ExpressionLowering._number,
    "Ellipsis": ExpressionLowering._ellipsis,
    "SimpleString": ExpressionLowering._strings,
    "Attribute": ExpressionLowering._trailers,
    "Call": ExpressionLowering._trailers,
    "Subscript": ExpressionLowering._trailers,
    "StarredElement": ExpressionLowering._starred,
    "Tuple": ExpressionLowering._tuple,
    "List": ExpressionLowering._list,
    "Set": ExpressionLowering._set,
    "Dict": ExpressionLowering._dict,
    "GeneratorExp": ExpressionLowering._generator,
    "ListComp": ExpressionLowering._list_comprehension,
    "SetComp": ExpressionLowering._set_comprehension,
    "DictComp": ExpressionLowering._dict_comprehension,
    "StarredDictComp": ExpressionLowering._dict_comprehension,
    "BinaryOperation": ExpressionLowering._binary,
    "Comparison": ExpressionLowering._comparison,
    "BooleanOperation": ExpressionLowering._boolean,
    "UnaryOperation": ExpressionLowering._unary,
    "IfExp": ExpressionLowering._conditional,
    "Lambda": ExpressionLowering._lambda,
    "NamedExpr": ExpressionLowering._walrus,
    "Await": ExpressionLowering._await,
    "Yield": ExpressionLowering._yield,
}
