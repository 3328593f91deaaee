"""Puts every hook in place, once torch is imported."""

from __future__ import annotations

import atexit
import contextlib
import importlib
import math
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

import torch

from ....attach.imports import after_import
from ....attach.threads import in_new_threads
from ..journal import Journal
from ..lines import Lines
from .allocator import Allocator
from .capture import Captures
from .cupy_launches import CupyLaunches
from .handles import Handles
from .host_access import HostAccess
from .libraries import Libraries
from .operators import Operators
from .ordering import Ordering
from .patching import Function, hide_from_compiler
from .process import C, Process
from .switching import Switching
from .triton_launches import TritonLaunches

OLDEST_TORCH = (2, 4)
TIDYING_SECONDS = 0.5


def install(journal: Journal, lines: Lines) -> None:
    if tuple(map(int, torch.__version__.split(".")[:2])) < OLDEST_TORCH:
        journal.write("unusable", text=f"it needs torch 2.4 or later, and {sys.executable} has {torch.__version__}")
        return
    journal.write("torch")
    process = Process(journal, lines)
    operators, trace = Operators(process), importlib.import_module("torch.cuda._gpu_trace")
    operators.install()
    Ordering(process).install(trace)
    Allocator(process).install(trace)
    for hooks in (Captures, Switching, HostAccess, Handles, Libraries, TritonLaunches):
        hooks(process).install()
    after_import("cupy", process.patch.guarded(lambda cupy: CupyLaunches(process, cupy, set()).install()))
    _follow_backward(process)
    hide_from_compiler()
    if not hasattr(torch.utils._python_dispatch.TorchDispatchMode, "ignore_compile_internals"):
        after_import(
            "torch._inductor.compile_fx", lambda _: journal.blind_spot("compiled code, which this torch runs eagerly")
        )
    C._activate_gpu_trace()

    @contextlib.contextmanager
    def in_this_thread() -> Iterator[None]:
        process.thread.is_python = True
        with operators.in_this_thread():
            yield
        process.patch.guarded(process.thread.switches.finish)()

    def after_fork() -> None:
        process.uploads.pending.clear()  # A forked child cannot read pinned memory.
        process.pinned.by_start.clear()
        process.thread.switches.open.clear()

    in_new_threads(in_this_thread)
    os.register_at_fork(after_in_child=after_fork)
    main = contextlib.ExitStack()
    main.enter_context(in_this_thread())
    atexit.register(main.close)


def _follow_backward(process: Process) -> None:
    ended = -math.inf

    def let_autograd_finish() -> None:
        """Its thread tidies up after `backward` has returned, and under these hooks that takes the interpreter's lock.

        If Python has begun to shut down by then, it ends the thread inside a destructor, which aborts the process.
        """
        time.sleep(max(ended + TIDYING_SECONDS - time.monotonic(), 0))

    def run_backward(run: Function, /, *args: Any, **kwargs: Any) -> Any:
        nonlocal ended
        outer, process.backward_caller = process.backward_caller, process.here()
        try:
            return run(*args, **kwargs)
        finally:
            process.backward_caller, ended = outer, time.monotonic()

    process.patch.around(torch.autograd, "_engine_run_backward", run_backward)
    atexit.register(let_autograd_finish)
