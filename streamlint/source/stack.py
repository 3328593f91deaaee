"""Runs deeply recursive work, libcst's parser included, on a stack that is large enough for it."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Address space only: pages are committed as they are used. Windows refuses 256 MiB or more.
_STACK_BYTES = 255 * 1024 * 1024
_RECURSION_LIMIT = 100_000

_this_thread = threading.local()
_lock = threading.Lock()
_outer_limits: list[int] = []


def _in_one_chunk(function: Callable[[], T]) -> T:
    return function()


# CPython maps and unmaps memory whenever recursion crosses the edge of a 16 KB chunk of frames. One huge frame gets
# a chunk whose spare room holds all the deeper ones.
_in_one_chunk.__code__ = _in_one_chunk.__code__.replace(co_stacksize=1 << 17)


def run_with_deep_stack(function: Callable[[], T]) -> T:
    """Returns `function()`, or raises what it raised. Nested calls cost nothing. Ctrl-C interrupts the wait."""
    if getattr(_this_thread, "is_deep", False):
        return function()
    results: list[T] = []
    errors: list[BaseException] = []
    finished = threading.Event()  # After an interrupted join, `is_alive` can be wrong.

    def work() -> None:
        _this_thread.is_deep = True
        try:
            results.append(_in_one_chunk(function))
        except BaseException as error:
            errors.append(error)
        finished.set()

    thread = threading.Thread(target=work, name="streamlint-deep-stack", daemon=True)
    with _lock:
        _outer_limits.append(sys.getrecursionlimit())
        sys.setrecursionlimit(max(_RECURSION_LIMIT, _outer_limits[0]))
    try:
        _start_with_large_stack(thread)
        while not finished.wait(0.2):  # On Windows a wait with no timeout ignores Ctrl-C.
            pass
        thread.join()
    finally:
        # The limit is shared by all threads, and lowering it under one that is still deep is fatal.
        if finished.is_set() or thread.ident is None:
            with _lock:
                sys.setrecursionlimit(_outer_limits.pop())
    if errors:
        raise errors.pop()
    return results[0]


def _start_with_large_stack(thread: threading.Thread) -> None:
    with _lock:
        usual = threading.stack_size(_STACK_BYTES)
        try:
            thread.start()
        finally:
            threading.stack_size(usual)
