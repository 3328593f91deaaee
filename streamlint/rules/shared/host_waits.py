"""Builds the fix for a race between a copy and the host.

An event recorded after the copy holds the host back for that copy alone. Synchronising the stream also waits for all
that was launched since, so it is the choice only where nothing was, or where an event has no safe place.
"""

from __future__ import annotations

from collections.abc import Iterator

from streamlint.analysis.domain.frames import Frame, Site
from streamlint.analysis.domain.guards import TRUE
from streamlint.analysis.domain.hazards import Race
from streamlint.analysis.domain.trace import HOST, Access, Birth, Edge, Via
from streamlint.analysis.domain.values import Function
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Fix
from streamlint.rules.shared import availability, edits, events, operands, placing, scope, spelling, syntax, workers
from streamlint.rules.shared.naming import Expression
from streamlint.rules.shared.placing import Insertion
from streamlint.source import ir
from streamlint.source.walking import walk

_ADVICE = "wait for the copy"


def missing_wait(findings: Findings, race: Race) -> Fix:
    copy = f"the copy at {placing.line_of(findings, race.first.site)}"
    recording = next(iter(events.recordings(race)), None)
    event = f"the event recorded at {placing.line_of(findings, recording.site)}" if recording else ""
    if placing.is_on_event_loop(race.second.site):
        start = f"await {event}" if recording else f"record an event after {copy}, and await it"
        return Fix(f"{start} through `asyncio.to_thread(event.synchronize)`; a direct wait would block the event loop")
    builders = [_strengthen_wait, _await_recorded_event]
    is_threaded = workers.are_apart(race.first.site, race.second.site)
    has_device = bool(recording) or race.first.stream.is_side or availability.has_device(race.first.site)
    if recording is None and not is_threaded:
        if (not has_device or _repeats_a_test(race)) and (blocking := _block_in_copy(findings, race)):
            return blocking
        builders += [_event_in_between, _event_across_loop, _event_across_calls, _synchronise_stream, _block_in_copy]
    fixes = (fix for build in builders if (fix := build(findings, race)))
    if best := max(fixes, key=lambda fix: bool(fix.edits), default=None):
        return best if has_device else Fix(f"where the tensor is on a GPU, {best.message}")
    start = f"`synchronize()` {event}" if recording else f"record an event after {copy}, and `synchronize()` it"
    return Fix(f"{start} before the host {'reads' if race.first.writes else 'overwrites'} the memory")


def _repeats_a_test(race: Race) -> bool:
    """Whether a wait for the caller's stream would need a second copy of the test that the launch is under."""
    places = [] if race.first.stream.is_side else _host_places(race)[:1]
    return any(_guarded(race, site, "pass") != "pass" for site in places)


def _strengthen_wait(findings: Findings, race: Race) -> Fix | None:
    """The author waits for the right event, but makes a stream do the waiting."""
    marks = {recording.target for recording in events.recordings(race)}
    for edge in (event for event in placing.between(race) if isinstance(event, Edge) and event.source in marks):
        found, later = syntax.method_call(edge.site.statement), race.second.site.seen_from(edge.site)
        if not (found and later and edge.site.module is findings.module and syntax.always_precedes(edge.site, later)):
            continue
        call, method = found
        event = {"wait": method.value, "wait_event": next(iter(call.args), None)}.get(method.name)
        if event is not None and call is edge.site.node and syntax.is_reference(event):
            line = f"{syntax.at(edge.site, event).text}.synchronize()"
            message = f"make the host wait for the event, in place of the wait at line {syntax.first_line(edge.site)}"
            return Fix(message, line, edits.replace_node(edge.site, call, line))
    return None


def _await_recorded_event(findings: Findings, race: Race) -> Fix | None:
    def candidates(recording: Edge) -> Iterator[Insertion]:
        for use in _host_places(race):
            for site in _above_loops(race, use):
                event = events.spell(race, recording, site)
                if event is None or not placing.is_steady(site, use, event.text):
                    continue
                if lines := _guarded(race, site, f"{event.text}.synchronize()", event):
                    yield Insertion(site, lines, replaces=placing.later_twin(site, event.text, "synchronize"))

    for recording in events.recordings(race):
        advice = f"wait for the event recorded at {placing.line_of(findings, recording.site)},"
        if fix := placing.fix_for(findings, advice, candidates(recording)):
            return fix
    return None


def _host_places(race: Race) -> list[Site]:
    """In the function that launches the copy, the wait costs the other callers of a helper nothing."""
    second = race.second
    sites = [site for site in second.site.outward() if site.statement and site.node.end]
    if second.via is Via.CALLER:
        sites = [site for site in sites[:1] if isinstance(site.statement, ir.Return)]
    usual = placing.before_access(second, race.first.site)
    sites = [site for site in sites if site in usual or (usual and site.frame.depth < usual[-1].frame.depth)]
    sites.sort(key=lambda site: site.frame is not race.first.site.frame)
    return [site for site in sites if not placing.comes_too_early(race, site)]


def _above_loops(race: Race, site: Site) -> list[Site]:
    """The host waits once, before the outermost loop in which no copy starts."""
    first = race.first
    if workers.are_apart(first.site, site):
        return [site]
    work = (event for event in race.entry.trace.events if isinstance(event, Access) and event.stream is not HOST)
    copies = [each.site for each in work if each.storage is first.storage or each.site.position == first.site.position]
    return placing.above_loops(site, copies, may_suspend=False)


def _guarded(race: Race, site: Site, line: str, *used: Expression) -> str | None:
    first = race.first
    launch = availability.launch_of(first.block, first.site)
    return availability.guarded(site, line, launch, first.stream if first.stream.is_side else None, *used)


def _block_in_copy(findings: Findings, race: Race) -> Fix | None:
    """For code that also runs without a device, and for a read in the copy's own statement."""
    site, call = race.first.site, race.first.site.node
    flag = dict(call.keywords).get("non_blocking") if isinstance(call, ir.Call) else None
    if not isinstance(flag, ir.Const) or site.module is not findings.module or placing.is_shared(site):
        return None
    is_read_at_once = syntax.in_frame(race.second.site, site) is not None and all(
        _blocks_host(race, each) for each in _work_in_between(race, site)
    )
    if not race.first.writes or not is_read_at_once or _is_read_after_loop(race):
        return None
    text = site.module.source.text
    line = " ".join(f"{text[call.start : flag.start]}False{text[flag.end : call.end]}".split())
    change = edits.replace_node(site, flag, "False")
    return Fix(f"make the copy at line {site.span.line} a blocking one", line, change)


def _is_read_after_loop(race: Race) -> bool:
    """A blocking copy would hold up every pass, where one wait after the loop will do."""
    copy = race.first.site
    return any(not placing.happens_in(race.second, copy, loop) for loop in syntax.loops_around(copy))


def _shared_function(findings: Findings, race: Race) -> tuple[Site, Site] | None:
    copy, host = race.first.site.seen_from(race.second.site), race.second.site.seen_from(race.first.site)
    if copy is None or host is None or copy.module is not findings.module or not (copy.node.end and host.node.end):
        return None
    return copy, _above_loops(race, host)[0]


def _copy_stream(race: Race, site: Site) -> Expression | None:
    """The copy's stream, as written just after the statement that launches the copy."""
    first = race.first
    if _guarded(race, site, "pass") != "pass":
        return None
    if not first.stream.is_side:
        return _callers_stream(race, site)
    found = spelling.stream(race, site, first.stream, first.block)
    return None if found is None or found.may_be_none else found


def _callers_stream(race: Race, site: Site) -> Expression | None:
    """A copy runs on the current stream of its tensor's device. For a caller's tensor, that may be any device."""
    first = race.first
    ends = (each for each in race.entry.trace.events if isinstance(each, Access) and each.site is first.site)
    given = (each for each in ends if each.storage is not first.storage and each.storage.origin.birth is Birth.GIVEN)
    tensor = next((found for each in given if (found := operands.spelled(each))), None)
    is_named = tensor is not None and syntax.is_reference(tensor.node) and scope.means_the_same(tensor, site)
    device = f"{tensor.text}.device" if tensor and is_named else ""
    return spelling.current_stream_on(site, device, first.stream, first.block)


def _event_in_between(findings: Findings, race: Race) -> Fix | None:
    """The copy and the host's access follow each other in one function, with other work between them."""
    ends = _shared_function(findings, race)
    pair = ends and syntax.side_by_side(*ends)
    if not ends or not pair or not _work_in_between(race, pair[0]):
        return None
    copy, host = pair[0], ends[1]
    if (stream := _copy_stream(race, copy)) is None:
        return None
    event = syntax.fresh_name(copy, "copied")
    return _event_fix(copy, f"{event} = {stream.text}.record_event()", host, event)


def _work_in_between(race: Race, copy: Site) -> list[Access]:
    work = (event for event in placing.between(race) if isinstance(event, Access) and event.stream is race.first.stream)
    return [access for access in work if not placing.happens_in(access, copy, copy.node)]


def _blocks_host(race: Race, access: Access) -> bool:
    waits = (event for event in placing.between(race) if isinstance(event, Edge) and event.target is HOST)
    return any(wait.site.position == access.site.position for wait in waits)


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
    for copy in race.first.site.outward():
        host = next((site for site in race.second.site.outward() if syntax.instance_name(copy, site)), None)
        made = _buffer_creation(copy) if host and host.frame is not copy.frame else None
        if host and made and copy.module is host.module is findings.module and not syntax.has_slots(copy):
            event = f"{syntax.instance_name(copy)}.{syntax.fresh_name(copy, '_copied')}"
            return _lasting_event(race, event, made, copy, _above_loops(race, host)[0])
    return None


def _buffer_creation(copy: Site) -> Site | None:
    """The statement of `__init__` that sets a pinned field which the copy names."""
    function, constructor = copy.frame.function, syntax.constructor(copy)
    # Modules are often copied or pickled, which an event among their attributes would break.
    if function is None or function.owner is None or constructor is None or function.owner.node.header()[0]:
        return None
    frame = Frame(copy.module, Function(copy.module, constructor, function.owner), None, TRUE, copy.frame.variables)
    for statement in constructor.code().body:
        site = Site(frame, statement, statement)
        is_named = any(syntax.at(site, target).text in copy.text for target in scope.targets(statement))
        # One event for a ring of buffers would wait for the latest copy, not for the slot's own.
        is_ring = any(isinstance(node, ir.Comprehension) for node in walk(statement))
        if is_named and "pin_memory" in site.text and not is_ring:
            return site
    return None


def _lasting_event(race: Race, event: str, made: Site, copy: Site, host: Site) -> Fix | None:
    """Waiting for an event that has not been recorded yet returns at once, so the first pass needs no check."""
    first = race.first
    module, stream = spelling.device_module(made, first.block.site if first.block else None), _copy_stream(race, copy)
    if module is None or spelling.is_accelerator(module) or stream is None or not syntax.is_simple(copy.statement):
        return None
    if first.stream.is_side and _guarded(race, made, "pass") != "pass":
        return None
    creation = f"{event} = {module}.Event()"
    is_plain = stream == spelling.current_stream(copy, first.stream, first.block) and not first.stream.is_side
    fix = _event_fix(copy, f"{event}.record({'' if is_plain else stream.text})", host, event)
    message = f"make an event before line {syntax.first_line(made)}, {fix.message.replace('an event', 'it')}"
    return Fix(message, f"{creation}\n{fix.paste}", edits.together(edits.insert_before(made, creation), fix.edits))


def _event_fix(copy: Site, record: str, host: Site, event: str) -> Fix:
    wait = f"{event}.synchronize()"
    return Fix(
        f"record an event after line {syntax.last_line(copy)}, and wait for it before line {syntax.first_line(host)}",
        f"{record}\n{wait}",
        edits.together(edits.insert_after(copy, record), edits.insert_before(host, wait)),
    )


def _synchronise_stream(findings: Findings, race: Race) -> Fix | None:
    return placing.fix_for(findings, _ADVICE, _stream_synchronisations(race))


def _stream_synchronisations(race: Race) -> Iterator[Insertion]:
    first, block = race.first, race.second.block
    for use in _host_places(race):
        for site in _above_loops(race, use):
            if first.stream.is_side or block is not None:
                stream = spelling.stream(race, site, first.stream, first.block)
            else:
                stream = _callers_stream(race, site)
            if stream is None or not placing.is_steady(site, use, stream.text):
                continue
            if lines := _guarded(race, site, f"{stream.text}.synchronize()", stream):
                yield Insertion(site, lines)
    # Inside a stream block, the caller's stream may have no name.
    while block is not None and not first.stream.is_side and first.index < block.index:
        if block.parent is None and (stream := spelling.current_stream(block.site, first.stream, block)):
            yield Insertion(block.site, f"{stream.text}.synchronize()")
        block = block.parent
