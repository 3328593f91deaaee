"""Checks one file: the checker for its language, then suppression comments."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from streamlint import catalog
from streamlint.config.selection import INTERNAL_ERROR, UNUSED_SUPPRESSION
from streamlint.project.files import digest
from streamlint.project.modules import Project
from streamlint.report.suppression import apply_suppressions
from streamlint.runner.tasks import NATIVE, NOTEBOOK, Outcome, Task, failure, language, read_file

if TYPE_CHECKING:
    from streamlint.diagnostics import Diagnostic

TRACEBACK_VARIABLE = "STREAMLINT_TRACEBACK"


class Checker:
    """Keeps parsed imports from one file to the next. It never raises: a fault is that file's finding."""

    def __init__(self) -> None:
        self._project = Project()

    def __call__(self, task: Task) -> Outcome:
        try:
            data = read_file(task.path) if task.data is None else task.data
        except OSError as error:
            return failure(task, "STL901", f"cannot be read: {error.strerror}")
        if not task.options.shortcuts:
            self._project = Project()
        try:
            with self._project.track() as depends_on:
                findings = self._check(task, data)
            depends_on[os.path.abspath(task.path)] = digest(data)
            return Outcome(_unsuppressed(task, data, findings), depends_on)
        except MemoryError:
            self._project = Project()
            return failure(task, "STL903", "this file was not checked: the memory ran out")
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A panic in a parser's Rust code is no Exception.
            self._project = Project()
            return _internal_error(task, error)

    def _check(self, task: Task, data: bytes) -> list[Diagnostic]:
        kind = language(task.path)
        if kind == NATIVE:
            from streamlint.native_checker import check_native

            return check_native(task.path, data, self._project.read, self._project.list_folder)
        if kind == NOTEBOOK:
            from streamlint.runner.notebooks import check_notebook

            return check_notebook(task.path, data, task.options, self._project)
        from streamlint.python_checker import check_python

        return check_python(task.path, data, task.options, self._project)


def _unsuppressed(task: Task, data: bytes, findings: list[Diagnostic]) -> list[Diagnostic]:
    enables = task.selection.enables
    checked = set(filter(enables, catalog.codes())) if enables(UNUSED_SUPPRESSION) else None
    kept = apply_suppressions(task.path, data, findings, checked=checked, noqa=task.noqa)
    return sorted(kept, key=lambda finding: finding.sort_key)


def _internal_error(task: Task, error: BaseException) -> Outcome:
    import traceback

    if os.environ.get(TRACEBACK_VARIABLE):
        traceback.print_exception(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    cause = f"{type(error).__name__}: {error}".splitlines()[0][:200]
    where = f"raised at {os.path.basename(frame.filename)}:{frame.lineno}, in {frame.name}"
    advice = f"this is a bug in streamlint; {TRACEBACK_VARIABLE}=1 prints the traceback"
    return failure(task, INTERNAL_ERROR, f"internal error: {cause}", where, advice)
