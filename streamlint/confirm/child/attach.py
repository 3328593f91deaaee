"""Joins a process of the user's command once it has imported torch, and reports when it exits."""

from __future__ import annotations

import atexit
import contextlib
import importlib
import json
import os
import pickle
import sys
from pathlib import Path
from typing import Any

from ...attach.imports import after_import
from .job import CannotRun, Job, one_line
from .places import Place, real_path, stack
from .race import Setting, Trial


def start(folder: str) -> None:
    after_import("torch", lambda _: _attach(Path(folder)))


def _attach(folder: Path) -> None:
    import torch

    from . import cutout, programs, state

    orders = json.loads((folder / "orders.json").read_text())
    job = Job.parse(orders["job"])
    setting = Setting(**orders["setting"])
    # Modes import this at their first operation, which must not fall between a stall and what it holds back.
    with contextlib.suppress(Exception):
        importlib.import_module("torch._dynamo")
    programs.seed()
    first = Place(job, job.first)
    watcher: Any
    if job.is_about_replays:
        watcher = cutout.replay_watch(job)
    elif job.kind == "stream-state":
        watcher = state.StateWatch(job, first, Place(job, job.flagged))
    else:
        watcher = cutout.schedule_for(job, first, job.second and Place(job, job.second), setting, cold=True)
    session = contextlib.ExitStack()
    session.enter_context(watcher.around() if job.needs_no_stall else watcher.installed())
    for frame in stack(sys._getframe(1)) if watcher.traces else ():
        if real_path(frame.f_code.co_filename) in (job.path, first.path):  # A script is already running.
            frame.f_trace = watcher.trace(frame)
    pid = os.getpid()

    def report() -> None:
        result: Trial | CannotRun
        try:
            session.close()
            if lacking := cutout.missing_hardware(job.code):
                result = CannotRun(lacking.detail)
            elif job.needs_no_stall:
                result = Trial(reached={"first"} if watcher.reached else set(), fault=watcher.fault)
            else:
                if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
                    torch.cuda.synchronize()
                result = watcher.finish({})
        except RuntimeError as error:
            result = CannotRun(f"The GPU faulted while running the command: {one_line(error)}.")
        if os.getpid() == pid:
            (folder / f"report-{os.environ.get('RANK', '0'):0>6}-{pid}").write_bytes(pickle.dumps(result))

    atexit.register(report)
