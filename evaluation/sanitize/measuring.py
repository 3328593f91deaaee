"""Runs a command plainly, under `--sanitize`, or under torch's own sanitizer."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

TIME_LIMIT = 280


class Watched(NamedTuple):
    observed: list[dict]
    failed: bool
    log: str

    @property
    def warnings(self) -> list[str]:
        return [line for line in self.log.splitlines() if line.startswith("streamlint:")]


def python(*arguments: object) -> str:
    return shlex.join([sys.executable, *map(str, arguments)])


def run(command: str, cwd: Path, **variables: str) -> subprocess.CompletedProcess[str]:
    limited = f"timeout {TIME_LIMIT} {command}"
    return subprocess.run(limited, shell=True, cwd=cwd, env=os.environ | variables, capture_output=True, text=True)


def under_streamlint(command: str, path: object, cwd: Path, **variables: str) -> Watched:
    linter = python("-m", "streamlint", path, "--no-cache", "--output-format", "json", "--sanitize", command)
    done = run(linter, cwd, **variables)
    findings = json.loads(done.stdout or "[]")
    observed = [finding for finding in findings if (finding["confirmation"] or {}).get("verdict") == "observed"]
    return Watched(observed, done.returncode not in (0, 1), done.stderr)


def under_torch_sanitizer(command: str, cwd: Path, **variables: str) -> str:
    """It ends the program at the first race."""
    done = run(command, cwd, TORCH_CUDA_SANITIZER="1", **variables)
    if "CSAN detected" in done.stderr:
        return "race"
    return f"failed with {done.stderr.strip().splitlines()[-1:]}" if done.returncode else "silent"


def describe(finding: dict) -> str:
    return f"{finding['code']} {finding['confirmation']['detail']}"
