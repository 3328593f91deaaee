"""Draws a diagram's lanes, waits and hand-offs as SVG."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from streamlint.audit.diagram import Diagram, Mark, Point
from streamlint.audit.listing import VERDICTS, Item
from streamlint.audit.markup import Markup, tag

ROW_HEIGHT = 24
_LANE_WIDTH = 60
_MARGIN = 18
_BOW = 16


def draw(diagram: Diagram, items: Sequence[Item], names: Sequence[str]) -> Markup:
    """`names` are the ids of the items' panels. Each lane's title has a row of its own above the diagram's rows."""
    count = len(diagram.lanes)
    height = (count + len(diagram.rows)) * ROW_HEIGHT
    marks = (_mark(mark, count, [names[user] for user in users]) for mark, users in diagram.marks.items())
    lanes = (_lane(number, title, height) for number, title in enumerate(diagram.lanes))
    return tag("svg", lanes, _links(diagram, items, names), marks, width=_x(count - 1) + 2 * _MARGIN, height=height)


def _x(lane: int) -> int:
    return _MARGIN + lane * _LANE_WIDTH


def _y(row: int) -> int:
    return row * ROW_HEIGHT + ROW_HEIGHT // 2


def _lane(number: int, title: str, height: int) -> Markup:
    line = tag("path", d=f"M{_x(number)} {_y(number) + 8}V{height}")
    return tag("g", line, tag("text", title, x=_x(number) - 6, y=_y(number) + 4), class_="lane")


def _links(diagram: Diagram, items: Sequence[Item], names: Sequence[str]) -> Iterator[Markup]:
    """The worst are drawn last, and so lie on top."""
    drawn: Counter[frozenset[tuple[int, int]]] = Counter()
    links = zip(diagram.links, items, names, strict=True)
    for ends, item, name in sorted(links, key=lambda link: -VERDICTS.index(link[1].record.verdict)):
        (x1, y1), (x2, y2) = places = [
            _place(end, len(diagram.lanes), side) for end, side in zip(ends, (-1, 1), strict=True)
        ]
        # Hand-offs with the same ends bow apart, so that each can be clicked.
        bow = _BOW * drawn[frozenset(places)]
        drawn[frozenset(places)] += 1
        middle = (x1 + x2) // 2
        curve = f"M{x1} {y1}C{middle + bow} {y1 + bow} {middle + bow} {y2 + bow} {x2} {y2}"
        dots = (
            tag("circle", cx=x, cy=y, r=4, class_="presumed" if end.is_presumed else "end")
            for (x, y), end in zip(places, ends, strict=True)
        )
        record = item.record
        title = tag("title", f"{record.verdict} {record.kind}: {item.account.message}")
        strokes = tag("path", d=curve, class_="reach"), tag("path", d=curve)
        yield tag("a", title, strokes, dots, href=f"#{name}", class_=f"link {record.verdict} {record.kind} {name}")


def _place(end: Point, lanes: int, side: int) -> tuple[int, int]:
    """An end in the unseen caller lies just before or just after its row."""
    return _x(end.lane), _y(lanes + end.row) + (side * ROW_HEIGHT // 3 if end.is_presumed else 0)


def _mark(mark: Mark, lanes: int, users: list[str]) -> Markup:
    x, y = _x(mark.lane), _y(lanes + mark.row)
    if mark.awaited_lane is not None and mark.awaited_lane != mark.lane:
        start = _x(mark.awaited_lane)
        back = 8 if start > x else -8
        shape = f"M{start} {y}H{x + back}M{x} {y}l{back} -4v8z"
    elif mark.role == "release":
        shape = f"M{x - 5} {y - 5}l10 10m0 -10l-10 10"
    elif mark.role == "event":
        shape = f"M{x} {y - 6}l6 6l-6 6l-6 -6z"
    else:
        shape = f"M{x - 4} {y - 4}h8v8h-8z"
    return tag("path", d=shape, class_=" ".join(["mark", mark.role, *users]))
