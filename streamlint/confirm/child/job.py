"""What the linter asks for, and what it gets back."""

from __future__ import annotations

import os
import tokenize
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple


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

    @classmethod
    def parse(cls, fields: dict[str, Any]) -> Job:
        places = {key: fields[key] and Location.parse(fields[key]) for key in ("flagged", "first", "second")}
        return cls(**{**fields, **places, "callers": [Location.parse(caller) for caller in fields["callers"]]})

    @property
    def path(self) -> str:
        return self.flagged.path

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


def unjoined_capture(code: str, said: object) -> str:
    """For STL208 the evidence is CUDA's own refusal to end the capture."""
    lines = [line.strip() for line in str(said).splitlines() if "unjoined" in line.lower()]
    return f"CUDA rejected the capture with {lines[0][:160]!r}" if lines and code == "STL208" else ""


def one_line(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return type(error).__name__ + (f": {lines[0][:160].rstrip('.')}" if lines else "")
