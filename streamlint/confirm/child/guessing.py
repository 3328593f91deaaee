"""Makes up arguments, as source text. Each value has a ranked list of options, which the search tries in turn."""

from __future__ import annotations

import ast
import dataclasses
import enum
import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from .job import Job
from .usage import ITEM, RESULT, Usage, Use

DEEPEST = 4
SHAPES = ("8, 8", "8", "8, 8, 8", "8, 3, 8, 8", "8, 8, 24")
"""Every size is 8 and every index is below 8, so that most combinations fit and none reads out of bounds."""
WORDS = {
    "stream": "stream",
    "event": "event",
    "graph": "graph",
    "device": "device dev",
    "dtype": "dtype",
    "optimizer": "optimizer optim opt",
    "module": "model module net network layer block encoder decoder expert",
    "callable": "fn func function callback hook closure criterion",
    "parameter": "param parameter",
    "shape": "shape",
    "size": "size dim width length capacity features channels numel max vocab hidden height",
    "count": "num n count steps depth repeats iters iterations epochs warmup chunks k",
    "zero": "rank peer",
    "turn": "id idx index step position pos slot offset",
    "float": "lr rate scale eps decay alpha beta momentum factor threshold temperature prob p",
    "flag": "is use enable enabled overlap pin",
    "text": "name key tag path mode",
    "indices": "ids indices indexes idxs offsets tokens labels",
    "sequence": "loader dataloader dataset batches iterable source",
    "none": "group pg",
}
"""Words in a name that suggest a kind. They only rank the options."""
ANNOTATIONS = {
    "stream": "Stream",
    "event": "Event",
    "graph": "CUDAGraph",
    "device": "device",
    "dtype": "dtype",
    "tensor": "Tensor",
    "parameter": "Parameter",
    "module": "Module Linear Sequential",
    "optimizer": "Optimizer",
    "callable": "Callable",
    "shape": "Size",
    "int": "int",
    "float": "float",
    "flag": "bool",
    "text": "str",
    "array": "ndarray",
    "sequence": "list List Sequence Iterable Iterator DataLoader ModuleList",
    "tuple": "tuple Tuple",
    "mapping": "dict Dict Mapping",
    "none": "ProcessGroup",
}
ATTRIBUTES = {
    "stream": "wait_stream wait_event record_event cuda_stream stream_id",
    "event": "record elapsed_time",
    "graph": "replay capture_begin",
    "optimizer": "param_groups",
    "module": "parameters named_parameters state_dict modules children eval register_forward_hook",
    "parameter": "grad register_hook register_post_accumulate_grad_hook",
}
HINTS = {"host-tensor": "host", "iterable": "sequence"}
PLAIN = {
    "event": ["torch.cuda.Event()"],
    "graph": ["torch.cuda.CUDAGraph()"],
    "dtype": ["torch.float32", "torch.float16"],
    "module": ['torch.nn.Linear(8, 8, device="cuda")', "torch.nn.Linear(8, 8)"],
    "optimizer": ["torch.optim.SGD([trainable(8, 8)], lr=0.1)"],
    "shape": ["(8, 8)"],
    "size": ["8", "64", "4"],
    "count": ["3", "8", "1"],
    "zero": ["0"],
    "turn": ["turn", "0"],
    "int": ["8", "3", "turn", "1", "64", "4"],
    "float": ["0.5 / (turn + 1)"],
    "flag": ["True", "False"],
    "text": ['f"item{turn}"'],
    "numbers": ["[turn + n + 1 for n in range(8)]", "[turn + 1, turn + 2, turn + 3]"],
    "array": ["(torch.rand(8) + 1).numpy()"],
    "indices": ['torch.randperm(8, device="cuda")', "torch.randperm(8).pin_memory()"],
    "none": ["None"],
}
FALLBACK = ("tensor", "host", "float", "int", "indices", "sequence", "numbers", "text", "none")
Option = str | Callable[[], str]


class Picks:
    """Which option is taken at each choice; the first unless stated."""

    def __init__(self, taken: dict[str, int]) -> None:
        self.taken = taken
        self.offered: dict[str, int] = {}
        """The choices that were met, with the number of their options."""

    def choose(self, key: str, options: list[Option]) -> str:
        self.offered[key] = len(options)
        option = options[self.taken.get(key, 0) % len(options)]
        return option if isinstance(option, str) else option()


class Wanted(NamedTuple):
    key: str
    name: str
    use: Use
    annotation: ast.expr | None = None
    hint: str = ""


def _kind_of(table: dict[str, str], word: str) -> list[str]:
    return [kind for kind, words in table.items() if word in words.split()]


def _parse_annotation(annotation: Any) -> ast.expr | None:
    if annotation is inspect.Parameter.empty:
        return None
    try:
        text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
        node = ast.parse(text, mode="eval").body
    except SyntaxError:
        return None
    while isinstance(node, ast.BinOp) or _split(node)[0] in ("Optional", "Union"):
        node = node.left if isinstance(node, ast.BinOp) else _split(node)[1][0]
    return node


def _split(annotation: ast.expr | None) -> tuple[str, list[ast.expr]]:
    """`typing.List[int]` gives "List" and [int]."""
    if isinstance(annotation, ast.Subscript):
        return _split(annotation.value)[0], list(getattr(annotation.slice, "elts", [annotation.slice]))
    return getattr(annotation, "attr", None) or getattr(annotation, "id", ""), []


class Guesser:
    def __init__(self, job: Job, usage: Usage, namespace: dict[str, Any], picks: Picks, gradients: bool) -> None:
        self._job, self._usage, self._namespace, self._picks = job, usage, namespace, picks
        self._gradients = gradients
        # Two devices show a fault only if the stream handed over lives on the other one.
        self._device = "cuda:1" if job.code == "STL103" else "cuda"

    def arguments(self, key: str, function: Any, skip: int = 0) -> Iterator[tuple[str, str, str]]:
        """Yields a name, what to write before the value ("", "name=", "*" or "**") and the value."""
        try:
            parameters = list(inspect.signature(function).parameters.values())[skip:]
        except (TypeError, ValueError):
            return
        owner = inspect.unwrap(function.__init__ if inspect.isclass(function) else function)
        scope = getattr(owner, "__qualname__", "")
        by_name = False
        for parameter in parameters:
            name = parameter.name
            use = self._usage.variable(scope, name)
            if dataclasses.is_dataclass(function):
                use = self._usage.instance(getattr(function, "__name__", "")).part(f".{name}")
            hint = self._job.parameters.get(f"{scope}.{name}", "")
            wanted = Wanted(f"{key}/{name}", name, use, _parse_annotation(parameter.annotation), hint)
            value = self._picks.choose(wanted.key, self._parameter_options(wanted, parameter))
            by_name |= not value or parameter.kind is parameter.KEYWORD_ONLY
            if value:
                stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}
                yield name, stars.get(parameter.kind, f"{name}=" * by_name), value  # type: ignore[call-overload]

    def _parameter_options(self, wanted: Wanted, parameter: inspect.Parameter) -> list[Option]:
        default, use = parameter.default, wanted.use
        if parameter.kind is parameter.VAR_POSITIONAL:
            return ["", lambda: f"[{self._value(self._item(wanted))}]"]
        if parameter.kind is parameter.VAR_KEYWORD:
            return [*self._mappings(wanted), ""] if any(key != RESULT for key in use.parts) else [""]
        if default is parameter.empty:
            return self._options(wanted)
        if isinstance(default, bool):
            return ["", str(not default)]
        if "device" in self._kinds(wanted)[:1]:
            return (
                [*self._plain("device"), ""]
                if default is None or str(default) == "cpu"
                else ["", *self._plain("device")]
            )
        if default is None:
            return ["", *self._options(wanted)[:4]]
        others = [repr(constant) for constant in use.compared_with if constant != default]
        return ["", *others[:3], *(("1", "8") if type(default) is int else ())]

    def _value(self, wanted: Wanted) -> str:
        return self._picks.choose(wanted.key, self._options(wanted))

    def _options(self, wanted: Wanted) -> list[Option]:
        """The best option of each likely kind comes before the lesser options of any."""
        likely = self._kinds(wanted)
        ranked = []
        for place, kind in enumerate(dict.fromkeys([*likely, *FALLBACK])):
            penalty = place + 3 * (kind not in likely)
            ranked += [(penalty + 1.5 * n, option) for n, option in enumerate(self._of_kind(kind, wanted))]
        return list(dict.fromkeys(option for _, option in sorted(ranked, key=lambda pair: pair[0])))

    def _kinds(self, wanted: Wanted) -> list[str]:
        use = wanted.use.find()
        attributes = {key[1:] for key in use.parts if isinstance(key, str) and key.startswith(".")}
        words = [
            word for name in (wanted.name, *use.names[:3]) for word in reversed(re.findall("[a-z]+", name.lower()))
        ]
        named = [kind for word in words for kind in _kind_of(WORDS, word)]
        declared = _kind_of(ANNOTATIONS, _split(wanted.annotation)[0])
        if inspect.isclass(self._namespace.get(_split(wanted.annotation)[0])) and not declared:
            declared = ["instance"]
        kinds = [kind for kind, names in ATTRIBUTES.items() if attributes & set(names.split())]
        kinds += ["tuple"] * any(isinstance(key, int) for key in use.parts)
        kinds += ["mapping"] * ("mapping" in use.roles or any(str(key).startswith("'") for key in use.parts))
        kinds += sorted(use.roles & {"stream", "event", "graph", "dtype", "indices"})
        if attributes and attributes <= {"type", "index"}:
            kinds.append("device")
        elif attributes and all(hasattr(torch.Tensor, name) for name in attributes) and RESULT not in use.parts:
            kinds.append("tensor")
        elif attributes and attributes <= {"synchronize", "query", "wait", "device"}:
            kinds += ["event", "stream"]
        elif attributes - {"to", "cuda"}:
            kinds.append("object")
        kinds += ["module", "callable"][:: -1 if "callable" in named else 1] * (RESULT in use.parts)
        kinds += ["sequence"] * ("iterated" in use.roles)
        kinds += ["dtype"] * ("dtype" in named)  # `to()` takes a device or a dtype.
        kinds += sorted(use.roles & {"tensor", "device", "size", "count"}, reverse=True)
        kinds += ["tensor"] * ("sliced" in use.roles) + ["sequence"] * (ITEM in use.parts)
        kinds += ["constant"] * bool(use.compared_with)
        if wanted.hint:
            kinds.append(HINTS.get(wanted.hint, wanted.hint))
        kinds += named + ["turn", "text", "indices"] * ("index" in use.roles) + ["flag"] * ("flag" in use.roles)
        kinds += ["stream"] * ("entered" in use.roles)
        return self._refine(declared, kinds, wanted, words)

    def _refine(self, declared: list[str], kinds: list[str], wanted: Wanted, words: list[str]) -> list[str]:
        """Puts the particular before the general: a size before any int, a pinned tensor before any tensor."""
        narrower = {"int": ("size", "count", "zero", "turn"), "tensor": ("parameter",), "text": ("constant", "device")}
        refined = [kind for general in declared for kind in kinds if kind in narrower.get(general, ())]
        roles = wanted.use.find().roles
        on_host = wanted.hint == "host-tensor" or (
            wanted.hint != "tensor" and ("uploaded" in roles or bool({"host", "cpu", "pinned"} & set(words)))
        )
        for kind in declared + kinds:
            if kind == "tensor":
                refined += ["host", "tensor"] if on_host else ["tensor", "host"]
            else:
                refined.append(kind)
        return refined

    def _plain(self, kind: str) -> list[Option]:
        if kind == "device":
            return [f'torch.device("{self._device}")']
        if kind == "stream":
            return ["torch.cuda.Stream()" if self._device == "cuda" else f'torch.cuda.Stream("{self._device}")']
        return list(PLAIN.get(kind, ()))

    def _of_kind(self, kind: str, wanted: Wanted) -> list[Option]:
        use = wanted.use.find()
        if kind in ("tensor", "host", "parameter"):
            usual = self._picks.choose("shape", list(SHAPES[:3]))
            form = {
                "tensor": "trainable({})" if self._gradients else 'torch.rand({}, device="cuda") + 1',
                "host": "(torch.rand({}) + 1).pin_memory()",
                "parameter": "trainable({})",
            }[kind]
            shapes = list(dict.fromkeys((usual, *SHAPES)))
            shapes.insert(2, f"{usual}, dtype=torch.float16")  # So that a cast has something to do.
            return [form.format(shape) for shape in shapes if not ("trainable" in form and "dtype" in shape)]
        if kind == "constant":
            return [repr(constant) for constant in use.compared_with[:3]]
        if wanted.key.count("/") > DEEPEST:
            return self._plain(kind)
        if kind == "sequence":
            item = self._item(wanted)
            return [lambda: f"[{self._value(item)} for turn in range(8)]", lambda: f"[{self._value(item)}]"]
        if kind == "tuple":
            return [lambda: f"({', '.join(self._positions(wanted))},)"]
        if kind == "mapping":
            return self._mappings(wanted)
        if kind == "object":
            return [lambda: f"types.SimpleNamespace({', '.join(self._members(wanted, '.', '{}={}'))})"]
        if kind == "instance":
            return [lambda: self._instance(wanted)]
        if kind == "callable":
            doubled = (
                'lambda *args, **_: next((x * 2 for x in args if torch.is_tensor(x)), torch.rand(8, 8, device="cuda"))'
            )
            return [doubled, lambda: f"lambda *args, **_: {self._value(self._part(wanted, RESULT, ''))}"]
        return self._plain(kind)

    def _part(self, wanted: Wanted, key: str | int, name: str, annotation: ast.expr | None = None) -> Wanted:
        return Wanted(f"{wanted.key}/{key}", name, wanted.use.find().parts.get(key, Use()).find(), annotation)

    def _item(self, wanted: Wanted) -> Wanted:
        annotations = [part for part in _split(wanted.annotation)[1] if not isinstance(part, ast.Constant)]
        item = self._part(wanted, ITEM, "", annotations[-1] if annotations else None)
        words = set(re.findall("[a-z]+", wanted.name.lower()))
        kept = [
            word.removesuffix("s") for word in sorted(words) if word in ("host", "cpu", "streams", "events", "params")
        ]
        return item._replace(name="_".join(kept))

    def _positions(self, wanted: Wanted) -> list[str]:
        annotations = [part for part in _split(wanted.annotation)[1] if not isinstance(part, ast.Constant)]
        length = max(
            (key + 1 for key in wanted.use.find().parts if isinstance(key, int)), default=len(annotations) or 2
        )
        declared = [*annotations, *[annotations[-1] if annotations else None] * length]
        return [self._value(self._part(wanted, index, "", declared[index])) for index in range(length)]

    def _members(self, wanted: Wanted, prefix: str, form: str) -> list[str]:
        keys = [key for key in wanted.use.find().parts if isinstance(key, str) and key.startswith(prefix)]
        parts = [self._part(wanted, key, key.strip(prefix)) for key in keys]
        return [form.format(part.name, self._value(part)) for part in parts]

    def _mappings(self, wanted: Wanted) -> list[Option]:
        item = self._item(wanted)
        options: list[Option] = [lambda: f'{{f"item{{turn}}": {self._value(item)} for turn in range(4)}}']
        options.append(lambda: f"{{turn: {self._value(item)} for turn in range(4)}}")
        if self._usage.strings:
            options.insert(1, lambda: f"{{key: {self._value(item)} for key in {self._usage.strings[:12]}}}")
        if any(str(key).startswith("'") for key in wanted.use.find().parts):
            quote = "'"
            options.insert(0, lambda: f"{{{', '.join(self._members(wanted, quote, '{!r}: {}'))}}}")
        return options

    def _instance(self, wanted: Wanted) -> str:
        name = _split(wanted.annotation)[0]
        cls = self._namespace[name]
        if issubclass(cls, enum.Enum):
            return self._picks.choose(f"{wanted.key}/member", [f"{name}.{member.name}" for member in cls] or ["None"])
        return f"{name}({', '.join(prefix + value for _, prefix, value in self.arguments(wanted.key, cls))})"
