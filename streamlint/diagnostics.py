"""What a finding is. Every door and output format renders these immutable records."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Role = Literal["producer", "consumer", "call", "context"]
Verdict = Literal["confirmed", "observed", "not-reproduced", "could-not-run"]
EvidenceKind = Literal["race", "reuse", "stream-state", "graph-input", "graph-output", "graph-capture"]
HOST_LANE = "host"


@dataclass(frozen=True, order=True)
class Span:
    """Lines and columns count from 1, columns in characters; the end column is one past the last character."""

    line: int
    column: int
    end_line: int
    end_column: int
    cell: int | None = None
    """In a notebook: the cell, from 1, within which the lines count."""


@dataclass(frozen=True)
class Label:
    """Another place that explains a finding. It may lie in another file."""

    path: str
    span: Span
    message: str
    role: Role = "context"


@dataclass(frozen=True)
class Edit:
    """Replaces a span of the finding's own file; an empty span inserts. Line ends in `text` are "\\n"."""

    span: Span
    text: str


@dataclass(frozen=True)
class Fix:
    """How to mend a finding. With no edits it is advice only."""

    message: str
    paste: str = ""
    """The line or lines to paste, without indentation."""
    edits: tuple[Edit, ...] = ()
    safe: bool = False
    """True if the edits cannot change behaviour."""


@dataclass(frozen=True)
class Step:
    """One entry of a race's timeline, in program order."""

    kind: Literal["operation", "wait", "missing-wait"]
    lane: str
    """The stream, in the author's words, or HOST_LANE. For a wait: the one that waits."""
    text: str
    line: int
    awaited_lane: str = ""
    racing: bool = False
    """True for the two ends of the race."""


@dataclass(frozen=True)
class Site:
    """A place where something happens on a stream."""

    path: str
    span: Span
    name: str = ""
    """The source text of the tensor concerned."""
    on_host: bool = False
    callers: tuple[tuple[str, Span], ...] = ()
    """The calls that lead here from the entry point, outermost first."""
    by_caller: bool = False
    """The access is that of a caller out of view, once control has left the entry point here."""


@dataclass(frozen=True)
class Evidence:
    """What an experiment needs to know about a finding."""

    kind: EvidenceKind
    entry: str
    """Where the analysis started: "<module>", a function's name, or a class's name."""
    first: Site
    """The earlier launch, which has to be slow for the bug to show; for "stream-state", the switch.

    For "graph-input" and "graph-output", the captured operation; for "graph-capture", the call that synchronises."""
    second: Site | None = None
    """The later access; for "reuse" and "graph-input", the release of the memory."""
    methods: tuple[str, ...] = ()
    """For a class: the methods that were called after `__init__`, in order."""
    parameters: tuple[tuple[str, str], ...] = ()
    """("function.parameter" or "Class.method.parameter", "tensor" | "host-tensor" | "stream" | "event" | "module" |
    "iterable" | "callable"), where the analysis could tell."""


@dataclass(frozen=True)
class Confirmation:
    verdict: Verdict
    detail: str


@dataclass(frozen=True)
class Diagnostic:
    code: str
    message: str
    path: str
    span: Span
    label: str = ""
    """What to write under the primary span."""
    related: tuple[Label, ...] = ()
    notes: tuple[str, ...] = ()
    fix: Fix | None = None
    timeline: tuple[Step, ...] = ()
    evidence: Evidence | None = None
    confirmation: Confirmation | None = None
    hand_off: HandOffRecord | None = None
    """The hand-off that a fix has to make ordered, if it lies in the same file."""

    @property
    def sort_key(self) -> tuple[str, int, int, int, str, str]:
        return self.path, self.span.cell or 0, self.span.line, self.span.column, self.code, self.message


MomentRole = Literal["producer", "consumer", "release", "event", "guard", "possible-guard", "futile-guard"]


@dataclass(frozen=True)
class Moment:
    """One end of a hand-off, or something that bears on its order."""

    role: MomentRole
    path: str
    span: Span
    function: str
    code: str
    """The source text, on one line."""
    message: str
    lane: str
    """The stream, in the file's words, or HOST_LANE. For a wait: the one that waits."""
    awaited_lane: str = ""
    is_presumed: bool = False
    """True for an end in a caller that is out of view; the span is then where the memory enters or leaves."""
    is_incidental: bool = False
    """True for a wait that an operation makes as a side effect, as `.item()` does."""
    call: Label | None = None
    """If it lies in a helper: the call that leads there from the function with the hand-off, or from a caller."""


@dataclass(frozen=True)
class Account:
    """What the audit and the editor say about a hand-off."""

    scope: str
    """The class, or else the function, that it is in."""
    stream: str
    """The lane under which it is listed."""
    tensor: str
    message: str
    """What passes from where to where."""
    explanation: str
    """Why it has its verdict."""
    moments: tuple[Moment, ...]
    """In the order in which they are launched."""
    notes: tuple[str, ...] = ()
    made: Label | None = None
    """Where the stream is created."""
    finding: Diagnostic | None = None
    siblings: tuple[Account, ...] = ()
    """Other memory of the same stream block, with guards that no hand-off names."""


@dataclass(frozen=True)
class HandOffRecord:
    """A place where memory passes between two streams, or between a stream and the host."""

    path: str
    span: Span
    kind: str
    """One of "fork", "join", "host-sync" or "lifetime"."""
    verdict: Literal["ordered", "faulty", "unverified"]
    reason: str = ""
    """The name of the reason, if it is unverified."""
    account: Account | None = None
    """Only with `AnalysisOptions.audit`."""
