"""The effect of calls that put work on a stream given as an argument: kernels, copies, CUB and Thrust."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from streamlint.native import forks, tables
from streamlint.native.findings import DefaultStreamWork, Slot
from streamlint.native.run import Run
from streamlint.native.syntax import Launch
from streamlint.native.text import Place, Token
from streamlint.native.values import (
    DEVICE_RANGE,
    ITERATOR,
    OWN_DATA,
    TENSOR_DATA,
    Argument,
    Call,
    LaunchConfig,
    Null,
    Policy,
    Value,
    Variable,
    is_default,
)

_CLOSER = re.compile(r"> ?> ?>$")
Kind = Literal["kernel", "call", "thrust"]


def launch_kernel(
    run: Run, launch: Launch, stream: Value, variable: Variable | None = None, operands: Sequence[Argument] = ()
) -> None:
    run.reached_launches.add(launch.brackets.first)
    arguments, name = launch.arguments, launch.kernel.first.text
    # A kernel that is a macro's argument is named at each use, but the fault is in the macro's body.
    place = launch.kernel if Place(launch.kernel.first, launch.brackets.first).is_whole else launch.brackets
    if len(arguments) > 3:
        use_stream(run, name, place, "kernel", Argument(stream, Place.of(arguments[3]), variable), operands)
    elif len(arguments) > 1 and not any(map(_may_hide_arguments, arguments[1:])):
        end = launch.brackets.last
        closer = _CLOSER.search(end.file.text, max(0, end.end - 20), end.end)
        skipped = filler(tables.KERNEL_LAUNCH, len(arguments))
        omit_stream(run, name, place, "kernel", run.slot_before(end, closer.start(), skipped) if closer else None)


def _may_hide_arguments(tokens: list[Token]) -> bool:
    """True for a pack, or for a macro out of view that is named after a stream."""
    name = tokens[0].text
    return name == "__VA_ARGS__" or tokens[-1].text == "..." or (name.isupper() and "STREAM" in name)


def filler(signature: tables.StreamArgument, given: int) -> str:
    missing = signature.position - given
    skipped = signature.skipped_defaults[len(signature.skipped_defaults) - missing :]
    return "".join(f", {default}" for default in skipped) + ", "


def append_slot(run: Run, call: Call, skipped: str = ", ") -> Slot | None:
    end = call.whole.last
    if end.file.text[end.start : end.end] != ")" or not call.whole.is_whole:
        return None
    return run.slot_before(end, end.start, skipped if call.arguments else "")


def call_runtime(run: Run, call: Call, name: str) -> bool:
    """False if `name` is not one of the runtime's launching calls."""
    arguments = call.arguments
    if name in tables.CONFIGURED_LAUNCHES and arguments:
        config = run.read(arguments[0].variable) if arguments[0].variable else None
        if isinstance(config, LaunchConfig) and isinstance(config.stream, Null):
            omit_stream(run, call.name, call.place, "call", None, config.declared)
        elif isinstance(config, LaunchConfig):
            use_stream(run, call.name, call.place, "call", Argument(config.stream, arguments[0].place), arguments)
        return True
    if name == "cudaMemset" and len(arguments) == 3 and arguments[0].value in (TENSOR_DATA, OWN_DATA):
        # Despite its name it does not block the host, and it cannot be given a stream.
        slot = run.slot_over(call.whole)
        if slot:
            rest = slot.file.text[call.place.end : slot.end - 1]
            slot = slot._replace(before=f"{call.name}Async{rest}, ", after=")")
        omit_stream(run, call.name, call.place, "call", slot)
        return True
    signature = tables.STREAM_ARGUMENTS.get(name)
    if signature is None:
        return False
    missing = signature.position - len(arguments)
    if not arguments or any(argument.is_pack for argument in arguments[: signature.position + 1 or None]):
        return True
    if missing < 0:
        use_stream(run, call.name, call.place, "call", arguments[signature.position], arguments)
    elif signature.optional and missing <= len(signature.skipped_defaults):
        slot = append_slot(run, call, filler(signature, len(arguments)))
        omit_stream(run, call.name, call.place, "call", slot)
    return True


def call_thrust(run: Run, call: Call) -> None:
    first, name = call.arguments[0], f"thrust::{call.name}"
    policy = first.value
    if isinstance(policy, Policy) and policy.has_stream:
        use_stream(run, name, call.place, "thrust", Argument(policy.stream, first.place), call.arguments)
    elif isinstance(policy, Policy):
        _sight(run, DefaultStreamWork(name, call.place, "thrust", "omitted", policy.slot, first.place, policy.place))
    elif policy in (DEVICE_RANGE, ITERATOR) and any(argument.value == DEVICE_RANGE for argument in call.arguments):
        token = first.place.first
        # A copy may have one end on the host, where a device policy cannot reach.
        editable = token.use == call.place.first.use and "copy" not in call.name
        slot = run.slot_at(token, token.start, "thrust::cuda::par.on(", "), ") if editable else None
        omit_stream(run, name, call.place, "thrust", slot)
    else:
        return
    if not isinstance(policy, Policy) or "nosync" not in policy.place.text:
        run.state.in_flight = frozenset()
        if isinstance(policy, Policy) and policy.has_stream:
            forks.wait_on_host(run, policy.stream)


def omit_stream(run: Run, name: str, place: Place, kind: Kind, slot: Slot | None, origin: Place | None = None) -> None:
    _sight(run, DefaultStreamWork(name, place, kind, "omitted", slot, origin=origin))


def use_stream(
    run: Run, name: str, place: Place, kind: Kind, argument: Argument, operands: Sequence[Argument] = ()
) -> None:
    stream = run.as_stream(argument.value, argument.place)
    if stream.kind not in ("default", "stale"):
        run.note_work()
        forks.launch(run, stream, name, place, operands, is_kernel=kind == "kernel")
        run.state.drained = False
        if argument.variable and argument.variable.is_kept and isinstance(argument.variable.key, str):
            run.uses_stored_stream = True
        return
    cause: Literal["default", "stale"] = "default" if is_default(stream) else "stale"
    work = DefaultStreamWork(name, place, kind, cause, stream.slot, argument.place, stream.origin)
    work = replace(work, handed=stream.passing.handed if stream.passing else None)
    if passing := stream.passing:
        work = replace(work, name=passing.name, place=passing.place, kind="call", argument=passing.argument)
        work = replace(work, launch=place, cause=cause if passing.argument else "omitted")
    elif place.first.use and stream.origin and argument.place.first.use is None:
        # The macro is sound: this use of it chose the stream.
        use = Place(place.first.use, place.first.use)
        work = replace(work, name=use.text, place=use, kind="call", launch=place)
    _sight(run, work)


def _sight(run: Run, work: DefaultStreamWork) -> None:
    run.note_work()
    state = run.state
    if state.knows_default or state.current.is_default:
        return
    main = run.outline.reading.file
    if work.place.file is not main:
        # A header reports its own functions, and its own macros if it can tell that they serve torch.
        use = work.place.first.use
        if use is None or use.file is not main or tables.TORCH_INCLUDE.search(work.place.file.text):
            return
        work = replace(work, place=Place(use, use), launch=work.place, slot=None)
    run.sight(work if work.launch else replace(work, handed=run.frame.handed), run.frame.function)
