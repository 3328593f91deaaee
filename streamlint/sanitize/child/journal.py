"""Writes what a process sees, a JSON line at a time and at once, so that a crash loses nothing."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import traceback
from typing import Any

from . import stacks
from .model.clocks import HOST, Stack, Stream
from .model.faults import End, Fault

MOST_FAULTS = 20_000


class Journal:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._said: set[object] = set()
        self._codes: dict[int, object] = {}
        """Keeps alive the code objects whose ids stand in `_said`."""
        self._side_streams: dict[int, int] = {}

    def write(self, kind: str, **fields: Any) -> None:
        # The file is opened each time: the program may fork, or close descriptors that it does not know.
        with contextlib.suppress(OSError), open(os.path.join(self._folder, f"{os.getpid()}.jsonl"), "ab") as file:
            file.write(json.dumps({"kind": kind, **fields}).encode() + b"\n")

    def blind_spot(self, text: str) -> None:
        if self._is_new(text):
            self.write("blind spot", text=text)

    def error(self) -> None:
        """The exception being handled is the sanitizer's own. The program must not feel it."""
        text = traceback.format_exc()
        if self._is_new(text):
            self.write("error", error=repr(sys.exc_info()[1])[:200], traceback=text)

    def fault(self, fault: Fault) -> None:
        ends = [end for end in (fault.first, fault.second) if end]
        places = [self._key(stack) for stack in (*(end.stack for end in ends), fault.context.get("released", []))]
        if len(self._said) >= MOST_FAULTS:
            self.blind_spot(f"faults after the first {MOST_FAULTS} of a process")
        elif self._is_new((fault.code, fault.variant, fault.needs_prediction, fault.unsure, *places)):
            self.write(
                "fault",
                code=fault.code,
                ends=[self._describe(end) for end in ends],
                context={name: stacks.describe(stack) for name, stack in fault.context.items()},
                variant=fault.variant,
                needs_prediction=fault.needs_prediction,
                unsure=fault.unsure,
                test=os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0],
                rank=os.environ.get("RANK", ""),
            )

    def _is_new(self, key: object) -> bool:
        size = len(self._said)
        self._said.add(key)
        return len(self._said) > size

    def _key(self, stack: Stack) -> int:
        self._codes.update((id(code), code) for code, _ in stack)
        return hash(tuple((id(code), offset) for code, offset in stack))

    def _describe(self, end: End) -> dict[str, Any]:
        stream = self._name(end.stream) if end.stream else ""
        return {"places": stacks.describe(end.stack), "stream": stream, "writes": end.writes, "source": end.source}

    def _name(self, stream: Stream) -> str:
        if stream is HOST:
            return "the host"
        name = "the default stream"
        if stream.handle:
            name = f"side stream {self._side_streams.setdefault(stream.handle, len(self._side_streams) + 1)}"
        return name + f" of cuda:{stream.device}" * bool(stream.device)
