"""Calls: finds what is called, and interprets the project's functions in place."""

from __future__ import annotations

from collections.abc import Iterator

from streamlint.analysis import (
    attributes,
    classes,
    containers,
    contents,
    contexts,
    expressions,
    library,
    lifetimes,
    scopes,
    statements,
    switches,
    tensor_ops,
    training_ops,
    unresolved,
)
from streamlint.analysis.frames import Frame, Site, Spelling
from streamlint.analysis.logic import TRUE
from streamlint.analysis.machine import Machine, is_scalar
from streamlint.analysis.values import (
    NONE,
    Call,
    Cells,
    Choice,
    Class,
    Const,
    Function,
    Mapping,
    Method,
    Partial,
    ProjectModule,
    Reference,
    Role,
    Sequence,
    Super,
    Suspended,
    Symbol,
    Value,
)
from streamlint.models import foreign, lookup, python, streams, tensors, training
from streamlint.source import ir
from streamlint.source.text import SourceError

GRID = "[grid]"
"""The keyword under which `kernel[grid](...)` passes its grid."""
MAX_DEPTH = 14
MAX_THOROUGH_DEPTH = 3
MAX_HOT_DEPTH = 4
MAX_RECURSION = 3
# A function that is first reached after this much work on conditions is also run by itself, where they are simpler.
CLEAR_EFFORT = 1500
# Past its budget, a call still follows the linted file's own stream code, for this much more.
SPARE_STEPS = 400
SPARE_EFFORT = 12_000
_SMALL_FUNCTION = 260


def invoke(m: Machine, callee: Value, call: Call) -> Value:
    if isinstance(callee, Function):
        return _call_function(m, callee, call)
    if isinstance(callee, Partial):
        merged = Call(call.site, callee.args + call.args, {**callee.kwargs, **call.kwargs}, call.spread)
        return invoke(m, callee.callee, merged)
    if isinstance(callee, Reference):
        return library.call_function(m, callee.dotted, call)
    if isinstance(callee, Choice):
        return m.each(callee, lambda option: invoke(m, option, call))
    if isinstance(callee, Class):
        dotted = f"{callee.module.name}.{callee.node.name}"
        is_modelled = lookup.is_listed(dotted) or m.program.wrapper(dotted)
        return library.call_function(m, dotted, call) if is_modelled else classes.instantiate(m, callee, call)
    if isinstance(callee, Method):
        return invoke_method(m, callee.receiver, callee.name, call)
    if isinstance(callee, Symbol):
        return _call_symbol(m, callee, call)
    return m.unknown()


def _call_symbol(m: Machine, callee: Symbol, call: Call) -> Value:
    for name in ("__call__", training.FORWARD):
        if (method := attributes.class_member(m, callee, name)) is not None:
            return invoke(m, method, call)
    if callee.parent is not None and isinstance(name := callee.path[-1], str):  # type: ignore[assignment]
        result = library.call_method(m, callee.parent, name, call)
        if result is not None:
            return result
    return library.call_object(m, callee, call) or unresolved.call(m, callee, None, callee.name, call)


def invoke_method(m: Machine, receiver: Value, name: str, call: Call) -> Value:
    if isinstance(receiver, Choice):
        if name in tensors.COMPUTE and all(
            tensor_ops.is_known_tensor(option) and not getattr(option, "library", "") for _, option in receiver.options
        ):
            return tensor_ops.call_compute(m, name, call.prepend(receiver))
        return m.each(receiver, lambda option: NONE if option is NONE else invoke_method(m, option, name, call))
    if isinstance(receiver, Sequence):
        return containers.call_sequence(m, receiver, name, call)
    if isinstance(receiver, Mapping):
        return containers.call_mapping(m, receiver, name, call)
    if isinstance(receiver, Symbol):
        return _call_method_of_symbol(m, receiver, name, call)
    if isinstance(receiver, Const):
        if receiver is NONE and name in streams.METHODS:
            # Code out of view must have set it, or this would raise.
            m.doubt_everything(call.site)
        return m.unknown() if receiver is NONE else m.scalar()
    if isinstance(receiver, (Reference, ProjectModule, Class, Super)):
        member = attributes.read(m, receiver, name, call.site)
        if not isinstance(member, Method):
            return invoke(m, member, call)
        if isinstance(receiver, Class):
            return training_ops.apply_function(m, receiver, call)
        if isinstance(receiver, Super):
            return library.call_inherited(m, receiver, name, call)
    return contexts.call_method(m, receiver, name, call) or unresolved.call(m, None, None, name, call)


def _call_method_of_symbol(m: Machine, receiver: Symbol, name: str, call: Call) -> Value:
    if name not in receiver.cells:
        is_taken_at_its_word = name in streams.TELLTALE_MEMBERS or name in m.program.wrapper_names
        member = None if is_taken_at_its_word and not receiver.exists else attributes.class_member(m, receiver, name)
        if member is None or _is_abstract(member) or (name == "record_stream" and not receiver.exists):
            result = library.call_method(m, receiver, name, call)
            if result is not None:
                return result
            return unresolved.call(m, attributes.part_of(m, receiver, name), receiver, name, call)
    return invoke(m, attributes.read(m, receiver, name, call.site), call)


def _is_abstract(member: Value) -> bool:
    """A method with an empty body stands for overrides that are out of view."""
    function = member.callee if isinstance(member, Partial) else member
    if not isinstance(function, Function) or function.node.end - function.node.start > 1500:
        return False
    try:
        body = function.code.body
    except SourceError:
        return True
    return all(
        isinstance(node, (ir.Jump, ir.Raise)) or (isinstance(node, ir.ExprStmt) and isinstance(node.value, ir.Const))
        for node in body
    )


def last_name(node: ir.Node) -> str:
    while isinstance(node, ir.Call):
        node = node.func
    return node.name if isinstance(node, ir.Attr) else node.id if isinstance(node, ir.Name) else ""


def define(m: Machine, function: Function) -> Function:
    """Creates a closure."""
    function.enclosing = m.frame
    for parameter in function.code.parameters:
        if parameter.default is not None:
            function.defaults[parameter.name] = expressions.evaluate(m, parameter.default)
    if function.module is m.program.module and m.program.may_order(function.module, function.node):
        m.closures.append(function)
    return function


def decorator_names(m: Machine, function: Function) -> frozenset[str]:
    """The last part of each decorator's real name, however it was imported, and the dotted names of library ones."""
    if function.decorator_names is None:
        function.decorator_names = frozenset()
        if function.module.source.text.startswith("@", function.node.start):
            function.decorator_names = frozenset(name for _, names in _decorators(m, function) for name in names)
    return function.decorator_names


def _decorators(m: Machine, function: Function) -> Iterator[tuple[Value, tuple[str, ...]]]:
    try:
        nodes = function.code.decorators
    except SourceError:
        return
    for node in nodes:
        with scopes.settled(m, Frame(function.module, None, None, TRUE, enclosing=function.enclosing)):
            value = expressions.evaluate(m, node.func if isinstance(node, ir.Call) else node)
        yield (
            value,
            (value.dotted, value.dotted.rpartition(".")[2]) if isinstance(value, Reference) else (last_name(node),),
        )


def decorated(m: Machine, function: Function, site: Site) -> Value:
    """Applies those of the project's own decorators that deal with streams."""
    if function.decorated is None:
        function.decorated = function
        if decorator_names(m, function):
            plain = Function(function.module, function.node, function.owner, function.enclosing, function.defaults)
            plain.decorated, plain.decorator_names = plain, function.decorator_names
            result: Value = plain
            pairs = zip(function.code.decorators, list(_decorators(m, function)), strict=False)
            for node, (decorator, _) in reversed(list(pairs)):
                if isinstance(decorator, Function) and m.program.may_order(decorator.module, decorator.node):
                    with scopes.settled(m, Frame(function.module, None, None, TRUE, enclosing=function.enclosing)):
                        wrapper = invoke(m, expressions.evaluate(m, node), Call(site, [result]))
                    if isinstance(wrapper, Function):
                        function.decorated = result = wrapper
    return function.decorated


def is_worth_following(m: Machine, function: Function, call: Call) -> bool:
    program, module, node = m.program, function.module, function.node
    depth = m.frame.depth
    recursion = sum(site.frame.function is function for site in call.site.outward())
    if depth >= MAX_DEPTH or recursion >= MAX_RECURSION or (recursion and not any(map(_is_in_view, call.args))):
        return False
    if m.frame is m.root:
        return True
    size = len(program.code_text(module, node))
    if m.is_over_budget:
        if (
            node in program.relevant
            and m.steps < m.step_limit + SPARE_STEPS
            and m.logic.effort < m.effort_limit + SPARE_EFFORT
        ):
            return True
        return size < _SMALL_FUNCTION and program.may_order(module, node) and m.steps < m.step_limit + 200
    if isinstance(node, ir.Lambda) or function.enclosing is not None or node in program.relevant:
        return True
    if module is program.module and (size < _SMALL_FUNCTION or program.is_small):
        return True
    if program.may_order(module, node):
        return True
    if m.muted:
        return False
    carried = [symbol for symbol in symbols_in(m, call.everything()) if symbol.role is not Role.OBJECT or symbol.cells]
    if any(symbol.lane or symbol.marks is not None for symbol in carried):
        return True
    if function.name == "__init__" and size < 6 * _SMALL_FUNCTION and (carried or m.thorough):
        return True
    if m.thorough:
        return depth < MAX_THOROUGH_DEPTH
    if carried and m.block is not None and m.block.site.frame is m.frame and m.frame.module is program.module:
        return True
    is_hot = bool(m.unjoined) or m.block is not None
    return (
        is_hot
        and bool(carried)
        and (module is program.module or (depth < MAX_HOT_DEPTH and size < 4 * _SMALL_FUNCTION))
    )


def _is_in_view(value: Value) -> bool:
    """Recursion over a value that is out of view would never reach its end."""
    return isinstance(value, (Sequence, Mapping)) or (
        isinstance(value, Symbol) and value.exists and not value.lane and value.path != ("self",)
    )


def _call_function(m: Machine, function: Function, call: Call) -> Value:
    dotted = f"{function.module.name}.{function.qualified_name}"
    if m.frame is not m.root and (
        lookup.is_listed(dotted) or function.name in streams.DEVICE_MODULE_GETTERS or m.program.wrapper(dotted)
    ):
        given = Call(call.site, call.args[function.owner is not None :], call.kwargs, call.spread)
        return library.call_function(m, dotted, given)
    if not is_worth_following(m, function, call) or not _parses(m, function):
        return unresolved.skip(m, function, call)
    decorators = decorator_names(m, function)
    if decorators & foreign.KERNEL_DECORATORS or GRID in call.kwargs:
        return library.launch_kernel(m, function, decorators, call)
    wrapper = decorated(m, function, call.site)
    if wrapper is not function:
        return invoke(m, wrapper, call)
    function.was_called = True
    variables = bind(m, function, call)
    code = function.code
    if code.is_generator or code.is_async:
        return Suspended(function, variables, call.site, bool(decorators & python.CONTEXT_MANAGER_DECORATORS))
    if not decorators & python.CACHE_DECORATORS:
        return run(m, new_frame(m, function, variables, call.site))
    key = tuple(value.value for value in call.everything() if isinstance(value, Const))
    if key not in function.cached:
        with scopes.settled(m, Frame(function.module, None, None, TRUE)):
            function.cached[key] = run(m, new_frame(m, function, variables, call.site))
    return m.narrow(function.cached[key])


def _parses(m: Machine, function: Function) -> bool:
    try:
        return function.code is not None
    except SourceError:
        if function.module is m.program.module:
            raise
        return False


def bind(m: Machine, function: Function, call: Call) -> Cells:
    variables: Cells = {}
    args = list(call.args)
    kwargs = dict(call.kwargs)
    spread = call.spread[0] if call.spread else None
    for parameter in function.code.parameters:
        name = parameter.name
        value: Value | None
        if parameter.kind == "star":
            value, args = Sequence("tuple", tuple((TRUE, arg) for arg in args), spread, m.live), []
        elif parameter.kind == "double-star":
            rest = call.spread[-1] if call.spread else None
            value = Mapping(dict(kwargs), {key: Const(key) for key in kwargs}, rest, m.live)  # type: ignore[arg-type]
        elif args and parameter.kind == "positional":
            value = args.pop(0)
        else:
            value = kwargs.pop(name, None)
            if value is None and spread is not None:
                value = attributes.part_of(m, spread, (attributes.ITEM, name))
            value = value or default_of(m, function, parameter) or m.unknown()
        if parameter.annotation is not None:
            classes.annotate(m, value, Spelling(function.module, parameter.annotation))
        variables[name] = value
    return variables


def default_of(m: Machine, function: Function, parameter: ir.Parameter) -> Value | None:
    if parameter.default is not None and parameter.name not in function.defaults:
        if isinstance(parameter.default, ir.Const):
            return expressions.evaluate(m, parameter.default)
        with scopes.settled(m, Frame(function.module, None, None, TRUE)):
            function.defaults[parameter.name] = expressions.evaluate(m, parameter.default)
    return function.defaults.get(parameter.name)


def new_frame(m: Machine, function: Function, variables: Cells, site: Site) -> Frame:
    caller = None if site.frame is m.root else site
    frame = Frame(function.module, function, caller, m.live, variables, enclosing=function.enclosing)
    frame.depth = m.frame.depth + 1
    frame.stream_on_entry = m.current_stream()
    return frame


def run(m: Machine, frame: Frame) -> Value:
    """Runs a function's body, and continues on the paths that return from it."""
    assert frame.function is not None
    outer, entered = m.frame, m.live
    m.frame = frame
    m.frames.append(frame)
    m.steps += 1
    effort, side_accesses = m.logic.effort, m.side_accesses
    statements.run_block(m, frame.function.code.body)
    is_clear = outer is m.root or (not m.is_over_budget and effort < CLEAR_EFFORT)
    if not m.muted and (
        m.program.is_small or (is_clear and m.side_accesses > side_accesses and not frame.has_idle_block)
    ):
        m.executed.add(frame.function.node)
    if m.live:
        frame.results.append((m.live, NONE))
    # Paths that raised go on too, unless none returns or the caller needs to know: that keeps guards small.
    is_exact = frame.on_yield is not None or m.worker is not None or frame.function.name == "__next__"
    m.live = (
        m.continuing(entered, m.logic.either(m.live, frame.returned))
        if is_exact
        else (m.live or frame.returned) and entered
    )
    m.frames.pop()
    m.frame = outer
    result = m.choose(frame.results[::-1])
    switches.check_returns(m, frame)
    if m.watches and m.live:
        outer.temporaries.append(result)
        lifetimes.release_unreachable(m, lifetimes.end_of(frame))
    if outer is m.root:
        m.root.returns, m.completed = frame.returns, m.logic.any_of(guard for guard, _ in frame.results)
        m.root.results = frame.results
    return result


def symbols_in(m: Machine, values: list[Value]) -> Iterator[Symbol]:
    """The symbols among some values and in their containers, less those known to be scalars."""
    for _, symbol in contents.leaves(m, values):
        if not is_scalar(symbol):
            yield symbol


def keep_arguments(m: Machine, instance: Symbol, call: Call) -> None:
    """A constructor that is not followed probably stores what it is given, under the same names."""
    instance.cells.update(call.kwargs)
    instance.cells["arguments",] = Sequence("tuple", tuple((TRUE, value) for value in call.args))
    unresolved.doubt_streams_in(m, call)
    if instance.role is Role.OBJECT:
        for symbol in symbols_in(m, call.args):
            let_escape(m, symbol)


def let_escape(m: Machine, value: Value) -> None:
    """Something out of view may keep the value alive."""
    for symbol in symbols_in(m, [value]):
        m.storage_of(symbol).is_persistent = True
