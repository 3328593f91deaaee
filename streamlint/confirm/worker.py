"""Talks to the long-lived process that imports torch once and forks a child for each experiment."""

from __future__ import annotations

import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from streamlint.attach import BOOT

SILENCE_SECONDS = 120.0
"""The server reports in every few seconds while it waits for a child; only importing torch keeps it quiet."""


class ConfirmError(Exception):
    """The confirmation options cannot be used."""


class Worker:
    """One JSON line goes in for each job, and one comes back. The server starts at the first job."""

    def __init__(self, python: str | None) -> None:
        found = shutil.which(python) if python else sys.executable
        if not found:
            raise ConfirmError(f"--python {python}: no such executable")
        self._python = os.path.abspath(found)
        self._process: subprocess.Popen[bytes] | None = None
        self._scratch = ""
        self._hopeless: dict[str, Any] | None = None

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *error: object) -> None:
        self._stop()

    def run(self, job: dict[str, Any]) -> dict[str, Any]:
        if not hasattr(os, "fork"):
            return _could_not_run("Experiments need a system with fork(), such as Linux or WSL.")
        if self._hopeless:
            return self._hopeless
        process = self._process or self._start()
        assert process.stdin
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(json.dumps(job).encode() + b"\n")
            process.stdin.flush()
        outcome = self._receive(process)
        if outcome is None:
            log = Path(self._scratch, "server.log").read_text(errors="replace").strip().splitlines()
            self._stop()
            return _could_not_run(f"{self._python} stopped answering: {log[-1] if log else 'it printed nothing'}.")
        if outcome.get("holds_for_all"):
            self._hopeless = outcome
        return outcome

    def _start(self) -> subprocess.Popen[bytes]:
        self._scratch = tempfile.mkdtemp(prefix="streamlint-confirm-")
        try:
            with open(Path(self._scratch, "server.log"), "wb") as log:
                self._process = subprocess.Popen(
                    [self._python, BOOT, "confirm.child.server", self._scratch],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    start_new_session=True,
                )
        except OSError as error:
            raise ConfirmError(f"cannot start {self._python}: {error.strerror}") from error
        return self._process

    def _receive(self, process: subprocess.Popen[bytes]) -> dict[str, Any] | None:
        assert process.stdout
        pending, heard = b"", time.monotonic()
        while select.select([process.stdout], [], [], max(0.0, heard + SILENCE_SECONDS - time.monotonic()))[0]:
            chunk = os.read(process.stdout.fileno(), 1 << 16)
            if not chunk:
                break
            *lines, pending = (pending + chunk).split(b"\n")
            for line in lines:
                # Anything else is a heartbeat, or noise from the interpreter's own start-up files.
                if line.startswith(b'{"verdict"'):
                    return dict(json.loads(line))
                if not line:
                    heard = time.monotonic()
        return None

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            assert process.stdin and process.stdout
            with contextlib.suppress(OSError):
                process.stdin.close()  # At the end of its input the server ends its children, then itself.
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            process.stdout.close()
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)


def _could_not_run(reason: str) -> dict[str, Any]:
    return {"verdict": "could-not-run", "detail": reason}
