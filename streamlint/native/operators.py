"""The effect of running a CUTLASS operator or a TensorRT engine."""

from __future__ import annotations

from streamlint.native import launches, tables
from streamlint.native.run import Run
from streamlint.native.values import OPERATOR_ARGUMENTS, TENSOR_DATA, Argument, Call, Null, Stream

CALL_OPERATOR = "operator()"


def is_operator(run: Run, argument: Argument) -> bool:
    operators, variable = run.outline.operators, argument.variable
    if variable is None:
        return argument.place.first.text in operators.types
    name = variable.key if isinstance(variable.key, str) else variable.key.text
    is_member = name in operators.members and run.outline.classes.isdisjoint(variable.type_words)
    return is_member or operators.is_operator(variable.type_words)


def deduced_type(run: Run, words: list[str]) -> frozenset[str]:
    """What `auto` stands for, if the initial value with these words is an operator or is made for one."""
    head = words[: next((index for index, word in enumerate(words) if word in "({"), 0)]
    named = frozenset(run.outline.operators.types.intersection(head))
    if not named or head[-1] in named or not tables.FACTORIES.isdisjoint(head):
        return named
    return frozenset({"Arguments"}) if head[-1] in (">", "Arguments") else frozenset()


def call_operator(run: Run, call: Call) -> bool:
    """False if the call is not a method of an operator or an engine."""
    arguments, operators = call.arguments, run.outline.operators
    position = tables.ENGINE_STREAM_POSITIONS.get(call.name)
    if call.receiver and position is not None and position < len(arguments):
        launches.use_stream(run, call.name, call.place, "call", arguments[position], _bound_data(run, call))
        return True
    if not (is_operator(run, call.receiver) if call.receiver else not operators.types.isdisjoint(call.scope[-1:])):
        return False
    if call.name in tables.CUTLASS_PREPARATIONS:
        # `initialize` launches only to clear the workspace of a split-K kernel, so its stream is not judged.
        if arguments and arguments[0].variable and not arguments[0].variable.is_kept:
            run.write(arguments[0].variable, OPERATOR_ARGUMENTS)
        return True
    if call.name not in ("run", CALL_OPERATOR) or any(each.is_pack for each in arguments):
        return False
    name = call.place.text if call.name == CALL_OPERATOR else call.name
    signature = _signature(arguments)
    if stream := next((each for each in arguments if isinstance(each.value, Stream)), None):
        launches.use_stream(run, name, call.place, "call", stream, _bound_data(run, call))
    elif signature is None:
        run.note_work()
    elif signature.position < len(arguments):
        launches.use_stream(run, name, call.place, "call", arguments[signature.position])
    else:
        slot = launches.append_slot(run, call, launches.filler(signature, len(arguments)))
        launches.omit_stream(run, name, call.place, "call", slot)
    return True


def _signature(arguments: list[Argument]) -> tables.StreamArgument | None:
    """The overload, by its first argument. None if that may be a stream that came from out of view."""
    if not arguments:
        return tables.CUTLASS_RUNS["stream"]
    first = arguments[0]
    words = first.variable.type_words if first.variable else frozenset(first.place.text.replace(":", " ").split())
    if "Params" in words:
        return tables.CUTLASS_RUNS["Params"]
    is_built = first.place.last.text == "}" or "Arguments" in words or first.value == OPERATOR_ARGUMENTS
    values = [*(each.value for each in arguments), None, None]
    # No other overload takes memory second, or a null third.
    if is_built or (
        (values[1] == TENSOR_DATA or isinstance(values[2], Null)) and "TensorRef" not in words and len(arguments) < 4
    ):
        return tables.CUTLASS_RUNS["Arguments"]
    is_null = isinstance(first.value, Null) and first.value.place.last.text != "}"
    return tables.CUTLASS_RUNS["stream"] if is_null else None


def _bound_data(run: Run, call: Call) -> list[Argument]:
    """The pointers were handed over by earlier calls of the same function."""
    has_tensors = not tables.DATA_METHODS.isdisjoint(run.frame.function.words)
    return [Argument(TENSOR_DATA, call.place)] if has_tensors else []
