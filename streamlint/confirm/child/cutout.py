"""Confirms one finding from the cut-out code. Runs in a child of its own."""

from __future__ import annotations

import collections
import functools
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace

import torch

from .casting import CaptureRejected, Casting
from .job import REFUSALS, CannotRun, Job, Outcome, one_line, rejected_capture
from .places import Place
from .programs import GpuFault, Lines, Program, Stage
from .race import Experiment, Proof, Setting, Trial, Unrepeatable, survey
from .race_schedule import RaceSchedule
from .replays import InputWatch, OutputWatch, ReplayWatch
from .repro import Drafter
from .reuse_schedule import ReuseSchedule
from .scheduling import Schedule
from .state import StateWatch
from .values import Value

MOST_EXPERIMENTS = 24
MOST_IN_ORDER = 5
"""After this many programs in which the pair stayed in order, mere variants are unlikely to help."""
MOST_IDLE = 2
"""A line that launches nothing through torch may run a custom kernel, but with made-up inputs is often a no-op."""
SECONDS_PER_PROGRAM = 6.0


def missing_hardware(code: str) -> Outcome | None:
    if not torch.cuda.is_available():
        return Outcome("could-not-run", f"No GPU: torch {torch.__version__} sees no CUDA device.", holds_for_all=True)
    if code == "STL103" and torch.cuda.device_count() < 2:
        return Outcome("could-not-run", "It needs two GPUs, and torch sees one.")
    return None


def confirm(job: Job) -> Outcome:
    warnings.simplefilter("ignore")
    if outcome := missing_hardware(job.code):
        return outcome
    torch.cuda.init()  # type: ignore[no-untyped-call]
    session = _Session(job)
    try:
        return session.conclude()
    except CaptureRejected as rejection:
        return session.rejected(*rejection.args)
    except GpuFault as fault:
        outcome = fault.outcome or Outcome("could-not-run", str(fault))
        return replace(session.failure or outcome, sequel=outcome.sequel)


def _confirm_fault(job: Job, program: Program, setting: Setting, distributed: bool) -> Outcome:
    torch.cuda.init()  # type: ignore[no-untyped-call]
    return _Session(job).repeat_fault(program, setting, distributed)


class _Session:
    def __init__(self, job: Job) -> None:
        self._job, self._stage = job, Stage(job, confirm)
        self._deadline = time.monotonic() + 0.6 * job.timeout
        self._in_order = self._experiments = self._idle_programs = 0
        self._verdict_on_fault: Callable[[], Outcome] | None = None
        self.failure: Outcome | None = None
        """The first experiment that ran and showed nothing."""
        self._first = Place(job, job.first)
        self._second = Place(job, job.second) if job.second and job.kind == "race" else None
        self._readings: list[tuple[Place, Place | None]]
        if self._second:
            self._readings = [(self._first, second) for second in self._second.readings()]
        else:
            self._readings = [(first, None) for first in self._first.readings()]
        later = Place(job, job.second) if job.second and job.is_about_replays else self._second
        self._casting = Casting(job, self._stage, [self._first, *filter(None, [later])])

    def conclude(self) -> Outcome:
        test = self._test_state if self._job.kind == "stream-state" else self._test_race
        test = self._test_replays if self._job.is_about_replays else test
        for group in self._casting.groups():
            tested = self._in_order = 0
            for program in self._with_callers(group):
                if program.is_variant and self._in_order >= MOST_IN_ORDER:
                    continue
                outcome = test(program)
                if outcome and outcome.verdict == "confirmed":
                    return outcome
                self.failure = self.failure or outcome
                tested += outcome is not None
                if tested >= MOST_EXPERIMENTS or time.monotonic() > self._deadline:
                    break
            # The file's own code knows how it is meant to be called: no made-up caller overrules it, unless the
            # finding is about any caller of some other definition.
            overruled = tested and not program.made_up and self._job.kind != "stream-state"
            overruled = overruled and not self._casting.entry_is_to_come
            if overruled or self._job.code == "STL207" or time.monotonic() > self._deadline:
                break
        if self._job.code == "STL207" and (
            self.failure or not any("raised" in text for text in self._casting.complaints)
        ):
            raise CannotRun("It needs two GPUs: with a single rank the collective was skipped or changed nothing.")
        if self.failure is None:
            complaint = next(iter(self._casting.complaints), "No inputs could be made: nothing here can be called.")
            raise CannotRun(complaint + self._casting.left_out)
        return self.failure

    def _with_callers(self, programs: Iterator[Program]) -> Iterator[Program]:
        """Code that confuses the default stream with the current one fails only for a caller on another stream."""
        job = self._job
        suspect = job.kind == "stream-state" or job.code in ("STL206", "STL403")
        suspect |= any(word in job.text(job.path) for word in ("default_stream", "Thread"))
        for program in programs:
            yield program
            if suspect and program.driver and (program.made_up or job.kind == "stream-state" or job.code == "STL206"):
                yield replace(program, from_side_stream=True, about=f"{program.about}, called on a side stream")

    def _run(self, program: Program, setting: Setting) -> Trial:
        schedule = schedule_for(self._job, self._first, self._second, setting, cold=False)
        sequel: Callable[[], Outcome] | None = None
        if setting.mode == "stalled":  # A fault that only a stall brings about may be the bug itself.
            sequel = functools.partial(_confirm_fault, self._job, program, setting, self._stage.distributed)
        ending = self._stage.run(program, schedule.installed(), setting.poison, self._verdict_on_fault or sequel)
        trial = schedule.finish(ending.roots)
        trial.add_ending(ending.output, one_line(ending.error) if ending.error else "")
        trial.error = ending.error
        return trial

    def _survey(self, program: Program) -> tuple[Setting, Trial]:
        """Settles on the first reading of the two ends under which they meet."""
        run = functools.partial(self._run, program)
        for reading in self._readings if len(self._readings) > 1 else ():
            self._first, self._second = reading
            serial, warm = survey(self._job, run, real_caller=False)
            if warm.met:
                return serial, warm
        self._first, self._second = self._readings[0]
        return survey(self._job, run, real_caller=not program.made_up)

    def _test_race(self, program: Program) -> Outcome | None:
        run = functools.partial(self._run, program)
        serial, warm = self._survey(program)
        if not warm.met:
            if warm.error or len(warm.reached) < 1 + bool(self._second):
                self._casting.complain(f"Could not use {program.about}", warm.error)
                return None
            if program.made_up:
                self._casting.complaints.append(
                    f"No inputs could be made: with {program.about}, the flagged lines shared no memory across streams."
                )
                return None
        if program.made_up and self._launched_nothing(warm):
            self._idle_programs += 1
            if self._idle_programs > MOST_IDLE:
                return None
        experiment = Experiment(self._job, run, serial, warm)
        try:
            deadline = min(self._deadline, time.monotonic() + SECONDS_PER_PROGRAM)
            proof = experiment.prove(
                deadline, briefly=program.made_up and (self._experiments >= 2 or bool(self._idle_programs))
            )
        except Unrepeatable as reason:
            self._casting.complaints.insert(0, str(reason))
            return None
        self._experiments += 1
        self._in_order += not experiment.overtaken
        if proof is None:
            return Outcome("not-reproduced", f"{experiment.describe_failure()} Ran {program.about}.")
        drafts = self._drafts(program, proof) if self._job.repro else ()
        return Outcome("confirmed", f"{experiment.describe(proof)} Ran {program.about}.", drafts=drafts)

    def _drafts(self, program: Program, proof: Proof) -> tuple[str, ...]:
        """First the scripts without the functions that never ran, then one with everything."""
        ran: Lines = collections.Counter()
        self._stage.run(program, self._stage.covering(ran))
        short, full = (
            Drafter(self._stage, program, lines).for_race(self._first, self._second, proof) for lines in (ran, None)
        )
        return tuple(dict.fromkeys([*short, next(full)]))

    def _launched_nothing(self, trial: Trial) -> bool:
        expected_elsewhere = self._job.code == "STL403" or (self._second and self._second.on_host)
        return self._job.kind == "race" and not trial.launched >= ({"first"} if expected_elsewhere else trial.reached)

    def repeat_fault(self, program: Program, setting: Setting, distributed: bool) -> Outcome:
        """Stale data used as an index kills the process, so the runs that must pass go first this time."""
        if distributed:
            self._stage.join_group()
        run = functools.partial(self._run, program)
        experiment = Experiment(self._job, run, *self._survey(program))
        ordered = experiment.holds_when_ordered(setting)
        if ordered is None:
            raise CannotRun(
                "The GPU faulted in a stalled run, and ordering the flagged pair did not restore the results."
            )
        proof = Proof(setting, ordered, "the error", Value([]), None, 0)
        drafts = Drafter(self._stage, program).for_race(self._first, self._second, proof) if self._job.repro else ()
        confirmed = Outcome("confirmed", "", drafts=tuple(drafts))

        def saying(error: str) -> Outcome:
            return replace(confirmed, detail=f"{experiment.describe_fault(setting, error)} Ran {program.about}.")

        try:
            # If the fault kills this process too, the next one has only to hand the verdict over.
            self._verdict_on_fault = functools.partial(replace, saying("a CUDA error that killed the process"))
            for _ in range(3):
                run(setting)
        except GpuFault as fault:
            return saying(one_line(fault.__cause__ or fault))
        raise CannotRun("The GPU faulted in one stalled run, and not again.")

    def rejected(self, fault: str, program: Program) -> Outcome:
        drafts = Drafter(self._stage, program).for_capture() if self._job.repro else ()
        return Outcome("confirmed", f"{fault}. Ran {program.about}.", drafts=tuple(drafts))

    def _test_state(self, program: Program) -> Outcome | None:
        job, flagged = self._job, Place(self._job, self._job.flagged)
        normal = StateWatch(job, self._first, flagged)
        ending = self._stage.run(program, normal.around())
        if normal.reached and (fault := rejected_capture(job, ending.error)):
            return self.rejected(fault, program)
        if not normal.reached or (ending.error and (program.made_up or not normal.fault)):
            self._casting.complain(f"Could not use {program.about}", ending.error)
            return None
        if job.code in REFUSALS:
            return Outcome("not-reproduced", f"{job.all_clear} Ran {program.about}.")
        for spare in (None, normal.unbalanced) if job.code not in ("STL105", "STL106") else (None,):
            watches = [StateWatch(job, self._first, flagged, spare) for _ in range(2)]
            for watch in watches:
                self._stage.run(program, watch.around())
            if all(watch.fault for watch in watches):
                fault = watches[0].fault
                drafts = Drafter(self._stage, program).for_state(flagged, watches[0].failed_at) if job.repro else ()
                detail = f"{fault[0].upper()}{fault[1:]}, in two runs out of two. Ran {program.about}."
                return Outcome("confirmed", detail, drafts=tuple(drafts))
        return Outcome("not-reproduced", f"{job.all_clear} Ran {program.about}.")

    def _test_replays(self, program: Program) -> Outcome | None:
        watches = [replay_watch(self._job) for _ in range(2)]
        for watch in watches:
            ending = self._stage.run(program, watch.around())
            if not watch.fault and (ending.error or not watch.reached):
                self._casting.complain(f"Could not use {program.about}", ending.error)
                return None
            if not watch.fault:
                return Outcome("not-reproduced", f"{self._job.all_clear} Ran {program.about}.")
        fault = watches[0].fault
        return Outcome("confirmed", f"{fault[0].upper()}{fault[1:]}, in two runs out of two. Ran {program.about}.")


def replay_watch(job: Job) -> ReplayWatch:
    assert job.second
    return (InputWatch if job.kind == "graph-input" else OutputWatch)(Place(job, job.first), Place(job, job.second))


def schedule_for(job: Job, first: Place, second: Place | None, setting: Setting, cold: bool) -> Schedule:
    if job.kind == "race" and second is not None:
        return RaceSchedule(job, first, second, setting, cold)
    return ReuseSchedule(job, first, second, setting, cold)
