"""Writes standalone scripts that show a confirmed bug, and checks that they do."""

from __future__ import annotations

import ast
import contextlib
import copy
import inspect
import io
import itertools
import runpy
import sys
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import cast

from . import kit
from .job import REFUSALS
from .loading import Piecemeal, Source
from .places import DEFINITIONS, Place, extent, real_path
from .programs import DRIVER, ONE_RANK, Lines, Program, Stage
from .pruning import drop_unused
from .race import Proof, Stack
from .scheduling import CYCLES_PER_MS
from .slicing import COMPREHENSIONS, IMPORTS, bound_names, free_names

SHOWN = "BUG:"
RACE = """
def stall():
    \"\"\"Keeps the current stream busy, as other work would. A correct program only gets slower.\"\"\"
    global stalls
    if stalls{condition} and not torch.cuda.is_current_stream_capturing():
        stalls -= 1
        torch.cuda._sleep({cycles})

def serialise(frame, *_):
    if frame.f_globals is globals() and not torch.cuda.is_current_stream_capturing():
        torch.cuda.synchronize()

def run_once(stalled):
    global stalls
    stalls = {most} * stalled
    rewind_streams()
    torch.cuda.set_stream({caller})
    poison({poison}){pinned}
    torch.manual_seed(0)
    sys.setprofile(None if stalled else serialise)
    produced = drive(){kept}
    sys.setprofile(None)
    torch.cuda.synchronize()
    return {{name: value.clone() for key, item in produced.items() for name, value in results(item, key)}}

def agree(a, b):
    return a.shape == b.shape and torch.allclose(a, b, rtol=1e-3, atol=1e-5, equal_nan=True)

if __name__ == "__main__":
    warm_up, expected, again = (run_once(stalled=False) for _ in range(3))
    for attempt in range(3):
        try:
            observed = run_once(stalled=True)
        except (AssertionError, RuntimeError) as error:
            sys.exit(f"BUG: only the stalled run fails: {{error!r}}")
        for name, value in observed.items():
            if name in expected and agree(expected[name], again[name]) and not agree(expected[name], value):
                sys.exit(f"BUG: {{name}}\\nserialised: {{expected[name]}}\\nstalled: {{value}}")
    print("Stalled and serialised runs agree.")
"""
EXTRAS = """
kept = []

def keep(value):
    if not torch.is_tensor(value) or value.is_cuda:
        kept.append(value.detach().clone() if torch.is_tensor(value) else value)
    return value

def allocate_more():
    \"\"\"This stream allocates here, and the allocator may give it any of its free blocks.\"\"\"
    mine = torch.cuda.current_stream().cuda_stream
    for block in take_free_memory([s for s in torch.cuda.memory_snapshot() if s["stream"] == mine]):
        block.zero_()

def slow_peer():
    \"\"\"A collective issued from this stream is late, and nothing else is.\"\"\"
    courier = torch.cuda.Stream(priority=-1)
    courier.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(courier):
        stall()
    return torch.cuda.stream(courier)
"""
STATE = """
def check_streams():
    if streams_now() {comparison} before:
        sys.exit(f"BUG: {complaint}: (device, streams) went from {{before}} to {{streams_now()}}")

if __name__ == "__main__":
    for device in reversed(range({devices})):
        torch.cuda.set_stream({caller})
    before = streams_now()
    with contextlib.suppress(Exception):
        drive()
{final}    print("The current streams were as they should be.")
"""
CAPTURE = """
if __name__ == "__main__":
    try:
        drive()
    except RuntimeError as error:
        if any(words in str(error).lower() for words in {refusals}):
            sys.exit(f"BUG: {{error}}")
        raise
    print("CUDA rejected no capture.")
"""
COMMENTS = {
    "stall()": "Added: this stream happens to be busy.",
    "allocate_more()": "Added: the allocation below may land on a freed block.",
    "check_streams()": "Added.",
    "raise torch.cuda.OutOfMemoryError": "Added: any launch can fail.",
}
Parts = dict[str, list[ast.stmt]]
"""Statements by the file that they come from."""


def shows_bug(script: str) -> bool:
    """Runs a draft as its reader would. Call it in a fresh child."""
    Path("repro.py").write_text(script, encoding="utf-8")
    sys.argv[:] = ["repro.py"]
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            runpy.run_path("repro.py", run_name="__main__")
    except SystemExit as stop:
        return str(stop.code).startswith(SHOWN)
    except Exception:
        return False
    return False


class Drafter:
    def __init__(self, stage: Stage, program: Program, ran: Lines | None = None) -> None:
        """With `ran`, code that never ran is left out."""
        self._ran = ran
        self._stage, self._program, self._job = stage, program, stage.job
        self._caller = "torch.cuda.Stream({})" if program.from_side_stream else "torch.cuda.default_stream({})"

    def for_race(self, first: Place, second: Place | None, proof: Proof) -> Iterator[str]:
        """From the plainest script to the most insistent."""
        stalls = {(first.path, first.statement.lineno)}
        if first.is_caller or proof.setting.leftovers:
            stalls = self._own_lines(proof.stalled.stalled_at)
        reuses = self._own_lines(proof.stalled.reused_at)
        conditions = ("", " and torch.cuda.current_stream() != torch.cuda.default_stream()")
        needs_keep = not proof.name.startswith("`")
        stall_ms = int(max(25.0, 2 * proof.setting.stall_ms))
        many = min(24, max(2, 2000 // stall_ms))
        limits = [(conditions[0], many), (conditions[1], many), (conditions[0], 1)]
        for (condition, most), insist in itertools.product(limits, (False, True)[: 1 + bool(reuses)]):
            parts = self._parts()
            for end in filter(None, (first, second)) if needs_keep else ():
                _rewrite(parts.get(end.path, []), _keeping(end))
            for path, line in reuses if insist else ():
                _insert(parts[path], line, "allocate_more()")
            for path, line in stalls:
                _insert(
                    parts.get(path, []), line, "with slow_peer(): pass" if self._job.code == "STL207" else "stall()"
                )
            yield self._assemble(
                parts,
                RACE.format(
                    condition=condition,
                    most=most,
                    cycles=f"{stall_ms * CYCLES_PER_MS:_}",
                    caller=self._caller.format(""),
                    poison=proof.setting.poison or "",
                    pinned="\n    poison_pinned()" * any(end and end.on_host for end in (first, second)),
                    kept=' | {"flagged results": kept[:]}\n    kept.clear()' * needs_keep,
                ),
            )

    def for_state(self, flagged: Place, failed_at: Stack) -> Iterator[str]:
        parts, code = self._parts(), self._job.code
        for path, line in self._own_lines([failed_at]):
            _insert(parts[path], line, "raise torch.cuda.OutOfMemoryError")
        if code in ("STL105", "STL106"):
            pauses = (ast.Yield, ast.YieldFrom, ast.Await)
            lines = [node.lineno for node in ast.walk(flagged.statement) if isinstance(node, pauses)]
            _insert(
                parts[flagged.path], min(lines, default=flagged.start[0]), "check_streams()", after=code == "STL105"
            )
        complaint = {"STL105": "the stream did not switch", "STL106": "other code now gets this stream"}
        yield self._assemble(
            parts,
            STATE.format(
                comparison="==" if code == "STL105" else "!=",
                complaint=complaint.get(code, "the stream was not restored"),
                devices="torch.cuda.device_count()" if code == "STL103" else 1,
                caller=self._caller.format("device"),
                final="    check_streams()\n" * (code not in complaint),
            ),
        )

    def for_capture(self) -> Iterator[str]:
        yield self._assemble(self._parts(), CAPTURE.format(refusals=REFUSALS[self._job.code].lower().split("|")))

    def _own_lines(self, stacks: list[Stack]) -> set[tuple[str, int]]:
        """The innermost line of each stack that the script will contain."""
        known = self._parts().keys()
        lines = ([(_key(file), line) for file, line in stack if _key(file) in known] for stack in stacks)
        return {stack[0] for stack in lines if stack}

    def _parts(self) -> Parts:
        project = self._stage.project
        assert project.subject
        parts: Parts = {}
        for source, node in [*project.ran, *((project.subject, node) for node in project.subject.ran)]:
            parts.setdefault(source.path, []).extend(_standalone(node, source))
        driver = ast.parse(self._program.driver)
        if self._ran is not None:
            drop_unused(parts, self._ran, free_names(driver))
        parts[DRIVER] = driver.body
        parts[_key(kit.__file__)] = [node for node in _plain(kit).body if isinstance(node, ast.FunctionDef)]
        return parts

    def _assemble(self, parts: Parts, harness: str) -> str:
        helpers = [*parts.pop(_key(kit.__file__)), *ast.parse(EXTRAS).body]
        driver = parts.pop(DRIVER) or _as_function(parts[self._job.path])
        code = [node for nodes in parts.values() for node in nodes]
        group = f"os.environ.update({ONE_RANK})\njoin_group_of_one()\n" * self._stage.distributed
        needed = free_names(ast.Module([*code, *driver, *ast.parse(group + harness).body], []))
        for _ in range(3):
            needed |= {name for node in helpers if _name(node) in needed for name in free_names(node)}
        imports = [
            f"import {name}" for name in ("asyncio", "contextlib", "os", "sys", "types", "torch") if name in needed
        ]
        imports += [ast.unparse(node) for node in code if isinstance(node, IMPORTS)]
        imports.sort(key=lambda line: "__future__" not in line)
        title = textwrap.fill(self._job.title.replace("\\", "\\\\").replace('"', "'"), 110)
        blocks = [
            f'"""{title}\n\nIf the bug shows, this script prints "{SHOWN} ..." and exits with status 1.\n"""',
            "\n".join(dict.fromkeys(imports)),
            "# The flagged code.",
            *dict.fromkeys(_text(node) for node in [*code, *driver] if not isinstance(node, IMPORTS)),
            "# The experiment.",
            *(_text(node) for node in helpers if _name(node) in needed),
            group + harness.strip(),
        ]
        return "\n\n".join(blocks) + "\n"


def _key(filename: str) -> str:
    return filename if filename == DRIVER else real_path(filename)


def _name(node: ast.stmt) -> str:
    return ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else getattr(node, "name", "")


def _text(node: ast.stmt) -> str:
    lines = (line for line in ast.unparse(ast.fix_missing_locations(node)).splitlines() if line.strip())
    return "\n".join(f"{line}  # {COMMENTS[line.strip()]}" if line.strip() in COMMENTS else line for line in lines)


def _plain(module: ModuleType) -> ast.Module:
    """The module without annotations, which would need imports of their own."""
    tree = ast.parse(inspect.getsource(module))
    for node in ast.walk(tree):
        vars(node).update({field: None for field in ("annotation", "returns") if field in vars(node)})
    _rewrite(tree.body, _unannotated)
    return tree


def _unannotated(node: ast.AST) -> ast.AST:
    return ast.Assign([node.target], node.value) if isinstance(node, ast.AnnAssign) and node.value else node


def _standalone(node: ast.stmt, source: Source) -> list[ast.stmt]:
    """A copy of the statement for a script in which all of the project's modules share one namespace."""
    if isinstance(node, IMPORTS):
        alias = node.names[0]
        bound = alias.asname or alias.name.partition(".")[0]
        if isinstance(source.namespace.get(bound), Piecemeal):
            return ast.parse(f"{bound} = sys.modules[__name__]").body
        if isinstance(node, ast.ImportFrom) and (
            node.level or isinstance(sys.modules.get(node.module or ""), Piecemeal)
        ):
            return ast.parse(f"{bound} = {alias.name}" * (bound != alias.name)).body
    node = copy.deepcopy(node)
    for part in ast.walk(node):
        if isinstance(part, DEFINITIONS) and ast.get_docstring(part) and len(part.body) > 1:
            del part.body[0]
    return [node]


def _as_function(statements: list[ast.stmt]) -> list[ast.stmt]:
    """Moves a script's statements into `drive()`, where they still bind globals."""
    body = [node for node in statements if not isinstance(node, IMPORTS)]
    statements[:] = [node for node in statements if isinstance(node, IMPORTS)]
    body = [cast(ast.stmt, ast.copy_location(_unannotated(node), node)) for node in body]
    names = sorted({name for node in body for name in bound_names(node)})
    function = ast.parse(
        f"def drive():\n    global {', '.join(names) or '_'}\n"
        "    torch.ones(1, device='cuda')\n"
        f"    return {{name: globals().get(name) for name in {names}}}"
    ).body
    vars(function[0])["body"][1:1] = body
    return function


def _rewrite(statements: list[ast.stmt], change: Callable[[ast.AST], ast.AST]) -> None:
    class Rewriter(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            return ast.copy_location(change(self.generic_visit(node)), node)

    statements[:] = [Rewriter().visit(statement) for statement in statements]  # type: ignore[misc]


def _keeping(end: Place) -> Callable[[ast.AST], ast.AST]:
    def change(node: ast.AST) -> ast.AST:
        if isinstance(node, (ast.Call, ast.BinOp, ast.Compare)) and extent(node) == (end.start, end.end):
            return ast.Call(ast.Name("keep", ast.Load()), [node], [])
        return node

    return change


def _insert(statements: list[ast.stmt], line: int, text: str, after: bool = False) -> bool:
    """Puts a statement beside the innermost one that covers the line, or around it if it is a `with`."""
    for index, node in enumerate(statements):
        if not node.lineno <= line <= (node.end_lineno or 0):
            continue
        blocks = [getattr(node, field, []) for field in ("body", "orelse", "finalbody")]
        blocks += [part.body for field in ("handlers", "cases") for part in getattr(node, field, [])]
        if any(_insert(block, line, text, after) for block in blocks):
            return True
        added = ast.increment_lineno(ast.parse(text).body[0], -1)
        loops = [part for part in ast.walk(node) if isinstance(part, COMPREHENSIONS) and part.lineno <= line]
        if isinstance(added, ast.With):
            added.body, statements[index] = [node], added
            return True
        if isinstance(added, ast.Expr) and not hasattr(node, "body"):
            for loop in loops:  # As a filter that is always true, it runs once for each element.
                loop.generators[-1].ifs.append(ast.UnaryOp(ast.Not(), added.value))
        statements.insert(index + after, added)
        return True
    return False
