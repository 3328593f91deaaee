"""Questions about the shape of the code around a place."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import count

from streamlint.analysis.domain.frames import Site
from streamlint.source import ir
from streamlint.source.walking import blocks, children, walk

Level = tuple[list[ir.Stmt], ir.Stmt]
"""A block, and one statement of it."""

_SIMPLE_STATEMENTS = (ir.ExprStmt, ir.Assign, ir.AugAssign)


def contains(outer: ir.Node, inner: ir.Node) -> bool:
    return outer.start <= inner.start and inner.end <= outer.end


def at(site: Site, node: ir.Node) -> Site:
    """Another node of the same run of the same function."""
    return Site(site.frame, node, node if isinstance(node, ir.Stmt) else site.statement)


def in_frame(site: Site, place: Site) -> Site | None:
    """The site, or the call that leads to it, in the same run of the same function as `place`."""
    return next((outer for outer in site.outward() if outer.frame is place.frame), None)


def body_of(site: Site) -> list[ir.Stmt]:
    return site.frame.function.code.body if site.frame.function else site.module.body.statements()


def parameter(site: Site, name: str) -> Site | None:
    """Where the signature of the site's function names a parameter."""
    node = site.frame.function.node if site.frame.function else None
    if not isinstance(node, ir.FunctionDef):
        return None
    found = re.compile(rf"[(,*\s]({re.escape(name)})\s*[:=,)]").search(site.module.mask, node.name_start, node.end)
    return Site(site.frame, ir.Node(*found.span(1)), None) if found else None


def constructor(site: Site) -> ir.FunctionDef | None:
    """The `__init__` that the class of the site's method defines itself."""
    owner = site.frame.function.owner if site.frame.function else None
    members = owner.node.body.definitions() if owner and owner.module is site.module else []
    return next((each for each in members if isinstance(each, ir.FunctionDef) and each.name == "__init__"), None)


def calls_nearby(site: Site, word: str) -> Iterator[ir.Call]:
    """The calls in code that mentions a word: in the function around the site's own, its class, or else its file."""
    function, module = site.frame.function, site.module
    if site.frame.enclosing is not None and site.frame.enclosing.function is not None:
        parts: list[ir.Stmt] = list(site.frame.enclosing.function.code.body)
    elif function is not None and function.owner is not None and function.owner.module is module:
        parts = list(function.owner.node.body.definitions())
    else:
        parts = [*module.body.definitions(), *(module.body.statements() if word in module.body.loose_code() else ())]
    for part in dict.fromkeys(parts):
        if word in module.code(part):
            statements = part.code().body if isinstance(part, ir.FunctionDef) else [part]
            yield from (node for statement in statements for node in walk(statement) if isinstance(node, ir.Call))


def leaves_block(block: list[ir.Stmt]) -> bool:
    last = block[-1] if block else None
    return isinstance(last, (ir.Return, ir.Raise)) or (isinstance(last, ir.Jump) and last.kind != "pass")


def can_be_repeated(site: Site) -> bool:
    """Whether the expression means the same on a line of its own before its statement."""
    return site.statement is not None and is_reference(site.node) and is_always_evaluated(site.statement, site.node)


def first_line(site: Site) -> int:
    return at(site, site.statement or site.node).span.line


def last_line(site: Site) -> int:
    return at(site, site.statement or site.node).span.end_line


def is_simple(statement: ir.Stmt | None) -> bool:
    """Whether the next line runs straight after it."""
    return isinstance(statement, _SIMPLE_STATEMENTS)


def can_jump_out(statement: ir.Stmt) -> bool:
    jumps = (node for node in walk(statement) if isinstance(node, (ir.Return, ir.Jump)))
    return any(isinstance(node, ir.Return) or node.kind != "pass" for node in jumps)


def method_call(node: ir.Node | None) -> tuple[ir.Call, ir.Attr] | None:
    """`a.b(...)`, as an expression or as a whole statement."""
    call = node.value if isinstance(node, ir.ExprStmt) else node
    return (call, call.func) if isinstance(call, ir.Call) and isinstance(call.func, ir.Attr) else None


def arguments(call: ir.Call) -> list[ir.Expr]:
    return [*call.args, *(value for _, value in call.keywords)]


def is_reference(node: ir.Node) -> bool:
    """A name, attribute or item that can be evaluated a second time."""
    has_effects = any(isinstance(part, (ir.Call, ir.Walrus, ir.Await, ir.Yield)) for part in walk(node))
    return isinstance(node, (ir.Name, ir.Attr, ir.Index)) and not has_effects


def is_always_evaluated(statement: ir.Stmt, node: ir.Node) -> bool:
    """Whether the statement evaluates the node in its own scope, under no condition."""
    current: ir.Node | None = statement
    while current is not None and current is not node:
        if isinstance(current, (ir.Lambda, ir.Try, ir.Match)):
            return False
        parts = list(children(current))
        if isinstance(current, ir.Comprehension):
            parts = [current.clauses[0].iterable]
        elif isinstance(current, (ir.If, ir.IfExp, ir.BoolOp)):
            parts = parts[:1]
        current = next((part for part in parts if isinstance(part, ir.Expr) and contains(part, node)), None)
    return current is node


def nesting(site: Site) -> list[Level]:
    """From the body of the site's function down to its statement. Empty if that is not in the source."""
    target = site.statement
    if target is None:
        return []
    levels: list[Level] = []
    bodies = [body_of(site)]
    while level := next(((block, node) for block in bodies for node in block if contains(node, target)), None):
        levels.append(level)
        if level[1] is target:
            return levels
        bodies = blocks(level[1])
    return []


def siblings(site: Site) -> list[ir.Stmt]:
    """The block that the site's statement is in."""
    levels = nesting(site)
    return levels[-1][0] if levels else []


def following(site: Site) -> list[ir.Stmt]:
    block = siblings(site)
    return block[block.index(site.statement) + 1 :] if site.statement in block else []


def same_statements(site: Site) -> list[Site]:
    """The site and the likes of its statement. A prefetcher hands over its last batch after the loop, as in it."""
    text = at(site, site.statement or site.node).text
    nodes = (node for statement in body_of(site) for node in walk(statement) if isinstance(node, ir.ExprStmt))
    places = (at(site, node) for node in nodes if node is not site.statement)
    return sorted([site, *(place for place in places if place.text == text)], key=lambda place: place.node.start)


def loops_around(site: Site) -> list[ir.Stmt]:
    """Outermost first."""
    return [node for _, node in nesting(site)[:-1] if isinstance(node, (ir.For, ir.While))]


def side_by_side(earlier: Site, later: Site) -> tuple[Site, Site] | None:
    """The two statements of one block that hold the two places, if the first comes first."""
    if earlier.frame is later.frame:
        for (block, first), (other_block, second) in zip(nesting(earlier), nesting(later), strict=False):
            if first is not second:
                is_ordered = block is other_block and first.start < second.start
                return (at(earlier, first), at(later, second)) if is_ordered else None
    return None


def always_precedes(earlier: Site, later: Site) -> bool:
    """Whether the first statement has run whenever the second does, exceptions aside."""
    if earlier.frame is not later.frame or earlier.node.start >= later.node.start:
        return False
    levels, shared = nesting(earlier), {id(block) for block, _ in nesting(later)}
    for depth in reversed(range(len(levels))):
        block = levels[depth][0]
        if id(block) in shared:
            return True
        holder = levels[depth - 1][1]
        if not isinstance(holder, (ir.With, ir.Try)) or block is not holder.body:
            break
    return False


def instance_name(*sites: Site) -> str | None:
    """`self`, if all the places lie in methods that run on one object."""
    found = set()
    for site in sites:
        function = site.frame.function
        if function is None or function.owner is None or not function.code.parameters:
            return None
        name = function.code.parameters[0].name
        found.add((name, site.frame.variables.get(name)))
    name, instance = found.pop()
    return name if not found and instance is not None else None


def fresh_name(site: Site, stem: str) -> str:
    """A name that the file does not use for a variable, an attribute or anything else but prose."""
    code = re.sub(r'(?s)""".*?"""|#[^\n]*', "", site.module.source.text)
    names = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
    return next(name for name in names if not re.search(rf"\b{name}\b", code))


def has_slots(site: Site) -> bool:
    """Whether the class of the site's method may refuse a new attribute."""
    owner = site.frame.function.owner if site.frame.function else None
    return owner is not None and any(word in at(site, owner.node).text for word in ("__slots__", "slots=True"))
