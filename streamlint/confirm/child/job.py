"""What the linter asks for, and what it gets back."""

from __future__ import annotations

import os
import re
import tokenize
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

REFUSALS = {"STL208": "unjoined", "STL603": "stream is capturing|during CUDA graph capture|error during capture"}
"""What CUDA or torch says when a capture has one of these faults."""


class Location(NamedTuple):
    """A span as in a diagnostic: counted from 1, in characters."""

    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    label: str
    """How to name it in a verdict, such as "line 12"."""
    on_host: bool = False
    by_caller: bool = False

    @classmethod
    def parse(cls, fields: list[Any]) -> Location:
        return cls(*fields)


@dataclass
class Job:
    code: str
    message: str
    kind: str
    entry: str
    flagged: Location
    first: Location
    second: Location | None
    callers: list[Location]
    methods: list[str]
    parameters: dict[str, str]
    notebooks: dict[str, str]
    """The code of each notebook concerned, as one module."""
    command: str | None
    timeout: float
    repro: bool
    faulty_drivers: tuple[str, ...] = ()
    """Made-up callers that faulted the GPU in an earlier process."""
    imports_for_real: bool = False
    """The second try at a file of a package, after loading it piecemeal has led nowhere."""

    @classmethod
    def parse(cls, fields: dict[str, Any]) -> Job:
        places = {key: fields[key] and Location.parse(fields[key]) for key in ("flagged", "first", "second")}
        return cls(**{**fields, **places, "callers": [Location.parse(caller) for caller in fields["callers"]]})

    @property
    def path(self) -> str:
        return self.flagged.path

    @property
    def is_about_replays(self) -> bool:
        return self.kind in ("graph-input", "graph-output")

    @property
    def needs_no_stall(self) -> bool:
        """One watched run shows the fault."""
        return self.kind == "stream-state" or self.is_about_replays

    @property
    def all_clear(self) -> str:
        """What such a run has shown if the fault did not."""
        if self.is_about_replays:
            return "Each replay gave what the program expected of it."
        return (
            "CUDA rejected no capture."
            if self.code in REFUSALS
            else "The current streams were as they should be afterwards."
        )

    @property
    def title(self) -> str:
        return f"{self.code} in {os.path.basename(self.path)}, {self.flagged.label}: {self.message}"

    def text(self, path: str) -> str:
        if path in self.notebooks:
            return self.notebooks[path]
        with tokenize.open(path) as file:
            return file.read()


@dataclass
class Outcome:
    verdict: str
    detail: str
    holds_for_all: bool = False
    """True if no other finding can fare better: there is no torch, or no GPU."""
    script: str = ""
    sequel: Callable[[], Outcome] | None = None
    """What is left to do after a fault of the GPU. The server calls it in a fresh process."""
    drafts: tuple[str, ...] = ()
    """Candidates for `script`. The server keeps the first that shows the bug in a fresh process."""


class CannotRun(Exception):
    """Ends an experiment with `could-not-run`; the message is the reason."""


class NotImportable(CannotRun):
    """The flagged file's package does not import as a whole."""


def rejected_capture(job: Job, said: BaseException | str | None) -> str:
    """For STL208 and STL603 the evidence is the refusal itself. `said` is an error, or a command's output."""
    if job.code not in REFUSALS or not said:
        return ""
    text = said if isinstance(said, str) else "".join(traceback.format_exception(said))
    lines = "|".join(map(str, range(job.first.line, job.first.end_line + 1)))
    if job.code == "STL603" and not re.search(
        rf'{re.escape(os.path.basename(job.first.path))}(", line |:)({lines})\b', text
    ):
        return ""
    refusal = re.search(rf"Error: .*({REFUSALS[job.code]}).*", text, re.IGNORECASE)
    return f"CUDA rejected the capture with {refusal[0].removeprefix('Error: ')[:160]!r}" if refusal else ""


def one_line(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return type(error).__name__ + (f": {lines[0][:160].rstrip('.')}" if lines else "")
