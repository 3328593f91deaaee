"""Splices edits into a file's bytes, so that everything outside them stays as it is."""

from __future__ import annotations

import codecs
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from streamlint.diagnostics import Edit, Span
from streamlint.report.directives import Directives
from streamlint.report.document import Part, language_of, read_parts, source_encoding

Position = tuple[int, int]


class EditError(Exception):
    """The edits do not fit the file."""


def start_of(span: Span) -> Position:
    return span.line, span.column


def end_of(span: Span) -> Position:
    return span.end_line, span.end_column


def collide(first: Edit, second: Edit) -> bool:
    """Whether edits of two different fixes depend on each other's place. The same edit twice is applied once."""
    if first == second or first.span.cell != second.span.cell:
        return False
    return start_of(first.span) <= end_of(second.span) and start_of(second.span) <= end_of(first.span)


def in_order(edits: Iterable[Edit]) -> list[Edit]:
    """Insertions at one place keep their order."""
    return sorted(dict.fromkeys(edits), key=lambda edit: (edit.span.cell or 0, start_of(edit.span), end_of(edit.span)))


def sparing_suppressions(edits: Iterable[Edit], directives: Directives) -> list[Edit]:
    """Moves inserted lines above a suppression comment that would otherwise be parted from its statement."""
    comment_above = {
        (directive.cell, directive.lines.start): directive.comment.line
        for directive in reversed(directives.all)
        if directive.lines and directive.comment.line < directive.lines.start
    }
    moved = []
    for edit in edits:
        span = edit.span
        line = comment_above.get((span.cell, span.line))
        if line and start_of(span) == end_of(span) == (span.line, 1) and edit.text.endswith("\n"):
            edit = replace(edit, span=Span(line, 1, line, 1, span.cell))
        moved.append(edit)
    return moved


def apply_edits(path: str, data: bytes, edits: Iterable[Edit]) -> bytes:
    parts = read_parts(path, data)
    ordered = in_order(edits)
    if any(edit.span.cell not in parts for edit in ordered):
        raise EditError("no such cell")
    ordered = [_within(parts[edit.span.cell], edit) for edit in ordered]
    for first, second in pairwise(ordered):
        if first.span.cell == second.span.cell and end_of(first.span) > start_of(second.span):
            raise EditError("edits overlap")
    language = language_of(path)
    if language == "notebook":
        from streamlint.source.notebook import read_notebook

        return read_notebook(data).with_edits(ordered)
    try:
        fixed = _splice_bytes(data, ordered, source_encoding(data) if language == "python" else "utf-8")
    except UnicodeError as error:
        raise EditError("the file's encoding cannot hold the new text") from error
    # Catches a shifted coding line, an encoding with state, and a CR that meets an LF.
    if read_parts(path, fixed)[None].text != parts[None].edited(ordered):
        raise EditError("the edited file would read differently")
    return fixed


def _within(part: Part, edit: Edit) -> Edit:
    """Checks an edit's place. The line after the last exists only if the text ends in a line end."""
    span, text, lines = edit.span, edit.text, part.text.split("\n")
    past_end, last = (len(lines) + 1, 1), (len(lines), len(lines[-1]) + 1)
    start, end = start_of(span), end_of(span)
    if end == past_end:
        text = ("\n" if start == past_end and lines[-1] else "") + (text.removesuffix("\n") if lines[-1] else text)
        start, end = min(start, last), last
    for line, column in (start, end):
        if start > end or not (1 <= line <= len(lines) and 1 <= column <= len(lines[line - 1]) + 1):
            raise EditError("an edit lies outside the file")
    return Edit(Span(*start, *end, span.cell), text)


def _splice_bytes(data: bytes, edits: Sequence[Edit], encoding: str) -> bytes:
    body = data.removeprefix(codecs.BOM_UTF8)
    lines = [*body.splitlines(keepends=True), b""]
    starts = list(accumulate(map(len, lines), initial=len(data) - len(body)))

    def offset(line: int, column: int) -> int:
        before = lines[line - 1].decode(encoding, "surrogateescape")[: column - 1]
        return starts[line - 1] + len(before.encode(encoding, "surrogateescape"))

    pieces, done = [], 0
    for edit in edits:
        text = _with_line_ends(edit.text.encode(encoding, "surrogateescape"), lines, edit.span)
        pieces += [data[done : offset(*start_of(edit.span))], text]
        done = offset(*end_of(edit.span))
    return b"".join(pieces) + data[done:]


def _with_line_ends(text: bytes, lines: list[bytes], span: Span) -> bytes:
    """A line that is only re-indented keeps its own line end; a new one takes that of the line where it goes."""
    usual = next(filter(None, map(_line_end, reversed(lines[max(span.line - 3, 0) : span.line]))), b"\n")
    own: dict[bytes, list[bytes]] = {}
    for line in lines[span.line - 1 : span.end_line - 1]:
        own.setdefault(line.strip(), []).append(_line_end(line))
    *ended, rest = text.split(b"\n")
    return b"".join(line + (own.get(line.strip()) or [usual]).pop(0) for line in ended) + rest


def _line_end(line: bytes) -> bytes:
    return line[len(line.rstrip(b"\r\n")) :]
