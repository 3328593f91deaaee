"""Runs a cut-out program again and again from the same starting state."""

from __future__ import annotations

import ast
import asyncio
import collections
import contextlib
import functools
import gc
import io
import os
import random
import signal
import sys
import threading
import traceback
import types
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from types import FrameType
from typing import Any

import torch

from . import kit
from .job import CannotRun, Job, Outcome, one_line, rejected_capture
from .loading import Project
from .places import Tracer, real_path
from .processes import if_gpu_fault_kills
from .slicing import Statement, free_names

DRIVER = "<driver>"
HELPERS: dict[str, Any] = {"torch": torch, "types": types, "contextlib": contextlib, "asyncio": asyncio} | {
    helper.__name__: helper for helper in (kit.caller_reads, kit.trainable, kit.train_once)
}
ONE_RANK = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1", "LOCAL_WORLD_SIZE": "1"}
Lines = collections.Counter[tuple[str, int]]
"""How often each line of each file ran."""
cuda: Any = torch.cuda


class TooSlow(BaseException):
    """One run has taken more than its share of the time limit."""


class GpuFault(CannotRun):
    """This process cannot use the GPU any more."""

    outcome: Outcome | None = None
    """If a new process can take over: the answer that says so."""


class Enough(BaseException):
    """Ends a long loop once it has passed the flagged line often enough."""


@dataclass
class Program:
    """Either a part of the module's own code, or a driver."""

    about: str
    script: list[Statement] = field(default_factory=list)
    driver: str = ""
    made_up: bool = False
    is_variant: bool = False
    """It runs the same lines as an earlier program, on other inputs."""
    from_side_stream: bool = False


@dataclass
class Ending:
    roots: dict[str, Any] = field(default_factory=dict)
    output: str = ""
    error: BaseException | None = None


class Stage:
    def __init__(self, job: Job, start_over: Callable[[Job], Outcome]) -> None:
        self.job, self._start_over = job, start_over
        self.project = Project(job)
        self.distributed = False
        self._guess_seconds = job.timeout / 12
        self._uses_pinned = any(end and end.on_host for end in (job.first, job.second))
        sys.argv[:] = [job.path]

    def join_group(self) -> None:
        if not self.distributed and torch.distributed.is_available():
            self.distributed = True
            os.environ.update(ONE_RANK, NCCL_SOCKET_IFNAME="lo", GLOO_SOCKET_IFNAME="lo")
            kit.join_group_of_one()
            for name in ("send", "recv", "isend", "irecv", "P2POp", "batch_isend_irecv"):
                setattr(torch.distributed, name, _no_peer)  # They would wait for ever.
            if self.job.code == "STL207":
                kit.rewind_streams()
                for _ in range(16):  # NCCL draws its stream from the same ring: keep it clear of the program's.
                    cuda.Stream()
                torch.distributed.all_reduce(torch.ones(1, device="cuda"))

    def run(
        self,
        program: Program,
        watcher: AbstractContextManager[object],
        poison: int | None = None,
        sequel: Callable[[], Outcome] | None = None,
    ) -> Ending:
        """Runs the program inside `watcher`, and returns with the device idle. If the GPU faults, `sequel` follows."""
        if program.driver in self.job.faulty_drivers:
            return Ending(error=RuntimeError("these inputs fault the GPU"))
        if sequel is None and program.made_up:  # Most likely a wrong guess, such as an index out of range.
            faulty = (*self.job.faulty_drivers, program.driver)
            sequel = functools.partial(self._start_over, replace(self.job, faulty_drivers=faulty))
        if sequel is None:
            return self._run(program, watcher, poison)
        after_fault = Outcome("could-not-run", f"The GPU faulted while running {program.about}.", sequel=sequel)
        try:
            with if_gpu_fault_kills(after_fault):
                return self._run(program, watcher, poison)
        except GpuFault as fault:
            fault.outcome = replace(after_fault, detail=str(fault))
            raise

    def _run(self, program: Program, watcher: AbstractContextManager[object], poison: int | None) -> Ending:
        ending, output = Ending(), io.StringIO()
        source = self.project.fresh_subject()
        try:
            with (
                _alarm(self._guess_seconds if program.made_up else self.job.timeout / 3),
                contextlib.redirect_stdout(output),
            ):
                self._reset(program)
                namespace = dict(HELPERS)
                if program.driver:
                    tree = ast.parse(program.driver)
                    source.provide(free_names(tree) - HELPERS.keys())
                    namespace = source.namespace | HELPERS
                    exec(compile(tree, DRIVER, "exec", dont_inherit=True), namespace)
                if poison is not None:
                    gc.collect()
                    kit.poison(poison)
                    if self._uses_pinned:
                        kit.poison_pinned(poison)
                with watcher:
                    if program.driver:
                        ending.roots = namespace["drive"]()
                    else:
                        source.run(program.script)
                        torch.ones(1, device="cuda")
        except Enough as stop:
            for frame, _ in traceback.walk_tb(stop.__traceback__):
                if self.project.owns(frame.f_code.co_filename) or frame.f_code.co_filename == DRIVER:
                    ending.roots |= {name: value for name, value in frame.f_locals.items() if name[:2] != "__"}
        except BaseException as error:
            ending.error = error if not isinstance(error, SystemExit) or error.code else None
            if isinstance(error, TooSlow) and program.made_up:  # By now the libraries have loaded: it was a hang.
                self._guess_seconds = min(self._guess_seconds, 1.0)
            traceback.clear_frames(error.__traceback__)
        try:
            for device in range(cuda.device_count()) if self.job.code == "STL103" else [None]:
                if not rejected_capture(self.job, ending.error):  # The capture may still be open.
                    cuda.synchronize(device)
        except RuntimeError as error:
            raise GpuFault(f"The GPU faulted while running {program.about}: {one_line(error)}.") from error
        for name, value in source.namespace.items():
            if not name.startswith("__"):
                ending.roots.setdefault(name, value)
        ending.output = output.getvalue()
        return ending

    @contextlib.contextmanager
    def covering(self, lines: Lines) -> Iterator[None]:
        def on_line(frame: FrameType, event: str, argument: object) -> Tracer:
            lines[real_path(frame.f_code.co_filename), frame.f_lineno] += 1
            return on_line

        def on_call(frame: FrameType, event: str, argument: object) -> Tracer | None:
            return on_line if self.project.owns(frame.f_code.co_filename) else None

        threading.settrace(on_call)
        sys.settrace(on_call)
        try:
            with torch.autograd.set_multithreading_enabled(False):
                yield
        finally:
            sys.settrace(None)
            threading.settrace(None)

    def _reset(self, program: Program) -> None:
        kit.rewind_streams()
        for device in reversed(range(cuda.device_count() if self.job.code == "STL103" else 1)):
            cuda.set_stream(cuda.Stream(device) if program.from_side_stream else cuda.default_stream(device))
        cuda.set_device(0)
        torch.set_grad_enabled(True)
        seed()

    def explain(self, error: BaseException) -> str:
        if isinstance(error, TooSlow):
            return "it took more than its share of the time limit"
        cause, failed = error, dict(self.project.failed_imports)
        while isinstance(cause, NameError) and cause.name in failed:  # The name's import failed, maybe for another's.
            cause = failed.pop(cause.name)
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if self.project.owns(frame.filename)]
        where = f" at {os.path.basename(frames[-1].filename)}:{frames[-1].lineno}" if frames else ""
        return f"it raised {one_line(cause)}{where}"


def _no_peer(*args: object, **kwargs: object) -> None:
    raise RuntimeError("sending and receiving need two GPUs")


def is_missing_api(error: BaseException | None) -> bool:
    if not isinstance(error, AttributeError):
        return False
    if isinstance(error.obj, types.ModuleType):
        return error.obj.__name__.startswith("torch")
    # Any other attribute that a torch object lacks more likely means a wrong guess at an input.
    return "_OpNamespace" in str(error) or (isinstance(error.obj, cuda.Stream) and str(error.name).startswith("_"))


def seed() -> None:
    random.seed(0)
    torch.manual_seed(0)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(0)


@contextlib.contextmanager
def _alarm(seconds: float) -> Iterator[None]:
    def ring(number: int, frame: object) -> None:
        raise TooSlow

    signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
