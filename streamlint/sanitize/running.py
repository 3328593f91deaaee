"""Runs the command with the sanitizer attached, and reads what its processes wrote down."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from streamlint import attach

STANDARD_ERROR = 2
GRACE_SECONDS = 10
"""How long an interrupted command may take to end."""


@dataclass
class Run:
    status: int = 0
    was_interrupted: bool = False
    stages: set[str] = field(default_factory=set)
    """How far some process got: "python", "torch", "cuda"."""
    lines: set[tuple[str, int]] = field(default_factory=set)
    faults: list[dict[str, Any]] = field(default_factory=list)
    blind_spots: set[str] = field(default_factory=set)
    errors: set[str] = field(default_factory=set)
    """The sanitizer's own. Each cost it the sight of one call."""
    complaints: list[str] = field(default_factory=list)

    def failure(self) -> str:
        if self.was_interrupted:
            return "the command was interrupted"
        if self.status < 0:
            return f"the command was killed by signal {-self.status} ({signal.strsignal(-self.status)})"
        if self.status:
            return f"the command exited with status {self.status}"
        if self.complaints:
            return self.complaints[0]
        if "python" not in self.stages:
            return (
                "the command did no CUDA work that could be seen: it started no Python 3.10 or later, "
                "or replaced PYTHONPATH, or passed -I, -E or -S"
            )
        if "torch" not in self.stages:
            return "the command did no CUDA work: it never imported torch"
        return "" if "cuda" in self.stages else "the command did no CUDA work: torch launched nothing on a GPU"

    def read(self, record: dict[str, Any]) -> None:
        kind = record["kind"]
        if kind == "line":
            self.lines.add((record["path"], record["line"]))
        elif kind == "fault":
            self.faults.append(record)
        elif kind == "blind spot":
            self.blind_spots.add(record["text"])
        elif kind == "unusable":
            self.complaints.append(f"the command could not be watched: {record['text']}")
        elif kind == "error":
            self.errors.add(record["error"])
            if os.environ.get("STREAMLINT_TRACEBACK"):
                os.write(STANDARD_ERROR, record["traceback"].encode(errors="replace"))
        else:
            self.stages.add(kind)


def run(command: str, lines: dict[str, list[list[int]]]) -> Run:
    """`lines` are those, by real path, of which the caller wants to know whether they ran."""
    result = Run()
    with tempfile.TemporaryDirectory(prefix="streamlint-sanitize-", ignore_cleanup_errors=True) as folder:
        Path(folder, "lines.json").write_text(json.dumps(lines), encoding="utf-8")
        environment = attach.environment("sanitize.child.startup", folder)
        environment.pop("PYTEST_CURRENT_TEST", None)  # That of a test that runs streamlint.
        # In a session of its own, the command gets each signal once, from here, and all of it can be ended.
        process = subprocess.Popen(command, shell=True, env=environment, stdout=STANDARD_ERROR, start_new_session=True)
        try:
            with _as_interrupts("SIGTERM", "SIGHUP"):
                result.status = process.wait()
        except KeyboardInterrupt:
            result.was_interrupted = True
            _end(process)
        for journal in sorted(Path(folder).glob("*.jsonl"), key=lambda path: int(path.stem)):
            for line in journal.read_bytes().splitlines():
                with contextlib.suppress(ValueError):  # A process was killed in the middle of this line.
                    result.read(json.loads(line))
    return result


@contextlib.contextmanager
def _as_interrupts(*names: str) -> Iterator[None]:
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    defaults = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in defaults:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in defaults:
            signal.signal(number, signal.SIG_DFL)


def _end(process: subprocess.Popen[bytes]) -> None:
    if not hasattr(os, "killpg"):
        process.kill()
        return
    with contextlib.suppress(OSError, KeyboardInterrupt, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGINT)
        process.wait(GRACE_SECONDS)
    with contextlib.suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
