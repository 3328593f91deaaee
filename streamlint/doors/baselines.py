"""Applies to each finding the baseline that holds for its file."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from streamlint.config.resolver import Resolver
from streamlint.config.settings import UsageError
from streamlint.discovery import absolute_path, shown_path

if TYPE_CHECKING:
    from streamlint.diagnostics import Diagnostic
    from streamlint.report.baseline import Baseline


class Baselines:
    """Reads each baseline once, when a finding first needs it. One that cannot be used raises UsageError."""

    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self._loaded: dict[str, Baseline] = {}

    def file_for(self, path: str) -> str | None:
        file = self._resolver.config(os.path.dirname(absolute_path(path))).baseline
        return file and shown_path(file, self._resolver.cwd)

    def by_file(self, findings: Iterable[Diagnostic]) -> dict[str | None, list[Diagnostic]]:
        groups: dict[str | None, list[Diagnostic]] = {}
        for finding in findings:
            groups.setdefault(self.file_for(finding.path), []).append(finding)
        return groups

    def new_findings(self, findings: list[Diagnostic], contents: Mapping[str, bytes] | None = None) -> list[Diagnostic]:
        new: list[Diagnostic] = []
        for file, group in self.by_file(findings).items():
            new += group if file is None else self.load(file).new_findings(group, contents=contents)
        return sorted(new, key=lambda finding: finding.sort_key)

    def load(self, file: str) -> Baseline:
        from streamlint.report.baseline import Baseline

        if file not in self._loaded:
            with as_usage_error():
                self._loaded[file] = Baseline.load(file)
        return self._loaded[file]


@contextmanager
def as_usage_error() -> Iterator[None]:
    from streamlint.report.baseline import BaselineError

    try:
        yield
    except BaselineError as error:
        raise UsageError(str(error)) from None
