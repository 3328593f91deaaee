"""Notes which of the lines that the analysis flagged have run."""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from .journal import Journal

TOOL_IDS = (4, 3)
"""The two that `sys.monitoring` has given to no kind of tool."""
real_path = functools.cache(os.path.realpath)


class Lines:
    def __init__(self, journal: Journal, wanted: dict[str, list[list[int]]]) -> None:
        """`wanted` has, for each file, the lines of each flagged statement."""
        self._journal = journal
        self._unreached = wanted
        self._traces = False

    def watch(self) -> None:
        if not self._unreached:
            return
        monitoring: Any = getattr(sys, "monitoring", None)
        free = [tool for tool in TOOL_IDS if monitoring and monitoring.get_tool(tool) is None]
        if free:
            self._monitor(monitoring, free[0])
        else:
            self._traces = True
            threading.settrace(self._on_call)
            self.watch_this_thread()

    def watch_this_thread(self) -> None:
        """Autograd's threads are not started by `threading`."""
        if self._traces and sys.gettrace() is None:
            sys.settrace(self._on_call)

    def _monitor(self, monitoring: Any, tool: int) -> None:
        def on_start(code: CodeType, offset: int) -> object:
            if self._unreached.get(real_path(code.co_filename)):
                monitoring.set_local_events(tool, code, monitoring.events.LINE)
            return monitoring.DISABLE

        def on_line(code: CodeType, line: int) -> object:
            self._reach(code, line)
            return monitoring.DISABLE

        monitoring.use_tool_id(tool, "streamlint")
        monitoring.register_callback(tool, monitoring.events.PY_START, on_start)
        monitoring.register_callback(tool, monitoring.events.LINE, on_line)
        monitoring.set_events(tool, monitoring.events.PY_START)

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Callable[..., Any] | None:
        return self._on_line if self._unreached.get(real_path(frame.f_code.co_filename)) else None

    def _on_line(self, frame: FrameType, event: str, argument: object) -> Callable[..., Any]:
        if event == "line":
            self._reach(frame.f_code, frame.f_lineno)
        return self._on_line

    def _reach(self, code: CodeType, line: int) -> None:
        path = real_path(code.co_filename)
        if any(line in statement for statement in self._unreached[path]):
            self._unreached[path] = [statement for statement in self._unreached[path] if line not in statement]
            self._journal.write("line", path=path, line=line)
            if self._traces and not any(self._unreached.values()):  # Tracing slows every call.
                self._traces = False
                sys.settrace(None)
