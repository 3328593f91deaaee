"""The author's conditions that hold at a place in the code."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from streamlint.analysis.domain.frames import Site
from streamlint.rules.shared import syntax
from streamlint.source import ir
from streamlint.source.walking import walk


class Condition(NamedTuple):
    test: Site
    text: str
    """`x is None` is kept as the opposite of `x is not None`."""
    holds: bool

    @property
    def fact(self) -> tuple[str, bool]:
        return self.text, self.holds

    @property
    def code(self) -> str:
        """As an operand of `and`."""
        is_atom = isinstance(self.test.node, (ir.Name, ir.Attr, ir.Index, ir.Call))
        if self.holds:
            return self.text if is_atom or isinstance(self.test.node, ir.Compare) else f"({self.text})"
        return f"not {self.text}" if is_atom else f"not ({self.text})"


def conditions(site: Site) -> list[Condition]:
    """Those of the site's own function: branches around it, and early exits and assertions before it."""
    found: list[Condition] = []
    for block, holder in syntax.nesting(site):
        for node in block[: block.index(holder)]:
            if isinstance(node, ir.If) and syntax.leaves_block(node.branches[0][1]):
                found += _split(site, node.branches[0][0], holds=False)
            elif isinstance(node, ir.Assert):
                found += _split(site, node.test, holds=True)
        if isinstance(holder, ir.If) and holder is not site.node:
            for test, body in holder.branches:
                if site.node.start < test.end:
                    break
                is_inside = site.node.start < body[-1].end
                found += _split(site, test, holds=is_inside)
                if is_inside:
                    break
    return found + list(_within_statement(site))


def _within_statement(site: Site) -> Iterator[Condition]:
    for node in walk(site.statement) if site.statement and site.statement is not site.node else ():
        if isinstance(node, ir.IfExp):
            for part in (node.body, node.orelse):
                if syntax.contains(part, site.node):
                    yield from _split(site, node.test, holds=part is node.body)


def facts(site: Site) -> set[tuple[str, bool]]:
    """What holds just before the site's statement."""
    return {condition.fact for condition in conditions(syntax.at(site, site.statement or site.node))}


def only_at(site: Site, place: Site) -> list[Condition]:
    """The conditions on the way to `site` that need not hold at `place`."""
    known = facts(place) | {each.fact for outer in list(place.outward())[1:] for each in conditions(outer)}
    found: list[Condition] = []
    for outer in site.outward():
        found[:0] = (condition for condition in conditions(outer) if condition.fact not in known)
        if any(outer.frame is other.frame for other in place.outward()):
            break
    return found


def _split(site: Site, test: ir.Expr, *, holds: bool) -> Iterator[Condition]:
    place = syntax.at(site, test)
    if isinstance(test, ir.UnaryOp) and test.op == "not":
        yield from _split(site, test.operand, holds=not holds)
    elif isinstance(test, ir.BoolOp) and (test.op == "and") == holds:
        for part in test.values:
            yield from _split(site, part, holds=holds)
    elif isinstance(test, ir.Compare) and len(test.rest) == 1 and place.text.endswith(" is None"):
        yield Condition(place, f"{place.text.removesuffix('None')}not None", not holds)
    else:
        yield Condition(place, place.text, holds)
