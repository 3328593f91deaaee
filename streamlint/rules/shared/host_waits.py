"""Builds the fix for a race between a copy and the host.

An event recorded after the copy holds the host back for that copy alone. Synchronising the stream also waits for all
that was launched since, so it is the choice only where nothing was, or where an event has no safe place.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Race
from streamlint.analysis.domain.trace import HOST, Access, Edge, StreamKind
from streamlint.analysis.domain.values import Symbol
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Fix
from streamlint.rules.shared import edits, spelling, syntax, waits
from streamlint.rules.shared.naming import Expression
from streamlint.source import ir
from streamlint.source.walking import walk

_ADVICE = "wait for the copy"


def missing_wait(findings: Findings, race: Race) -> Fix:
    for build in (_strengthen_wait, _await_recorded_event, _event_in_between, _event_across_loop, _event_across_calls):
        fix = build(findings, race)
        if fix is not None and fix.edits:
            return fix
    fallback = Fix(f"{_ADVICE} before the host gets here", f"{spelling.guess(race.first.stream)}.synchronize()")
    return waits.inserted(_ADVICE, _stream_synchronisations(findings, race)) or fallback


def _edges_between(race: Race) -> Iterator[Edge]:
    events = race.entry.trace.events
    return (e for e in events if isinstance(e, Edge) and race.first.index < e.index < race.second.index)


def _recordings(race: Race) -> list[Edge]:
    return [e for e in _edges_between(race) if e.source is race.first.stream and e.target.kind is StreamKind.MARK]


def _precedes_host(findings: Findings, race: Race, site: Site) -> bool:
    later = race.second.site.seen_from(site)
    return site.module is findings.module and later is not None and syntax.always_precedes(site, later)


def _strengthen_wait(findings: Findings, race: Race) -> Fix | None:
    """The author waits for the right event, but makes a stream do the waiting."""
    marks = {recording.target for recording in _recordings(race)}
    for edge in _edges_between(race):
        found = syntax.method_call(edge.site.statement)
        if found is None or edge.source not in marks or not _precedes_host(findings, race, edge.site):
            continue
        call, method = found
        event = {"wait": method.value, "wait_event": next(iter(call.args), None)}.get(method.name)
        if event is not None and call is edge.site.node and syntax.is_reference(event):
            line = f"{syntax.at(edge.site, event).text}.synchronize()"
            return Fix(
                "make the host wait for the event, not a stream", line, edits.replace_node(edge.site, call, line)
            )
    return None


def _await_recorded_event(findings: Findings, race: Race) -> Fix | None:
    for recording in _recordings(race):
        site = _host_place(race, recording.site)
        if site is None or site.module is not findings.module or not syntax.always_precedes(recording.site, site):
            continue
        if event := spelling.spell(race, site, partial(_is_recorded_by, recording)):
            return waits.inserted(_ADVICE, iter([(site, edits.guarded(site, f"{event.text}.synchronize()", event))]))
    return None


def _is_recorded_by(recording: Edge, event: Symbol) -> bool:
    return recording in (event.marks or ())


def _host_place(race: Race, within: Site) -> Site | None:
    """Where the host should wait in the function of `within`."""
    site = next((site for site in race.second.site.outward() if site.frame is within.frame), None)
    return None if site is None else _above_loops(race, site)


def _above_loops(race: Race, site: Site) -> Site:
    """The outermost loop around the site in which no copy starts, so that the host waits once."""
    copies = [
        place.node
        for event in race.entry.trace.events
        if isinstance(event, Access) and event.storage is race.first.storage and event.stream is not HOST
        for place in event.site.outward()
        if place.frame is site.frame
    ]
    if not any(isinstance(node, (ir.Yield, ir.Await)) for loop in syntax.loops_around(site) for node in walk(loop)):
        for loop in syntax.loops_around(site):
            if not any(syntax.contains(loop, copy) for copy in copies):
                return syntax.at(site, loop)
    return site


def _shared_function(findings: Findings, race: Race) -> tuple[Site, Site] | None:
    copy, host = race.first.site.seen_from(race.second.site), race.second.site.seen_from(race.first.site)
    if copy is None or host is None or copy.module is not findings.module or not (copy.node.end and host.node.end):
        return None
    return copy, _above_loops(race, host)


def _copy_stream(race: Race, site: Site) -> Expression | None:
    """The copy's stream, as written just after the statement that launches the copy."""
    first = race.first
    if not first.stream.is_side:
        return spelling.current_stream(site, first.stream, first.block)
    found = spelling.stream(race, site, first.stream, first.block)
    return None if found is None or found.may_be_none else found


def _event_in_between(findings: Findings, race: Race) -> Fix | None:
    """The copy and the host's access follow each other in one function, with other work between them."""
    ends = _shared_function(findings, race)
    pair = ends and syntax.side_by_side(*ends)
    if not ends or not pair or not _launches_in_between(race, pair[0]):
        return None
    copy, host = pair[0], ends[1]
    if (stream := _copy_stream(race, copy)) is None:
        return None
    event = syntax.fresh_name(copy, "copied")
    return _event_fix(copy, f"{event} = {stream.text}.record_event()", host, event)


def _launches_in_between(race: Race, copy: Site) -> bool:
    return any(
        isinstance(event, Access)
        and event.stream is race.first.stream
        and race.first.index < event.index < race.second.index
        and not any(
            place.frame is copy.frame and syntax.contains(copy.node, place.node) for place in event.site.outward()
        )
        for event in race.entry.trace.events
    )


def _event_across_loop(findings: Findings, race: Race) -> Fix | None:
    """The host meets the copy of an earlier iteration, on a buffer that this call made."""
    ends, made = _shared_function(findings, race), race.first.storage.origin.site
    if ends is None or made is None or made.frame is not ends[0].frame:
        return None
    copy, host = ends
    loops = [loop for loop in syntax.loops_around(host) if syntax.contains(loop, copy.node)]
    if not loops or not syntax.side_by_side(host, copy):
        return None
    return _lasting_event(race, syntax.fresh_name(copy, "copied"), syntax.at(host, loops[0]), copy, host)


def _event_across_calls(findings: Findings, race: Race) -> Fix | None:
    """The two ends lie in different calls on one object, whose `__init__` made the buffer."""
    origin = race.first.storage.origin.site
    places = origin.outward() if origin else ()
    made = next((site for site in places if site.frame.name.endswith(".__init__")), None)
    if made is None or made.module is not findings.module or syntax.has_slots(made):
        return None
    copy, host = (
        next((site for site in end.site.outward() if syntax.instance_name(made, site)), None)
        for end in (race.first, race.second)
    )
    if copy is None or host is None or copy.module is not made.module or host.module is not made.module:
        return None
    # Modules are often copied or pickled, which an event among their attributes would break.
    owner = made.frame.function.owner if made.frame.function else None
    if owner is None or owner.library_bases or made.frame in (copy.frame, host.frame):
        return None
    event = f"{syntax.instance_name(made)}.{syntax.fresh_name(made, '_copied')}"
    if not (levels := syntax.nesting(made)):
        return None
    return _lasting_event(race, event, syntax.at(made, levels[0][1]), copy, _above_loops(race, host))


def _lasting_event(race: Race, event: str, made: Site, copy: Site, host: Site) -> Fix | None:
    """Waiting for an event that has not been recorded yet returns at once, so the first pass needs no check."""
    first = race.first
    module, stream = spelling.device_module(made, first.block.site if first.block else None), _copy_stream(race, copy)
    if module is None or module.endswith("accelerator") or stream is None or not syntax.is_simple(copy.statement):
        return None
    creation = f"{event} = {module}.Event()"
    fix = _event_fix(copy, f"{event}.record({stream.text if first.stream.is_side else ''})", host, event)
    return Fix(fix.message, f"{creation}\n{fix.paste}", edits.together(edits.insert_before(made, creation), fix.edits))


def _event_fix(copy: Site, record: str, host: Site, event: str) -> Fix:
    wait = f"{event}.synchronize()"
    return Fix(
        f"record an event after the copy, and wait for it before line {syntax.first_line(host)}",
        f"{record}\n{wait}",
        edits.together(edits.insert_after(copy, record), edits.insert_before(host, wait)),
    )


def _stream_synchronisations(findings: Findings, race: Race) -> Iterator[waits.Insertion]:
    first, block = race.first, race.second.block
    places = [site for site in race.second.site.outward() if site.module is findings.module]
    # In the function that launches the copy, the wait costs the helper's other callers nothing.
    if (ends := _shared_function(findings, race)) and ends[0] is first.site and syntax.side_by_side(*ends):
        places.insert(0, ends[1])
    for place in places:
        site = _above_loops(race, place)
        if first.stream.is_side or block is not None:
            stream = spelling.stream(race, site, first.stream)
        else:
            stream = spelling.current_stream(site, first.stream, first.block)
        if stream:
            yield site, edits.guarded(site, f"{stream.text}.synchronize()", stream)
    # Inside a stream block, the caller's stream may have no name.
    while block is not None and not first.stream.is_side and first.index < block.index:
        is_outermost = block.parent is None and block.site.module is findings.module
        if is_outermost and (stream := spelling.current_stream(block.site, first.stream, block)):
            yield block.site, f"{stream.text}.synchronize()"
        block = block.parent
