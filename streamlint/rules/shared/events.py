"""Finds the event that the author records after a launch, and its name where it has to be awaited."""

from __future__ import annotations

from collections.abc import Iterator

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Race
from streamlint.analysis.domain.trace import Edge, StreamKind
from streamlint.analysis.domain.values import Symbol
from streamlint.rules.shared import branches, naming, operands, placing, scope, syntax
from streamlint.rules.shared.naming import Expression
from streamlint.source import ir
from streamlint.source.walking import walk


def recordings(race: Race) -> list[Edge]:
    """Those between the two ends that are made whenever the launch is, earliest first."""
    edges = (each for each in placing.between(race) if isinstance(each, Edge) and each.target.kind is StreamKind.MARK)
    named = [(edge, event.text) for edge in edges if edge.is_written and (event := _event_of(edge))]
    # An event stands for its last recording only.
    last = {name: edge.source for edge, name in named}
    stream = race.first.stream
    return [edge for edge, name in named if edge.source is last[name] is stream and _always_follows(race, edge)]


def _always_follows(race: Race, recording: Edge) -> bool:
    is_same_call = recording.entry_call is race.first.entry_call
    extra = branches.only_at(recording.site, race.first.site)
    return is_same_call and (recording.guard == race.first.guard or not extra)


def _event_of(recording: Edge) -> Site | None:
    """The event, as the recording names it. One that is stored by the way, as in a tuple, is the call itself."""
    site = recording.site
    found = syntax.method_call(site.node)
    if found is None or found[1].name not in ("record", "record_event"):
        return None
    call, method = found
    if method.name == "record":
        return syntax.at(site, method.value)
    given = syntax.arguments(call)
    return syntax.at(site, given[0]) if given else operands.result(site) or site


def spell(race: Race, recording: Edge, site: Site) -> Expression | None:
    event = _event_of(recording)
    if event is None:
        return None
    text = next(_parallel(race, event, site), None)
    if text is not None:
        return Expression(text, scope.may_be_none(site, text))
    if event.frame is site.frame and syntax.is_reference(event.node) and _is_unchanged(event, site):
        return Expression(event.text, scope.may_be_none(site, event.text))
    for found, symbol in naming.spellings(race, site, lambda value: _is_recorded_at(value, recording)):
        is_exact = isinstance(symbol, Symbol) and recording in (symbol.marks or ())
        if "[" not in found.text and (is_exact or _travels_with_tensor(race, found.text, site)):
            return found
    return None


def _is_recorded_at(value: object, recording: Edge) -> bool:
    """And nowhere else, which might be on another stream."""
    marks = value.marks if isinstance(value, Symbol) else None
    return bool(marks) and all(mark.site.position == recording.site.position for mark in marks or ())


def _is_unchanged(event: Site, site: Site) -> bool:
    """The recording comes straight before the site, in the same pass of any loop."""
    if not syntax.always_precedes(event, site) or syntax.loops_around(event) != syntax.loops_around(site):
        return False
    later = (each for name in scope.names_in(event.node) for each in scope.bindings(site, name))
    return not any(event.node.end < each.node.start < site.node.start for each in later)


def _travels_with_tensor(race: Race, name: str, site: Site) -> bool:
    """`tensor, done = pending.popleft()` gives each pass of a loop the event of its own tensor."""
    tensor = operands.operand(race.second, site)
    made = scope.bindings(site, name)
    return (
        tensor is not None
        and bool(made)
        and any(
            {syntax.at(site, target).text for target in scope.targets(each.node)} >= {name, scope.root_of(tensor.text)}
            and each.node.start < site.node.start
            for each in made
        )
    )


def _parallel(race: Race, event: Site, site: Site) -> Iterator[str]:
    """`ready[i]` goes with `slots[i]`, and `slot.ready` with `slot.data`, whatever the consumer calls `i` or `slot`."""
    launch = syntax.in_frame(race.first.site, event)
    produced, consumed = operands.operand(race.first, launch) if launch else None, operands.operand(race.second, site)
    if produced is None or consumed is None or consumed.frame is not site.frame:
        return
    node = event.node
    for mine in walk(produced.node):
        for theirs in walk(consumed.node):
            if isinstance(node, ir.Index) and isinstance(mine, ir.Index) and isinstance(theirs, ir.Index):
                events, key = syntax.at(event, node.value), syntax.at(site, theirs.index)
                is_twin = _same(event, node.index, event, mine.index) and _same(event, mine.value, site, theirs.value)
                if is_twin and scope.means_the_same(events, site) and syntax.can_be_repeated(syntax.at(site, theirs)):
                    yield f"{events.text}[{key.text}]"
            elif isinstance(node, ir.Attr) and isinstance(mine, ir.Attr) and isinstance(theirs, ir.Attr):
                owner = syntax.at(site, theirs.value)
                is_twin = _same(event, node.value, event, mine.value) and mine.name == theirs.name
                if is_twin and syntax.can_be_repeated(owner) and scope.has_attribute(site, f"{owner.text}.{node.name}"):
                    yield f"{owner.text}.{node.name}"


def _same(site: Site, node: ir.Node, other_site: Site, other: ir.Node) -> bool:
    return syntax.at(site, node).text == syntax.at(other_site, other).text
