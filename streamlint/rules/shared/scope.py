"""Whether a name or an attribute is sure to exist, and not to be None, at a place in the code."""

from __future__ import annotations

import re
from collections.abc import Iterator

from streamlint.analysis.domain.frames import Site
from streamlint.models import python
from streamlint.rules.shared import branches, syntax
from streamlint.source import ir
from streamlint.source.walking import walk


def names_in(node: ir.Node) -> set[str]:
    return {part.id for part in walk(node) if isinstance(part, ir.Name)}


def root_of(text: str) -> str:
    return re.split(r"\W", text, maxsplit=1)[0]


def local_names(site: Site) -> set[str]:
    """Of the site's function, and of those around it."""
    names: set[str] = set()
    frame = site.frame
    while frame.function is not None:
        names |= frame.function.code.local_names
        if frame.enclosing is None:
            break
        frame = frame.enclosing
    return names


def targets(node: ir.Node) -> Iterator[ir.Expr]:
    """The names, attributes and items that the node itself sets or deletes."""
    pending: list[ir.Expr] = []
    if isinstance(node, ir.Delete) or (isinstance(node, ir.Assign) and node.value is not None):
        pending += node.targets
    elif isinstance(node, (ir.For, ir.Walrus, ir.AugAssign)):
        pending.append(node.target)
    elif isinstance(node, ir.With):
        pending += (target for _, target in node.items if target is not None)
    while pending:
        target = pending.pop()
        if isinstance(target, ir.Display):
            pending += target.items
        elif isinstance(target, ir.Starred):
            pending.append(target.value)
        else:
            yield target


def _sets(site: Site, node: ir.Node, text: str) -> bool:
    if isinstance(node, ir.Import):
        return any(imported.local == text for imported in node.names)
    if isinstance(node, (ir.FunctionDef, ir.ClassDef)):
        return node.name == text
    return any(syntax.at(site, target).text == text for target in targets(node))


def bindings(site: Site, text: str) -> list[Site]:
    """Where the site's function sets or deletes a name or an attribute."""
    statements = (each for each in syntax.body_of(site) if text in site.module.code(each))
    return [syntax.at(site, node) for each in statements for node in walk(each) if _sets(site, node, text)]


def is_set_in(site: Site, node: ir.Node, text: str) -> bool:
    return any(syntax.contains(node, binding.node) for binding in bindings(site, text))


def is_set_later(site: Site, name: str) -> bool:
    """From the site's statement on. The analysis knows only the value that a variable ends with."""
    return site.statement is not None and any(
        syntax.contains(site.statement, binding.node) or syntax.side_by_side(site, binding)
        for binding in bindings(site, name)
        if not isinstance(binding.node, (ir.AugAssign, ir.Delete))
    )


def is_bound(site: Site, name: str) -> bool:
    """Whether the name has a value on every way to the site's statement."""
    function = site.frame.function
    if function is not None and name not in function.code.local_names:
        return name in local_names(site) or bool(site.module.body.binding(name))
    if any(isinstance(each.node, ir.Delete) and each.node.start < site.node.start for each in bindings(site, name)):
        return False
    if function is not None and any(parameter.name == name for parameter in function.code.parameters):
        return True
    return is_set_before(site, name) or _is_read_by_statement(site, name)


def is_set_before(site: Site, text: str) -> bool:
    known = branches.facts(site)

    def always_sets(block: list[ir.Stmt]) -> bool:
        return any(map(sets, block))

    def sets(node: ir.Stmt) -> bool:
        if isinstance(node, ir.If):
            first = node.branches[0][1]
            if always_sets(first) and branches.facts(syntax.at(site, first[0])) <= known:
                return True
            arms = [*(body for _, body in node.branches), node.orelse]
        elif isinstance(node, ir.Try):
            arms = [node.body + node.orelse, *(handler.body for handler in node.handlers)]
        elif isinstance(node, ir.With):
            return _sets(site, node, text) or always_sets(node.body)
        else:
            return not isinstance(node, (ir.For, ir.Delete)) and _sets(site, node, text)
        return all(always_sets(arm) or syntax.leaves_block(arm) for arm in arms)

    return any(
        always_sets([node for node in block[: block.index(holder)] if text in site.module.code(node)])
        or (holder is not site.statement and _sets(site, holder, text))
        for block, holder in syntax.nesting(site)
    )


def _is_read_by_statement(site: Site, text: str) -> bool:
    statement = site.statement
    return statement is not None and any(
        syntax.at(site, node).text == text and syntax.is_always_evaluated(statement, node)
        for node in walk(statement)
        if isinstance(node, (ir.Name, ir.Attr)) and node not in targets(statement)
    )


def has_attribute(site: Site, text: str) -> bool:
    """False for a `self.x` that only another method sets, which need not have run."""
    owner = site.frame.function.owner if site.frame.function else None
    found = re.match(rf"{syntax.instance_name(site)}\.(\w+)", text)
    if owner is None or found is None or owner.module is not site.module:
        return True
    assignment = re.compile(rf"{re.escape(found[0])}\b(?:, [\w., ]+)?(?:: [^=\n]+)? = ")
    setters = [each for each in owner.node.body.definitions() if assignment.search(site.module.code(each))]
    return (
        not setters
        or any(each.name in python.CONSTRUCTORS for each in setters)
        or bool(owner.node.body.binding(found[1]))
        or any(found[0] in site.module.code(node) for node in syntax.body_of(site))
    )


def may_be_none(site: Site, text: str, *, is_known_to: bool = False) -> bool:
    """Whether the author allows for None anywhere, and has not ruled it out on the way to the site."""
    function, source, name = site.frame.function, site.module.source.text, re.escape(text)
    is_local = function is not None and text in function.code.local_names
    code = source[function.node.start : function.node.end] if function and is_local else source
    signs = r" is (?:not )?None\b|(?::[^=\n]+)? ?= ?(?:None\b|.* else None\b)|: (?:\w+\.)?Optional\b|: [^=,\n]*\| None"
    is_allowed = is_known_to or re.search(rf"(?<![\w.]){name}(?:{signs})", code) is not None
    return is_allowed and not _is_ruled_out(site, text)


def _is_ruled_out(site: Site, text: str) -> bool:
    if branches.facts(site) & {(f"{text} is not None", True), (text, True)}:
        return True
    earlier = [node for block, holder in syntax.nesting(site) for node in block[: block.index(holder)]]
    for node in reversed([*earlier, site.statement] if site.statement else []):
        if text not in site.module.source.text[node.start : node.end]:
            continue
        if node is not site.statement and is_set_in(site, node, text):
            return _makes_it(site, node, text)
        uses = (part for part in walk(node) if isinstance(part, ir.Attr) and syntax.at(site, part.value).text == text)
        if any(syntax.is_always_evaluated(node, use) for use in uses):
            return True
    return False


def _makes_it(site: Site, node: ir.Stmt, text: str) -> bool:
    """`x = Stream()`, bare or under `if x is None`."""
    if isinstance(node, ir.If) and syntax.at(site, node.branches[0][0]).text == f"{text} is None" and not node.orelse:
        return any(_makes_it(site, inner, text) for inner in node.branches[0][1])
    found = syntax.method_call(node.value) if isinstance(node, ir.Assign) and _sets(site, node, text) else None
    return found is not None and found[1].name in ("Stream", "Event", "record_event", "to", "cuda")


def means_the_same(written: Site, site: Site) -> bool:
    """Whether an expression can be repeated before the statement at `site`."""
    if written.module is not site.module:
        return False
    names = names_in(written.node)
    if written.frame.function is site.frame.function:
        low, high = sorted((written.node.start, (site.statement or site.node).start))
        local = names & local_names(site) if site.frame.function else {n for n in names if bindings(site, n)}
        return all(
            is_bound(site, name) and not any(low <= each.node.start < high for each in bindings(site, name))
            for name in local
        )
    names.discard(syntax.instance_name(written, site) or "")
    return not any(names & local_names(place) for place in (written, site))
