"""Built-in functions and the parts of the standard library that carry values or call code."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from streamlint.analysis import (
    attributes,
    callbacks,
    calls,
    classes,
    conditions,
    devices,
    items,
    loops,
    scopes,
    suspension,
    tensor_ops,
)
from streamlint.analysis.logic import FALSE, TRUE, Guard
from streamlint.analysis.machine import Machine, is_scalar
from streamlint.analysis.values import (
    NONE,
    Call,
    Choice,
    Class,
    Const,
    Cursor,
    ExitStack,
    Function,
    Mapping,
    Partial,
    Range,
    Reference,
    Role,
    Sequence,
    StreamContext,
    Super,
    Suspended,
    Symbol,
    Value,
    Zip,
)
from streamlint.models import python, streams, tensors

_MAX_NESTING = 4
_RECORD_MAKER = "<named tuple>"
_THREAD_CELL = ("thread",)
_CONTAINER_TYPES = {"list": "list", "tuple": "tuple", "set": "set", "Sequence": "", "Iterable": ""}
_MAPPING_TYPES = ("dict", "Dict", "Mapping", "MutableMapping")


def leaves(m: Machine, values: list[Value], *, into_objects: bool = False) -> Iterator[tuple[Guard, Symbol]]:
    """Every symbol among the values and inside their containers, with the paths on which it is there."""
    pending = [(m.live, value, 0) for value in reversed(values)]
    while pending:
        guard, value, depth = pending.pop()
        inner: list[tuple[Guard, Value]] = []
        if isinstance(value, Symbol):
            yield guard, value
            if value.contents is not None:
                inner = [(TRUE, value.contents)]
            elif value.cells and (
                classes.FIELDS_CELL in value.cells or (into_objects and not depth and value.path != ("self",))
            ):
                inner = [(TRUE, cell) for key, cell in value.cells.items() if isinstance(key, str)]
        elif isinstance(value, Choice):
            inner, depth = value.options, depth - 1
        elif isinstance(value, Sequence):
            inner = [*value.entries, *([(TRUE, value.rest)] if value.rest and not value.entries else [])]
        elif isinstance(value, Mapping):
            inner = [(TRUE, cell) for cell in value.cells.values()]
        elif isinstance(value, StreamContext):
            inner = [(TRUE, value.stream)]
        if depth < _MAX_NESTING:
            for paths, part in reversed(inner):
                if paths := m.logic.both(guard, paths):
                    pending.append((paths, part, depth + 1))


def call(m: Machine, dotted: str, given: Call) -> Value | None:
    name = dotted.removeprefix(scopes.BUILTINS)
    handler = _FUNCTIONS.get(name)
    if handler is not None and (given.args or name in _NEED_NO_ARGUMENT):
        return handler(m, given)
    if name == dotted:
        return None
    # Any other built-in gives a plain value, and reads the tensors that it is given.
    if name not in ("id", "type", "callable", "issubclass", "hash"):
        tensor_ops.to_python(m, given.args, given.site, known_tensors_only=True)
    return m.scalar(name, *map(m.key_of, given.args))


def _length(m: Machine, given: Call) -> Value:
    def of(value: Value) -> Value:
        if isinstance(value, Symbol) and value.contents is not None:
            value = value.contents
        if not isinstance(value, (Sequence, Mapping)):
            return m.scalar("len", m.key_of(value))
        if isinstance(value, Sequence) and value.counted and value.rest is None:
            guards = [guard for guard, _ in value.entries if m.logic.both(guard, m.live)]
            if not any(m.logic.without(m.live, guard) for guard in guards):
                return Const(len(guards))
        filled = conditions.truth(m, value)
        size = m.scalar("len", value, len(value.entries if isinstance(value, Sequence) else value.cells))
        size.exists = True
        return m.narrow(m.choose([(filled, size), (filled ^ 1, Const(0))]))

    return m.each(given.args[0], of)


def _range(m: Machine, given: Call) -> Value:
    args = given.args if len(given.args) > 1 else [Const(0), *given.args]
    return Range(args[0], args[1], args[2] if len(args) > 2 else Const(1))


def _collect(kind: str) -> Callable[[Machine, Call], Value]:
    def collect(m: Machine, given: Call) -> Value:
        source = loops.iterator_of(m, given.args[0], given.site) if given.args and kind != "queue" else NONE
        if isinstance(source, Symbol) and source.contents is None and not tensor_ops.is_known_tensor(source):
            return Sequence(kind, rest=source, born=m.live, counted=False)
        found = loops.elements(m, source, 2, given.site)
        return Sequence(kind, tuple(found.entries), getattr(source, "rest", None), m.live, found.is_complete)

    return collect


def _reversed(m: Machine, given: Call) -> Value:
    result = _collect("list")(m, given)
    if isinstance(result, Sequence):
        result.entries = result.entries[::-1]
    return result


def _dictionary(m: Machine, given: Call) -> Value:
    result = Mapping(born=m.live)
    for source in (*given.args, *given.spread):
        if isinstance(source, (Zip, Sequence)):
            for _, pair in loops.elements(m, source, 2, given.site).entries:
                items.write_mapping(m, result, *items.unpack(m, pair, 2, None, given.site))
        else:
            items.update(m, result, source)
    for keyword, value in given.kwargs.items():
        items.write_mapping(m, result, Const(keyword), value)
    return result


def _iter(m: Machine, given: Call) -> Value:
    if len(given.args) == 2:
        return Cursor(Partial(given.args[0], []))
    return Cursor(loops.iterator_of(m, given.args[0], given.site))


def _next(m: Machine, given: Call) -> Value:
    def advance(iterator: Value) -> Value:
        source = iterator.source if isinstance(iterator, Cursor) else iterator
        if isinstance(source, Symbol):
            source = attributes.class_member(m, source, "__next__") or source
        if isinstance(source, Partial):
            return calls.invoke(m, source, Call(given.site, []))
        if isinstance(source, Suspended):
            # Stepping a generator by hand is not followed.
            m.doubt_everything(given.site)
        if isinstance(source, Sequence) and source.entries:
            if not isinstance(iterator, Cursor):
                return items.read(m, source, Const(0), given.site)
            position, iterator.position = iterator.position, iterator.position + 1
            if iterator.cycles or position < len(source.entries):
                return source.entries[position % len(source.entries)][1]
            if source.counted and len(given.args) > 1:
                return given.args[1]
        base = source if isinstance(source, Symbol) else getattr(source, "rest", None)
        return items.element_of(m, base or m.unknown(), m.scalar())

    return m.each(given.args[0], advance)


def _getattr(m: Machine, given: Call) -> Value:
    if len(given.args) < 2:
        return m.unknown()
    owner, default = given.args[0], given.argument(2)

    def read(name: Value) -> Value:
        if isinstance(owner, Reference) and owner.dotted == "torch" and devices.is_device_name(name):
            return Reference(streams.DEVICE_MODULE)
        if not (isinstance(name, Const) and isinstance(name.value, str)):
            if isinstance(owner, Symbol) and tensor_ops.is_known_tensor(owner):
                return Partial(Reference("torch.Tensor.clone"), [owner])
            return items.element_of(m, owner, name) if isinstance(owner, Symbol) else m.unknown()
        return default if owner is NONE and default else attributes.read(m, owner, name.value, given.site)

    return m.each(given.args[1], read)


def _setattr(m: Machine, given: Call) -> Value:
    if len(given.args) == 3:
        owner, name, value = given.args
        if isinstance(name, Const) and isinstance(name.value, str):
            attributes.write(m, owner, name.value, value, given.site)
        else:
            items.write(m, owner, name, value, given.site)
            calls.let_escape(m, value)
    return NONE


def _hasattr(m: Machine, given: Call) -> Value:
    owner, name = given.args[0], given.args[-1]
    if (
        isinstance(owner, Symbol)
        and isinstance(name, Const)
        and not isinstance(owner.cells.get(name.value, Choice([])), Choice)
    ):
        return Const(True)
    return conditions.as_value(m.logic.atom(("hasattr", m.key_of(owner), m.key_of(name))))


def _isinstance(m: Machine, given: Call) -> Value:
    types = given.args[-1]
    kinds = [kind for _, kind in types.entries] if isinstance(types, Sequence) else [types]
    logic = m.logic
    results = [
        (guard, logic.any_of(_is_a(m, value, kind) for kind in kinds)) for guard, value in m.options(given.args[0])
    ]
    if len({result for _, result in results}) == 1:
        return conditions.as_value(results[0][1])
    return conditions.as_value(logic.any_of(logic.both(guard, result) for guard, result in results))


def _is_a(m: Machine, value: Value, kind: Value) -> Guard:
    name = kind.dotted.rpartition(".")[2] if isinstance(kind, Reference) else ""
    is_known_type = isinstance(kind, Class) or name in tensors.TENSOR_TYPES
    is_container_type = name in _CONTAINER_TYPES or name in _MAPPING_TYPES or name in python.SCALAR_TYPES
    if isinstance(value, Sequence) and (is_known_type or is_container_type):
        return (
            TRUE
            if _CONTAINER_TYPES.get(name) in ("", value.kind) or (name == "list" and value.kind == "unknown")
            else FALSE
        )
    if isinstance(value, Mapping) and (is_known_type or is_container_type):
        return TRUE if name in _MAPPING_TYPES else FALSE
    if value is NONE:
        return FALSE
    if isinstance(value, Const) and (is_known_type or is_container_type):
        return TRUE if type(value.value).__name__ == name else FALSE
    if isinstance(value, Symbol):
        if value.cls is not None and value.exists and (is_known_type or is_container_type):
            if isinstance(kind, Class) or name != "tuple":
                return TRUE if kind in classes.lineage(m, value.cls) else FALSE
        elif tensor_ops.is_known_tensor(value) and value.exists and (name == "Tensor" or is_container_type):
            return TRUE if name == "Tensor" else FALSE
        elif name == "Tensor" and value.role is Role.UNKNOWN:
            m.storage_of(value).is_tested_as_tensor = True
        elif name == "Stream" and value.lane:
            return TRUE
        return (
            conditions.equals_constant(m, m.scalar("type", value.key), m.key_of(kind))
            if is_container_type or name == "Tensor"
            else m.logic.atom(("isinstance", value.key, m.key_of(kind)))
        )
    return m.logic.atom(("isinstance", m.key_of(value), m.key_of(kind)))


def _super(m: Machine, given: Call) -> Value:
    frame = m.frame
    while frame.enclosing is not None and not (frame.function and frame.function.owner):
        frame = frame.enclosing
    function = frame.function
    if function is None or function.owner is None or not function.code.parameters:
        return m.unknown()
    return Super(frame.variables.get(function.code.parameters[0].name) or m.unknown(), function.owner)


def _number(m: Machine, given: Call) -> Value:
    value = given.args[0]
    if isinstance(value, Symbol) and value.lane or is_scalar(value):
        return value
    if isinstance(value, Symbol) and value.detail is tensor_ops.POINTER:
        return value
    tensor_ops.to_python(m, [value], given.site, known_tensors_only=True)
    return m.scalar("number", m.key_of(value))


def _bool(m: Machine, given: Call) -> Value:
    tensor_ops.to_python(m, given.args, given.site, known_tensors_only=True)
    return conditions.as_value(conditions.truth(m, given.args[0]))


def _sum(m: Machine, given: Call) -> Value:
    values = [value for _, value in getattr(given.args[0], "entries", ())]
    if any(map(tensor_ops.is_known_tensor, values)):
        return tensor_ops.compute(m, values, given.site)
    return m.scalar()


def _extreme(pick: Callable[[list[int]], int]) -> Callable[[Machine, Call], Value]:
    def extreme(m: Machine, given: Call) -> Value:
        numbers = [value.value for value in given.args if isinstance(value, Const) and isinstance(value.value, int)]
        if len(numbers) == len(given.args) > 1:
            return Const(pick(numbers))
        tensor_ops.to_python(m, given.args, given.site, known_tensors_only=True)
        return m.scalar(pick, *map(m.key_of, given.args))

    return extreme


def _map(m: Machine, given: Call) -> Value:
    rows = loops.elements(m, Zip(given.args[1:]), 2, given.site)
    result = Sequence("list", born=m.live, counted=rows.is_complete)
    for guard, row in rows.entries:
        arguments = [value for _, value in row.entries] if isinstance(row, Sequence) else []
        items.append(m, result, calls.invoke(m, given.args[0], Call(given.site, arguments)), guard)
    return result


def tree_map(m: Machine, function: Value, tree: Value, given: Call) -> Value:
    if isinstance(tree, Sequence):
        entries = tuple((guard, tree_map(m, function, part, given)) for guard, part in tree.entries)
        return Sequence(tree.kind, entries, tree.rest, m.live, tree.counted)
    if isinstance(tree, Mapping):
        cells = {key: tree_map(m, function, items.present(m, cell), given) for key, cell in tree.cells.items()}
        return Mapping(cells, dict(tree.keys), tree.rest, m.live)
    return calls.invoke(m, function, Call(given.site, [tree]))


def _tree_leaves(m: Machine, given: Call) -> Value:
    return Sequence("list", tuple(leaves(m, given.args[:1])), born=m.live, counted=False)


def _named_tuple(m: Machine, given: Call) -> Value:
    names = given.argument(1, "field_names")
    if isinstance(names, Const):
        fields = tuple(str(names.value).replace(",", " ").split())
    else:
        fields = tuple(getattr(name, "value", "") for _, name in getattr(names, "entries", ()))
    return Partial(Reference(_RECORD_MAKER), [Const(fields)])


def _record(m: Machine, given: Call) -> Value:
    fields = getattr(given.args[0], "value", ())
    values = {name: given.argument(position + 1, name) or m.unknown() for position, name in enumerate(fields)}
    return _namespace(m, Call(given.site, [], values))


def _chain(m: Machine, given: Call) -> Value:
    result = Sequence("list", born=m.live)
    for part in given.args:
        items.extend(m, result, part, given.site)
    return result


def _as_context(m: Machine, given: Call) -> Value:
    if isinstance(function := given.args[0], Function):
        function.decorator_names = calls.decorator_names(m, function) | python.CONTEXT_MANAGER_DECORATORS
    return function


def _thread(m: Machine, given: Call) -> Value:
    thread = m.unknown(Role.OBJECT, exists=True)
    arguments = loops.elements(m, given.kwargs.get("args", NONE), 2, given.site).entries
    keywords = given.kwargs.get("kwargs")
    named = {k: v for k, v in keywords.cells.items() if isinstance(k, str)} if isinstance(keywords, Mapping) else {}
    thread.cells[_THREAD_CELL] = Partial(given.argument(1, "target") or NONE, [value for _, value in arguments], named)
    return thread


def _in_thread(m: Machine, given: Call) -> Value:
    return callbacks.spawn(m, given.args[0], Call(given.site, given.args[1:], given.kwargs, given.spread))


def _task(m: Machine, given: Call) -> Value:
    for value in given.args:
        if isinstance(value, Suspended):
            callbacks.spawn(m, value, Call(given.site, []), is_thread=False)
    return m.scalar()


def call_thread_method(m: Machine, receiver: Symbol, name: str, given: Call) -> Value | None:
    is_thread_class = receiver.cls is not None and python.THREAD_CLASS in classes.library_bases(m, receiver.cls)
    if is_thread_class or _THREAD_CELL in receiver.cells:
        if name == "start":
            target = receiver.cells.get(_THREAD_CELL) or attributes.read(m, receiver, "run", given.site)
            callbacks.spawn(m, target, Call(given.site, []))
        return m.scalar()
    if name == "create_task":
        return _task(m, given)
    skipped = {"submit": 0, "run_in_executor": 1}.get(name)
    if skipped is None or len(given.args) <= skipped or callbacks.function_in(given.args[skipped]) is None:
        return None
    future = m.unknown(Role.OBJECT, exists=True)
    result = _in_thread(m, Call(given.site, given.args[skipped:], given.kwargs, given.spread))
    future.cells["result"] = Partial(Reference("typing.cast"), [NONE, result])
    return result if skipped else future


def _first(m: Machine, given: Call) -> Value:
    return given.args[0]


_FUNCTIONS: dict[str, Callable[[Machine, Call], Value]] = {
    "len": _length,
    "range": _range,
    "enumerate": lambda m, given: Zip([loops.COUNTER, given.args[0]]),
    "zip": lambda m, given: Zip(given.args),
    "list": _collect("list"),
    "tuple": _collect("tuple"),
    "set": _collect("set"),
    "frozenset": _collect("set"),
    "sorted": _collect("list"),
    "reversed": _reversed,
    "filter": lambda m, given: given.args[-1],
    "map": _map,
    "dict": _dictionary,
    "iter": _iter,
    "next": _next,
    "getattr": _getattr,
    "setattr": _setattr,
    "hasattr": _hasattr,
    "isinstance": _isinstance,
    "super": _super,
    "int": _number,
    "float": _number,
    "bool": _bool,
    "sum": _sum,
    "min": _extreme(min),
    "max": _extreme(max),
    "staticmethod": _first,
    "vars": _first,
    "copy.copy": _first,
    "tqdm.tqdm": _first,
    "tqdm.auto.tqdm": _first,
    "typing.cast": lambda m, given: given.args[-1],
    "collections.namedtuple": _named_tuple,
    _RECORD_MAKER: _record,
    "torch.utils._pytree.tree_leaves": _tree_leaves,
    "torch.utils._pytree.tree_flatten": lambda m, given: Sequence(
        "tuple", ((TRUE, _tree_leaves(m, given)), (TRUE, m.scalar()))
    ),
    "collections.deque": _collect("list"),
    "collections.OrderedDict": _dictionary,
    "collections.defaultdict": lambda m, given: Mapping(born=m.live, factory=given.argument(0)),
    "functools.partial": lambda m, given: Partial(given.args[0], given.args[1:], given.kwargs),
    "itertools.cycle": lambda m, given: Cursor(given.args[0], cycles=True),
    "itertools.chain": _chain,
    "itertools.islice": _first,
    "contextlib.nullcontext": lambda m, given: m.scalar(),
    "contextlib.suppress": lambda m, given: m.scalar(),
    "contextlib.closing": _first,
    "contextlib.contextmanager": _as_context,
    "contextlib.ExitStack": lambda m, given: ExitStack(),
    "contextlib.AsyncExitStack": lambda m, given: ExitStack(),
    **dict.fromkeys(("queue.Queue", "queue.SimpleQueue", "queue.PriorityQueue", "asyncio.Queue"), _collect("queue")),
    "threading.Thread": _thread,
    "threading.local": lambda m, given: m.unknown(),
    "types.SimpleNamespace": lambda m, given: _namespace(m, given),
    "asyncio.to_thread": _in_thread,
    "asyncio.create_task": _task,
    "asyncio.ensure_future": _task,
    "asyncio.gather": _task,
    "asyncio.run": lambda m, given: suspension.run_to_end(m, given.args[0], given.site),
    "asyncio.sleep": lambda m, given: NONE,
    "asyncio.Event": lambda m, given: m.scalar(),
    **dict.fromkeys(
        (f"torch.utils._pytree.tree_map{suffix}" for suffix in ("", "_", "_only", "_only_")),
        lambda m, given: tree_map(m, given.args[-2], given.args[-1], given) if len(given.args) > 1 else m.unknown(),
    ),
}
_NEED_NO_ARGUMENT = frozenset(
    name
    for name in _FUNCTIONS
    if name in ("list", "tuple", "set", "dict", "super", "asyncio.Event", "asyncio.Queue", "types.SimpleNamespace")
    or (
        name.startswith(("collections.", "queue.", "threading.", "contextlib."))
        and name[-7:] not in ("closing", "manager")
    )
)


def _namespace(m: Machine, given: Call) -> Value:
    instance = m.unknown(Role.OBJECT, exists=True)
    instance.cells.update(given.kwargs)  # type: ignore[arg-type]
    instance.cells[classes.FIELDS_CELL] = Const(tuple(given.kwargs))
    return instance
