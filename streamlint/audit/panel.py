"""What the page shows for the chosen hand-off: its verdict, and the source of both ends and of the guard."""

from __future__ import annotations

from collections.abc import Iterator

from streamlint.audit.listing import Item, line_name
from streamlint.audit.markup import Markup, prose, tag
from streamlint.diagnostics import Moment, Span
from streamlint.report.document import Documents, Part
from streamlint.report.wording import pasted_lines, position

_CONTEXT_LINES = 2
_LONGEST_SPAN = 6
_LONGEST_LINE = 240


def panel(item: Item, name: str, documents: Documents) -> Markup:
    record, account = item.record, item.account
    reason = f" ({record.reason})" if record.reason else ""
    return tag(
        "article",
        tag("h2", tag("b", f"{record.verdict} {record.kind}"), tag("a", "close", href="#closed")),
        tag("p", prose(account.message)),
        tag("p", tag("small", position(record.path, record.span))),
        tag("p", prose(account.explanation + reason), class_="why"),
        (tag("p", "also: ", prose(text)) for text in item.also),
        (tag("p", "note: ", prose(note)) for note in item.notes),
        _fix(item),
        (_moment(moment, record.path, documents) for moment in account.moments),
        id=name,
        class_=record.verdict,
    )


def _fix(item: Item) -> Iterator[Markup]:
    if fix := item.account.finding and item.account.finding.fix:
        yield tag("p", "fix: ", prose(fix.message))
        if fix.paste:
            yield tag("pre", (tag("div", line) for line in pasted_lines(fix.paste)))


def _moment(moment: Moment, home: str, documents: Documents) -> Markup:
    where = f"{moment.function}, {line_name(moment.path, moment.span, home)}"
    if moment.call:
        where += f", via {line_name(moment.call.path, moment.call.span, home)}"
    title = tag("h3", prose(moment.message), [] if moment.is_presumed else [tag("small", where)])
    excerpt = [] if moment.is_presumed else [_excerpt(documents.part(moment.path, moment.span.cell), moment.span)]
    return tag("div", title, excerpt, class_=moment.role)


def _excerpt(part: Part, span: Span) -> Markup:
    last = min(span.end_line, span.line + _LONGEST_SPAN) + _CONTEXT_LINES
    numbers = range(max(span.line - _CONTEXT_LINES, 1), min(last, len(part.lines)) + 1)
    written = [line for line in map(part.line, numbers) if line.strip()]
    indent = min((len(line) - len(line.lstrip()) for line in written), default=0)
    return tag("pre", (_line(part.line(number), number, indent, span) for number in numbers))


def _line(line: str, number: int, indent: int, span: Span) -> Markup:
    start = end = len(line)
    if span.line <= number <= span.end_line:
        start = span.column - 1 if number == span.line else len(line) - len(line.lstrip())
        end = span.end_column - 1 if number == span.end_line else len(line)
    before, inside, after = (
        (text if len(text) <= _LONGEST_LINE else text[:_LONGEST_LINE] + "...").replace("\t", "    ")
        for text in (line[indent:start], line[start:end], line[end:])
    )
    return tag("div", tag("span", str(number), class_="number"), before, [tag("mark", inside)] if inside else [], after)
