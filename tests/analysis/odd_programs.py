"""Generates valid but senseless programs: every form of statement and expression, with stream calls mixed in."""

import random
import re
import textwrap

VARIABLES = ("x", "y", "side", "event", "items", "table", "work", "self.stream", "self.buffer", "shared")
ATOMS = (*VARIABLES, "None", "True", "0", "1", "-1", "2.5", "'cuda'", "'cpu'", "b''", "...", "()", "[]", "{}", "self")
CALLEES = (
    "helper", "produce", "switched", "Box", "len", "zip", "enumerate", "range", "iter", "next", "list", "tuple", "dict",
    "getattr", "setattr", "hasattr", "isinstance", "sorted", "reversed", "sum", "min", "map", "int", "super", "type",
    "functools.partial", "contextlib.nullcontext", "contextlib.ExitStack", "collections.deque", "queue.Queue",
    "collections.defaultdict", "itertools.cycle", "itertools.chain", "threading.Thread", "unknown", "torch.cat",
    "torch.empty", "torch.empty_like", "torch.device", "torch.nn.Linear", "torch.cuda.Stream", "torch.cuda.Event",
    "torch.cuda.stream", "torch.cuda.set_stream", "torch.cuda.current_stream", "torch.cuda.default_stream",
    "torch.cuda.ExternalStream", "torch.cuda.device", "torch.cuda.set_device", "torch.cuda.graph",
    "torch.cuda.CUDAGraph", "torch._C._cuda_setStream", "torch.ops._caffe2.Op", "dist.all_reduce", "cupy.asarray",
    "torch.autograd.backward",
)  # fmt: skip
METHODS = (
    "wait_stream", "wait_event", "record_event", "record_stream", "record", "wait", "synchronize", "query", "to", "cpu",
    "cuda", "item", "copy_", "add_", "view", "chunk", "split", "numpy", "pin_memory", "backward", "resize_", "replay",
    "append", "extend", "insert", "pop", "popleft", "get", "put", "items", "values", "update", "setdefault", "clear",
    "enter_context", "callback", "start", "register_hook", "parameters", "step", "__enter__", "__exit__",
)  # fmt: skip
KEYWORDS = ("device", "non_blocking", "out", "stream", "async_op", "pin_memory", "target", "args", "dim")

# E is an expression, V a variable, T an assignment target, A an argument list, C a callee, M a method, B a block.
STREAM_EXPRESSIONS = (
    "torch.cuda.Stream()", "torch.cuda.current_stream()", "torch.cuda.Event()", "side.record_event()",
    "torch.ones(4, device='cuda')", "torch.empty(4, pin_memory=True)", "V.to('cpu', non_blocking=True)",
    "V.to('cuda', non_blocking=True)", "V.copy_(V, non_blocking=True)", "V.add_(V)", "V.sum().item()", "(x * y)",
    "side.wait_stream(torch.cuda.current_stream())", "torch.cuda.current_stream().wait_stream(V)", "event.record()",
    "event.wait()", "V.record_stream(V)", "torch.cuda.set_stream(V)", "dist.all_reduce(V, async_op=True)",
)  # fmt: skip
EXPRESSIONS = (
    "C(A)", "C(A)", "C(A)", "V.M(A)", "V.M(A)", "(E).M(A)", "V(A)", "V.data", "V.grad", "V.device", "V[E]", "V[E:E]",
    "V[::E, ...]", "(E + E)", "(E * E - E)", "(E @ E)", "(E % E)", "(E // E)", "(E | E)", "(-E)", "(not E)",
    "(E and E)", "(E or E or E)", "(E < E <= E)", "(V is None)", "(E not in E)", "(E == E)", "(E if E else E)",
    "(E, E)", "[E, *V]", "{E, E}", "{E: E, **V}", "[E for x in V if E]", "{E for x, y in V}",
    "{E: E for x in V for y in V}", "(E for y in V)", "(lambda x, *y, k=E: E)", "(lambda: E)()", 'f"{V!r:>{V}}"',
)  # fmt: skip
TARGETS = ("V", "V", "V", "V[E]", "V[E:]", "V.data", "(V, V)", "[V, *V]", "(V, (V, V))")
SIMPLE = (
    "E", "E", "E", "T = E", "T = E", "T = T = E", "V += E", "V[E] *= E", "x: torch.Tensor = E", "y: int", "del V",
    "del V[E]", "assert E, E", "pass", "raise E from E", "(x := E)", "E; E", "import os.path as y", "from . import x",
)  # fmt: skip
COMPOUND = (
    "with torch.cuda.stream(side):\nB", "with torch.cuda.stream(side):\nB", "with torch.cuda.stream(E):\nB",
    "with switched(V):\nB", "with E as T, E:\nB", "with torch.cuda.graph(V):\nB", "if E:\nB",
    "if E:\nB\nelif E:\nB\nelse:\nB", "for T in E:\nL", "for x in range(3):\nL\nelse:\nB", "while E:\nL",
    "try:\nB\nfinally:\nB", "try:\nB\nexcept E as y:\nB\nexcept:\n    raise\nelse:\nB",
    "match E:\n    case [x, *y] if E:\n        E\n    case {'k': x} | Box(x):\n        E\n    case _:\n        E",
    "def inner(x, /, y=E, *items, side=None, **table):\nF\nV = inner", "class Local(Box):\n    x = E",
)  # fmt: skip
EXTRAS = {
    "module": (),
    "function": ("return E", "return"),
    "generator": ("return", "yield E", "T = yield E", "yield from E"),
    "coroutine": ("return E", "await V", "T = await V", "async with E:\nB", "async for T in E:\nL"),
}
SKELETON = """\
import collections, contextlib, functools, itertools, queue, threading
import cupy
import torch
import torch.distributed as dist
shared = torch.cuda.Stream()
def helper(x, y=None, *items, side=shared, **table):
    global shared
{function}
def produce(x, side, event):
{generator}
@contextlib.contextmanager
def switched(side):
    y = torch.cuda.current_stream()
    torch.cuda.set_stream(side)
    yield side
{function}
async def serve(x, y, side):
{coroutine}
class Box({base}):
    def __init__(self, x=None):
        self.stream, self.buffer = torch.cuda.Stream(), torch.zeros(4, device="cuda")
{method}
    def {first}(self, x=None, side=None):
{method}
    {decorator}
    def {second}(self, *items):
{method}
x, y = torch.ones(4, device="cuda"), torch.zeros(4, pin_memory=True)
side, event, items, table = torch.cuda.Stream(), torch.cuda.Event(), [x, y], dict(k=x)
{module}
"""
PROTOCOLS = (("__enter__", "__exit__"), ("__iter__", "__next__"), ("forward", "backward"), ("setUp", "tearDown"))


class Generator:
    def __init__(self, seed):
        self.rng = random.Random(seed)

    def fill(self, template, depth, scope="module", in_loop=False):
        choose = self.rng.choice
        parts = {
            "E": lambda: self.expression(depth - 1),
            "V": lambda: choose(VARIABLES),
            "T": lambda: self.fill(choose(TARGETS), 1),
            "A": lambda: self.arguments(depth - 1),
            "C": lambda: choose(CALLEES),
            "M": lambda: choose(METHODS),
            "B": lambda: textwrap.indent(self.block(depth - 1, scope, in_loop), "    "),
            "L": lambda: textwrap.indent(self.block(depth - 1, scope, True), "    "),
            "F": lambda: textwrap.indent(self.block(depth - 1, "function"), "    "),
        }
        return re.sub(r"\b[EVTACMBLF]\b", lambda match: parts[match[0]](), template)

    def expression(self, depth):
        forms = self.rng.choices([ATOMS, STREAM_EXPRESSIONS, EXPRESSIONS], weights=[2, 3, 4 * (depth >= 0)])[0]
        return self.fill(self.rng.choice(forms), depth)

    def arguments(self, depth):
        rng = self.rng
        parts = ["E"] * rng.randint(0, 2) + ["*V"] * (rng.random() < 0.1)
        parts += [f"{name}=E" for name in rng.sample(KEYWORDS, rng.choice([0, 0, 1, 2]))] + ["**V"] * (
            rng.random() < 0.1
        )
        return self.fill(", ".join(parts), depth + 1)

    def block(self, depth, scope, in_loop=False):
        forms = [*SIMPLE, *EXTRAS[scope], *(("break", "continue") if in_loop else ()), *COMPOUND]
        forms = [form for form in forms if depth > 0 or "\n" not in form]
        chosen = self.rng.choices(forms, k=self.rng.randint(1, 2 + max(depth, 0)))
        return "\n".join(
            self.fill(form, max(depth, 1) if "\n" not in form else depth, scope, in_loop) for form in chosen
        )

    def program(self):
        first, second = self.rng.choice(PROTOCOLS)
        parts = {
            "base": lambda: self.rng.choice(["", "torch.nn.Module", "torch.autograd.Function", "unknown"]),
            "decorator": lambda: self.rng.choice(["", "", "@property", "@staticmethod", "@torch.no_grad()"]),
            "first": lambda: first,
            "second": lambda: second,
            "module": lambda: self.block(2, "module"),
            "method": lambda: textwrap.indent(self.block(2, "function"), " " * 8),
        }

        def part(match):
            name = match[1]
            return parts[name]() if name in parts else textwrap.indent(self.block(2, name), "    ")

        return re.sub(r"\{(\w+)\}", part, SKELETON)


def odd_program(seed):
    return Generator(seed).program()
