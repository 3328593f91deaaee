"""Runs streamlint from the outside. $STREAMLINT replaces the command, to score another version."""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path
from typing import NamedTuple

from script import EvaluationError

VERDICTS = ("ordered", "faulty", "unverified")
# The flag keeps the linted folder off the import path.
_INSTALLED = [sys.executable, "-P" if sys.version_info >= (3, 11) else "-I", "-m", "streamlint"]
_HEADLINE = re.compile(r"(?m)^(?=\S[^\n|]*:\d+:\d+: STL\d)")
_SUMMARY = re.compile(r"Hand-offs: (\d+) ordered, (\d+) faulty, (\d+) unverified")


class Report(NamedTuple):
    path: str
    """Relative to the folder that the command ran in."""
    line: int
    code: str
    message: str
    ends: tuple[tuple[str, int], ...]
    """The path and line of the report itself, and of its producer and consumer."""

    @property
    def place(self) -> tuple[str, int, str]:
        return self.path, self.line, self.code

    def touches(self, path: str, ranges: str) -> bool:
        """`ranges` are lines of the file, such as "3,10-12"."""
        spans = [[int(number) for number in span.split("-")] for span in ranges.split(",")]
        return any(file == path and span[0] <= line <= span[-1] for file, line in self.ends for span in spans)


def lint(folder: Path, *arguments: str) -> list[Report]:
    def place(end: dict) -> tuple[str, int]:
        return Path(os.path.relpath(root / end["filename"], root)).as_posix(), end["location"]["row"]

    root, reports = folder.resolve(), []
    for found in json.loads(_run(root, "--output-format=json", *arguments).stdout):
        ends = (found, *(end for end in found["related"] if end["role"] in ("producer", "consumer")))
        reports.append(Report(*place(found), found["code"], found["message"], tuple(map(place, ends))))
    return reports


def as_shown(folder: Path, *arguments: str) -> list[str]:
    """The text of each report of `lint`, in the same order."""
    output = _run(folder.resolve(), "--output-format=full", *arguments).stdout
    return [text.strip() for text in _HEADLINE.split(output)[1:]]


def hand_offs(folder: Path, *arguments: str) -> Counter[str]:
    """The totals of the summary line. After `lint` with the same arguments, they come from the cache."""
    summary = _SUMMARY.search(_run(folder.resolve(), "--output-format=concise", *arguments).stderr)
    return Counter(dict(zip(VERDICTS, map(int, summary.groups()), strict=True)) if summary else {})


def _run(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    command = [*(shlex.split(os.environ.get("STREAMLINT", "")) or _INSTALLED), "--cache-dir", _cache().name, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode not in (0, 1) or "Traceback (most recent call last)" in done.stderr:
        raise EvaluationError(f"streamlint failed in {folder}: {done.stderr.strip()[-300:]}")
    return done


@cache
def _cache() -> tempfile.TemporaryDirectory[str]:
    """Lasts as long as the script, and leaves the releases untouched."""
    return tempfile.TemporaryDirectory()
