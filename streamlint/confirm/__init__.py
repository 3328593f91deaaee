"""Runs flagged code on a GPU and says whether the bug really happens.

This side never imports torch: it hands each finding to `child`, which runs in the user's interpreter.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from streamlint.confirm.jobs import NoExperiment, describe
from streamlint.confirm.worker import ConfirmError, Worker
from streamlint.diagnostics import Confirmation, Diagnostic

__all__ = ["ConfirmError", "ConfirmOptions", "confirm_all"]

Progress = Callable[[int, int, Diagnostic | None], None]


@dataclass(frozen=True)
class ConfirmOptions:
    python: str | None = None
    """The interpreter that has the user's torch; None for the running one."""
    command: str | None = None
    """A shell command that reaches the flagged lines, to run in place of a cut-out snippet."""
    repro_dir: str | None = None
    """Where to save a standalone script for each confirmed finding."""
    timeout: float = 60.0
    """Seconds for one finding, or for one run of `command`."""


def confirm_all(
    diagnostics: Sequence[Diagnostic], options: ConfirmOptions, progress: Progress | None = None
) -> list[Diagnostic]:
    """Returns the findings in order, each with a verdict unless it is about the tool itself (STL9xx).

    This executes the flagged code. `progress(done, total, current)` is called before each finding and at the end.
    """
    total = sum(map(_is_about_code, diagnostics))
    if total and options.repro_dir is not None:
        try:
            os.makedirs(options.repro_dir, exist_ok=True)
        except OSError as error:
            raise ConfirmError(f"cannot create {options.repro_dir}: {error.strerror}") from error
    results, done = [], 0
    saved: set[Path] = set()
    with Worker(options.python) as worker:
        for diagnostic in diagnostics:
            if _is_about_code(diagnostic):
                if progress:
                    progress(done, total, diagnostic)
                diagnostic = replace(diagnostic, confirmation=_confirm(diagnostic, options, worker, saved))
                done += 1
            results.append(diagnostic)
    if progress and total:
        progress(done, total, None)
    return results


def _is_about_code(diagnostic: Diagnostic) -> bool:
    return not diagnostic.code.startswith("STL9")


def _confirm(diagnostic: Diagnostic, options: ConfirmOptions, worker: Worker, saved: set[Path]) -> Confirmation:
    try:
        job = describe(diagnostic)
    except NoExperiment as reason:
        return Confirmation("could-not-run", str(reason))
    job |= {"command": options.command, "timeout": options.timeout, "repro": options.repro_dir is not None}
    outcome = worker.run(job)
    detail = outcome["detail"]
    if outcome["verdict"] == "not-reproduced":
        detail += " That does not show that the code is safe."
    if outcome["verdict"] == "could-not-run" and not outcome.get("holds_for_all"):
        detail += " `--sanitize COMMAND` checks the code as your own tests or script run it."
    if outcome.get("script") and options.repro_dir is not None:
        detail += " " + _save(outcome["script"], diagnostic, Path(options.repro_dir), saved)
    return Confirmation(outcome["verdict"], " ".join(detail.split()))


def _save(script: str, diagnostic: Diagnostic, folder: Path, saved: set[Path]) -> str:
    stem = f"repro_{Path(diagnostic.path).stem}_{diagnostic.span.line}_{diagnostic.code}"
    target, copy = folder / f"{stem}.py", 1
    while target in saved:
        copy += 1
        target = folder / f"{stem}_{copy}.py"
    saved.add(target)
    try:
        target.write_text(script, encoding="utf-8")
    except OSError as error:
        return f"Could not save {target}: {error.strerror}."
    return f"Saved as {target}."
