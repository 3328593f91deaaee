"""The stream switches of one thread that have not been undone, and whether they were meant to be."""

from __future__ import annotations

from dataclasses import dataclass
from types import CodeType

from .clocks import Stack, Stream, Switch
from .faults import End, Fault, Report

MOST_OPEN = 32


@dataclass
class OpenSwitch:
    switch: Switch
    place: tuple[str, int]
    is_scoped: bool
    """A context made it, so it is meant to end."""
    generator: CodeType | None
    """The generator or coroutine whose `with` block this is, until it is seen to be suspended there."""
    failed_restore: Stack | None = None


class Switches:
    def __init__(self, report: Report) -> None:
        self.open: list[OpenSwitch] = []
        self.latest: Switch | None = None
        self.in_generator = False
        self._report = report
        self._undone_before: set[tuple[str, int]] = set()

    def switch(self, entry: OpenSwitch, is_context_exit: bool) -> None:
        previous, stream, stack = entry.switch
        if previous.handle == stream.handle:
            if not entry.is_scoped and not is_context_exit:
                self.restore_nothing(entry.place, stack)
            return
        for position in reversed(range(len(self.open))):
            if _same(self.open[position].switch.previous, stream):
                undone, *skipped = self.open[position:]
                del self.open[position:]
                if not position:
                    self._undone_before.add(undone.place)
                for other in skipped:
                    if other.switch.stream.device == stream.device:
                        self._report_left(other, stack, needs_prediction=True)
                    else:
                        self.open.append(other)
                break
        else:
            del self.open[1 : 2 * (len(self.open) >= MOST_OPEN)]
            self.open.append(entry)
        self.latest = self.open[-1].switch if self.open else None
        self.in_generator = any(entry.generator for entry in self.open)

    def restore_nothing(self, place: tuple[str, int], stack: Stack) -> None:
        """A call that changed nothing. Beside the switch, and on another line, it was meant to undo it."""
        if self.open and place[0] == self.open[-1].place[0] and place != self.open[-1].place:
            self.open[-1].failed_restore = stack

    def check_suspension(self, stack: Stack) -> None:
        """Work was launched from here. If a generator's block is open and it is not among the callers, it yielded."""
        entry = self.open[-1]
        if entry.generator and not any(code is entry.generator for code, _ in stack):
            entry.generator = None
            self._report(Fault("STL106", End(entry.switch.stack, entry.switch.stream), End(stack)))

    def finish(self) -> None:
        """A switch for good is no fault, so one that is still open counts only if something meant to undo it."""
        for position, entry in enumerate(self.open):
            was_temporary = entry.is_scoped or entry.failed_restore or entry.place in self._undone_before
            self._report_left(entry, entry.failed_restore, needs_prediction=bool(position) or not was_temporary)
        self.open.clear()

    def _report_left(self, entry: OpenSwitch, restore: Stack | None, needs_prediction: bool) -> None:
        first = End(entry.switch.stack, entry.switch.stream)
        self._report(Fault("STL102", first, End(restore) if restore else None, needs_prediction=needs_prediction))


def _same(one: Stream, other: Stream) -> bool:
    return (one.device, one.handle) == (other.device, other.handle)
