"""Turns findings into text. Each format is imported when it is used, which keeps a clean run quick to start."""

from __future__ import annotations

from streamlint.report.terminal import Palette, printable, use_color

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence

    from streamlint.diagnostics import Diagnostic, HandOffRecord

__all__ = ["FORMATS", "hand_off_summary", "printable", "render", "render_statistics", "summary", "use_color"]

FORMATS = ("full", "concise", "json", "sarif", "github")


def render(
    diagnostics: Iterable[Diagnostic],
    output_format: str,
    *,
    contents: Mapping[str, bytes] | None = None,
    color: bool = False,
    timeline: bool = False,
) -> str:
    """The findings in one of FORMATS, in a stable order. `contents` stands in for files on disk, by path."""
    if output_format not in FORMATS:
        raise ValueError(f"unknown output format {output_format!r}; choose from {', '.join(FORMATS)}")
    ordered = sorted(diagnostics, key=lambda diagnostic: diagnostic.sort_key)
    if output_format == "sarif":
        from streamlint.report.sarif import render_sarif

        return render_sarif(ordered)
    if not ordered:
        return "[]\n" if output_format == "json" else ""
    if output_format == "json":
        from streamlint.report.json_format import render_json

        return render_json(ordered)
    if output_format == "github":
        from streamlint.report.github import render_github

        return render_github(ordered)
    from streamlint.report.text import render_concise, render_full

    if output_format == "concise":
        return render_concise(ordered, Palette(color), timeline)
    return render_full(ordered, contents, Palette(color), timeline)


def render_statistics(diagnostics: Sequence[Diagnostic], output_format: str) -> str:
    """How often each rule fired, commonest first."""
    from streamlint.report.statistics import render_counts

    return render_counts(diagnostics, as_json=output_format == "json")


def summary(
    diagnostics: Sequence[Diagnostic], *, fixed: int = 0, baselined: int = 0, fix: bool = False, unsafe: bool = False
) -> str:
    """The closing lines of a run, with no final line end. `fix` and `unsafe` say which fixes the run has tried."""
    from streamlint.report.statistics import summarize

    return summarize(diagnostics, fixed, baselined, fix, unsafe)


def hand_off_summary(records: Sequence[HandOffRecord], *, is_listed: bool = False) -> str:
    """What was checked, as one line."""
    ordered, faulty, unverified = (
        sum(each.verdict == name for each in records) for name in ("ordered", "faulty", "unverified")
    )
    hint = " (`--extend-select STL906` lists them)" if unverified and not is_listed else ""
    return f"Hand-offs: {ordered} ordered, {faulty} faulty, {unverified} unverified{hint}."
