"""Says in words how to mend a race between two streams, where no edit can be shown to be right and minimal."""

from __future__ import annotations

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Basis, Race
from streamlint.analysis.domain.trace import WORKER, Access, Birth, Via
from streamlint.analysis.domain.values import Symbol
from streamlint.analysis.driver import Findings
from streamlint.rules.shared import naming, placing, spelling, syntax, workers
from streamlint.rules.shared.wording import Words, listed, quoted
from streamlint.source import ir


def in_place_of_an_edit(findings: Findings, race: Race, words: Words) -> str | None:
    """For the races that a wait beside the later access would not mend, or would mend at too high a price."""
    builders = (_chosen_in_helper, _served_from_queue, _handed_to_thread, _polled_by_kernel, _written_out_of_view)
    return next(filter(None, (build(findings, race, words) for build in builders)), None)


def left_pending(findings: Findings, race: Race, words: Words) -> str:
    """The work may be meant to run on after the call, and only the author knows who uses it next."""
    name, stream = words.tensor(race.first), words.definite(race.first.stream)
    return _chosen_in_helper(findings, race, words) or (
        f"make {words.definite(race.second.stream)} wait for {stream} before {name} is used next; "
        f"if nothing is meant to overlap, wait once just before {quoted(race.second.site.frame.name)} returns"
    )


def plain_wait(findings: Findings, race: Race, words: Words, *, is_relaunched: bool) -> str:
    """`is_relaunched` if the earlier stream has more work by the time of the later access."""
    first, second = race.first, race.second
    waiter, awaited = words.definite(second.stream), words.definite(first.stream)
    if race.forks and second.block:
        switch = second.block.site.seen_from(second.site) or second.block.site
        start = f"keep {waiter} in a variable, and make it" if spelling.is_made_in(switch) else f"make {waiter}"
        return f"{start} wait for {awaited} before the switch at {placing.line_of(findings, switch)}"
    if second.via is not Via.CALLER and not is_relaunched:
        return f"make {waiter} wait for {awaited} before {placing.line_of(findings, _with_stream(second))}"
    launch = placing.line_of(findings, _with_stream(first))
    return f"record an event on {awaited} after {launch}, and make {waiter} wait for it"


def _with_stream(access: Access) -> Site:
    """The access, or the innermost call leading to it whose function still has the stream, and not a raw handle."""
    if placing.runs_on_current(access):
        return access.site
    return next((site for site in access.site.outward() if _has_stream(site, access)), access.site)


def _has_stream(site: Site, access: Access) -> bool:
    values = (option for value in site.frame.variables.values() for option in naming.options_of(value))
    return any(naming.is_stream(value, access.stream) for value in values)


def _chosen_in_helper(findings: Findings, race: Race, words: Words) -> str | None:
    """Launches are handed the stream of a shared getter, which on its other paths returns the current one."""
    launch = race.launch
    other, made = race.first if launch is race.second else race.second, launch.stream.made
    if made is None or placing.runs_on_current(launch) or not placing.is_shared(made):
        return None
    results = [option for _, value in made.frame.results for option in naming.options_of(value)]
    if not {launch.stream, other.stream} <= {each.stream for each in results if isinstance(each, Symbol)}:
        return None
    creation = placing.line_of(findings, made._replace(statement=None))
    example = placing.line_of(findings, _with_stream(launch))
    current = words.definite(other.stream)
    return (
        f"mend it once, in {quoted(made.frame.name)}: its other paths return the current stream, so do that at "
        f"{creation} too. To keep the new stream, make it wait for {current} before each launch, such as {example}, "
        f"and make {current} wait for it afterwards"
    )


def _served_from_queue(findings: Findings, race: Race, words: Words) -> str | None:
    if not _arrives_later(race):
        return None
    waiter, queue = words.definite(race.second.stream), workers.queue_of(race.first.site)
    reason = "one wait before the loop would not cover later items"
    if queue is None:
        name, use = words.tensor(race.second), placing.line_of(findings, words.focus)
        return f"record an event where {name} is written, and make {waiter} wait for it before {use}; {reason}"
    sent = [placing.line_of(findings, each) for each in workers.senders(queue)]
    return (
        f"where an item is put on {quoted(queue.text)}{f' ({listed(sent)})' * bool(sent)}, record an event and send it "
        f"along; make {waiter} wait for that event after {placing.line_of(findings, race.first.site)}; {reason}"
    )


def _arrives_later(race: Race) -> bool:
    """A worker that enters its stream once and then serves a queue needs a wait for each item."""
    second, block = race.second, race.second.block
    inside = second.site.seen_from(block.site) if block else None
    if inside is None or block is None:
        return False
    opener = block.site.seen_from(inside) or block.site
    is_fetched = race.basis in (Basis.LASTING, Basis.LOOKUP) or second.entry_call.name == WORKER
    return any(
        isinstance(loop, ir.While)
        and not syntax.contains(loop, opener.node)
        and (is_fetched or (race.basis is Basis.ARGUMENT and placing.happens_in(race.first, inside, loop)))
        for loop in syntax.loops_around(inside)
    )


def _handed_to_thread(findings: Findings, race: Race, words: Words) -> str | None:
    """In the new thread, `current_stream()` is no longer the stream that did the work."""
    start = workers.hand_over(race)
    if start is None or race.first.stream.is_side:
        return None
    waiter, awaited = words.definite(race.second.stream), words.definite(race.first.stream)
    return (
        f"record an event on {awaited} before {placing.line_of(findings, start)} hands the work to another thread, "
        f"pass it along, and make {waiter} wait for it there, before {placing.line_of(findings, words.focus)}"
    )


def _polled_by_kernel(findings: Findings, race: Race, words: Words) -> str | None:
    """A kernel out of view was given fresh memory in between. If it waits for the later access, a wait for it hangs."""
    first, second = race.first, race.second
    is_fresh = first.via is Via.BIRTH and first.storage.origin.birth in (Birth.COMPUTED, Birth.EMPTY)
    if not (is_fresh and second.via is Via.OPAQUE_CALL and second.stream.is_side):
        return None
    kernels = [
        event
        for event in placing.between(race)
        if isinstance(event, Access)
        and (event.storage, event.stream, event.via) == (first.storage, first.stream, Via.OPAQUE_CALL)
    ]
    if not kernels:
        return None
    return (
        f"make {words.definite(second.stream)} wait for {words.definite(first.stream)} right after "
        f"{placing.line_of(findings, first.site)}; any later, it could hang, as the kernel at "
        f"{placing.line_of(findings, kernels[-1].site)} may poll {words.tensor(second)}"
    )


def _written_out_of_view(findings: Findings, race: Race, words: Words) -> str | None:
    """Only the author knows which calls find work pending on long-lived data. The others would lose their overlap."""
    if race.basis is not Basis.LASTING or race.futility is not None or not race.forks:
        return None
    wait = plain_wait(findings, race, words, is_relaunched=False)
    return f"{wait}, in the calls that can follow its work on {words.tensor(race.second, race.first)}"
