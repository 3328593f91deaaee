"""The audit as one page. It has no script: a link's target opens a panel, and checkboxes filter."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.resources import files

from streamlint.audit.diagram import Diagram, Row
from streamlint.audit.drawing import ROW_HEIGHT, draw
from streamlint.audit.listing import VERDICTS, Audit, Item, grouped, is_same_file
from streamlint.audit.markup import Markup, prose, tag
from streamlint.audit.panel import panel
from streamlint.diagnostics import Diagnostic
from streamlint.report.document import Documents
from streamlint.report.wording import position

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_LEGEND = (
    ("\u25cf", "an end of a hand-off; a curve joins the two, dashed for a lifetime"),
    ("\u25cb", "an end in a caller that is out of view"),
    ("\u2192", "a wait, pointing at the lane that waits; dotted if it may not order the hand-off, red if it fails to"),
    ("\u25c7", "an event is recorded"),
    ("\u25a0", "`record_stream`"),
    ("\u00d7", "the tensor is freed"),
)


def render_page(audit: Audit, documents: Documents) -> str:
    names = {id(item): f"h{number}" for number, item in enumerate(audit.items, 1)}
    groups = list(grouped(audit.items, lambda item: (item.record.path, item.account.scope)).values())
    sections = (
        _section(f"s{number}", items, [names[id(item)] for item in items], documents)
        for number, items in enumerate(groups, 1)
    )
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", "streamlint audit"),
        tag("style", _style(list(names.values()))),
    )
    nothing = [] if groups else [tag("p", "No hand-off between streams was found.")]
    main = tag("main", _contents(groups), nothing, sections, _other_findings(audit.other_findings))
    aside = tag("aside", (panel(item, names[id(item)], documents) for item in audit.items), _legend())
    return f"<!doctype html>\n{tag('html', head, tag('body', _header(audit.items), main, aside), lang='en')}\n"


def _style(names: list[str]) -> Markup:
    sheet = files("streamlint.audit").joinpath("page.css").read_text(encoding="ascii")
    chosen = "".join(f"body:has(#{name}:target) .{name}{{--chosen:1}}\n" for name in names)
    return Markup(f":root{{--row:{ROW_HEIGHT}px}}\n{sheet}{chosen}")


def _header(items: Sequence[Item]) -> Markup:
    counts: Counter[str] = Counter(item.record.verdict for item in items)
    filters = (
        tag("label", tag("input", type="checkbox", id=name, checked=""), f"{counts[name]} {name}", class_=name)
        for name in reversed(VERDICTS)
    )
    return tag("header", tag("h1", "streamlint audit"), filters)


def _contents(groups: list[list[Item]]) -> Iterator[Markup]:
    entries = []
    for number, items in enumerate(groups, 1):
        counts: Counter[str] = Counter(item.record.verdict for item in items)
        tallies = (tag("b", str(counts[name] or ""), class_=name, title=name) for name in reversed(VERDICTS))
        scope, path = tag("code", items[0].account.scope), tag("small", items[0].record.path)
        entries.append(tag("a", tallies, scope, path, href=f"#s{number}"))
    if len(entries) > 1:
        yield tag("nav", entries)


def _section(name: str, items: list[Item], names: list[str], documents: Documents) -> Markup:
    diagram, home = Diagram(items), items[0].record.path
    rows = (_row(row, names, items[0], documents) for row in diagram.rows)
    listing = tag("div", rows, class_="rows", style=f"padding-top:{len(diagram.lanes) * ROW_HEIGHT}px")
    return tag(
        "section",
        tag("h2", tag("code", items[0].account.scope), tag("small", home)),
        tag("div", draw(diagram, items, names), listing, class_="diagram"),
        map(_entry, items, names),
        id=name,
    )


def _row(row: Row, names: list[str], first: Item, documents: Documents) -> Markup:
    moment, span = row.moment, row.moment.span
    if row.is_heading:
        file = "" if is_same_file(moment.path, first.record.path) else f" in {os.path.basename(moment.path)}"
        return tag("div", moment.function.removeprefix(f"{first.account.scope}.") + file, class_="function")
    line = documents.part(moment.path, span.cell).line(span.line).strip()
    code = line if 0 < len(line) <= 2 * len(moment.code) + 100 and not line.endswith(("(", "[")) else moment.code
    number = f"{'' if span.cell is None else f'{span.cell}:'}{span.line}"
    users = [names[user] for user in row.users]
    return tag("a", tag("span", number, class_="number"), code, href=f"#{users[0]}", class_=" ".join(["row", *users]))


def _entry(item: Item, name: str) -> Markup:
    record = item.record
    verdict, kind = tag("b", record.verdict), tag("span", f"{record.kind}, line {record.span.line}", class_="kind")
    message = tag("span", prose(item.account.message))
    return tag("a", verdict, kind, message, href=f"#{name}", class_=f"entry {record.verdict} {name}")


def _other_findings(findings: list[Diagnostic]) -> Iterator[Markup]:
    entries = [tag("p", f"{position(each.path, each.span)}: {each.code} ", prose(each.message)) for each in findings]
    if entries:
        yield tag("section", tag("h2", "Other findings"), entries)


def _legend() -> Markup:
    entries = (tag("p", tag("b", sign), tag("span", prose(meaning))) for sign, meaning in _LEGEND)
    return tag("div", tag("h2", "Click a hand-off or a line to see both ends"), entries, class_="legend")
