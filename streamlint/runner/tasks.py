"""The unit of work, and the quick look at a file's bytes that decides whether there is any."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from streamlint import native
from streamlint.config.resolver import Resolver
from streamlint.config.selection import Selection
from streamlint.discovery import NOTEBOOK_SUFFIX, PYTHON_SUFFIXES, absolute_path, shown_path
from streamlint.options import AnalysisOptions
from streamlint.project.seeds import may_have_seeds

if TYPE_CHECKING:
    from streamlint.diagnostics import Diagnostic, HandOffRecord
    from streamlint.report.suppression import Noqa

STDIN = "-"
PYTHON, NOTEBOOK, NATIVE = "python", "notebook", "native"
MAX_FILE_BYTES = 256 << 20


class Task(NamedTuple):
    path: str
    """As shown to the user."""
    options: AnalysisOptions
    selection: Selection
    size: int
    data: bytes | None = None
    """The content, if it is not to be read from disk."""
    noqa: Noqa = "apply"
    unsaved: tuple[str, bytes] | None = None
    """Another file's absolute path, with the content that stands in for it."""
    cache_dir: str | None = None
    epoch: int = 0
    """Within one epoch, the project's files are taken not to change."""


class Outcome(NamedTuple):
    diagnostics: list[Diagnostic]
    """Of all rules, selected or not, so that one cached result serves any selection. Some may lie in other files."""
    depends_on: dict[str, str] | None = None
    """The state of every path that was read or probed; None if the result may not repeat, and must not be cached."""
    hand_offs: Sequence[HandOffRecord] = ()
    index_state: str | None = None


def language(path: str) -> str:
    """A named file with an unknown suffix, such as a script, counts as Python."""
    path = path.lower()
    if path.endswith(PYTHON_SUFFIXES):
        return PYTHON
    if path.endswith(NOTEBOOK_SUFFIX):
        return NOTEBOOK
    return NATIVE if path.endswith(native.SUFFIXES) else PYTHON


def read_file(path: str) -> bytes:
    """Raises OSError for anything but a regular file: opening a pipe would block."""
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        os.listdir(path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "not a regular file")
    if status.st_size > MAX_FILE_BYTES:
        raise OSError(errno.EFBIG, f"larger than {MAX_FILE_BYTES >> 20} MB")
    with open(path, "rb", buffering=0) as file:
        return file.read()


def source_bytes(text: str) -> bytes:
    """Text as it would lie on disk: in the encoding of its coding line, if it has one."""
    if "coding" in text[:400]:
        import io
        import tokenize

        try:
            encoding, _ = tokenize.detect_encoding(io.BytesIO(text[:400].encode("ascii", "ignore")).readline)
            return text.removeprefix("\ufeff").encode(encoding, "replace")
        except (SyntaxError, LookupError):
            pass  # The checker names the bad coding line.
    return text.encode("utf-8", "replace")


def may_matter(path: str, data: bytes, options: AnalysisOptions) -> bool:
    """False only if analysing the file itself certainly finds nothing."""
    kind = language(path)
    if not options.shortcuts or kind == NOTEBOOK:
        return True
    return native.may_matter(path, data) if kind == NATIVE else may_have_seeds(data, options.wrapper_names)


def plan_file(path: str, size: int, resolver: Resolver) -> Task:
    """The task for an absolute path."""
    folder = os.path.dirname(path)
    config = resolver.config(folder)
    options = config.options if language(path) == NATIVE else resolver.analysis_options(folder)
    return Task(shown_path(path, resolver.cwd), options, config.selection(path), size)


def plan_source(path: str, data: bytes, resolver: Resolver) -> Task | None:
    """The task for content that stands in for the file `path`; None if it is excluded."""
    absolute = absolute_path(path)
    if path != STDIN and resolver.is_excluded(absolute):
        return None
    return plan_file(absolute, len(data), resolver)._replace(path=path, data=data)


def failure(task: Task, code: str, message: str, *notes: str) -> Outcome:
    """The outcome for a file that could not be checked."""
    from streamlint.diagnostics import Diagnostic, Span

    span = Span(1, 1, 1, 1, cell=1 if language(task.path) == NOTEBOOK else None)
    return Outcome([Diagnostic(code, message, task.path, span, notes=notes)])
