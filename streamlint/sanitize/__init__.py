"""Runs the user's command once, and finds the accesses in it that nothing ordered.

This side never imports torch: `child` does the watching, inside each Python process of the command.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from streamlint.diagnostics import Diagnostic
from streamlint.sanitize import running, verdicts
from streamlint.sanitize.findings import describe_unsure, finding_for
from streamlint.sanitize.observations import Observation, locate_all
from streamlint.sanitize.predictions import Prediction
from streamlint.sanitize.sources import Sources

__all__ = ["Result", "sanitize"]


@dataclass(frozen=True)
class Result:
    predicted: list[Diagnostic]
    """The findings that were given, each with its verdict."""
    discovered: list[Diagnostic]
    """What only the run showed."""
    hand_offs: verdicts.HandOffs
    unseen: list[str]
    """What the run could not see or could not judge."""
    failure: str
    """Why the run must not count as a pass, if so."""
    was_interrupted: bool


def sanitize(
    command: str,
    findings: Sequence[Diagnostic],
    unverified: Sequence[Diagnostic],
    files: Sequence[str],
    show: Callable[[str], str],
) -> Result:
    """This executes `command`. `files` are the linted ones, and `show` spells an absolute path as findings do."""
    sources = Sources(files, show)
    predictions, hand_offs = ([Prediction(each, sources) for each in group] for group in (findings, unverified))
    run = running.run(command, verdicts.lines_to_watch([*predictions, *hand_offs]))
    observations = locate_all(run.faults, sources)

    predicted: list[Diagnostic] = []
    explained: set[object] = set()
    for prediction in predictions:
        confirmation, matched = verdicts.judge(prediction, observations, run)
        predicted.append(replace(prediction.finding, confirmation=confirmation))
        if not prediction.is_hand_off:
            explained.update(observation.key for observation in matched)
    new: dict[object, Observation] = {}
    for observation in sorted(observations, key=lambda each: bool(each.unsure)):
        if not observation.needs_prediction and observation.key not in explained:
            new.setdefault(observation.key, observation)
    return Result(
        predicted,
        [finding_for(observation) for observation in new.values() if not observation.unsure],
        verdicts.count_hand_offs(hand_offs, observations, run),
        [
            *(f"not followed: {text}" for text in sorted(run.blind_spots)),
            *(f"not followed: a call that raised an internal error, {error}" for error in sorted(run.errors)),
            *(describe_unsure(observation) for observation in new.values() if observation.unsure),
        ],
        run.failure(),
        run.was_interrupted,
    )
