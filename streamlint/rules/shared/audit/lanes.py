"""The names that the audit gives to one hand-off's streams and places."""

from __future__ import annotations

import os

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Race, Reuse
from streamlint.analysis.domain.trace import HOST, Stream, StreamKind
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import HOST_LANE
from streamlint.rules.shared import wording
from streamlint.rules.shared.wording import Words

_LONGEST_CODE = 100


class Lanes:
    def __init__(self, findings: Findings, hazard: Race | Reuse) -> None:
        self._findings = findings
        self.words = Words(findings, hazard, hazard.place)

    def phrase(self, stream: Stream) -> str:
        """As in a sentence."""
        if stream.kind is StreamKind.ANY:
            return "the whole device"
        if stream.kind is StreamKind.PAST:
            return "work from before the call"
        return wording.quoted(stream.name) if self._is_field(stream) else self.words.stream(stream)

    def _is_field(self, stream: Stream) -> bool:
        """A field's name holds in every method, so one stream keeps one lane whatever locals stand for it."""
        is_plain = stream.is_side and stream.home is not None and stream.name == f"self.{stream.home.name}"
        owner = stream.home.module if stream.home else None
        return is_plain and owner is self._findings.module and stream.name in self._findings.module.mask

    def title(self, stream: Stream) -> str:
        """As a heading."""
        return HOST_LANE if stream is HOST else self.phrase(stream).replace("`", "").removeprefix("the ")

    def shown(self, site: Site) -> Site:
        return wording.in_file(self._findings, site)

    def place(self, site: Site) -> str:
        is_here = site.module is self._findings.module
        return f"line {site.span.line}" + ("" if is_here else f" of {os.path.basename(site.module.location)}")

    def code(self, site: Site) -> str:
        text = site.text.replace("( ", "(").replace(", )", ")").replace(" )", ")")
        return text if len(text) <= _LONGEST_CODE else text[: _LONGEST_CODE - 3] + "..."
