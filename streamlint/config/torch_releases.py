"""Which torch release is the newest that a requirement allows."""

from __future__ import annotations

import re
from collections.abc import Iterable

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

_EARLY_RELEASES = ("0.3.1", "0.4.0", "0.4.1", "1.0.0", "1.0.1", "1.1.0", "1.2.0", "1.3.0", "1.3.1", "1.4.0")
# Later releases need only be right to the minor version. The last one stands for "whatever is current".
_RELEASES = (
    *_EARLY_RELEASES,
    *(f"1.{minor}.1" for minor in range(5, 14)),
    *(f"2.{minor}.1" for minor in range(100)),
)


def newest_allowed(specifiers: Iterable[str]) -> tuple[int, ...] | None:
    """The newest release that any of the specifiers allows; None if one allows a current torch or is not understood."""
    newest = None
    for text in specifiers:
        try:
            specifier = SpecifierSet(_standard(text))
            named = [Version(clause.version.removesuffix(".*")) for clause in specifier]
        except (InvalidSpecifier, InvalidVersion):
            return None
        allowed = [version for version in (*map(Version, _RELEASES), *named) if specifier.contains(version, True)]
        if not allowed or max(allowed) >= Version(_RELEASES[-1]):
            return None
        newest = max(allowed if newest is None else [*allowed, newest])
    return None if newest is None else newest.release


def _standard(text: str) -> str:
    """Rewrites Poetry's `^1.1`, `~1.1` and bare `1.1`."""
    clauses = []
    for operator, version in re.findall(r"([<>=!~^]*)\s*([^\s,<>=!~^]+)", text):
        numbers = re.match(r"(\d{1,4})(?:\.(\d{1,4}))?", version)
        if operator in ("^", "~") and numbers:
            major, minor = int(numbers[1]), numbers[2]
            keeps_minor = minor is not None and (operator == "~" or major == 0)
            clauses += [f">={version}", f"<{major}.{int(minor) + 1}" if keeps_minor else f"<{major + 1}"]
        else:
            clauses.append(("==" if operator in ("", "=") else operator) + version)
    return ",".join(clauses)
