"""The experiment for races and reused memory: which runs to make, and what they prove. Needs no torch."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from .job import CannotRun, Job
from .values import Value, Values, clearly_differ, contrast, same

MOST_STALLS, MOST_LINES = 12, 500
FAILURE = "how the program ended"
Stack = list[tuple[str, int]]
"""Files and lines, innermost first."""


@dataclass(frozen=True)
class Setting:
    mode: str
    """ "serial" waits for every operation; "stalled" holds back the first access; "ordered" also orders the pair."""
    visits: tuple[int, ...] = ()
    """Which executions of the first access to hold back."""
    stall_ms: float = 0.0
    poison: int = 0
    opaque: tuple[str, ...] = ()
    """The ends ("first", "second") that launch nothing through torch's dispatcher, and are traced by position."""
    leftovers: bool = False
    """The first access only allocates, so what must be late is the earlier work that used the same block."""
    whole_lines: bool = False
    """Order every tensor that the flagged lines handle, not only the one that they were seen to share."""
    eager: bool = False
    """Load all kernels at start-up, for a program that cannot be warmed up."""


@dataclass
class Trial:
    """What one run showed."""

    values: Values = field(default_factory=dict)
    computed: Values = field(default_factory=dict)
    """The results of the flagged lines themselves."""
    reached: set[str] = field(default_factory=set)
    """The ends whose code ran."""
    launched: set[str] = field(default_factory=set)
    """The ends that ran a tensor operation."""
    only_allocates: bool = True
    visits: int = 0
    met: dict[int, float] = field(default_factory=dict)
    """The executions of the first access whose memory the other end went on to touch, and how many ms later."""
    overtaken: bool = False
    """The second access, or the overwrite of the freed block, ended while the first had not yet begun."""
    stalled_at: list[Stack] = field(default_factory=list)
    reused_at: list[Stack] = field(default_factory=list)
    error: BaseException | None = None
    fault: str = ""
    """For STL1xx in a command: how the streams were left wrong."""
    complaint: str = ""
    """For a command that failed: its last words."""

    def add_ending(self, output: str, failure: str) -> None:
        """Completes `values`, in the order in which a reader would want to hear of them."""
        lines = enumerate(output.splitlines()[:MOST_LINES], 1)
        self.values |= {f"line {number} of the output": Value([], text=line) for number, line in lines}
        self.values |= self.computed
        self.values[FAILURE] = Value([], text=failure or "normally")


Runner = Callable[[Setting], Trial]


class Unrepeatable(CannotRun):
    """The program gives other results each time, even when serialised."""


@dataclass
class Proof:
    setting: Setting
    stalled: Trial
    name: str
    expected: Value
    observed: Value | None
    still_wrong: int


def survey(job: Job, run: Runner, real_caller: bool) -> tuple[Setting, Trial]:
    """Warms up, and finds out how the flagged pair can be seen at run time."""
    setting = Setting("serial")
    trial = run(setting)
    if job.kind != "race" or job.second is None or trial.reached != {"first", "second"}:
        return setting, trial
    opaque = trial.reached - trial.launched
    leftovers = trial.only_allocates and "first" in trial.launched
    # A line can hold both torch operations and a launch that torch does not see.
    unseen_launch = real_caller and not (trial.met or opaque or leftovers)
    if job.second.on_host or job.code == "STL403" or unseen_launch:
        opaque.add("second")
    if opaque or leftovers:
        setting = replace(setting, opaque=tuple(sorted(opaque)), leftovers=leftovers)
        trial = run(setting)
    return setting, trial


class Experiment:
    def __init__(self, job: Job, run: Runner, serial: Setting, warm: Trial, cold: bool = False) -> None:
        """`cold` says that each run is a new process, which no earlier run has warmed up."""
        self._job, self._run, self._serial, self._warm, self._cold = job, run, serial, warm, cold
        self._references: dict[int, Values] = {}
        self.overtaken = self._unexplained = False
        self.stalled_runs = 0

    def prove(self, deadline: float, briefly: bool = False) -> Proof | None:
        for setting in itertools.islice(self._settings(), 2 if briefly else None):
            if self.stalled_runs and time.monotonic() > deadline:
                break
            if proof := self._attempt(setting):
                return proof
        return None

    def _reference(self, poison: int) -> Values:
        """The values that two serialised runs agree on. Timings and the like drop out here."""
        if poison not in self._references:
            serial = replace(self._serial, poison=poison)
            once = self._warm if self._cold and not poison else self._run(serial)
            self._warm = self._run(serial)
            again = self._warm.values
            stable = {name: value for name, value in once.values.items() if same(value, again.get(name))}
            if not stable.keys() - {FAILURE} and once.values.keys() - {FAILURE}:
                raise Unrepeatable("Two serialised runs gave different results, so there is nothing to compare with.")
            self._references[poison] = stable
        return self._references[poison]

    def _settings(self) -> Iterator[Setting]:
        self._reference(0)
        gaps = self._warm.met or dict.fromkeys(range(self._warm.visits), 0.0)

        def stalling(visits: Sequence[int]) -> Setting:
            needed = 3 * max((gaps[visit] for visit in visits), default=0.0)
            stall_ms = min(max(needed, 50.0 if self._cold else 12.0), 400.0)
            return replace(self._serial, mode="stalled", visits=tuple(visits), stall_ms=stall_ms)

        # Stalls add up, so start with the visits that need only short ones.
        near = sorted(visit for visit, gap in gaps.items() if gap <= 3 * min(gaps.values()) + 5)
        # A cold process spends its first round loading kernels, which orders everything.
        usual = stalling(near[-MOST_STALLS:] if self._cold else near[:MOST_STALLS])
        yield usual
        if not self._cold:
            yield usual  # A stalled run needs more memory than a serial one, and getting it can synchronise.
        if not self.overtaken:
            yield replace(usual, stall_ms=5 * usual.stall_ms, visits=usual.visits[:4], eager=self._cold)
        if len(gaps) > 1:
            yield from (stalling([visit]) for visit in dict.fromkeys((max(gaps), *sorted(gaps)[:2])))
        if self.overtaken:
            yield replace(usual, poison=0x3F)  # Zero may be the right answer. It goes last: it is a wild index.

    def _attempt(self, setting: Setting) -> Proof | None:
        expected = self._reference(setting.poison)
        wrong = list(expected)
        for _ in range(2):
            stalled = self._run(setting)
            self.stalled_runs += 1
            self.overtaken |= stalled.overtaken
            wrong = [name for name in wrong if clearly_differ(expected[name], stalled.values.get(name))]
            if not (wrong and stalled.overtaken):
                return None
        for whole_lines in (False, True):
            cured = wrong
            for _ in range(2):
                ordered = self._run(replace(setting, mode="ordered", whole_lines=whole_lines))
                cured = [name for name in cured if same(expected[name], ordered.values.get(name))]
                if not cured:
                    break
            else:
                name = next((name for name in cured if name in stalled.values), cured[0])
                return Proof(setting, stalled, name, expected[name], stalled.values.get(name), len(wrong) - len(cured))
        self._unexplained = True
        return None

    def holds_when_ordered(self, setting: Setting) -> Trial | None:
        """The last of two ordered runs, if the two ends met and the flagged lines computed what they should."""
        expected = self._reference(setting.poison)
        trials = [self._run(replace(setting, mode="ordered")) for _ in range(2)]
        names = expected.keys() & {*self._warm.computed, FAILURE}
        right = all(trial.met and same(expected[name], trial.values.get(name)) for trial in trials for name in names)
        return trials[-1] if right else None

    def describe_fault(self, setting: Setting, error: str) -> str:
        return (
            f"Expected no error, observed {error} in two processes out of two, when "
            f"{self._ends()[0]} was held back (a stall of {setting.stall_ms:.0f} ms). Serialised runs repeat, "
            "and ordering just the flagged pair removes the error."
        )

    def describe(self, proof: Proof) -> str:
        first, second = self._ends()
        if self._job.kind == "reuse":
            what = f"its memory was handed out again and overwritten while {first} was held back"
            cure = "`record_stream` on that use"
        else:
            what, cure = f"{second} overtook {first}", "ordering just this pair"
        rest = f" Values that stay wrong for some other cause: {proof.still_wrong}." if proof.still_wrong else ""
        return (
            f"{proof.name[0].upper()}{proof.name[1:]}: {contrast(proof.expected, proof.observed)} when {what} "
            f"(a stall of {proof.setting.stall_ms:.0f} ms). Serialised runs repeat, and {cure} restores it.{rest}"
        )

    def describe_failure(self) -> str:
        first, second = self._ends()
        if self._unexplained:
            return f"Stalling {first} changed the results, but ordering the flagged pair did not restore them."
        if self._job.kind == "reuse":
            what = "the memory was reused early" if self.overtaken else "the memory was never reused early"
        else:
            what = f"{second} {'overtook' if self.overtaken else 'never overtook'} it"
        return (
            f"In {self.stalled_runs} runs with {first} held back, {what}{', but no result changed' * self.overtaken}."
        )

    def _ends(self) -> tuple[str, str]:
        return self._job.first.label, self._job.second.label if self._job.second else "the release"
