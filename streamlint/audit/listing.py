"""The hand-offs of a run, in order, each beside the finding that reports it."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from streamlint.diagnostics import Account, Diagnostic, HandOffRecord, Moment, Span

VERDICTS = ("faulty", "unverified", "ordered")
"""Worst first."""
ENDS = ("producer", "consumer")
_KINDS = ("fork", "join", "host-sync", "lifetime")
_Key = TypeVar("_Key", bound=Hashable)


class Item(NamedTuple):
    record: HandOffRecord
    account: Account
    notes: tuple[str, ...]

    @property
    def also(self) -> list[str]:
        return [f"{sibling.tensor} is {sibling.explanation}" for sibling in self.account.siblings]


class Audit:
    def __init__(self, records: Iterable[HandOffRecord], findings: Sequence[Diagnostic]) -> None:
        """`findings` are those that the run reports."""
        reported = set(map(_identity, findings))
        self.items: list[Item] = []
        for record in sorted(records, key=lambda r: (r.path, *in_reading_order(r.span), _KINDS.index(r.kind))):
            if account := record.account:
                notes = account.notes
                if account.finding and _identity(account.finding) not in reported:
                    notes += ("the finding is suppressed, in the baseline or not selected",)
                self.items.append(Item(record, account, notes))
        shown = {_identity(item.account.finding) for item in self.items if item.account.finding}
        self.other_findings = [each for each in findings if _identity(each) not in shown and each.code != "STL906"]
        """Those that are about no hand-off, such as a stream that is not restored or a file that was not parsed."""


def grouped(items: Iterable[Item], key: Callable[[Item], _Key]) -> dict[_Key, list[Item]]:
    groups: dict[_Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def ends_of(account: Account) -> list[Moment]:
    return [moment for role in ENDS for moment in account.moments if moment.role == role]


def in_reading_order(span: Span) -> tuple[int, int, int]:
    return span.cell or 0, span.line, span.column


def line_name(path: str, span: Span, home: str) -> str:
    """A line, as a reader of the file `home` would look it up."""
    cell = "" if span.cell is None else f" of cell {span.cell}"
    return f"line {span.line}{cell}" + ("" if is_same_file(path, home) else f" of {os.path.basename(path)}")


def is_same_file(path: str, other: str) -> bool:
    return path == other or os.path.abspath(path) == os.path.abspath(other)


def _identity(finding: Diagnostic) -> Hashable:
    return os.path.abspath(finding.path), finding.span, finding.code
