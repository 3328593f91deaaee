"""Finds the waits and `record_stream` calls of a function whose order another wait already gives, on every path.

It asks only what each stream has seen, never which memory is at stake, and any call out of view may launch anywhere.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from operator import itemgetter

from streamlint.analysis.checks.activity import Activity
from streamlint.analysis.domain.guards import FALSE, Guard, Logic
from streamlint.analysis.domain.hazards import Needless
from streamlint.analysis.domain.trace import ANY, HOST, PAST, Edge, Protect, Release, Stream, StreamKind, Via, Wait
from streamlint.analysis.domain.values import ANY_ITEM
from streamlint.models import python
from streamlint.source import ir
from streamlint.source.walking import walk


class NeedlessFinder:
    def __init__(self, activity: Activity, logic: Logic) -> None:
        self._activity = activity
        self._trace = trace = activity.trace
        self._logic = logic
        self._edges = [event for event in trace.events if isinstance(event, Edge)]
        self._work = [*trace.launches, *((a.index, a.stream) for a in activity.accesses if a.via is not Via.CALLER)]
        self._work.sort(key=itemgetter(0))
        self._edge_times = [edge.index for edge in self._edges]
        self._work_times = [index for index, _ in self._work]
        self._reported: set[ir.Node] = set()

    def find(self) -> list[Needless]:
        runs: dict[ir.Node, list[Edge | Protect]] = defaultdict(list)
        for event in self._trace.events:
            is_guard = isinstance(event, Protect) or (isinstance(event, Edge) and _is_wait(event))
            if is_guard and isinstance(event, (Edge, Protect)) and event.site.frame.caller is None:
                runs[event.site.node].append(event)
        found = []
        # Of two equal waits, the later one goes.
        for look in (self._earlier, self._later):
            for node, guards in runs.items():
                other = None if node in self._reported else look(guards[0])
                if other is None or not all(map(look, guards[1:])) or not all(map(self._is_plain, guards)):
                    continue
                if _name_one_variable(guards[0], other) or all(map(self._has_known_streams, guards)):
                    self._reported.add(node)
                    found.append(Needless(guards[0], other))
        return [each for each in found if each.other.site.node not in self._reported]

    def _is_plain(self, guard: Edge | Protect) -> bool:
        """A statement of its own, outside timing code, cleanups and captures."""
        site, function = guard.site, guard.site.frame.function
        is_captured = any(
            c.start.index < guard.index and not (c.end and c.end.index < guard.index) for c in self._trace.captures
        )
        return (
            function is not None
            and isinstance(site.statement, ir.ExprStmt)
            and site.statement.value is site.node
            and not python.TIMING.search(site.module.code(function.node))
            and not is_captured
            and not (isinstance(guard, Edge) and self._is_for_collective(guard))
            and not (isinstance(guard, Edge) and (guard.doubt or guard.source is PAST))
            and not self._logic.is_vague(guard.guard)
            and not any(
                isinstance(node, ir.Try) and node.body[-1].end < site.node.start < node.end
                for statement in function.code.body
                for node in walk(statement)
            )
        )

    def _has_known_streams(self, guard: Edge | Protect) -> bool:
        streams = (guard.source, guard.target) if isinstance(guard, Edge) else (guard.stream,)
        # Streams of devices that are not named outright are taken for one.
        is_one_device = len(self._trace.devices_named) < 2
        return is_one_device and not any(stream.is_guess or ANY_ITEM in stream.path for stream in streams)

    def _earlier(self, wait: Edge | Protect) -> Edge | None:
        """A wait since the source last did, or learnt, anything."""
        if isinstance(wait, Protect):
            return None
        source = wait.source
        if source.kind is StreamKind.MARK:
            recordings = self._activity.recordings[source]
            if len(recordings) != 1 or recordings[0].entry_call is not wait.entry_call:
                return None
            return self._covering(wait, (source, recordings[0].source), recordings[0].index, wait.index)
        start = wait.entry_call.start
        work = reversed(self._work_between(start, wait.index))
        since = next((index for index, stream in work if _may_be(stream, source)), start)
        edges = reversed(self._edges_between(since, wait.index)) if source is not ANY else ()
        lessons = (e for e in edges if e.target is not HOST and _may_be(e.target, source))
        since = next((e.index for e in lessons if self._logic.both(e.guard, wait.guard)), since)
        return self._covering(wait, (source,), since, wait.index)

    def _later(self, wait: Edge | Protect) -> Edge | None:
        """A wait before the target next does, or tells, anything."""
        if isinstance(wait, Protect):
            return self._join_while_held(wait)
        target = wait.target
        end = wait.entry_call.end
        work = self._work_between(wait.index, end)
        until = next((index for index, stream in work if target is HOST or _may_be(stream, target)), end)
        edges = self._edges_between(wait.index, until) if target is not HOST else ()
        until = next((e.index for e in edges if e.source is not ANY and _may_be(e.source, target)), until)
        return self._covering(wait, (wait.source,), wait.index, until)

    def _work_between(self, start: int, end: int) -> list[tuple[int, Stream]]:
        return self._work[bisect_right(self._work_times, start) : bisect_left(self._work_times, end)]

    def _edges_between(self, start: int, end: int) -> list[Edge]:
        return self._edges[bisect_right(self._edge_times, start) : bisect_left(self._edge_times, end)]

    def _join_while_held(self, record: Protect) -> Edge | None:
        """The tensor's own stream waits for its last use while a variable still holds it."""
        storage, call, node = record.storage, record.entry_call, record.site.node
        holder = node.func.value if isinstance(node, ir.Call) and isinstance(node.func, ir.Attr) else None
        owners = [stream for _, stream in storage.origin.streams]
        uses = [a for a in self._activity.accesses if a.storage is storage and a.stream is record.stream]
        uses = [use for use in uses if use.entry_call is call]
        function = record.site.frame.function
        if not (isinstance(holder, ir.Name) and function and uses and record.stream.is_side and len(owners) == 1):
            return None
        last = max(index for index, stream in self._work if stream is record.stream and index < call.end)
        wait = Edge(record.index, record.guard, record.site, call, record.stream, owners[0], iteration=record.iteration)
        join = self._covering(wait, (record.stream,), max(last, record.index), call.end)
        if (
            join is None
            or join.site.frame is not record.site.frame
            or storage.is_displaced
            or owners[0] is record.stream
        ):
            return None
        is_dropped = any(
            isinstance(e, Release) and e.storage is storage and e.index < join.index for e in self._trace.events
        )
        first = min(record.site.node.start, (uses[0].site.seen_from(record.site) or record.site).node.start)
        rebinding = (
            each
            for statement in function.code.body
            for each in walk(statement)
            if isinstance(each, (ir.Assign, ir.Delete)) and each.end > first and each.start < join.site.node.start
        )
        is_rebound = any(holder.id in record.site.module.words(target) for each in rebinding for target in each.targets)
        return None if is_dropped or is_rebound else join

    def _covering(self, wait: Edge, sources: Iterable[Stream], start: int, end: int) -> Edge | None:
        """The wait between two points after which the target has seen the sources, on all of `wait`'s paths."""
        logic = self._logic
        seen: dict[Stream, Guard] = dict.fromkeys(sources, wait.guard)
        if wait.target in seen:
            return None
        for edge in self._edges_between(start, end):
            is_usable = (
                edge.doubt is None and edge.kind in (Wait.WRITTEN, Wait.CAPTURE) and edge.iteration is wait.iteration
            )
            if is_usable and edge.site.node not in (wait.site.node, *self._reported):
                carried = logic.both(edge.guard, wait.guard if edge.source is ANY else seen.get(edge.source, FALSE))
                seen[edge.target] = logic.either(seen.get(edge.target, FALSE), carried)
                if not logic.without(wait.guard, logic.either(seen.get(wait.target, FALSE), seen.get(HOST, FALSE))):
                    return edge
        return None

    def _is_for_collective(self, wait: Edge) -> bool:
        """Each handle has to be waited for: backends differ in the order that they keep."""
        return any(source.kind is StreamKind.COLLECTIVE for source in self._activity.sources_of(wait))


def _is_wait(edge: Edge) -> bool:
    return edge.kind is Wait.WRITTEN and edge.target.kind is not StreamKind.MARK


def _may_be(a: Stream, b: Stream) -> bool:
    """Any stream from out of view may be any other, and so may the caller's and the default one."""
    kinds = {a.kind, b.kind}
    if a is b or StreamKind.ANY in kinds:
        return True
    is_device = kinds.isdisjoint((StreamKind.HOST, StreamKind.MARK, StreamKind.COLLECTIVE, StreamKind.PAST))
    return is_device and (StreamKind.SYMBOLIC in kinds or StreamKind.CREATED not in kinds)


def _name_one_variable(guard: Edge | Protect, other: Edge) -> bool:
    """Then they are about one stream, wherever it came from."""
    function = guard.site.frame.function
    name = _waited_for(guard.site.node)
    if function is None or not name or other.site.frame is not guard.site.frame or name != _waited_for(other.site.node):
        return False
    start, end = sorted((guard.site.node.start, other.site.node.start))
    between = (node for statement in function.code.body for node in walk(statement) if start < node.start < end)
    return not any(
        name in guard.site.module.words(target)
        for node in between
        if isinstance(node, ir.Assign)
        for target in node.targets
    )


def _waited_for(call: ir.Node) -> str:
    """The local variable in `a.wait_stream(side)`, `x.record_stream(side)` or `side.synchronize()`."""
    if not isinstance(call, ir.Call) or not isinstance(call.func, ir.Attr):
        return ""
    stream = call.args[0] if call.args else call.func.value
    return stream.id if isinstance(stream, ir.Name) else ""
