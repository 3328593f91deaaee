"""Writes a caller for a function or class that has none, using it as its protocol says."""

from __future__ import annotations

import inspect
import re
import textwrap
import threading
import unittest
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from .guessing import Guesser, Picks
from .job import Job
from .usage import Usage

TURNS = 4
SPECIAL = {
    "__call__": "subject({})",
    "__iter__": "iter(subject)",
    "__next__": "next(subject)",
    "__getitem__": "subject[{}]",
    "__enter__": "subject",
}
SYSTEM_WORDS = {"shutil", "subprocess", "requests", "urllib", "socket", "open", "unlink", "rmdir", "system", "kill"}
"""A method that uses these is not called on a guess."""
TEAR_DOWN = re.compile(r"close|shutdown|stop|destroy|terminate|reset|clear|cleanup")
ALLOCATE = 'torch.ones(1 << 16, device="cuda")  # The caller goes on with work of its own.'
BODY = 'inside = torch.rand(8, 8, device="cuda") + 1\nseen.append(caller_reads(inside))'
TRAINING_BODY = "weight = trainable(64, 64)\nloss = (((weight + 1).sin() + 1).sin() + 1).sin().sum()"
RESERVED = {"seen", "subject", "turn", "torch", "types", "inside", "weight", "loss", "contextlib", "asyncio"}


@dataclass
class Driver:
    """The source of `drive()`, which returns what the run produced, by name."""

    source: str
    steps: dict[int, str] = field(default_factory=dict)
    """For each line, the key that the choices of its call begin with."""


def own_driver(name: str, function: Any, job: Job) -> Driver:
    call = f"asyncio.run({name}())" if inspect.iscoroutinefunction(function) else f"{name}()"
    after = f"    {ALLOCATE}\n" * (job.kind == "reuse")
    return Driver(f"def drive():\n    result = {call}\n{after}    return {{'{name}()': result}}\n")


class Writer:
    def __init__(
        self, job: Job, usage: Usage, namespace: dict[str, Any], owns: Callable[[str], bool], text: str, picks: Picks
    ) -> None:
        """`text` is the source of the flagged definition, and `owns` tells the project's files from libraries."""
        self._job, self._usage, self._namespace, self._owns, self._picks = job, usage, namespace, owns, picks
        self._text = text
        self._lines: list[tuple[str, str]] = []
        self._taken = RESERVED | namespace.keys()
        self._backward = False
        self._guess = Guesser(job, usage, namespace, picks, gradients=False)

    def write(self, name: str) -> Driver:
        target = self._namespace[name]
        self._add("", "def drive():\n    seen, subject, turn = [], None, 0", 0)
        if not inspect.isclass(target):
            self._consider_backward(target)
            self._loop()
            self._call("call", f"{name}({{}})", target)
        elif issubclass(target, unittest.TestCase):
            self._add("", "import unittest", 1)
            self._add(
                "", f"subject = unittest.TestLoader().loadTestsFromTestCase({name}).run(unittest.TestResult())", 1
            )
        elif issubclass(target, torch.autograd.Function):
            self._backward = True
            self._guess = Guesser(self._job, self._usage, self._namespace, self._picks, gradients=True)
            self._loop()
            takes_context = "setup_context" not in vars(target)
            self._call("call", f"{name}.apply({{}})", target.forward, skip=int(takes_context))
        else:
            self._class(name, target)
        self._add("", f"return {{'results': seen, '{name}': subject}}", 1)
        steps = {number: key for number, (key, _) in enumerate(self._lines, 1)}
        return Driver("".join(f"{line}\n" for _, line in self._lines), steps)

    def _add(self, key: str, text: str, depth: int) -> None:
        self._lines += [(key, line) for line in textwrap.indent(text, "    " * depth).splitlines()]

    def _loop(self) -> None:
        self._add("", f"for turn in range({1 if self._job.kind == 'stream-state' else TURNS}):", 1)
        self._add("", ALLOCATE, 2)

    def _consider_backward(self, target: Any) -> None:
        functions = (
            x for x in self._namespace.values() if inspect.isclass(x) and issubclass(x, torch.autograd.Function)
        )
        if any(functions) or re.search(r"register_\w*(backward_)?hook", self._text):
            self._backward = self._picks.choose("backward", ["yes", ""]) == "yes"
            gradients = self._backward and self._picks.choose("gradients", ["yes", ""]) == "yes"
            gradients &= not inspect.isclass(target) or issubclass(target, torch.nn.Module)
            self._guess = Guesser(self._job, self._usage, self._namespace, self._picks, gradients)

    def _arguments(self, key: str, function: Any, skip: int, depth: int, named: bool) -> tuple[str, list[str]]:
        """Returns the text between the parentheses, and the variables that were set up for it."""
        written, variables = [], []
        for name, prefix, value in self._guess.arguments(key, function, skip):
            if named and ("torch.rand" in value or "trainable" in value or "nn." in value):
                while name in self._taken:
                    name += "_"
                self._taken.add(name)
                self._add(key, f"{name} = {value}", depth)
                variables.append(value := name)
            written.append(prefix + value)
        return ", ".join(written), variables

    def _call(self, key: str, form: str, function: Any, skip: int = 0) -> None:
        depth = 2
        if self._job.code.startswith("STL1"):  # Even if one step fails, the caller takes the others.
            self._add(key, "with contextlib.suppress(torch.cuda.OutOfMemoryError):", depth)
            depth += 1
        # Arguments are kept to be compared, except where the point is that the caller lets go of them.
        text, variables = (
            self._arguments(key, function, skip, depth, self._job.kind == "race") if "{}" in form else ("", [])
        )
        call = form.replace("{}", text)
        inner = inspect.unwrap(function) if callable(function) else None
        if form == "subject" or (inspect.isgeneratorfunction(inner) and not inspect.isgeneratorfunction(function)):
            training = re.search("pack|saved_tensors", self._text)
            self._add(key, f"with {call}:\n" + textwrap.indent(TRAINING_BODY if training else BODY, "    "), depth)
            self._add(key, "loss.backward()\nseen.append(weight)" * bool(training), depth)
        else:
            if inspect.iscoroutinefunction(inner):
                call = f"asyncio.run({call})"
            elif inspect.isasyncgenfunction(inner):
                call = f"asyncio.run(asyncio.wait_for(anext({call}), None))"
            self._add(key, f"seen.append(caller_reads({call}{', backward=True' * self._backward}))", depth)
        if self._job.kind == "reuse":
            self._add(key, ALLOCATE, depth)
        if variables:
            self._add(key, f"seen.append([{', '.join(variables)}, *caller_reads([{', '.join(variables)}])])", depth)

    def _class(self, name: str, cls: type) -> None:
        text, variables = self._arguments("new", cls, 0, 1, named=True)
        move = self._picks.choose("new/.cuda", [".cuda()", ""]) if issubclass(cls, torch.nn.Module) else ""
        self._add("new", f"subject = {name}({text}){move}", 1)
        if issubclass(cls, threading.Thread):
            self._add("new", "subject.daemon = True\nsubject.start()", 1)
        self._consider_backward(cls)
        self._loop()
        if variables and re.search(r"\.grad\b|_hook\(", self._text) and ".backward(" not in self._text:
            step = f"seen.append(train_once([{', '.join(variables)}]))"
            self._add("train", self._picks.choose("train", [step, ""]), 2)
        methods = self._methods(cls)
        hinted = [method for method in dict.fromkeys(self._job.methods) if method in methods]
        as_hinted = [*(method for method in methods if method not in hinted), *hinted]
        orders = list(dict.fromkeys([" ".join(methods), " ".join(as_hinted), " ".join(hinted or methods)]))
        for method in self._picks.choose("order", [*orders]).split():
            is_getter = method == "__getitem__" or isinstance(methods[method], property)
            unlikely = method not in hinted and (is_getter or TEAR_DOWN.search(method))
            unlikely = unlikely and self._job.kind != "stream-state"
            if self._picks.choose(f"{method}!", ["", "call"] if unlikely else ["call", ""]):
                self._method(cls, method, methods[method])

    def _method(self, cls: type, name: str, member: Any) -> None:
        if isinstance(member, property):
            self._call(name, f"subject.{name}", None)
            return
        form = SPECIAL.get(name, f"subject.{name}({{}})")
        if name == "forward" and issubclass(cls, torch.nn.Module):
            form = "subject({})"
        self._call(name, form, getattr(cls, name), skip=0 if isinstance(member, (staticmethod, classmethod)) else 1)

    def _methods(self, cls: type) -> dict[str, Any]:
        """What a user of the class may call, in the order of definition."""
        found = {}
        for base in reversed(cls.__mro__):
            for name, member in vars(base).items():
                function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
                code = getattr(inspect.unwrap(function), "__code__", None) if inspect.isfunction(function) else None
                if code is None or not (self._owns(code.co_filename) or name == "__enter__"):
                    continue
                hinted = name in self._job.methods and (name in SPECIAL or not name.startswith("__"))
                if hinted or name in SPECIAL or not (name.startswith("_") or SYSTEM_WORDS & set(code.co_names)):
                    found[name] = member
        for name in [*re.findall(r"target=self\.(\w+)", self._text), *["run"] * issubclass(cls, threading.Thread)]:
            found.pop(name, None)  # A thread's body is for the thread to call.
        if "__next__" in found:
            found.pop("__iter__", None)
        return found
