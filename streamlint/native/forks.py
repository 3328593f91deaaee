"""Follows the streams that the code makes or takes from the pool: what runs on them, and who waits for whom."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from streamlint.native import tables
from streamlint.native.findings import UnorderedWork
from streamlint.native.run import Run
from streamlint.native.state import OwnWork
from streamlint.native.text import Place
from streamlint.native.values import (
    GIVEN_POINTER,
    OTHER_STREAM,
    OWN_DATA,
    OWN_TENSOR,
    TENSOR,
    TENSOR_DATA,
    TRUE,
    Argument,
    Call,
    Event,
    Handle,
    Pointer,
    Stream,
    Value,
    made_at,
)


def make_stream(run: Run, call: Call) -> Stream:
    run.own.made.add(call.place)
    stream = Stream("other", call.whole, made=call.place)
    target = call.arguments[0].value if call.arguments else None
    if isinstance(target, Pointer):
        run.write(target.target, stream)
        if not target.target.type_words.isdisjoint("*&"):
            escape(run, [stream])
    return stream


def escape(run: Run, values: Iterable[Value]) -> None:
    """Code out of view may wait for these streams and events, or make the streams wait."""
    for value in values:
        value = run.read(value.target) if isinstance(value, Pointer) else value
        if isinstance(value, Event):
            _join(run, [value.made])
        elif made := made_at(value):
            run.own.escaped.add(made)


def _join(run: Run, streams: Iterable[Place]) -> None:
    for made in streams:
        # A lambda that runs later may run after any of the work.
        (run.own.escaped if run.in_other_thread else run.own.joined).add(made)
        run.own.changes += 1


def _possible(run: Run, stream: Value) -> list[Place]:
    """The own streams that a value may be."""
    if made := made_at(stream):
        return [made]
    return [*run.own.made, *run.merger.kept_streams] if stream in (None, OTHER_STREAM) else []


def _covered(run: Run, event: Event) -> list[Place]:
    """The event's stream, unless that got more work after the event."""
    later = run.own.work[event.work_before :]
    return [] if any(each.finding.made == event.made for each in later) else [event.made]


def wait_on_host(run: Run, awaited: Value) -> None:
    """`awaited` is a stream or an event; None stands for the whole device too."""
    _join(run, _covered(run, awaited) if isinstance(awaited, Event) else _possible(run, awaited))


def wait_for_legacy_stream(run: Run) -> None:
    """Only a stream that was made with no flags is ordered with the legacy default stream."""
    _join(run, [made for made in _possible(run, None) if made.text.endswith("StreamCreate")])


def wait_on_stream(run: Run, waiter: Value, event: Value) -> None:
    if isinstance(event, Event):
        if event.made == made_at(waiter):
            return
        _join(run, _covered(run, event))
    run.own.forked.update(_possible(run, waiter))
    run.own.changes += 1


def record(run: Run, event: Argument, stream: Value) -> None:
    made, variable = made_at(stream), event.variable
    is_local = variable and not variable.is_kept and variable.type_words.isdisjoint("*&[<")
    if variable and is_local and all(variable.key != each.name for each in run.frame.function.parameters):
        run.write(variable, Event(made, len(run.own.work)) if made else None)
        if made:
            return
    # Whoever else holds the event may wait for it.
    _join(run, _possible(run, stream))


def launch(run: Run, stream: Value, name: str, place: Place, operands: Sequence[Argument], is_kernel: bool) -> None:
    """Work on a stream, which counts if the stream is an own one and the operands are a tensor's memory."""
    if made := made_at(stream):
        values = [each.value for each in _on_device(name, operands)]
        needs_fork = TENSOR_DATA in values or (is_kernel and GIVEN_POINTER in values)
        if needs_fork or OWN_DATA in values:
            _work(run, made, name, place, needs_fork)


def _on_device(name: str, operands: Sequence[Argument]) -> Sequence[Argument]:
    """The host's end of a copy is not torch's to order."""
    direction = " ".join([name, *(each.place.last.text for each in operands)])
    if "HostToDevice" in direction or "HtoD" in direction:
        return operands[:1]
    return operands[1:] if "DeviceToHost" in direction or "DtoH" in direction else operands


def _work(run: Run, made: Place, name: str, place: Place, needs_fork: bool) -> None:
    own, main = run.own, run.outline.reading.file
    own.changes += 1
    own.joined.discard(made)
    if run.state.drained:
        own.forked.add(made)
    use = place.first.use
    places = [place, use and Place(use, use), *(frame.call for frame in reversed(run.frames))]
    shown = next((each for each in places if each and each.file is main), None)
    if run.in_other_thread:
        own.escaped.add(made)
    elif shown:
        holders = (word for word, variable in run.frame.names.items() if made_at(run.read(variable)) == made)
        members = (each.key for each, held in run.merger.memory.items() if made_at(held) == made)
        stream = next(holders, "") or next((key for key in members if isinstance(key, str)), "")
        finding = UnorderedWork(name if shown is place else shown.text, shown, made, stream)
        is_early = needs_fork and made not in own.forked
        own.work.append(OwnWork(finding, is_early, any(frame.handed for frame in run.frames)))


def call_library(run: Run, call: Call, role: str) -> None:
    handle = call.arguments[0]
    if role == "bind":
        run.own.handles[handle.place.text] = call.arguments[1].value
    elif role == "work":
        is_torchs = isinstance(handle.value, Handle) and any(each.by_torch for each in handle.value.origins)
        stream = run.own.handles.get(handle.place.text, run.state.current if is_torchs else None)
        launch(run, stream, call.name, call.place, call.arguments, is_kernel=False)


def is_tensor(argument: Argument) -> bool:
    variable = argument.variable
    return argument.value in (TENSOR, OWN_TENSOR) or (variable is not None and "Tensor" in variable.type_words)


def operate(run: Run, name: str, place: Place, operands: Sequence[Argument]) -> Value:
    """A torch operation, which runs on the current stream."""
    made, tensors = run.state.current.made, [each for each in operands if is_tensor(each)]
    if made and tensors:
        _work(run, made, name, place, needs_fork=any(each.value != OWN_TENSOR for each in tensors))
    return OWN_TENSOR if made else TENSOR


def call_unseen(run: Run, call: Call) -> Value:
    """A call whose body is out of view."""
    name, values = call.name, [each.value for each in call.arguments]
    if tables.STREAM_BOOKKEEPING.fullmatch(tables.cuda_spelling(name)):
        return None
    if call.receiver and is_tensor(call.receiver):
        return _call_tensor_method(run, call, call.receiver)
    if call.scope in tables.OPERATOR_NAMESPACES and not tables.NO_OPERATOR.fullmatch(name):
        if tables.TENSOR_VIEW.fullmatch(name):
            return values[0] if values[:1] == [OWN_TENSOR] else TENSOR
        return operate(run, name, call.place, [] if name.endswith("_like") else call.arguments)
    if name == tables.MODULE_CALL and call.receiver:
        # A TorchScript module takes its inputs in braces.
        listed = (each for each in call.arguments if each.place.first.text == "{")
        return operate(
            run, name, call.place, [*call.arguments, *(each._replace(value=each.value or TENSOR) for each in listed)]
        )
    streams = [each for each in values if isinstance(each, Stream | Event)]
    has_data = TENSOR_DATA in values or OWN_DATA in values
    if tables.MAY_ORDER_STREAMS.search(name):
        run.own.escaped.update([] if streams else _possible(run, None))
    elif len(streams) == 1 and has_data and not tables.NO_WORK_NAME.search(name):
        launch(run, streams[0], name, call.place, call.arguments, is_kernel=False)
        return None
    escape(run, [*values, call.receiver and call.receiver.value])
    return None


def _call_tensor_method(run: Run, call: Call, receiver: Argument) -> Value:
    name, made = call.name, run.state.current.made
    if tables.TENSOR_VIEW.fullmatch(name):
        return receiver.value if receiver.value == OWN_TENSOR else TENSOR
    if name in tables.TENSOR_HOST_READS:
        _join(run, [made] if made else [])
        run.state.drained |= made is None
    elif name in tables.TENSOR_TRANSFERS:
        # Either end may be on the host, and then the call blocks unless it is told not to.
        ends = [receiver, *call.arguments[:1]]
        if made:
            _work(run, made, name, call.place, name == "copy_" and all(each.value != OWN_TENSOR for each in ends))
            _join(run, [] if any(each.value == TRUE for each in call.arguments) else [made])
        return OWN_TENSOR if made else TENSOR
    elif tables.TENSOR_OPERATION.fullmatch(name):
        return operate(run, name, call.place, [receiver, *call.arguments])
    else:
        escape(run, [each.value for each in call.arguments])
    return None
