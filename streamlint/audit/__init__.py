"""Shows every hand-off with its verdict: as text, JSON, a page, or an editor's hover."""

from __future__ import annotations

from collections.abc import Mapping

from streamlint.audit.listing import Audit
from streamlint.report.document import Documents
from streamlint.report.terminal import Palette

__all__ = ["Audit", "render"]


def render(audit: Audit, output_format: str, *, contents: Mapping[str, bytes], color: bool, timeline: bool) -> str:
    """`output_format` is "full", "concise", "json" or "html". `contents` stands in for files on disk, by path."""
    if output_format == "json":
        from streamlint.audit.json_format import render_json

        return render_json(audit)
    if output_format == "html":
        from streamlint.audit.page import render_page

        return render_page(audit, Documents(contents))
    from streamlint.audit.text import render_text

    return render_text(
        audit, Documents(contents), Palette(color), concise=output_format == "concise", timeline=timeline
    )
