"""Confirms one finding by running the user's own command, once for each run of the experiment."""

from __future__ import annotations

import functools
import json
import math
import os
import pickle
import subprocess
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ... import attach
from .job import REFUSALS, CannotRun, Job, Outcome, rejected_capture
from .processes import Launcher
from .race import Experiment, Setting, Trial, survey


class NotReached(Exception):
    """The command is of no use for this finding."""


def confirm(job: Job, request: dict[str, object], launcher: Launcher) -> Outcome:
    def run(setting: Setting) -> Trial:
        orders = {"job": request, "setting": asdict(setting)}
        return launcher.run(functools.partial(_run_once, job, orders, os.getcwd()), job.timeout)

    serial, warm = survey(job, run, real_caller=True)
    if len(warm.reached) < 1 + (job.kind == "race"):
        raise NotReached(f"The command never reached the flagged lines{warm.complaint}.")
    if job.needs_no_stall:
        if warm.fault and run(serial).fault:
            return Outcome(
                "confirmed", f"{warm.fault[0].upper()}{warm.fault[1:]}, in two runs out of two. Ran the command."
            )
        return Outcome("not-reproduced", f"{job.all_clear} Ran the command.")
    experiment = Experiment(job, run, serial, warm, cold=True)
    if proof := experiment.prove(math.inf):
        return Outcome("confirmed", f"{experiment.describe(proof)} Ran the command.")
    return Outcome("not-reproduced", f"{experiment.describe_failure()} Ran the command.")


def _run_once(job: Job, orders: dict[str, Any], directory: str) -> Trial:
    assert job.command
    folder = Path(tempfile.mkdtemp(dir="."))
    (folder / "orders.json").write_text(json.dumps(orders))
    environment = {
        **attach.environment("confirm.child.attach", str(folder)),
        "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "0"),
        **({"CUDA_MODULE_LOADING": "EAGER"} if orders["setting"]["eager"] else {}),
    }
    # Files rather than pipes: a process that the command leaves behind would keep a pipe open.
    with open(folder / "out", "wb") as out, open(folder / "err", "wb") as err:
        status = subprocess.call(job.command, shell=True, cwd=directory, env=environment, stdout=out, stderr=err)
    reports = [pickle.loads(path.read_bytes()) for path in sorted(folder.glob("report-*"))]
    trials = [report for report in reports if isinstance(report, Trial)]
    reasons = [report for report in reports if isinstance(report, CannotRun)]
    if reasons and not any(trial.reached for trial in trials):
        raise reasons[0]
    # Of several processes, such as the ranks of one job, take the first that got furthest.
    trial = max(trials, key=lambda trial: (bool(trial.met), len(trial.reached)), default=Trial())
    output, errors = ((folder / name).read_bytes().decode(errors="replace") for name in ("out", "err"))
    trial.add_ending(output, f"with status {status}" * bool(status))
    if job.code in REFUSALS:
        trial.fault = rejected_capture(job, errors + output)
    if status:
        last_line = "".join((errors.strip() or output.strip()).splitlines()[-1:])
        trial.complaint = f", and exited with status {status}: {last_line[:160].rstrip('.')}"
    return trial
