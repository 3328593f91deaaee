"""Which overload of a CUB algorithm a call means, and so where its stream is."""

from __future__ import annotations

from streamlint.native import launches, tables
from streamlint.native.run import Run
from streamlint.native.tables import CubOverload
from streamlint.native.values import FALSE, TRUE, Argument, Call, Lambda, Null, Plain, Stream

_SCRATCH_ARGUMENTS = 2


def call_cub(run: Run, call: Call) -> bool:
    """False if the call is not CUB's."""
    with_scratch = tables.CUB_OVERLOADS.get(call.scope[-1], {}).get(call.name) if call.scope else None
    if with_scratch is None:
        return False
    arguments, name = call.arguments, "::".join((*call.scope[-2:], call.name))
    if len(arguments) < 2 or isinstance(arguments[0].value, Null) or any(each.is_pack for each in arguments):
        return True
    if stream := next((each for each in arguments if isinstance(each.value, Stream)), None):
        launches.use_stream(run, name, call.place, "call", stream, arguments)
        return True
    overloads = _overloads(with_scratch, arguments)
    count = len(arguments)
    streamless = [each for each in overloads if each.required <= count <= each.stream]
    # Before CUB 3, a `debug_synchronous` flag could follow the stream.
    last = count - 2 if arguments[-1].value in (TRUE, FALSE) and not streamless else count - 1
    may_have_stream = any(each.stream == last for each in overloads) and _may_be_stream(run, arguments[last])
    is_bit_range = isinstance(arguments[last].value, Null) and any(each.stream > count for each in streamless)
    if may_have_stream and not is_bit_range:
        launches.use_stream(run, name, call.place, "call", arguments[last], arguments)
    elif streamless:
        # The default of a bit range or a comparison that stands before the stream cannot be spelled.
        is_next = all(each.stream == count for each in streamless)
        launches.omit_stream(run, name, call.place, "call", launches.append_slot(run, call) if is_next else None)
    return True


def _overloads(with_scratch: tuple[CubOverload, ...], arguments: list[Argument]) -> list[CubOverload]:
    """Each overload has a twin that allocates its own scratch space, and so lacks the first two arguments."""
    first, size = arguments[0].variable, arguments[1].variable
    has_scratch = (size is not None and "size_t" in size.type_words) or (first and "void" in first.type_words)
    if has_scratch and len(arguments) >= min(each.required for each in with_scratch):
        return list(with_scratch)
    twins = (CubOverload(*(number - _SCRATCH_ARGUMENTS for number in each)) for each in with_scratch)
    return [*with_scratch, *twins]


def _may_be_stream(run: Run, argument: Argument) -> bool:
    if isinstance(argument.value, Plain | Lambda):
        return False
    type_words = argument.variable.type_words if argument.variable else frozenset()
    is_data = "*" in type_words and "void" not in type_words and run.outline.stream_types.isdisjoint(type_words)
    is_functor = argument.place.last.text == "}" and not isinstance(argument.value, Null)
    return not (is_data or is_functor)
