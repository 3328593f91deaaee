"""Infers what a parameter must be from what the code does with it, wherever the value flows.

Values that may be the same are merged (unification), and each keeps the attributes, elements and roles asked of it.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable

from .places import FUNCTIONS

ITEM, RESULT = "[]", "()"
ROLE_OF_ARGUMENT = {
    **dict.fromkeys(("stream", "set_stream", "wait_stream", "record_stream", "StreamContext", "record"), "stream"),
    **dict.fromkeys(("device", "set_device", "Stream", "current_stream", "default_stream", "to", "cuda"), "device"),
    "get_device_module": "device",
    "wait_event": "event",
    "graph": "graph",
    "range": "count",
    **dict.fromkeys(("zeros", "ones", "empty", "rand", "randn", "arange", "view", "reshape", "eye"), "size"),
    **dict.fromkeys(("Linear", "Embedding", "LayerNorm", "Conv2d", "LSTM", "GRU", "new_zeros", "new_empty"), "size"),
    **dict.fromkeys(("cat", "stack", "concat", "SGD", "Adam", "AdamW"), "tensors"),
    **dict.fromkeys(("copy_", "add_", "sub_", "mul_", "lerp_", "matmul", "index_copy_", "from_dlpack"), "tensor"),
}
ROLE_OF_KEYWORD = {"device": "device", "dtype": "dtype", "stream": "stream", "out": "tensor", "non_blocking": "flag"}
KEEPS_ITEMS = {"list", "tuple", "iter", "sorted", "reversed", "set", "cycle", "deque", "tqdm", "islice"}
ADDS_ITEM = {"append", "appendleft", "put", "put_nowait"}
TAKES_ITEM = {"pop", "popleft", "get", "get_nowait"}


class Use:
    def __init__(self, name: str = "") -> None:
        self._merged_into: Use | None = None
        self.parts: dict[str | int, Use] = {}
        """By ".attribute", "'key'", position in a tuple, ITEM or RESULT."""
        self.roles: set[str] = set()
        self.names: list[str] = [name] if name else []
        self.compared_with: list[object] = []

    def find(self) -> Use:
        use = self
        while use._merged_into:
            use = use._merged_into
        return use

    def part(self, key: str | int) -> Use:
        name = key.strip(".'") if isinstance(key, str) and key not in (ITEM, RESULT) else ""
        return self.find().parts.setdefault(key, Use(name)).find()

    def plays(self, role: str) -> None:
        if role == "tensors":
            self.part(ITEM).plays("tensor")
        elif role:
            self.find().roles.add(role)

    def merge(self, other: Use) -> Use:
        pairs = [(self, other)]
        while pairs:
            kept, gone = (use.find() for use in pairs.pop())
            if kept is not gone:
                gone._merged_into = kept
                kept.roles |= gone.roles
                kept.names += gone.names
                kept.compared_with += gone.compared_with
                pairs += [(kept.parts.setdefault(key, part), part) for key, part in gone.parts.items()]
        return self.find()


def _sequence(item: Use) -> Use:
    use = Use()
    use.part(ITEM).merge(item)
    return use


def _tuple(items: Iterable[Use]) -> Use:
    use = Use()
    for index, item in enumerate(items):
        use.part(index).merge(item)
    return use


class Usage:
    def __init__(self, statements: list[ast.stmt]) -> None:
        self._variables: dict[tuple[str, str], Use] = {}
        self._functions: dict[str, list[tuple[str, ast.FunctionDef | ast.AsyncFunctionDef]]] = {}
        self._classes = {node.name: node for node in statements if isinstance(node, ast.ClassDef)}
        imports = [node for node in statements if isinstance(node, (ast.Import, ast.ImportFrom))]
        self._torch = {a.asname or a.name.split(".")[0] for n in imports if "torch" in ast.unparse(n) for a in n.names}
        self.strings = list(dict.fromkeys(_listed_strings(statements)))
        """Strings that the code lists, which may be the keys that it expects."""
        for owner, body in [("", statements), *((name, node.body) for name, node in self._classes.items())]:
            for node in body:
                if isinstance(node, FUNCTIONS):
                    self._functions.setdefault(node.name, []).append((f"{owner}.{node.name}".lstrip("."), node))
        for name, node in self._classes.items():
            for base in node.bases:
                if isinstance(base, ast.Name) and base.id in self._classes:
                    self.instance(name).merge(self.instance(base.id))
        for scope, function in (pair for pairs in self._functions.values() for pair in pairs):
            self._scope = scope
            if "." in scope and function.args.args and function.args.args[0].arg in ("self", "ctx"):
                self.variable(scope, function.args.args[0].arg).merge(self.instance(scope.partition(".")[0]))
            for statement in function.body:
                self._visit(statement)

    def variable(self, function: str, name: str) -> Use:
        return self._variables.setdefault((function, name), Use(name)).find()

    def instance(self, class_name: str) -> Use:
        return self.variable(class_name, "")

    def _visit(self, node: ast.AST | None) -> Use:
        if node is None:
            return Use()
        handler = getattr(self, f"_on_{type(node).__name__.removeprefix('Async').lower()}", None)
        if handler:
            return handler(node) or Use()
        for child in ast.iter_child_nodes(node):
            self._visit(child)
        return Use()

    def _on_name(self, node: ast.Name) -> Use:
        return self.variable(self._scope, node.id)

    def _on_attribute(self, node: ast.Attribute) -> Use:
        return self._visit(node.value).part(f".{node.attr}")

    def _on_subscript(self, node: ast.Subscript) -> Use:
        container, index = self._visit(node.value), node.slice
        if isinstance(index, ast.Constant) and isinstance(index.value, str):
            return container.part(f"'{index.value}'")
        self._visit(index).plays("index")
        if isinstance(index, ast.Tuple):
            container.plays("tensor")
        if isinstance(index, (ast.Slice, ast.Tuple)):
            container.plays("sliced")
            return container
        return container.part(ITEM)

    def _on_slice(self, node: ast.Slice) -> None:
        for bound in (node.lower, node.upper, node.step):
            self._visit(bound).plays("count")

    def _on_tuple(self, node: ast.Tuple) -> Use:
        return _tuple(map(self._visit, node.elts))

    def _on_list(self, node: ast.List) -> Use:
        items = Use()
        for element in node.elts:
            items.merge(self._visit(element))
        return _sequence(items)

    def _on_assign(self, node: ast.Assign) -> None:
        for target in node.targets:
            self._visit(target).merge(self._visit(node.value))

    def _on_annassign(self, node: ast.AnnAssign | ast.NamedExpr) -> Use:
        return self._visit(node.target).merge(self._visit(node.value))

    _on_namedexpr = _on_annassign

    def _on_return(self, node: ast.Return) -> None:
        self.variable(self._scope, RESULT).merge(self._visit(node.value))

    def _on_ifexp(self, node: ast.IfExp) -> Use:
        self._visit(node.test).plays("flag")
        return self._visit(node.body).merge(self._visit(node.orelse))

    def _on_if(self, node: ast.If) -> None:
        self._visit(node.test).plays("flag")
        for statement in node.body + node.orelse:
            self._visit(statement)

    def _on_unaryop(self, node: ast.UnaryOp) -> Use:
        return self._visit(node.operand)

    def _on_boolop(self, node: ast.BoolOp) -> Use:
        return [self._visit(value) for value in node.values][0]

    def _on_binop(self, node: ast.BinOp) -> None:
        for operand in (node.left, node.right):
            self._visit(operand).plays("tensor" if isinstance(node.op, ast.MatMult) else "arithmetic")

    def _on_compare(self, node: ast.Compare) -> None:
        left = self._visit(node.left)
        for operator, right in zip(node.ops, node.comparators, strict=True):
            constants = [part.value for part in getattr(right, "elts", [right]) if isinstance(part, ast.Constant)]
            left.find().compared_with += [constant for constant in constants if constant is not None]
            other = self._visit(right)
            if isinstance(operator, (ast.Eq, ast.NotEq)):
                left.merge(other)

    def _on_for(self, node: ast.For | ast.comprehension) -> None:
        source = self._visit(node.iter)
        source.plays("iterated")
        self._visit(node.target).merge(source.part(ITEM))
        for part in node.ifs if isinstance(node, ast.comprehension) else node.body:
            self._visit(part)

    _on_comprehension = _on_for

    def _on_listcomp(self, node: ast.ListComp | ast.GeneratorExp) -> Use:
        for loop in node.generators:
            self._visit(loop)
        return _sequence(self._visit(node.elt))

    _on_generatorexp = _on_listcomp

    def _on_withitem(self, node: ast.withitem) -> None:
        self._visit(node.context_expr).plays("entered")

    def _on_call(self, node: ast.Call) -> Use:
        arguments = [self._visit(argument) for argument in node.args]
        keywords = {keyword.arg or "": self._visit(keyword.value) for keyword in node.keywords}
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
        receiver = self._visit(node.func.value) if isinstance(node.func, ast.Attribute) else None
        for keyword, value in keywords.items():
            value.plays(ROLE_OF_KEYWORD.get(keyword, ""))
        if (result := self._local_call(node, name, arguments, keywords)) is not None:
            return result
        if (result := self._container_call(node, name, receiver, arguments)) is not None:
            return result
        from_torch = ast.unparse(node.func).partition(".")[0] in self._torch
        role = ROLE_OF_ARGUMENT.get(name, "tensor" if from_torch else "")
        for argument in arguments if role in ("size", "count") else arguments[:1]:
            argument.plays(role)
        if name == "index_select" and arguments:
            arguments[-1].plays("indices")
        if name == "copy_" and arguments and "non_blocking" in keywords:
            arguments[0].plays("copied")
        target = " ".join(map(ast.unparse, [*node.args, *node.keywords]))
        if receiver and name in ("to", "cuda", "pin_memory") and "cpu" not in target:
            receiver.plays("uploaded" if name != "to" or "cuda" in target or "device" in target else "")
        return self._visit(node.func).part(RESULT)

    def _local_call(self, node: ast.Call, name: str, arguments: list[Use], keywords: dict[str, Use]) -> Use | None:
        owner = ast.unparse(node.func).partition(".")[0]
        if name in self._classes:
            fields = [f.target for f in self._classes[name].body if isinstance(f, ast.AnnAssign)]
            for field, value in [*zip(map(ast.unparse, fields), arguments, strict=False), *keywords.items()]:
                if field:  # `**mapping` names no field.
                    self.instance(name).part(f".{field}").merge(value)
            callees = [pair for pair in self._functions.get("__init__", ()) if pair[0].startswith(f"{name}.")]
        elif name == "apply" and owner in self._classes:
            callees = [pair for pair in self._functions.get("forward", ()) if pair[0].startswith(f"{owner}.")]
        else:
            is_method = isinstance(node.func, ast.Attribute)
            plausible = not is_method or ast.unparse(node.func) in (f"self.{name}", f"super().{name}")
            callees = [pair for pair in self._functions.get(name, ()) if plausible and ("." in pair[0]) == is_method]
        result = self.instance(name) if name in self._classes else None
        for scope, function in callees:
            names = [parameter.arg for parameter in (*function.args.posonlyargs, *function.args.args)]
            names = names[1:] if names[:1] in (["self"], ["cls"], ["ctx"]) else names
            for parameter, value in [*zip(names, arguments, strict=False), *keywords.items()]:
                self.variable(scope, parameter).merge(value)
            result = result or self.variable(scope, RESULT)
        return result

    def _container_call(self, node: ast.Call, name: str, receiver: Use | None, arguments: list[Use]) -> Use | None:
        if arguments and name in (*KEEPS_ITEMS, "enumerate", "zip", "next", "len"):
            items = [argument.part(ITEM) for argument in (arguments if name == "zip" else arguments[:1])]
            arguments[0].plays("iterated" * (name != "len"))
            if name in ("enumerate", "zip"):
                return _sequence(_tuple([Use()] * (name == "enumerate") + items))
            return {"next": items[0], "len": Use()}.get(name, _sequence(items[0]))
        if receiver is None:
            return None
        if name in ADDS_ITEM and arguments:
            return receiver.part(ITEM).merge(arguments[0])
        if name in TAKES_ITEM:
            key = getattr(node.args[0], "value", None) if node.args else None
            return receiver.part(f"'{key}'" if isinstance(key, str) else ITEM)
        if name in ("items", "values", "keys"):
            receiver.plays("mapping")
            return _sequence(
                {"items": _tuple([Use(), receiver.part(ITEM)]), "values": receiver.part(ITEM)}.get(name, Use())
            )
        return None


def _listed_strings(statements: list[ast.stmt]) -> Iterable[str]:
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, (ast.Tuple, ast.List, ast.Set)):
            yield from (e.value for e in node.elts if isinstance(e, ast.Constant) and isinstance(e.value, str))
