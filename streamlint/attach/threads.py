"""Dispatch modes and tracers belong to one thread, so each thread that the program starts needs its own."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager


def in_new_threads(context: Callable[[], AbstractContextManager[object]]) -> Callable[[], None]:
    """Runs each thread that starts from now on inside `context()`. Returns the function that ends this."""
    start = threading.Thread.start

    def start_inside(thread: threading.Thread) -> None:
        body = thread.run

        def run() -> None:
            del vars(thread)["run"]  # The cycle would keep the thread's tensors alive.
            with context():
                body()

        vars(thread)["run"] = run
        start(thread)

    setattr(threading.Thread, "start", start_inside)  # noqa: B010
    return lambda: setattr(threading.Thread, "start", start)
