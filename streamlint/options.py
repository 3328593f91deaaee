"""The settings that change what the analysis of a Python file finds."""

from typing import NamedTuple

WRAPPER_ROLES = (
    "device-module",
    "stream-context",
    "new-stream",
    "current-stream",
    "set-stream",
    "wait-stream",
    "record-stream",
    "synchronize",
)


class AnalysisOptions(NamedTuple):
    torch_version: tuple[int, ...] | None = None
    """The newest torch release that the code may run on; None for a current one."""
    wrappers: tuple[tuple[str, str], ...] = ()
    """(dotted name, one of WRAPPER_ROLES) for the user's own stream helpers."""
    shortcuts: bool = True
    """False turns off everything that only saves time, to check that it loses nothing."""
    audit: bool = False
    """Whether each hand-off gets its account, which plain linting has no use for."""

    @property
    def wrapper_names(self) -> tuple[str, ...]:
        return tuple(name.rpartition(".")[2] for name, _ in self.wrappers)
