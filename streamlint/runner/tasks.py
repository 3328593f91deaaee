"""The unit of work, and the quick look at a file's bytes that decides whether there is any."""

from __future__ import annotations

import errno
import os
import stat
from typing import TYPE_CHECKING, NamedTuple

from streamlint import borrowed, native
from streamlint.config.resolver import Resolver
from streamlint.config.selection import UNUSED_SUPPRESSION, Selection
from streamlint.discovery import NOTEBOOK_SUFFIX, PYTHON_SUFFIXES, absolute_path, shown_path
from streamlint.options import AnalysisOptions
from streamlint.prefilter import mentions_streams

if TYPE_CHECKING:
    from streamlint.diagnostics import Diagnostic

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
    noqa: bool = True
    """False leaves `# noqa` comments to the caller."""

    def selected(self, diagnostics: list[Diagnostic]) -> list[Diagnostic]:
        return [diagnostic for diagnostic in diagnostics if self.selection.enables(diagnostic.code)]


class Outcome(NamedTuple):
    diagnostics: list[Diagnostic]
    """Of all rules, selected or not, so that one cached result serves any selection."""
    depends_on: dict[str, str] | None = None
    """The state of every path that was read or probed; None if the result may not repeat, and must not be cached."""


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


def may_matter(path: str, data: bytes, options: AnalysisOptions, selection: Selection) -> bool:
    """False only if the file certainly has no finding."""
    kind = language(path)
    if not options.shortcuts or kind == NOTEBOOK:
        return True
    if selection.enables(UNUSED_SUPPRESSION) and (b"STL" in data or b"streamlint" in data):
        return True
    if kind == NATIVE:
        return native.may_matter(path, data)
    return mentions_streams(data, options)


def imports_to_follow(path: str, data: bytes) -> list[borrowed.Import]:
    """A file that does not matter by itself does if one of these gives it a stream helper."""
    return borrowed.imports_of_caller(data) if language(path) == PYTHON else []


def new_helpers() -> borrowed.Helpers:
    from streamlint.project.files import Disk
    from streamlint.project.resolution import Resolver as ImportResolver

    resolver = ImportResolver(Disk())

    def locate(importer: str, dotted: str, level: int) -> str | None:
        found = resolver.resolve(importer, dotted, level)
        return None if found is None or found.endswith(os.sep) else found

    def read(path: str) -> bytes | None:
        try:
            return read_file(path)
        except OSError:
            return None

    return borrowed.Helpers(locate, read)


def plan_file(path: str, size: int, resolver: Resolver) -> Task:
    """The task for an absolute path."""
    folder = os.path.dirname(path)
    config = resolver.config(folder)
    options = config.options if language(path) == NATIVE else resolver.analysis_options(folder)
    return Task(shown_path(path, resolver.cwd), options, config.selection(path), size)


def plan_source(path: str, data: bytes, resolver: Resolver) -> Task | None:
    """The task for content that stands in for the file `path`; None if it is excluded or cannot have a finding."""
    absolute = absolute_path(path)
    config = resolver.config(os.path.dirname(absolute))
    if path != STDIN and resolver.is_excluded(absolute):
        return None
    if not may_matter(path, data, config.options, config.selection(absolute)):
        imports = imports_to_follow(path, data)
        if not imports or not new_helpers().imported_by(absolute, imports, config.options):
            return None
    return plan_file(absolute, len(data), resolver)._replace(path=path, data=data)


def failure(task: Task, code: str, message: str, *notes: str) -> Outcome:
    """The outcome for a file that could not be checked."""
    from streamlint.diagnostics import Diagnostic, Span

    span = Span(1, 1, 1, 1, cell=1 if language(task.path) == NOTEBOOK else None)
    return Outcome([Diagnostic(code, message, task.path, span, notes=notes)])
