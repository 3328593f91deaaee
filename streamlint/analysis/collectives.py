"""Collectives. Asynchronous ones run in order on a stream of the backend's, which `work.wait()` joins."""

from __future__ import annotations

from streamlint.analysis import accesses, conditions, contents, stream_ops, tensor_ops
from streamlint.analysis.logic import FALSE, TRUE, Guard
from streamlint.analysis.machine import Machine
from streamlint.analysis.trace import Place, Via
from streamlint.analysis.values import NONE, Call, Reference, Role, Sequence, Symbol, Value
from streamlint.models import training


def call_collective(m: Machine, name: str, call: Call) -> Value:
    row = training.COLLECTIVES[name]
    flag = call.argument(row.async_position, training.ASYNC_KEYWORD) or NONE
    is_async = TRUE if name in training.ALWAYS_ASYNC else conditions.truth(m, flag)
    written, read = (call.argument(*where) or NONE if where else NONE for where in (row.writes, row.reads))
    return _launch(m, [written], [read], is_async, call)


def _launch(m: Machine, written: list[Value], read: list[Value], is_async: Guard, call: Call) -> Value:
    logic, site = m.logic, call.site
    operands = []
    for values, writes in ((read, False), (written, True)):
        for guard, symbol in tensor_ops.operands_in(m, values):
            storage = m.storage_of(symbol)
            storage.is_tensor = True
            if storage.place is not Place.HOST:
                operands.append((guard, symbol, writes))
                via = Via.COLLECTIVE if logic.without(guard, is_async) else Via.HANDOFF
                accesses.on_stream(m, guard, symbol, site, writes=writes, via=via)
    for guard, lane in m.current_lanes():
        m.order(lane, m.collectives, site, logic.both(guard, is_async), doubt=True)
        # A blocking collective queues behind the earlier ones of its group.
        m.order(m.collectives, lane, site, logic.without(guard, is_async), doubt=True)
    if logic.both(m.live, is_async) == FALSE:
        return NONE
    # Code that merely passes a flag on is mostly never called with it set.
    is_certain = not logic.without(m.live, is_async) or m.program.is_small
    for guard, symbol, writes in operands if is_certain else ():
        accesses.on_lane(m, m.collectives, logic.both(guard, is_async), symbol, site, writes=writes, via=Via.COLLECTIVE)
    work = m.unknown(Role.WORK, exists=True)
    # The handle keeps the outputs alive for `result()`.
    work.cells["outputs"] = Sequence("list", tuple((TRUE, value) for value in written))
    stream_ops.record(m, work, [(m.live, m.collectives)], site)
    return m.narrow(m.choose([(is_async, work), (is_async ^ 1, NONE)]))


def call_point_to_point(m: Machine, name: str, call: Call) -> Value:
    operation = m.unknown(Role.OBJECT, exists=True)
    operation.cells["tensor"] = call.argument(1, "tensor") or NONE
    kind = call.argument(0, "op")
    operation.detail = isinstance(kind, Reference) and kind.dotted.endswith("recv")
    return operation


def call_batch(m: Machine, name: str, call: Call) -> Value:
    operations: list[tuple[Guard, Symbol]] = list(contents.leaves(m, call.everything()))
    written, read = (
        Sequence(
            "list",
            tuple((g, op.cells["tensor"]) for g, op in operations if op.detail is receives and "tensor" in op.cells),
        )
        for receives in (True, False)
    )
    work = _launch(m, [written], [read], TRUE, call)
    return Sequence("unknown", ((TRUE, work),), m.unknown(), m.live, counted=False)
