"""The effect of calls that make, bind and use library handles."""

from __future__ import annotations

from dataclasses import replace

from streamlint.native import forks, tables
from streamlint.native.findings import Slot, UnboundHandleUse
from streamlint.native.run import Run
from streamlint.native.state import Binding
from streamlint.native.text import Place, Token
from streamlint.native.values import Argument, Call, Handle, HandleOrigin, Pointer, Stream, Value, is_default


def call_library(run: Run, call: Call, name: str) -> bool:
    """False if `name` belongs to none of the libraries."""
    found = tables.role_of(name)
    if found is None or not call.arguments:
        return False
    (library, role), first = found, call.arguments[0]
    if len(call.arguments) > 1:
        forks.call_library(run, call, role)
    if role == "create":
        origin = HandleOrigin(library, call.place, run.frame.call)
        known = run.state.bindings.get(origin)
        # A cached handle that this call has already bound is not made again by the next look-up.
        if not (known and known.kind == "bound" and origin in run.merger.kept_handles):
            run.state.bindings[origin] = Binding("fresh")
        if target := first.value.target if isinstance(first.value, Pointer) else first.variable:
            is_element = "[" in first.place.text or not isinstance(first.value, Pointer)
            run.write(target, Handle(frozenset({origin})), weakly=is_element)
    elif role == "bind" and len(call.arguments) > 1:
        if isinstance(first.value, Handle):
            for origin in first.value.origins:
                bind(run, origin, call.place, call.arguments[1].value)
        else:
            doubt_all(run, call.place, library)
    elif role == "query":
        for argument in call.arguments[1:]:
            if isinstance(argument.value, Pointer):
                run.write(argument.value.target, None)
    elif role == "work":
        run.note_work()
        if any(isinstance(argument.value, Stream) for argument in call.arguments):
            escape(run, call)
        elif isinstance(first.value, Handle) and (origins := _of_library(first.value, library)):
            _use(run, call, first, Handle(origins))
    return True


def _of_library(handle: Handle, library: tables.Library) -> frozenset[HandleOrigin]:
    """An object may hold the handles of several libraries. On ROCm, one handle serves both BLAS spellings."""
    return frozenset(each for each in handle.origins if each.library.title[-4:] == library.title[-4:])


def torch_handle(run: Run, call: Call, library: tables.Library) -> Handle:
    origin = HandleOrigin(library, call.place, None, by_torch=True)
    for known in {origin, *run.merger.kept_handles, *run.state.bindings}:
        if known.by_torch and known.library == library:
            run.state.bindings[known] = Binding("bound", call.place, run.state.current, at_creation=known == origin)
    run.binds.append((origin, call.place, run.state.current, False))
    return Handle(frozenset({origin}))


def bind(run: Run, origin: HandleOrigin, place: Place, stream: Value) -> None:
    is_new = run.state.bindings.get(origin) == Binding("fresh")
    run.binds.append((origin, place, stream, is_new))
    run.state.bindings[origin] = Binding("default" if is_default(stream) else "bound", place, at_creation=is_new)


def escape(run: Run, call: Call) -> None:
    """Code out of view may bind the handles that it is given."""
    for argument in (*call.arguments, *filter(None, [call.receiver])):
        value = run.read(argument.value.target) if isinstance(argument.value, Pointer) else argument.value
        for origin in value.origins if isinstance(value, Handle) else ():
            run.used_handles.add(origin)
            run.state.bindings[origin] = Binding("bound", call.place)


def doubt_all(run: Run, place: Place, library: tables.Library | None = None) -> None:
    """Something was bound, and it may have been any handle."""
    for origin in {*run.merger.kept_handles, *run.state.bindings}:
        if library in (None, origin.library):
            bind(run, origin, place, None)


def _use(run: Run, call: Call, argument: Argument, handle: Handle) -> None:
    state = run.state
    run.used_handles |= handle.origins
    faults = [_fault(run, call, argument, origin) for origin in sorted(handle.origins, key=_order)]
    if None in faults or state.knows_default or state.current.is_default:
        state.drained = False
        return
    use = next(fault for fault in sorted(filter(None, faults), key=lambda fault: fault.bind is None))
    frame, statement = run.frame, call.statement
    main = run.outline.reading.file
    if use.place.file is not main:
        # The header cannot know which handle this file gives it.
        depth = max(
            (depth for depth, frame in enumerate(run.frames) if frame.call and frame.call.file is main), default=0
        )
        macro, helper = call.place.first.use, run.frames[depth]
        if macro and macro.file is main:
            use = replace(use, place=Place(macro, macro), launch=call.place)
        elif helper.call and helper.handle:
            use = replace(use, name=helper.call.text, place=helper.call, launch=call.place, handle=helper.handle)
            frame = run.frames[depth - 1]
            statement = frame.statement
        else:
            return
    elif (macro := call.place.first.use) and argument.place.first.use is None:
        use = replace(use, place=Place(macro, macro), launch=call.place)
    use = replace(use, slot=_bind_slot(run, use, statement, frame is run.frame))
    run.sight(use, frame.function, handle.origins)


def _order(origin: HandleOrigin) -> tuple[tuple[str, int], ...]:
    return origin.made.identity, (origin.caller or origin.made).identity


def _fault(run: Run, call: Call, argument: Argument, origin: HandleOrigin) -> UnboundHandleUse | None:
    use = UnboundHandleUse(call.name, call.place, origin.library, argument.place, origin.made, "never")
    binding = run.state.bindings.get(origin)
    if binding and binding.kind == "bound":
        switch = run.state.current.origin
        is_outdated = isinstance(binding.stream, Stream) and binding.stream != run.state.current and switch
        return replace(use, cause="before-switch", bind=switch) if is_outdated else None
    if binding and binding.kind == "default":
        return replace(use, cause="default", bind=binding.place)
    if origin.by_torch:
        return replace(use, cause="cached")
    if binding and binding.kind == "some-paths":
        return replace(use, cause="at-creation" if binding.at_creation else "some-paths", bind=binding.place)
    return use


def _bind_slot(run: Run, use: UnboundHandleUse, token: Token | None, in_top_frame: bool) -> Slot | None:
    """A new line in front of the statement that starts with `token`."""
    handle = use.handle
    if token is None or not handle.is_whole or handle.first.use or handle.first.start < token.start:
        return None
    text = token.file.text
    if text[max(0, token.start - 200) : token.start].rstrip().endswith(("(", ",")):
        return None  # It is a macro's argument.
    lead = text[text.rfind("\n", 0, token.start) + 1 : token.start]
    separator = " " if lead.strip() else f"\n{lead}"
    slot = run.slot_at(token, token.start, f"{use.bind_name}({handle.text}, ", f");{separator}")
    return slot if in_top_frame else slot._replace(stream="")
