"""Turns findings into the protocol's terms."""

from __future__ import annotations

import os
import re

from lsprotocol import types
from pygls.uris import from_fs_path, to_fs_path, uri_scheme
from pygls.workspace import PositionCodec

from streamlint.audit import hover
from streamlint.diagnostics import Diagnostic, HandOffRecord, Label, Span
from streamlint.fixing.edits import in_order, sparing_suppressions
from streamlint.report import wording
from streamlint.report.directives import Directives
from streamlint.report.document import Documents, language_of, source_encoding

_LINE_END = re.compile(r"\r\n|\r|\n")
_BOM = "\ufeff"
_NATIVE_LANGUAGES = ("c", "cpp", "cuda", "cuda-cpp")


class Snapshot:
    """One version of an open document."""

    def __init__(self, uri: str, text: str, version: int | None, language: str | None, codec: PositionCodec) -> None:
        self.uri = uri
        self.text = text
        self.version = version
        self.path = _path_of(uri, language)
        self._codec = codec
        self._lines = _LINE_END.split(text)
        self._encoding = "utf-8"
        if language_of(self.path) == "python":
            self._encoding = source_encoding(text.encode("utf-8", "replace"))
        self.data = text.encode(self._encoding, "replace")

    def to_diagnostics(self, findings: list[Diagnostic]) -> list[types.Diagnostic]:
        others = Documents()
        return [
            types.Diagnostic(
                range=self.range_of(finding.span),
                message=_message(finding),
                severity=types.DiagnosticSeverity.Warning,
                code=finding.code,
                source="streamlint",
                tags=[types.DiagnosticTag.Unnecessary] if finding.code == "STL904" else None,
                related_information=[self._related(label, finding, others) for label in finding.related] or None,
            )
            for finding in findings
        ]

    def hover_at(self, position: types.Position, records: list[HandOffRecord], *, markdown: bool) -> types.Hover | None:
        """For the innermost wait or `record_stream` around the position."""
        waits = hover.waits_in(self.path, records)
        around = [span for span in waits if (place := self.range_of(span)).start <= position < place.end]
        if not around:
            return None
        span = max(around, key=lambda span: (span.line, span.column, -span.end_line, -span.end_column))
        kind = types.MarkupKind.Markdown if markdown else types.MarkupKind.PlainText
        text = hover.describe(waits[span], markdown=markdown)
        return types.Hover(types.MarkupContent(kind, text), self.range_of(span))

    def range_of(self, span: Span) -> types.Range:
        return _range(span, self._lines, self._codec)

    def edits_of(self, finding: Diagnostic) -> list[types.TextEdit]:
        if finding.fix is None or finding.span.cell is not None:
            return []
        line_end = match[0] if (match := _LINE_END.search(self.text)) else "\n"
        converted = []
        for edit in in_order(sparing_suppressions(finding.fix.edits, Directives(self.path, self.data))):
            after_open_last_line = edit.span.line > len(self._lines) and self._lines[-1]
            text = "\n" + edit.text.removesuffix("\n") if after_open_last_line else edit.text
            converted.append(types.TextEdit(self.range_of(edit.span), text.replace("\n", line_end)))
        return converted

    def replacement(self, data: bytes) -> list[types.TextEdit]:
        """One edit that turns the document into `data`; none if the text did not survive encoding."""
        if self.data.decode(self._encoding) != self.text:
            return []
        whole = types.Range(types.Position(0, 0), _position(len(self._lines) + 1, 1, self._lines, self._codec))
        return [types.TextEdit(whole, data.decode(self._encoding))]

    def _related(self, label: Label, finding: Diagnostic, others: Documents) -> types.DiagnosticRelatedInformation:
        if label.path == finding.path:
            location = types.Location(self.uri, self.range_of(label.span))
        else:
            lines = [*others.part(label.path, None).lines, ""]
            uri = from_fs_path(os.path.abspath(label.path)) or label.path
            location = types.Location(uri, _range(label.span, lines, self._codec))
        return types.DiagnosticRelatedInformation(location, wording.cell_prefix(label.span) + label.message)


def _path_of(uri: str, language: str | None) -> str:
    """An unsaved buffer or a notebook cell is linted as a file of its own in the working folder."""
    path = to_fs_path(uri) if uri_scheme(uri) == "file" else None
    return path or os.path.abspath("untitled.cu" if language in _NATIVE_LANGUAGES else "untitled.py")


def _message(finding: Diagnostic) -> str:
    return "\n".join([wording.cell_prefix(finding.span) + finding.message, *wording.advice(finding)])


def _range(span: Span, lines: list[str], codec: PositionCodec) -> types.Range:
    if span.cell is not None:
        # The editor shows the notebook's JSON, whose lines are not the cell's.
        return types.Range(types.Position(0, 0), types.Position(0, 0))
    start = _position(span.line, span.column, lines, codec)
    return types.Range(start, _position(span.end_line, span.end_column, lines, codec))


def _position(line: int, column: int, lines: list[str], codec: PositionCodec) -> types.Position:
    if line > len(lines):
        return types.Position(len(lines) - 1, codec.client_num_units(lines[-1]))
    text = lines[line - 1]
    characters = column - 1 + (line == 1 and text.startswith(_BOM))
    return types.Position(line - 1, codec.client_num_units(text[:characters]))
