"""Applies the effect that the tables give for a library function or method."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from streamlint.analysis import (
    attributes,
    callbacks,
    calls,
    classes,
    collectives,
    containers,
    contexts,
    devices,
    foreign_ops,
    graphs,
    stdlib,
    stream_ops,
    switches,
    tensor_ops,
    threads,
    training_ops,
    transfers,
    unresolved,
)
from streamlint.analysis.logic import TRUE
from streamlint.analysis.machine import Machine
from streamlint.analysis.trace import HOST, Birth
from streamlint.analysis.values import (
    NONE,
    Call,
    Const,
    DeviceContext,
    Function,
    Mapping,
    Reference,
    Role,
    Sequence,
    StreamContext,
    Super,
    Symbol,
    Value,
)
from streamlint.models import foreign, lookup, python, streams, tensors, training
from streamlint.models.effects import Effect

Handler = Callable[[Machine, str, Call], Value]
_NEED_DOTTED_NAME = frozenset(
    (Effect.NEW_MODULE, Effect.NEW_OPTIMIZER, *(effect for effect in Effect if effect.name.startswith("FOREIGN")))
)


def _set_device(m: Machine, name: str, call: Call) -> Value:
    devices.select(m, call.argument(0, "device"))
    return NONE


def _device_count(m: Machine, name: str, call: Call) -> Value:
    count = m.scalar("device count")
    count.role = Role.DEVICE_COUNT
    return count


def _inert(m: Machine, name: str, call: Call) -> Value:
    callbacks.register_given(m, call)
    return m.scalar(name, *map(m.key_of, call.everything()))


@cache
def _handlers() -> dict[Effect, Handler]:
    return {
        Effect.DEVICE_MODULE: lambda m, name, call: Reference(streams.DEVICE_MODULE),
        Effect.NEW_STREAM: stream_ops.call_new_stream,
        Effect.EXTERNAL_STREAM: stream_ops.call_external_stream,
        Effect.NEW_EVENT: stream_ops.call_new_event,
        Effect.CURRENT_STREAM: stream_ops.call_current_stream,
        Effect.DEFAULT_STREAM: stream_ops.call_default_stream,
        Effect.STREAM_CONTEXT: switches.call_stream_context,
        Effect.SET_STREAM: switches.call_set_stream,
        Effect.RAW_SET_STREAM: switches.call_raw_setter,
        Effect.LEAVES_STREAM_SWITCHED: switches.call_switching_operator,
        Effect.SYNCHRONIZE_DEVICE: stream_ops.call_synchronize_device,
        Effect.SYNCHRONIZE: stream_ops.call_synchronize,
        Effect.WAIT_STREAM: stream_ops.call_wait_stream,
        Effect.WAIT_EVENT: stream_ops.call_wait_event,
        Effect.WAIT: stream_ops.call_wait,
        Effect.QUERY: stream_ops.call_query,
        Effect.RECORD: stream_ops.call_record,
        Effect.RECORD_EVENT: stream_ops.call_record_event,
        Effect.RECORD_STREAM: stream_ops.call_record_stream,
        Effect.CURRENT_DEVICE: lambda m, name, call: devices.current(m),
        Effect.SET_DEVICE: _set_device,
        Effect.DEVICE_CONTEXT: lambda m, name, call: DeviceContext(next(iter(call.everything()), NONE)),
        Effect.DEVICE_COUNT: _device_count,
        Effect.DEVICE: lambda m, name, call: devices.named(m, call),
        Effect.NEW_GRAPH: graphs.call_new_graph,
        Effect.GRAPH_CONTEXT: graphs.call_graph_context,
        Effect.CAPTURE_BEGIN: graphs.call_capture_begin,
        Effect.CAPTURE_END: graphs.call_capture_end,
        Effect.REPLAY: graphs.call_replay,
        Effect.COMPUTE: tensor_ops.call_compute,
        Effect.IN_PLACE: tensor_ops.call_in_place,
        Effect.VIEW: tensor_ops.call_view,
        Effect.SLICE: tensor_ops.call_slice,
        Effect.SPLIT: tensor_ops.call_split,
        Effect.METADATA: tensor_ops.call_metadata,
        Effect.CREATE: tensor_ops.call_create,
        Effect.CREATE_LIKE: tensor_ops.call_create,
        Effect.FROM_HOST_DATA: transfers.call_from_host_data,
        Effect.HOST_VIEW: transfers.call_host_view,
        Effect.PIN: transfers.call_pin,
        Effect.MOVE: transfers.call_move,
        Effect.TO_DEVICE: transfers.call_move,
        Effect.TO_HOST: transfers.call_move,
        Effect.COPY: transfers.call_copy,
        Effect.TO_PYTHON: tensor_ops.call_to_python,
        Effect.BLOCKING_COMPUTE: tensor_ops.call_blocking,
        Effect.RESIZE: tensor_ops.call_resize,
        Effect.POINTER: tensor_ops.call_view,
        Effect.HOST_COMPUTE: tensor_ops.call_on_host,
        Effect.NEW_MODULE: training_ops.call_new_module,
        Effect.NEW_OPTIMIZER: training_ops.call_new_optimizer,
        Effect.BACKWARD: training_ops.call_backward,
        Effect.PARAMETER: training_ops.call_parameter,
        Effect.SAVED_TENSOR_HOOKS: training_ops.call_saved_tensor_hooks,
        Effect.COLLECTIVE: collectives.call_collective,
        Effect.POINT_TO_POINT: collectives.call_point_to_point,
        Effect.BATCH_POINT_TO_POINT: collectives.call_batch,
        Effect.FOREIGN_STREAM: foreign_ops.call_new_stream,
        Effect.FOREIGN_EXTERNAL_STREAM: foreign_ops.call_external_stream,
        Effect.FOREIGN_CURRENT_STREAM: foreign_ops.call_current_stream,
        Effect.FOREIGN_VIEW: foreign_ops.call_view,
        Effect.FOREIGN_ORDERED_VIEW: foreign_ops.call_ordered_view,
        Effect.FOREIGN_KERNEL: foreign_ops.call_new_kernel,
        Effect.FOREIGN_LAUNCH: foreign_ops.call_launch,
        Effect.FOREIGN_CONTEXT: foreign_ops.call_external_stream,
        Effect.IDENTITY: lambda m, name, call: call.argument(0) or m.unknown(),
        Effect.INERT: _inert,
    }


def call_function(m: Machine, dotted: str, call: Call) -> Value:
    module, _, name = dotted.rpartition(".")
    effect = m.program.wrapper(dotted)
    if effect is None and (result := stdlib.call(m, dotted, call)) is not None:
        return result
    effect = effect or lookup.effect_of(dotted)
    if effect is None and name in streams.DEVICE_MODULE_MEMBERS and not foreign_ops.library_of(dotted):
        is_device_module = name.endswith("_stream") and name in streams.TELLTALE_MEMBERS
        if is_device_module or streams.LIKE_A_DEVICE_MODULE.search(module.rpartition(".")[2]):
            effect = streams.DEVICE_MODULE_MEMBERS[name]
    if effect is None:
        if calls.GRID in call.kwargs:
            call = Call(call.site, call.args, {k: v for k, v in call.kwargs.items() if k != calls.GRID}, call.spread)
        return unresolved.call_library(m, dotted, call)
    return _handlers()[effect](m, dotted if effect in _NEED_DOTTED_NAME or effect is Effect.INERT else name, call)


def call_method(m: Machine, receiver: Symbol, name: str, call: Call) -> Value | None:
    """A method that no class in view defines. None if the tables do not know it either."""
    if (effect := m.program.wrapper_names.get(name)) is not None:
        takes_receiver = effect in (Effect.WAIT_STREAM, Effect.RECORD_STREAM) and len(call.everything()) < 2
        return _handlers()[effect](m, name, call.prepend(receiver) if takes_receiver else call)
    if receiver.role is Role.SCALAR:
        if name == "wait" and m.workers and not (m.worker and m.worker.was_fed):
            # The thread that signals may have synchronised first.
            m.doubt_everything(call.site)
        return m.scalar(receiver.key, name, *map(m.key_of, call.args))
    for attempt in (_stream_method, _device_module_method, _training_method, _tensor_method, _other_method):
        if (result := attempt(m, receiver, name, call)) is not None:
            return result
    return None


def _stream_method(m: Machine, receiver: Symbol, name: str, call: Call) -> Value | None:
    effect = streams.METHODS.get(name)
    count = len(call.everything())
    if effect is None or count > (3 if effect is Effect.CAPTURE_BEGIN else 1):
        return None
    if receiver.role in (Role.UNKNOWN, Role.OBJECT):
        takes_stream = not count or any(
            s.lane or streams.LIKE_A_STREAM.search(s.name) for s in calls.symbols_in(m, call.everything())
        )
        if effect in (Effect.RECORD, Effect.WAIT) and not takes_stream:
            return m.scalar() if effect is Effect.WAIT else None
        if effect is Effect.QUERY and count:
            return None
        if receiver.role is Role.OBJECT and effect is not Effect.RECORD_STREAM:
            return None
    return _handlers()[effect](m, name, call.prepend(receiver))


def _device_module_method(m: Machine, receiver: Symbol, name: str, call: Call) -> Value | None:
    effect = streams.DEVICE_MODULE_MEMBERS.get(name)
    if effect is None or receiver.role not in (Role.UNKNOWN, Role.OBJECT):
        return None
    is_certain = name in streams.TELLTALE_MEMBERS or receiver.detail is streams.DEVICE_MODULE
    is_certain |= bool(streams.LIKE_A_DEVICE_MODULE.search(receiver.name))
    if name == "Event" and not is_certain:
        return None
    if name in streams.TELLTALE_MEMBERS:
        receiver.detail = streams.DEVICE_MODULE
    given = list(calls.symbols_in(m, call.everything()))
    takes_stream = len(call.everything()) == 1 and any(s.lane or streams.LIKE_A_STREAM.search(s.name) for s in given)
    if effect is Effect.STREAM_CONTEXT and takes_stream and not is_certain:
        return StreamContext(call.everything()[0], call.site, is_guess=True)
    return _handlers()[effect](m, name, call) if is_certain else None


def _training_method(m: Machine, receiver: Symbol, name: str, call: Call) -> Value | None:
    if name in training.GRADIENT_HOOKS:
        return training_ops.call_register_hook(m, receiver, name, call)
    if name in training.FORWARD_HOOKS and call.args:
        return training_ops.call_register_forward_hook(m, receiver, name, call)
    if name == training.SAVE_FOR_BACKWARD:
        saved = Sequence("tuple", tuple((TRUE, value) for value in call.args), next(iter(call.spread), None), m.live)
        tensor_ops.mark_tensor(m, saved)
        m.store(receiver.cells, training.SAVED_TENSORS, saved, receiver.born)
        return NONE
    if name == training.STEP:
        return training_ops.call_step(m, receiver, call)
    return training_ops.call_module_method(m, receiver, name, call)


def _tensor_method(m: Machine, receiver: Symbol, name: str, call: Call) -> Value | None:
    if receiver.role is not Role.UNKNOWN or receiver.contents is not None:
        return None
    is_tensor = tensor_ops.is_known_tensor(receiver)
    effect = tensors.METHODS.get(name)
    if effect is None and name.endswith("_") and not name.startswith("_"):
        effect = Effect.IN_PLACE
    if receiver.library and effect in (Effect.COMPUTE, Effect.IN_PLACE):
        return foreign_ops.launch(m, receiver.library, call.prepend(receiver), None)
    if effect is None:
        return None
    moves = effect in (Effect.MOVE, Effect.TO_DEVICE, Effect.TO_HOST, Effect.TO_PYTHON, Effect.METADATA, Effect.PIN)
    if not is_tensor and name in tensors.AMBIGUOUS_METHODS and not moves:
        is_text = any(isinstance(value, Const) and isinstance(value.value, str) for value in call.args)
        is_derived = receiver.origin.birth is not Birth.STANDING and name not in (
            "add",
            "sort",
            "split",
            "log",
            "select",
        )
        if is_text or not (is_derived or name in ("clone", "detach", "flatten", "storage", "numpy")):
            return None
    return _handlers()[effect](m, name, call.prepend(receiver))


def _other_method(m: Machine, receiver: Symbol, name: str, call: Call) -> Value | None:
    if receiver.role is Role.WORK:
        # Whoever holds the future may wait on it.
        for guard, mark in stream_ops.marks_of(m, receiver, call.site):
            m.order(mark, HOST, call.site, guard, doubt=True)
    if name in foreign.ENGINE_BINDS or name in foreign.ENGINE_LAUNCHES or name in foreign.ENGINE_BLOCKING_LAUNCHES:
        return foreign_ops.call_engine_method(m, receiver, name, call)
    if receiver.library and receiver.lane and name == foreign.MAKE_CURRENT:
        foreign_ops.make_current(m, receiver)
        return receiver
    if receiver.role is Role.KERNEL and name in foreign.KERNEL_GETTERS:
        return receiver
    if name in ("__enter__", "__exit__"):
        return contexts.call_method(m, receiver, name, call)
    if (result := threads.call_thread_method(m, receiver, name, call)) is not None:
        return result
    if receiver.role is Role.UNKNOWN and not tensor_ops.is_known_tensor(receiver):
        m.storage_of(receiver)
        contents = containers.contents_for(receiver, name, call)
        if isinstance(contents, Mapping):
            return containers.call_mapping(m, contents, name, call)
        if contents is not None:
            return containers.call_sequence(m, contents, name, call)
    return None


def call_object(m: Machine, callee: Symbol, call: Call) -> Value | None:
    if callee.role is Role.KERNEL:
        return _launch_foreign(m, callee.library, call)
    if training_ops.has_weights(callee):
        return training_ops.call_module(m, callee, call)
    return None


def _launch_foreign(m: Machine, library: str, call: Call) -> Value:
    kwargs = dict(call.kwargs)
    grid = kwargs.pop(calls.GRID, None)
    stream = grid.entries[2][1] if isinstance(grid, Sequence) and len(grid.entries) > 2 else kwargs.get("stream")
    return foreign_ops.launch(m, library, Call(call.site, call.args, kwargs, call.spread), stream)


def launch_kernel(m: Machine, function: Function, decorators: frozenset[str], call: Call) -> Value:
    for dotted in sorted(decorators):
        if lookup.effect_of(dotted) is Effect.FOREIGN_KERNEL:
            return _launch_foreign(m, foreign_ops.library_of(dotted), call)
    kwargs = {keyword: value for keyword, value in call.kwargs.items() if keyword != calls.GRID}
    return unresolved.call(m, None, None, "kernel", Call(call.site, call.args, kwargs, call.spread))


def call_inherited(m: Machine, parent: Super, name: str, call: Call) -> Value:
    """A method of a base class that is out of view."""
    instance = parent.instance
    if not isinstance(instance, Symbol):
        return unresolved.call(m, None, None, name, call)
    if name != "__init__":
        return call_method(m, instance, name, call) or unresolved.call(m, None, instance, name, call)
    bases = classes.library_bases(m, parent.after)
    if any(lookup.effect_of(base) is Effect.SAVED_TENSOR_HOOKS for base in bases):
        training_ops.call_saved_tensor_hooks(m, name, call)
    elif python.THREAD_CLASS in bases and "target" in call.kwargs:
        attributes.write(m, instance, "run", call.kwargs["target"], call.site)
    else:
        callbacks.register_given(m, call)
    return NONE
