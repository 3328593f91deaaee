"""What a run says about each finding of the analysis, and about the hand-offs that it could not verify."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from streamlint.diagnostics import Confirmation
from streamlint.sanitize.findings import confirmation_for, why_unsure
from streamlint.sanitize.observations import Observation
from streamlint.sanitize.predictions import BOTH_ENDS, Prediction
from streamlint.sanitize.running import Run

OUT_OF_SIGHT = {
    "STL401": "The fault is in releases of torch that are too old to be watched.",
    "STL402": "The fault is in releases of torch that are too old to be watched.",
    "STL5": "The launches of C++ and CUDA code are not followed.",
    "STL7": "A run cannot show that a wait is needless on every path.",
}
HELD = {
    "race": "Both ends ran, and were ordered.",
    "reuse": "Both ends ran, and the memory was not overwritten before the use was over.",
}


class HandOffs(NamedTuple):
    settled: int
    """They ran: either ordered, or with a race that is reported."""
    unreached: int
    unjudged: int


def lines_to_watch(predictions: Iterable[Prediction]) -> dict[str, list[list[int]]]:
    lines: dict[str, list[list[int]]] = {}
    for statement in {end.lines for prediction in predictions for end in prediction.ends}:
        lines.setdefault(min(statement)[0], []).append([line for _, line in statement])
    return lines


def judge(
    prediction: Prediction, observations: Sequence[Observation], run: Run
) -> tuple[Confirmation | None, list[Observation]]:
    """The verdict, and the observations that the finding already describes."""
    code = prediction.finding.code
    if code.startswith("STL9") and not prediction.is_hand_off:
        return None, []
    if reason := next((reason for prefix, reason in OUT_OF_SIGHT.items() if code.startswith(prefix)), None):
        return Confirmation("could-not-run", reason), []
    matches = _matches(prediction, observations)
    if matches and not matches[0].unsure:
        exact = [match for match in matches if prediction.match(match) == BOTH_ENDS]
        return confirmation_for(matches[0]), exact or matches[:1]
    if matches:
        return Confirmation(
            "could-not-run", f"Both ends ran with no wait in sight, but {why_unsure(matches[0])}."
        ), matches
    if missed := _unreached(prediction, run):
        return Confirmation("could-not-run", f"The command never reached {missed}."), []
    if "cuda" not in run.stages:
        return Confirmation("could-not-run", "The command did no CUDA work."), []
    if code == "STL403" or (prediction.family != "state" and any(end.is_native for end in prediction.ends)):
        return Confirmation("could-not-run", "The lines ran, but not all of another library's launches are seen."), []
    held = HELD.get(prediction.family, "The lines ran, and the fault did not happen.")
    return Confirmation("not-reproduced", f"{held} Other inputs or callers may differ."), []


def count_hand_offs(hand_offs: Sequence[Prediction], observations: Sequence[Observation], run: Run) -> HandOffs:
    settled = unreached = 0
    for hand_off in hand_offs:
        confirmation, matches = judge(hand_off, observations, run)
        if confirmation and confirmation.verdict != "could-not-run":
            settled += 1
        elif not matches and _unreached(hand_off, run):
            unreached += 1
    return HandOffs(settled, unreached, len(hand_offs) - settled - unreached)


def _matches(prediction: Prediction, observations: Sequence[Observation]) -> list[Observation]:
    """The best first."""
    matches = [observation for observation in observations if prediction.match(observation)]
    return sorted(matches, key=lambda match: (bool(match.unsure), -prediction.match(match), match.needs_prediction))


def _unreached(prediction: Prediction, run: Run) -> str:
    return next((end.name for end in prediction.ends if end.lines.isdisjoint(run.lines)), "")
