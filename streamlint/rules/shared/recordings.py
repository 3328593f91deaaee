"""Builds the fix for memory that is reused too early: `record_stream`, at the hand-off, on every tensor that passes."""

from __future__ import annotations

from collections.abc import Iterator

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Reuse
from streamlint.analysis.domain.trace import Access, Birth, Edge, Place, Protect, Release, Storage, StreamKind
from streamlint.analysis.domain.values import NONE, Choice, Mapping, Sequence, Symbol, Value
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Fix
from streamlint.rules.shared import (
    availability,
    branches,
    edits,
    naming,
    operands,
    placing,
    reuse_advice,
    scope,
    spelling,
    syntax,
)
from streamlint.rules.shared.naming import Expression
from streamlint.rules.shared.placing import Insertion
from streamlint.rules.shared.wording import Words, listed
from streamlint.source import ir
from streamlint.source.walking import blocks, last_name, walk

Plan = list[Insertion]
"""Lines that make one fix together."""


def missing_recording(findings: Findings, reuse: Reuse, words: Words) -> Fix:
    use = reuse.use
    user = words.definite(use.stream)
    for plan in _lent_to_side(reuse) if use.stream.is_side else _taken_from_side(reuse):
        changes = [(edits.insert_after if each.after else edits.insert_before)(each.site, each.lines) for each in plan]
        paste = "\n".join(dict.fromkeys(each.lines for each in plan))
        places = listed(list(dict.fromkeys(placing.where(findings, each) for each in plan)))
        message = (
            f"tell the allocator that {user} uses {'it' if paste.count('record_stream') == 1 else 'them'}, {places}"
        )
        if any(each.site.module is not findings.module for each in plan):
            break
        if change := edits.together(*changes):
            return Fix(message, paste, change)
    if use.stream.is_side:
        return Fix(reuse_advice.for_lent(findings, reuse, words, _borrowings(reuse)))
    return Fix(reuse_advice.for_taken(findings, reuse, words))


def _protected(reuse: Reuse) -> set[Storage]:
    events = reuse.entry.trace.events
    return {event.storage for event in events if isinstance(event, Protect) and event.stream is reuse.use.stream}


def _line(reuse: Reuse, site: Site, template: str, *tensors: Expression) -> str | None:
    """`template` has `{}` for the stream that uses the memory."""
    if operands.is_called(reuse.use):
        return None
    user, block = reuse.use.stream, reuse.block
    side_stream = user if user.is_side else reuse.owner
    # Where the side stream is None, the tensor may be on the host, which has no `record_stream`.
    side = spelling.stream(reuse, site, side_stream, block)
    if user.is_side and block is not None and syntax.in_frame(block.site, site) is None:
        # A helper does not know which stream it was called under.
        side = None
    stream = side if user.is_side and side else spelling.current_stream(site, user, block, side)
    if stream is None or (stream is not side and not placing.runs_on_current(reuse.use)):
        return None
    launch = availability.launch_of(block, reuse.use.site)
    line = edits.guarded(site, template.replace("{}", stream.text), *tensors)
    return availability.guarded(site, line, launch, side_stream, side)


def _borrowings(reuse: Reuse) -> list[Access]:
    """The first use in the stream block of each of the caller's tensors that is released unprotected."""
    use, events, protected = reuse.use, reuse.entry.trace.events, _protected(reuse)
    released = {event.storage for event in events if isinstance(event, Release) and event.index > use.index}
    uses = {use.storage: use}
    for event in events:
        if isinstance(event, Access) and event.block is use.block and event.site.frame is use.site.frame:
            storage = event.storage
            is_lent = {stream for _, stream in storage.origin.streams} == {reuse.owner} and storage in released
            if not is_lent or storage in protected or event.stream is not use.stream:
                continue
            may_be_tensor = storage.place is not Place.HOST and (storage.is_tensor or storage.is_presumed_tensor)
            if may_be_tensor or _is_surely_on_device(event):
                uses.setdefault(storage, event)
    return list(uses.values())


def _lent_to_side(reuse: Reuse) -> Iterator[Plan]:
    """The caller's tensors that one stream block uses, each recorded before its first use there."""
    uses = _borrowings(reuse)
    # Recording only some would hide the rest.
    if not all(map(_is_surely_on_device, uses[1:])):
        return
    found = [next(_before_use(reuse, each), None) for each in uses]
    if all(found):
        plan = {(each.site.statement, each.lines): each for each in found if each}
        yield sorted(plan.values(), key=lambda each: each.site.node.start)


def _is_surely_on_device(use: Access) -> bool:
    """Arithmetic beside a tensor makes a number look like one, and a number has no `record_stream`."""
    found, written = syntax.method_call(use.site.node), operands.spelled(use)
    is_receiver = found is not None and written is not None and found[1].value is written.node
    made = use.storage.origin.site
    is_computed = use.storage.origin.birth is Birth.COMPUTED and made is not None and isinstance(made.node, ir.Call)
    is_tensor = (use.storage.is_tensor or is_computed) and not use.storage.may_be_host and (is_receiver or is_computed)
    return use.storage.place is Place.DEVICE or (use.storage.place is Place.UNKNOWN and is_tensor)


def _before_use(reuse: Reuse, use: Access) -> Iterator[Insertion]:
    """In the function that enters the stream, if the tensor has a name there."""
    own = operands.operand(use)
    for site in reversed(placing.before_access(use, use.block.site if use.block else reuse.place)):
        tests = branches.only_at(use.site, site)
        about_it = [each for each in tests if own and scope.root_of(own.text) in scope.names_in(each.test.node)]
        # Any other test of it on the way may be one of type or of device.
        if any(each.fact != (f"{own.text} is not None", True) for each in about_it if own):
            continue
        written = operands.operand(use, site)
        if written is not None and written.frame is site.frame and _is_repeatable(written, is_guarded=bool(tests)):
            text, template = written.text, _template(use, written)
            value = operands.value_of(site.frame, written.node)
            is_optional = isinstance(value, Choice) and NONE in naming.options_of(value)
        elif found := naming.spell(reuse, site, lambda each: each.storage is use.storage and each.contents is None):
            text, template, is_optional = found.text, f"{found.text}.record_stream({{}})", found.may_be_none
        else:
            continue
        tensor = Expression(text, scope.may_be_none(site, text, is_known_to=is_optional or bool(about_it)))
        if template and (lines := _line(reuse, site, template, tensor)):
            yield Insertion(site, lines)


def _is_repeatable(written: Site, *, is_guarded: bool) -> bool:
    is_plain = isinstance(written.node, ir.Name) and is_guarded and scope.is_bound(written, written.text)
    return is_plain or syntax.can_be_repeated(written)


def _template(use: Access, written: Site) -> str | None:
    """None unless the code shows whether the operand is one tensor or a list of them."""
    calls = (node for node in walk(written.statement or written.node) if isinstance(node, ir.Call))
    if any(operands.takes_a_list(call) and call.args[0] is written.node for call in calls):
        name = syntax.fresh_name(written, "tensor")
        return f"for {name} in {written.text}:\n{edits.indent_unit(written.module)}{name}.record_stream({{}})"
    value = operands.value_of(written.frame, written.node)
    is_container = value is not None and any(
        isinstance(option, (Sequence, Mapping))
        or (isinstance(option, Symbol) and option.storage is not None and option.storage is use.storage.container)
        for option in naming.options_of(value)
    )
    is_tensor = use.storage.is_tensor or use.storage.origin.birth in (Birth.COMPUTED, Birth.EMPTY)
    return f"{written.text}.record_stream({{}})" if is_tensor and not is_container else None


def _taken_from_side(reuse: Reuse) -> Iterator[Plan]:
    """What one stream block allocates, recorded where the caller's stream takes it over."""
    made = reuse.allocation.site
    if made is None:
        return
    yield from _beside_others(reuse)
    for join in _joins(reuse):
        following, found = _next_statement(join), syntax.method_call(join.statement)
        is_stream = found is not None and found[1].name in ("wait_stream", "wait_event")
        template = _all_at(reuse, following) if following else None
        if template and found and is_stream:
            # The author's own words for the stream hold here, under whatever tests the wait is under.
            yield [Insertion(wait, template.replace("{}", stream), after=True) for wait, stream in _alternatives(join)]
        elif template and (lines := _line(reuse, join, template)):
            yield [Insertion(join, lines, after=True)]
    handover = reuse.use.storage.handover
    uses = placing.before_access(reuse.use, made)
    at_home = [site for site in uses if syntax.in_frame(made, site) or syntax.instance_name(made, site)]
    for site in [handover, *at_home] if handover else at_home:
        template = None if placing.is_inside(site, reuse.block) else _all_at(reuse, site)
        if template and (lines := _line(reuse, site, template)):
            yield [Insertion(place, lines) for place in (syntax.same_statements(site) if site is handover else [site])]


def _companions(reuse: Reuse) -> list[Storage]:
    block = reuse.allocation.block
    return [each for each in reuse.entry.trace.allocations if block is not None and each.origin.block is block]


def _beside_others(reuse: Reuse) -> Iterator[Plan]:
    """The author records the tensors that come with this one, and has left it out."""
    use, companions = reuse.use, _companions(reuse)
    events = reuse.entry.trace.events
    for event in reversed([each for each in events if isinstance(each, Protect) and each.stream is use.stream]):
        found, levels = syntax.method_call(event.site.statement), syntax.nesting(event.site)
        if event.storage not in companions or not found or len(found[0].args) != 1 or len(levels) != 1:
            continue
        tensor = naming.spell(reuse, event.site, lambda symbol: symbol.storage is use.storage)
        if tensor is not None and _is_one_tensor(use.storage):
            line = f"{tensor.text}.record_stream({syntax.at(event.site, found[0].args[0]).text})"
            yield [Insertion(event.site, edits.guarded(event.site, line, tensor), after=True)]


def _joins(reuse: Reuse) -> Iterator[Site]:
    """The statements in which the using stream waits for the one that allocated, latest first."""
    events, sources = reuse.entry.trace.events, {reuse.owner}
    edges = [
        each for each in events if isinstance(each, Edge) and reuse.allocation.index < each.index < reuse.use.index
    ]
    sources.update(edge.target for edge in edges if edge.source is reuse.owner and edge.target.kind is StreamKind.MARK)
    for edge in reversed(edges):
        is_join = edge.is_written and edge.source in sources and edge.target is reuse.use.stream
        if is_join and edge.site.statement and not placing.is_inside(edge.site, reuse.block):
            yield edge.site


def _alternatives(join: Site) -> Iterator[tuple[Site, str]]:
    """The wait and its like in the other branches of its `if`, one for each backend, each with its stream."""
    levels, own = syntax.nesting(join), syntax.method_call(join.statement)
    holder = levels[-2][1] if len(levels) > 1 else None
    statements = [node for block in blocks(holder) for node in block] if isinstance(holder, ir.If) else [join.statement]
    for statement in statements:
        found = syntax.method_call(statement)
        if own and found and statement:
            mine, theirs = (
                syntax.at(join, call).text.removeprefix(syntax.at(join, method.value).text)
                for call, method in (own, found)
            )
            if statement is join.statement or (mine == theirs and statement not in syntax.siblings(join)):
                yield syntax.at(join, statement), syntax.at(join, found[1].value).text


def _next_statement(site: Site) -> Site | None:
    for block, holder in reversed(syntax.nesting(site)):
        if holder is not site.statement and not isinstance(holder, ir.If):
            break
        if later := block[block.index(holder) + 1 :]:
            return syntax.at(site, later[0])
    return None


def _all_at(reuse: Reuse, site: Site) -> str | None:
    """A template for all that passes, or None if some of it has no name at the site."""
    use, protected = reuse.use, _protected(reuse)
    used = {
        event.storage
        for event in reuse.entry.trace.events
        if isinstance(event, Access) and event.stream is use.stream and event.index > reuse.allocation.index
    }
    companions = [each for each in _companions(reuse) if each not in protected and each.place is not Place.HOST]
    lines: dict[str, Expression] = {}
    for storage in dict.fromkeys([use.storage, *companions]):
        made = reuse.allocation.site if storage is use.storage else storage.origin.site
        found = _recording_of(reuse, storage, made, site) if made else None
        is_needed = storage is use.storage or storage in used
        if found is None and is_needed:
            return None
        # A field that no code in view uses travels with the others all the same.
        if found is not None and (is_needed or not found[1].text.isidentifier()):
            lines.setdefault(*found)
    return "\n".join(edits.guarded(site, line, tensor) for line, tensor in lines.items())


def _recording_of(reuse: Reuse, storage: Storage, made: Site, site: Site) -> tuple[str, Expression] | None:
    """The template, and what it names. In a loop, any pass's tensor stands for this one."""

    def is_alike(value: Value) -> bool:
        if not isinstance(value, Symbol) or (held := value.storage) is None:
            return False
        origin = held.origin.site
        return held is storage or (origin is not None and _path(origin) == _path(made) and not held.container)

    def holds_alike(value: Value) -> bool:
        parts = list(value.cells.values()) if isinstance(value, Mapping) else []
        if isinstance(value, Sequence) and value.kind == "list":
            parts = [part for _, part in value.entries]
        return any(is_alike(option) for part in parts for option in naming.options_of(part))

    mapping = _mapping_call(made)
    collection = _comprehension(made)
    if mapping is None and collection is None:
        tensor = _written(reuse, storage, site) or next(
            (each for each, _ in naming.spellings(reuse, site, is_alike)), None
        )
        is_plain = tensor is not None and _is_one_tensor(storage) and not _may_be_nested(made)
        return (f"{tensor.text}.record_stream({{}})", tensor) if tensor and is_plain else None
    wanted = (lambda value: is_alike(value) or holds_alike(value)) if mapping else holds_alike
    holder = next((each for each, _ in naming.spellings(reuse, site, wanted) if "[" not in each.text), None)
    if holder is None:
        return None
    if mapping is not None:
        return _mapped(made, mapping, site, holder)
    assert collection is not None
    name, values = syntax.fresh_name(site, "tensor"), ".values()" * (collection.kind == "dict")
    line = f"for {name} in {holder.text}{values}:\n{edits.indent_unit(site.module)}{name}.record_stream({{}})"
    return (line, holder) if collection.element is made.node and collection.kind in ("list", "dict") else None


def _path(site: Site) -> list[tuple[str, int, int]]:
    """The allocation and the call around it, which tells two uses of one helper apart."""
    is_helper = placing.is_shared(site) and syntax.instance_name(site) is None
    return [each.position for each in list(site.outward())[: 2 if is_helper else 1]]


def _written(reuse: Reuse, storage: Storage, site: Site) -> Expression | None:
    """The author's own words for the tensor in the site's statement."""
    use = reuse.use
    is_yielded = site is storage.handover and storage.container is None
    written = site if is_yielded else operands.spelled(use) if site is use.site and storage is use.storage else None
    if written is None or not syntax.can_be_repeated(written) or _template(use, written) is None:
        return None
    is_single = _template(use, written) == f"{written.text}.record_stream({{}})"
    return Expression(written.text, scope.may_be_none(site, written.text)) if is_single else None


def _is_one_tensor(storage: Storage) -> bool:
    return storage.container is None and (storage.is_tensor or storage.origin.birth is not Birth.RETURNED)


def _may_be_nested(made: Site) -> bool:
    """A helper that tests the type of what it moves takes lists and dicts too."""
    return any("isinstance(" in each.text or "is_tensor(" in each.text for each in branches.conditions(made))


def _comprehension(made: Site) -> ir.Comprehension | None:
    nodes = walk(made.statement) if made.statement else ()
    return next((n for n in nodes if isinstance(n, ir.Comprehension) and syntax.contains(n.element, made.node)), None)


def _mapping_call(made: Site) -> Site | None:
    """The call that applies the allocating lambda to every tensor of a batch."""
    function = made.frame.function
    return made.frame.caller if function is not None and isinstance(function.node, ir.Lambda) else None


def _mapped(made: Site, mapping: Site, site: Site, holder: Expression) -> tuple[str, Expression] | None:
    """The author's own call over the batch, with `record_stream` in place of the upload."""
    call, function = mapping.node, made.frame.function
    if not isinstance(call, ir.Call) or function is None or call.args[-2:-1] != [function.node] or call.keywords:
        return None
    before = [syntax.at(mapping, node) for node in (call.func, *call.args[:-2])]
    is_whole_body = isinstance(body := function.code.body[0], ir.Return) and body.value is made.node
    if not (
        last_name(call).startswith("tree_map") and is_whole_body and all(scope.means_the_same(e, site) for e in before)
    ):
        return None
    name = function.code.parameters[0].name
    name = syntax.fresh_name(site, "tensor") if name in scope.local_names(site) else name
    arguments = [*(each.text for each in before[1:]), f"lambda {name}: {name}.record_stream({{}})", holder.text]
    return f"{before[0].text}({', '.join(arguments)})", holder
