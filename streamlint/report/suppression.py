"""Drops the findings that comments suppress. A file with no findings costs nothing here."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable

    from streamlint.diagnostics import Diagnostic

_INTERNAL_ERROR = "STL905"
_NOT_FULLY_CHECKED = ("STL901", "STL902", "STL903", _INTERNAL_ERROR)


def apply_suppressions(
    path: str,
    data: bytes,
    diagnostics: Iterable[Diagnostic],
    *,
    checked: Collection[str] | None = None,
    noqa: bool = True,
) -> list[Diagnostic]:
    """The findings of one file that no comment suppresses.

    Given `checked`, the codes that were looked for, STL904 is added for comments that suppress none of them.
    `noqa=False` leaves the findings under a `noqa` comment in, for flake8 to drop.
    """
    findings = list(diagnostics)
    if not findings and (checked is None or b"STL" not in data and b"streamlint" not in data):
        return findings
    if b"streamlint" not in data and b"noqa" not in data.lower():
        return findings
    from streamlint.report.directives import Directives
    from streamlint.report.unused import report_unused

    directives = Directives(path, data)
    kept = []
    for finding in findings:
        covering = directives.covering(finding) if finding.code != _INTERNAL_ERROR else []
        for directive in covering:
            directive.suppressed.add(finding.code)
        if not any(noqa or not directive.is_noqa for directive in covering):
            kept.append(finding)
    if checked is not None and not any(finding.code in _NOT_FULLY_CHECKED for finding in findings):
        kept += report_unused(path, directives, checked)
    return kept
