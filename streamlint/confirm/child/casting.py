"""Decides what to run for a finding: the file's own code if it leads there, or else made-up callers."""

from __future__ import annotations

import ast
import collections
import contextlib
import functools
import inspect
import re
import traceback
from collections.abc import Iterator
from typing import Any

from .drivers import Driver, Writer, own_driver
from .job import Job, rejected_capture
from .places import FUNCTIONS, Place, extent
from .programs import DRIVER, Lines, Program, Stage, is_missing_api
from .search import Attempt, Progress, Search
from .slicing import IMPORTS, Statement
from .usage import Usage

SEARCH_SECONDS = 12.0
OUTSIDE_WORLD = re.compile(
    r"\b(urlretrieve|urlopen|from_pretrained|load_dataset|hf_hub_download|snapshot_download|open|write_text|touch)\("
    r"|\b(requests|subprocess|shutil|wandb|hub)\.|os\.system|download=True"
)
GROUP_WORDS = ("distributed", "all_reduce", "all_gather", "async_op")


class CaptureRejected(Exception):
    """Carries the evidence and the program. A failed capture spoils the process, so nothing more is run."""


class Casting:
    def __init__(self, job: Job, stage: Stage, ends: list[Place]) -> None:
        """`ends` are the places that a run has to pass."""
        self._job, self._stage, self._ends = job, stage, ends
        self._outline = stage.project.outline(job.path)
        self.left_out = ""
        self.entry_is_to_come = False
        """Whether the definition that the analysis started from is in a later group."""
        self.complaints: list[str] = []
        """Why programs could not be used, the most telling first."""
        locations = [*job.callers, job.flagged, job.first, *([job.second] if job.second else [])]
        self._lines = [location.line for location in locations if location.path == job.path]

    def groups(self) -> Iterator[Iterator[Program]]:
        """Programs by what they start from: the file's own callers, what the analysis started from, then the rest."""
        job, definitions = self._job, self._outline.definitions
        around = [
            name
            for line in self._lines
            for name, node in definitions.items()
            if extent(node)[0][0] <= line <= extent(node)[1][0]
        ]
        entry = [job.entry.partition(".")[0]] * (job.entry.partition(".")[0] in definitions)
        drivers = [
            name
            for name, node in definitions.items()
            if _needs_no_arguments(node) and set(around) & self._outline.reachable([name])
            if name == "main" or name.startswith("test")
        ]
        script = self._outline.script_part(self._lines, with_aftermath=job.kind != "race")
        homes = {end.definitions[0].name for end in self._ends if end.definitions and end.path == job.path}
        around = [name for name in around if homes <= self._outline.reachable([name])]
        can_do_without = all(end.definitions for end in self._ends) and bool(around)
        if script and not (can_do_without and self._has_side_effects(script, around[-1])):
            self._prepare([statement.node for statement in script])
            yield iter([Program("the script", script=script)])
        own = [name for name in entry if _needs_no_arguments(definitions[name])]
        self.entry_is_to_come = bool(entry)
        for name in dict.fromkeys([*own, *drivers[:3], *entry, *around]):
            self.entry_is_to_come &= name not in entry
            if can_do_without and self._has_side_effects(self._outline.providing([name]), around[-1]):
                self.left_out = f" `{name}` touches files or the network, so it was not run; --confirm-with would."
                continue
            # A helper that switches streams may be meant to, and leave the switch back to its caller.
            if job.kind != "stream-state" or name in (*entry, *drivers) or _is_self_contained(definitions[name], job):
                yield self._starting_at(name)

    def _has_side_effects(self, statements: list[Statement], innermost: str) -> bool:
        """Whether a caller fetches, writes or launches something that the flagged definition does not need."""
        extra = set(statements) - set(self._outline.providing([innermost]))
        return any(OUTSIDE_WORLD.search(ast.unparse(s.node)) for s in extra if not isinstance(s.node, IMPORTS))

    def _prepare(self, nodes: list[ast.stmt]) -> None:
        imports = [node for node in nodes if isinstance(node, IMPORTS)]
        text = " ".join(map(ast.unparse, nodes if self._job.code == "STL207" else imports))
        if any(word in text for word in GROUP_WORDS) or any(".distributed." in ast.unparse(node) for node in nodes):
            self._stage.join_group()

    def _starting_at(self, name: str) -> Iterator[Program]:
        stage, node = self._stage, self._outline.definitions[name]
        self._prepare([statement.node for statement in self._outline.providing([name])])
        ending = stage.run(Program(name, driver=f"def drive():\n    return {{'': {name}}}"), contextlib.nullcontext())
        subject = stage.project.subject
        assert subject
        if ending.error:
            self.complain(f"`{name}` could not be loaded", ending.error)
            return
        target = subject.namespace[name]
        self._prepare([node for _, node in stage.project.ran])
        if _needs_no_arguments(node) and not _is_generator(target):
            yield Program(f"{name}()", driver=own_driver(name, target, self._job).source)
            if not inspect.signature(target).parameters or name == "main":
                return
        usage = Usage([*(node for _, node in stage.project.ran), *subject.ran])
        writer = functools.partial(Writer, self._job, usage, subject.namespace, stage.project.owns, ast.unparse(node))
        search = Search(lambda picks: writer(picks).write(name), self._attempt)
        for driver, is_news in search.successes(min(SEARCH_SECONDS, self._job.timeout / 5)):
            yield Program(f"`{name}` on made-up inputs", driver=driver.source, made_up=True, is_variant=not is_news)
        if search.best and not search.best.progress.succeeded:
            self.complain(f"No inputs could be made for `{name}`", search.best.error)

    def complain(self, what: str, error: BaseException | None) -> None:
        if error is None:
            self.complaints.append(f"{what}: no run reached the flagged lines.")
        elif is_missing_api(error):
            self.complaints.insert(
                0, f"The code uses an API that this torch does not have: {self._stage.explain(error)}."
            )
        else:
            self.complaints.append(f"{what}: {self._stage.explain(error)}.")

    def _attempt(self, driver: Driver) -> Attempt:
        lines: Lines = collections.Counter()
        ending = self._stage.run(
            Program("made-up inputs", driver=driver.source, made_up=True), self._stage.covering(lines)
        )
        frames = list(traceback.walk_tb(ending.error.__traceback__)) if ending.error else []
        failing = next((line for frame, line in frames if frame.f_code.co_filename == DRIVER), 0)
        own = [frame for frame, _ in frames if self._stage.project.owns(frame.f_code.co_filename)]
        ends = sum(end.is_parameter or _count(lines, end.path, end.start[0], end.end[0]) > 0 for end in self._ends)
        near = sum(_lines_run(lines, end) for end in self._ends)
        finished = ending.error is None
        if ends == len(self._ends) and (fault := rejected_capture(self._job, ending.error)):
            raise CaptureRejected(fault, Program("it on made-up inputs", driver=driver.source, made_up=True))
        rounds = min(lines[self._ends[0].path, self._ends[0].start[0]], 16).bit_length()
        progress = Progress(
            finished and ends == len(self._ends),
            ends,
            near,
            finished,
            len(lines),
            rounds,
            own[-1].f_lasti if own else 0,
        )
        return Attempt(progress, ending.error, failing, is_missing_api(ending.error))


def _count(lines: Lines, path: str, first: int, last: int) -> int:
    return sum(file == path and first <= (line or 0) <= last for file, line in lines)


def _lines_run(lines: Lines, end: Place) -> int:
    """In the function around one end, not counting the lines that raise errors."""
    if end.function is None:
        return 0
    raising = [node for node in ast.walk(end.function) if isinstance(node, ast.Raise)]
    counts = [_count(lines, end.path, node.lineno, extent(node)[1][0]) for node in (end.function, *raising)]
    return counts[0] - sum(counts[1:])


def _needs_no_arguments(node: ast.AST) -> bool:
    if not isinstance(node, FUNCTIONS):
        return False
    arguments = node.args
    return len(arguments.posonlyargs + arguments.args) == len(arguments.defaults) and all(arguments.kw_defaults)


def _is_generator(function: Any) -> bool:
    inner = inspect.unwrap(function)
    return inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner)


def _is_self_contained(node: ast.AST, job: Job) -> bool:
    """Whether a definition has to leave the streams as it found them, whoever calls it."""
    text = ast.unparse(node)
    return job.code in ("STL105", "STL106") or any(word in text for word in ("contextmanager", "__exit__", "tearDown"))
