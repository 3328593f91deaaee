"""The formats for people: `full` and `concise`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from streamlint.diagnostics import Diagnostic
from streamlint.report import wording
from streamlint.report.document import Documents, Part
from streamlint.report.excerpt import Mark, draw_excerpt
from streamlint.report.preview import draw_fix
from streamlint.report.terminal import Palette, printable
from streamlint.report.timeline import draw_timeline


def render_concise(diagnostics: Sequence[Diagnostic], palette: Palette, timeline: bool) -> str:
    lines = []
    for diagnostic in diagnostics:
        verdict = f" [{printable(wording.verdict(diagnostic.confirmation))}]" if diagnostic.confirmation else ""
        lines.append(_headline(diagnostic, palette) + verdict)
        if timeline:
            lines += draw_timeline(diagnostic, palette)
    return "".join(line + "\n" for line in lines)


def render_full(
    diagnostics: Sequence[Diagnostic], contents: Mapping[str, bytes] | None, palette: Palette, timeline: bool
) -> str:
    documents = Documents(contents)
    return "\n".join("\n".join(_in_full(each, documents, palette, timeline)) + "\n" for each in diagnostics)


def _headline(diagnostic: Diagnostic, palette: Palette) -> str:
    place = palette.paint("strong", printable(wording.position(diagnostic.path, diagnostic.span)))
    return f"{place}: {palette.paint('problem', diagnostic.code)} {printable(diagnostic.message)}"


def _in_full(diagnostic: Diagnostic, documents: Documents, palette: Palette, timeline: bool) -> list[str]:
    home = diagnostic.path, diagnostic.span.cell
    marks = {home: [Mark(diagnostic.span, diagnostic.label, primary=True)]}
    for label in diagnostic.related:
        marks.setdefault((label.path, label.span.cell), []).append(Mark(label.span, label.message))
    edits = diagnostic.fix.edits if diagnostic.fix else ()
    spans = [diagnostic.span, *(label.span for label in diagnostic.related), *(edit.span for edit in edits)]
    gutter = max(len(str(span.end_line)) for span in spans)

    lines = [_headline(diagnostic, palette)]
    for (path, cell), group in marks.items():
        part = documents.part(path, cell)
        shown = [mark for mark in group if _can_show(diagnostic, mark, part)]
        if shown and (path, cell) != home:
            place = printable(wording.position(path, shown[0].span))
            lines.append(f"{' ' * gutter}{palette.paint('frame', '-->')} {place}")
        if shown:
            lines += draw_excerpt(part, shown, gutter, palette)
        for mark in group:
            if mark not in shown and not mark.primary:
                lines += _remark("see", f"{wording.position(path, mark.span)}: {mark.text}", palette)

    if timeline:
        lines += draw_timeline(diagnostic, palette)
    for note in diagnostic.notes:
        lines += _remark("note", note, palette)
    if fix := diagnostic.fix:
        lines += _remark("fix", fix.message, palette)
        lines += draw_fix(fix, documents.part(*home), diagnostic.span, gutter, palette)
    if diagnostic.confirmation:
        lines += _remark("confirm", wording.verdict(diagnostic.confirmation), palette)
    return lines + _remark("more", f"streamlint --explain {diagnostic.code}", palette)


def _can_show(diagnostic: Diagnostic, mark: Mark, part: Part) -> bool:
    span = mark.span
    about_whole_file = diagnostic.code in ("STL901", "STL903", "STL905") and span.line == span.column == 1
    return not about_whole_file and 1 <= span.line <= len(part.lines)


def _remark(title: str, text: str, palette: Palette) -> list[str]:
    first, *rest = map(printable, text.split("\n"))
    return [f"{palette.paint('strong', title + ':')} {first}", *(" " * (len(title) + 2) + line for line in rest)]
