"""Imports torch once, without touching the GPU, and forks a child for each job."""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import json
import os
import shutil
import sys
import time
from dataclasses import replace

from . import command
from .job import CannotRun, Job, NotImportable, Outcome, one_line
from .processes import Launcher

MOST_SEQUELS = 4
REPLY = ("verdict", "detail", "holds_for_all", "script")


def start(scratch: str) -> None:
    requests, replies = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    # With the default of 8 hardware queues, unrelated streams share one and a stall holds back both.
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")
    launcher = Launcher(scratch, requests, replies)
    with open(requests, "rb") as lines, open(replies, "wb") as answers, contextlib.suppress(SystemExit):
        for line in lines:
            outcome = _answer(json.loads(line), launcher)
            answers.write(b"\n" + json.dumps({key: getattr(outcome, key) for key in REPLY}).encode() + b"\n")
            answers.flush()
    shutil.rmtree(scratch, ignore_errors=True)  # The linter may have been killed.
    os._exit(0)  # Unloading torch takes a second and achieves nothing.


def _answer(request: dict[str, object], launcher: Launcher) -> Outcome:
    job = Job.parse(request)
    try:
        if job.command is None:
            return _cut_out(job, launcher)
        try:
            outcome = command.confirm(job, request, launcher)
        except command.NotReached as reason:
            outcome = _cut_out(job, launcher, after=f"{reason} ")
        else:
            if job.repro and outcome.verdict == "confirmed":
                outcome.script = _cut_out(job, launcher).script
                outcome.detail += "" if outcome.script else " No standalone script showed it, so none was saved."
        return outcome
    except CannotRun as reason:
        return Outcome("could-not-run", str(reason))


def _cut_out(job: Job, launcher: Launcher, after: str = "") -> Outcome:
    if complaint := _import_torch():
        outcome = Outcome("could-not-run", complaint, holds_for_all=True)
    else:
        from . import repro

        deadline = time.monotonic() + job.timeout
        outcome = _experiment(job, launcher)
        left = round(deadline - time.monotonic(), 1)
        in_package = os.path.exists(os.path.join(os.path.dirname(job.path), "__init__.py"))
        if outcome.verdict == "could-not-run" and in_package and not outcome.holds_for_all and left > job.timeout / 4:
            try:
                outcome = _experiment(replace(job, imports_for_real=True, timeout=left), launcher)
            except NotImportable as reason:
                outcome.detail += f" {reason}"
        deadline = time.monotonic() + job.timeout
        for draft in outcome.drafts:
            with contextlib.suppress(CannotRun):
                if launcher.run(functools.partial(repro.shows_bug, draft), deadline - time.monotonic()):
                    outcome.script = draft
                    break
        if job.repro and outcome.verdict == "confirmed" and not outcome.script:
            outcome.detail += " No standalone script showed it, so none was saved."
    return replace(outcome, detail=after + outcome.detail, holds_for_all=outcome.holds_for_all and not job.command)


def _experiment(job: Job, launcher: Launcher) -> Outcome:
    from . import cutout

    try:
        deadline = time.monotonic() + job.timeout
        outcome = launcher.run(functools.partial(cutout.confirm, job), job.timeout)
        for _ in range(MOST_SEQUELS):
            if outcome.sequel and deadline - time.monotonic() > job.timeout / 4:
                outcome = launcher.run(outcome.sequel, round(deadline - time.monotonic(), 1))
        return outcome
    except NotImportable:
        raise
    except CannotRun as reason:
        return Outcome("could-not-run", str(reason))


@functools.cache
def _import_torch() -> str:
    """Returns the reason if torch cannot be used."""
    try:
        torch = importlib.import_module("torch")
    except Exception as error:
        return f"No torch: {sys.executable} raised {one_line(error)}. Name another interpreter with --python."
    if tuple(map(int, torch.__version__.split(".")[:2])) < (2, 1):
        return f"Experiments need torch 2.1 or later, and {sys.executable} has {torch.__version__}."
    # Dispatch modes and optimizers import this at their first use, which would cost seconds in every child.
    with contextlib.suppress(Exception):
        importlib.import_module("torch._dynamo")
    gc.freeze()
    return ""
