"""Writing to the standard streams, which may be closed, full or unable to encode the text."""

from __future__ import annotations

import os
import sys
import time
from typing import TextIO

from streamlint.config.settings import UsageError


def write_output(output: str | bytes) -> None:
    _write(sys.stdout, output)


def inform(text: str) -> None:
    if text:
        _write(sys.stderr, text.rstrip("\n") + "\n")


def complain(message: str, kind: str = "error") -> None:
    from streamlint.report import printable

    inform(f"streamlint: {kind}: {printable(message)}")


def _write(stream: TextIO | None, output: str | bytes) -> None:
    if stream is None or not output:
        return
    try:
        if isinstance(output, str):
            encoding = stream.encoding or "utf-8"
            stream.write(output.encode(encoding, "backslashreplace").decode(encoding))
        else:
            stream.buffer.write(output)
        stream.flush()
    except OSError as error:
        # Otherwise Python would try again at exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError) and stream is sys.stdout:
            raise UsageError(f"cannot write the output: {error.strerror}") from None


class ProgressBar:
    """Appears on a terminal's standard error once a run has taken a while, and leaves no trace."""

    REDRAW_SECONDS = 0.1
    WIDTH = 24

    def __init__(self, title: str, enabled: bool, delay: float = 0.7) -> None:
        self._title = title
        self._enabled = enabled and sys.stderr is not None and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._next_draw = time.monotonic() + delay
        self._drawn = 0

    def __enter__(self) -> ProgressBar:
        return self

    def __exit__(self, *_: object) -> None:
        if self._drawn:
            _write(sys.stderr, "\r" + " " * self._drawn + "\r")

    def __call__(self, done: int, total: int) -> None:
        if self._enabled and total and time.monotonic() >= self._next_draw:
            self._next_draw = time.monotonic() + self.REDRAW_SECONDS
            line = f"{self._title} [{'#' * (self.WIDTH * done // total):-<{self.WIDTH}}] {done}/{total}"
            self._drawn = max(self._drawn, len(line))
            _write(sys.stderr, "\r" + line)
