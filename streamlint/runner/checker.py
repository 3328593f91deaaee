"""Checks one file, with the checker for its language."""

from __future__ import annotations

import os

from streamlint.config.selection import INTERNAL_ERROR
from streamlint.project.files import digest
from streamlint.project.index import Indexes
from streamlint.project.modules import Project
from streamlint.python_checker import Checked, check_python
from streamlint.runner.tasks import NATIVE, NOTEBOOK, Outcome, Task, failure, language, read_file

TRACEBACK_VARIABLE = "STREAMLINT_TRACEBACK"


class Checker:
    """Keeps parsed imports from one file to the next. It never raises: a fault is that file's finding."""

    def __init__(self) -> None:
        self._indexes = Indexes()
        self._project = Project(self._indexes)
        self._epoch: int | None = None

    def __call__(self, task: Task) -> Outcome:
        try:
            data = read_file(task.path) if task.data is None else task.data
        except OSError as error:
            return failure(task, "STL901", f"cannot be read: {error.strerror}")
        if task.epoch != self._epoch:
            self._epoch = task.epoch
            self._indexes.refresh(task.cache_dir)
        if not task.options.shortcuts:
            self._project = Project(self._indexes)
        self._project.disk.unsaved = dict([task.unsaved] if task.unsaved else [])
        try:
            with self._project.track() as depends_on:
                findings, hand_offs = self._check(task, data)
            depends_on[os.path.abspath(task.path)] = digest(data)
            return Outcome(findings, depends_on, hand_offs, self._project.index_state())
        except MemoryError:
            self._project = Project(self._indexes)
            return failure(task, "STL903", "this file was not checked: the memory ran out")
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A panic in a parser's Rust code is no Exception.
            self._project = Project(self._indexes)
            return _internal_error(task, error)

    def _check(self, task: Task, data: bytes) -> Checked:
        kind = language(task.path)
        if kind == NATIVE:
            from streamlint.native_checker import check_native

            return Checked(check_native(task.path, data, self._project.read, self._project.list_folder), [])
        if kind == NOTEBOOK:
            from streamlint.runner.notebooks import check_notebook

            return check_notebook(task.path, data, task.options, self._project)
        return check_python(task.path, data, task.options, self._project)


def _internal_error(task: Task, error: BaseException) -> Outcome:
    import traceback

    if os.environ.get(TRACEBACK_VARIABLE):
        traceback.print_exception(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    cause = f"{type(error).__name__}: {error}".splitlines()[0][:200]
    where = f"raised at {os.path.basename(frame.filename)}:{frame.lineno}, in {frame.name}"
    advice = f"this is a bug in streamlint; {TRACEBACK_VARIABLE}=1 prints the traceback"
    return failure(task, INTERNAL_ERROR, f"internal error: {cause}", where, advice)
