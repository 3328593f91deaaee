"""Runs commands and measures them."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_megabytes: float
    """Of the largest single process."""
    output: bytes


def run(command: Command, cwd: Path, variables: Mapping[str, str] | None = None) -> Run:
    """Ends the benchmark if the command fails, as a crash would be timed as a quick run."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=cwd, stdout=output, stderr=errors, env={**os.environ, **(variables or {})}
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        complaints = errors.read().decode(errors="replace")
        if process.returncode not in (0, 1) or "Traceback (most recent call last)" in complaints:
            sys.exit(f"{' '.join(map(str, command))} exited with {process.returncode}:\n{complaints[-2000:]}")
        output.seek(0)
        return Run(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6, output.read())


def median_seconds(commands: Sequence[Command], cwd: Path, repeats: int) -> list[float]:
    """The commands take turns, so that a change in the machine's load falls on all of them."""
    rounds = [[run(command, cwd).seconds for command in commands] for _ in range(repeats)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]
