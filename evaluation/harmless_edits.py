"""Edits that cannot change what a program does, and so must not change its findings."""

import ast
import builtins
import re
from collections.abc import Callable
from typing import NamedTuple

FILLER = """\
def rate_{n}({first}step, total, floor=0.1):
    share = min(1.0, step / max(1, total))
    return floor + (1 - floor) * share ** {n}
"""
BYSTANDER = """\
def peak_memory(self):
    import torch
    torch.cuda.synchronize()
    return torch.cuda.max_memory_allocated()
"""
REMARKS = [
    '# side.wait_stream(torch.cuda.current_stream())  "TODO"',
    "# self.done.synchronize(); x.record_stream(side)",
]
CHATTER = "from reporting import log, comma; log.flush(); comma.join(['a', 'b'])"
DISGUISES = ("host_{}", "num_{}", "{}_weight", "max_{}", "compute_{}")


class Program(NamedTuple):
    text: str
    rows: list[int]
    """For each row, from index 1, the row that it had before any edit; 0 if it was added."""

    @classmethod
    def of(cls, text: str) -> "Program":
        return cls(text, list(range(len(text.splitlines()) + 1)))

    def nodes(self) -> list[ast.AST]:
        return list(ast.walk(ast.parse(self.text)))

    def with_lines(self, after: dict[int, list[str]]) -> "Program":
        lines, rows = [], [0]
        for row, line in enumerate(self.text.splitlines(), 1):
            added = after.get(row, [])
            lines += [line, *added]
            rows += [self.rows[row], *[0] * len(added)]
        return Program("\n".join(lines) + "\n", rows)

    def with_methods(self, methods: str) -> "Program":
        classes = [n for n in ast.parse(self.text).body if isinstance(n, ast.ClassDef) and n.body[-1].lineno > n.lineno]
        return self.with_lines(
            {n.end_lineno: [" " * n.body[-1].col_offset + line for line in methods.splitlines()] for n in classes}
        )


def functions(program: Program) -> Program:
    """800 lines of unrelated functions."""
    filler = "\n".join(FILLER.format(n=n, first="") for n in range(200))
    return program.with_lines({len(program.rows) - 1: filler.splitlines()})


def methods(program: Program) -> Program:
    """120 unrelated methods in each class."""
    return program.with_methods("\n".join(FILLER.format(n=n, first="self, ") for n in range(120)))


def bystander(program: Program) -> Program:
    """A method that nobody calls, and that synchronises for a purpose of its own."""
    return program.with_methods(BYSTANDER)


def comments(program: Program) -> Program:
    """In a long file, commented-out waits before each `with`."""
    blocks = (node for node in program.nodes() if isinstance(node, ast.With))
    return functions(program.with_lines({node.lineno - 1: REMARKS for node in blocks}))


def chatter(program: Program) -> Program:
    """After each `with`, calls out of view that sound like waits but are given no stream, event or tensor."""
    lines = program.text.splitlines()
    blocks = [n for n in program.nodes() if isinstance(n, ast.With) and lines[n.lineno - 1].lstrip().startswith("with")]
    return program.with_lines({node.end_lineno: [" " * node.col_offset + CHATTER] for node in reversed(blocks)})


def names(program: Program) -> Program:
    """Misleading names for local variables; parameters and attributes keep theirs."""
    nodes = program.nodes()
    new = {name: DISGUISES[n % len(DISGUISES)].format(f"v{n}") for n, name in enumerate(sorted(_locals(nodes)))}
    lines = program.text.encode().splitlines()
    for node in sorted((n for n in nodes if isinstance(n, ast.Name) and n.id in new), key=lambda n: -n.col_offset):
        line = lines[node.lineno - 1]
        lines[node.lineno - 1] = line[: node.col_offset] + new[node.id].encode() + line[node.end_col_offset :]
    return Program(b"\n".join(lines).decode() + "\n", program.rows)


def _locals(nodes: list[ast.AST]) -> set[str]:
    """The names that are nothing but local variables, and are in no f-string."""

    def names_under(*kinds: type) -> list[ast.Name]:
        return [n for node in nodes if isinstance(node, kinds) for n in ast.walk(node) if isinstance(n, ast.Name)]

    inner = set(names_under(ast.FunctionDef, ast.AsyncFunctionDef))
    taken = {node.id for node in nodes if isinstance(node, ast.Name) and node not in inner}
    taken |= {getattr(node, field, None) for node in nodes for field in ("name", "asname")}
    taken |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    taken |= {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    taken |= {node.id for node in names_under(ast.JoinedStr)}
    return {node.id for node in inner if isinstance(node.ctx, ast.Store)} - taken - set(dir(builtins))


EDITS: tuple[Callable[[Program], Program], ...] = (names, chatter, bystander, methods, comments, functions)


def split(text: str) -> dict[str, str] | None:
    """main() moves to a long file that imports the rest through a package's `import *`. None if it cannot."""
    main = next((n for n in ast.parse(text).body if isinstance(n, ast.FunctionDef) and n.name == "main"), None)
    if main is None or main.decorator_list or re.search(r"\bglobal\b|__main__|\A# torch:", text):
        return None
    if any(isinstance(node, ast.Name) and node.id.startswith("_") and node.id != "_" for node in ast.walk(main)):
        return None
    lines = text.splitlines()
    rest = lines[: main.lineno - 1] + lines[main.end_lineno :]
    app = "from kit import *\n\n\n" + "\n".join(lines[main.lineno - 1 : main.end_lineno]) + "\n"
    return {
        "kit/__init__.py": "from .parts import *\n",
        "kit/parts.py": "\n".join(rest) + "\n",
        "app.py": functions(Program.of(app)).text,
    }
