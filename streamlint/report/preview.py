"""Shows what a fix would change."""

from __future__ import annotations

from collections.abc import Iterator
from difflib import SequenceMatcher

from streamlint.diagnostics import Fix, Span
from streamlint.report import wording
from streamlint.report.document import Part
from streamlint.report.terminal import Palette, printable_source

_STYLES = {"+": "added", "-": "removed", "|": "frame", ">": "frame", "": "frame"}
_MOST_ROWS = 12
_LONGEST_ROW = 400

# The line's number or "", then "+", "-", "|" for an unchanged line, ">" for one that is only indented anew or "" for a
# gap, then the text.
_Row = tuple[int | str, str, str]


def draw_fix(fix: Fix, part: Part, flagged: Span, gutter: int, palette: Palette) -> list[str]:
    """Every line that the edits change. Where those cannot be shown, the lines to paste."""
    rows = _changes(fix, part, flagged.cell)
    if not rows or any(len(text) > _LONGEST_ROW for _, _, text in rows):
        indent = _paste_indent(fix, rows, part.line(flagged.line))
        rows = [("", "+", indent + line) for line in wording.pasted_lines(fix.paste)]
    return [
        palette.paint(_STYLES[sign], f"{number:>{gutter}} {sign} {printable_source(text)}".rstrip() if sign else "...")
        for number, sign, text in rows
    ]


def _changes(fix: Fix, part: Part, cell: int | None) -> list[_Row]:
    if not fix.edits or not part.lines or any(edit.span.cell != cell for edit in fix.edits):
        return []
    old, new = part.lines, Part(part.edited(fix.edits)).lines
    # Comparing whole files would be slow.
    head = min(edit.span.line for edit in fix.edits) - 1
    tail = max(len(old) - max(edit.span.end_line for edit in fix.edits), 0)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    changes = [change for change in SequenceMatcher(None, old, new).get_opcodes() if change[0] != "equal"]
    rows: list[_Row] = []
    for kind, old_start, old_end, new_start, new_end in changes:
        rows += [("", "", "")] if rows else []
        # The fix's message names one place at most, so further insertions need a line to go by.
        if kind == "insert" and len(changes) > 1 and (above := head + old_start):
            rows.append((above, "|", part.line(above)))
        rows += [(head + index + 1, "-", old[index]) for index in range(old_start, old_end)]
        rows += [("", "+", line) for line in new[new_start:new_end]]
    if len(rows) <= _MOST_ROWS:
        return rows
    _, _, old_end, _, new_end = changes[-1]
    return list(_without_indenting(old[:old_end], new[:new_end], head))


def _without_indenting(old: list[str], new: list[str], head: int) -> Iterator[_Row]:
    """Shows a line that moves into a block once, and not as one that goes and one that comes."""
    matcher = SequenceMatcher(None, [line.strip() for line in old], [line.strip() for line in new], autojunk=False)
    for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if kind != "equal":
            yield from ((head + index + 1, "-", old[index]) for index in range(old_start, old_end))
            yield from (("", "+", line) for line in new[new_start:new_end])
            continue
        pairs = enumerate(zip(old[old_start:old_end], new[new_start:new_end], strict=True), head + old_start + 1)
        rows: list[_Row] = [(number, "|" if was == line else ">", line) for number, (was, line) in pairs]
        yield from rows if len(rows) <= _MOST_ROWS else [*rows[:2], ("", "", ""), *rows[-2:]]


def _paste_indent(fix: Fix, rows: list[_Row], flagged_line: str) -> str:
    """The indentation that the fix itself would give the pasted lines, or else that of the flagged line."""
    first = fix.paste.partition("\n")[0].strip()
    model = next((text for _, sign, text in rows if sign == "+" and text.strip() == first), flagged_line)
    return model[: len(model) - len(model.lstrip(" \t"))]
