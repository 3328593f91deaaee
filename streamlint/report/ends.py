"""The other lines and codes under which the same fault can be reported.

A race has two ends, and releases differ in which they report. A comment or a baseline entry must outlast that.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from streamlint.diagnostics import Diagnostic, Site, Span
    from streamlint.report.document import Documents, Part

_REFINED_BY = {"STL201": "STL206", "STL202": "STL206", "STL203": "STL206", "STL301": "STL302"}
"""The second code is the same fault, beside a wait or a `record_stream` that does not help."""
_WITH = re.compile(r"\s*(?:async\s+)?with\b")
_DEFINITION = re.compile(r"\s*(?:async\s+)?(?:def|class)\b")


class End(NamedTuple):
    path: str
    """Absolute."""
    cell: int | None
    line: int
    is_use: bool
    """True for the access that goes wrong and the calls that lead to it, where a fault is usually reported."""


def general_codes(code: str) -> list[str]:
    """The code, and those that it refines."""
    return [code, *(general for general, refined in _REFINED_BY.items() if refined == code)]


def kindred_codes(code: str) -> list[str]:
    """The code, those that it refines, and the one that refines it."""
    return [*general_codes(code), *([_REFINED_BY[code]] if code in _REFINED_BY else [])]


def files_of(finding: Diagnostic) -> set[str]:
    """The absolute path of every file with an end in it."""
    return {os.path.abspath(path) for path, *_ in _places(finding)}


def ends_of(finding: Diagnostic, documents: Documents) -> list[End]:
    """The reported line, every other that the finding shows or is reached through, and the blocks around them."""
    ends, blocks = [], []
    for path, span, is_use, is_access in _places(finding):
        location = os.path.abspath(path)
        ends.append(End(location, span.cell, span.line, is_use))
        if is_access:
            lines = _blocks_around(documents.part(location, span.cell), span.line)
            blocks += [End(location, span.cell, line, False) for line in lines]
    return list(dict.fromkeys([*sorted(ends, key=lambda end: not end.is_use), *blocks]))


def _places(finding: Diagnostic) -> Iterator[tuple[str, Span, bool, bool]]:
    """Each with whether it is the use, and whether it is an access or leads to one."""
    yield finding.path, finding.span, True, False
    if finding.code.startswith("STL9"):
        return
    for label in finding.related:
        yield label.path, label.span, label.role == "consumer", label.role != "context"
    if (evidence := finding.evidence) and evidence.second:
        first, second = evidence.first, evidence.second
        use, other = (second, first) if evidence.kind == "race" else (first, second)
        is_hand_off = evidence.kind in ("race", "reuse")
        yield from ((path, span, True, is_hand_off) for path, span in _route(use, other))
        yield from ((path, span, False, is_hand_off) for path, span in _route(other, use))


def _route(site: Site, other: Site) -> Iterator[tuple[str, Span]]:
    """The site and the calls that lead to it. Of those that lead to both ends, only a file's last one counts."""
    yield site.path, site.span
    files = {site.path}
    for path, span in reversed(site.callers):
        if path not in files or (path, span) not in other.callers:
            yield path, span
        files.add(path)


def _blocks_around(part: Part, line: int) -> Iterator[int]:
    """The lines of the stream blocks, where any access may stand for a missing wait; of other blocks, the first."""
    for start in () if part.native else part.enclosing_lines(line):
        if _DEFINITION.match(part.line(start)):
            return
        if _WITH.match(part.line(start)):
            header = part.layout.statement(start)
            is_stream = any("stream" in part.line(each).lower() for each in header)
            yield from range(start, _end_of_block(part, start)) if is_stream else header


def _end_of_block(part: Part, start: int) -> int:
    def depth(line: int) -> int:
        return len(part.line(line)) - len(part.line(line).lstrip())

    later = (line for line in part.layout.statement_starts if line > start)
    code = (line for line in later if part.line(line).lstrip()[:1] not in ("", "#"))
    return next((line for line in code if depth(line) <= depth(start)), len(part.lines) + 1)
