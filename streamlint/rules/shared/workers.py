"""Finds where the author hands work to another thread, which has a current stream of its own."""

from __future__ import annotations

from collections.abc import Iterator

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Race
from streamlint.analysis.domain.trace import Via
from streamlint.rules.shared import syntax
from streamlint.source import ir
from streamlint.source.walking import last_name

_STARTERS = ("Thread", "submit", "to_thread", "run_in_executor")
_RECEIVERS = ("get", "get_nowait", "pop", "popleft")
_SENDERS = ("put", "put_nowait", "append", "appendleft")


def starter(site: Site) -> Site | None:
    """The call that gives a thread the outermost function on the way to the site."""
    outermost = [outer for outer in site.outward() if outer.frame.function is not None][-1:]
    return next((call for each in outermost for call in _starters(each)), None)


def _starters(site: Site) -> Iterator[Site]:
    function = site.frame.function
    assert function is not None
    for call in syntax.calls_nearby(site, function.name):
        given = (node for node in syntax.arguments(call) if isinstance(node, (ir.Name, ir.Attr)))
        if last_name(call) in _STARTERS and any(last_name(node) == function.name for node in given):
            yield Site(site.frame, call, None)


def are_apart(one: Site, other: Site) -> bool:
    """Whether the two places run in different threads."""
    mine, theirs = starter(one), starter(other)
    return (mine and mine.node) is not (theirs and theirs.node)


def hand_over(race: Race) -> Site | None:
    """The call that starts the thread of the later access, if the earlier one is not that thread's."""
    first, second = race.first.site, race.second.site
    is_presumed = race.first.via is Via.BIRTH and (first is not race.first.storage.origin.site or not first.statement)
    return starter(second) if is_presumed or are_apart(first, second) else None


def queue_of(receipt: Site) -> Site | None:
    """The `q` of a statement such as `item = q.get()`."""
    found = syntax.method_call(receipt.statement.value) if isinstance(receipt.statement, ir.Assign) else None
    return syntax.at(receipt, found[1].value) if found and found[1].name in _RECEIVERS else None


def senders(queue: Site) -> list[Site]:
    """The calls nearby that put an item on the queue."""
    calls = (syntax.method_call(call) for call in syntax.calls_nearby(queue, last_name(queue.node)))
    return [
        Site(queue.frame, call, None)
        for call, method in filter(None, calls)
        if method.name in _SENDERS and syntax.at(queue, method.value).text == queue.text
    ]
