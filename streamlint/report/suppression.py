"""Drops the findings that comments suppress. A file with no findings costs nothing here."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Iterator
    from typing import Literal

    from streamlint.diagnostics import Diagnostic
    from streamlint.report.directives import Directive, Directives

    Noqa = Literal["apply", "leave", "disable"]
    """What to do with `noqa` comments. "leave" applies only those that flake8 would not connect with the finding."""

_INTERNAL_ERROR = "STL905"
_NOT_FULLY_CHECKED = ("STL901", "STL902", "STL903", _INTERNAL_ERROR)


def apply_suppressions(
    path: str,
    data: bytes,
    diagnostics: Iterable[Diagnostic],
    *,
    checked: Collection[str] | None = None,
    noqa: Noqa = "apply",
    elsewhere: Iterable[Diagnostic] = (),
) -> list[Diagnostic]:
    """The findings of one file that no comment suppresses, at their own line or at another of their ends.

    Given `checked`, the codes that were looked for, STL904 is added for comments that suppress none of them.
    `elsewhere` holds the findings of other files that have an end in this one, and so may use its comments.
    """
    findings = list(diagnostics)
    if not findings and (checked is None or b"STL" not in data and b"streamlint" not in data):
        return findings
    if b"streamlint" not in data and b"noqa" not in data.lower():
        from streamlint.report.ends import files_of

        if all(len(files_of(finding)) == 1 for finding in findings):
            return findings
    comments = _Comments(path, data)
    # All exact matches come first: they decide which comments are left for the findings that have moved.
    exact = [comments.at_own_line(finding) for finding in findings]
    kept = []
    for finding, own in zip(findings, exact, strict=True):
        moved = [] if own else comments.at_other_ends(finding)
        if not (
            any(noqa == "apply" or not directive.is_noqa for directive in own)
            or any(noqa != "disable" or not directive.is_noqa for directive in moved)
        ):
            kept.append(finding)
    if checked is not None and not any(finding.code in _NOT_FULLY_CHECKED for finding in findings):
        from streamlint.report.unused import report_unused

        for finding in elsewhere:
            comments.at_other_ends(finding)
        kept += report_unused(path, comments.own, checked)
    return kept


class _Comments:
    """The comments of a file and of the other files that its findings reach. It notes which of them are used."""

    def __init__(self, path: str, data: bytes) -> None:
        from streamlint.report.document import Documents

        self._location = os.path.abspath(path)
        self._documents = Documents({self._location: data})
        self._files: dict[str, Directives] = {}
        self._taken: dict[Directive, set[str]] = {}
        """The selectors that have a finding on their comment's own line, and so were written for that one."""
        self.own = self._of(self._location)

    def at_own_line(self, finding: Diagnostic) -> list[Directive]:
        covering = self.own.covering(finding) if finding.code != _INTERNAL_ERROR else []
        for directive in covering:
            directive.suppressed.add(finding.code)
            if directive.lines is not None and not finding.code.startswith("STL9"):
                self._taken.setdefault(directive, set()).update(directive.selectors_of(finding.code))
        return covering

    def at_other_ends(self, finding: Diagnostic) -> list[Directive]:
        from streamlint.report.ends import files_of

        if finding.code.startswith("STL9") or not any(self._of(path).all for path in files_of(finding)):
            return []
        matches = list(self._matches(finding))
        for directive, code in matches:
            directive.suppressed.add(code)
        return [directive for directive, _ in matches]

    def _matches(self, finding: Diagnostic) -> Iterator[tuple[Directive, str]]:
        from streamlint.report.ends import ends_of, general_codes, kindred_codes

        for end in ends_of(finding, self._documents):
            for directive in self._of(end.path).at(end.cell, end.line):
                is_for_file = directive.lines is None
                # These are too wide to say anything about a line that merely takes part.
                if not end.is_use and (is_for_file or (directive.is_noqa and directive.codes is None)):
                    continue
                for code in (general_codes if is_for_file else kindred_codes)(finding.code):
                    if directive.selectors_of(code).difference(self._taken.get(directive, ())):
                        yield directive, code

    def _of(self, location: str) -> Directives:
        from streamlint.report.directives import Directives

        if location not in self._files:
            self._files[location] = Directives(location, self._documents.data(location))
        return self._files[location]
