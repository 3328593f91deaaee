"""Shows where a tensor's memory goes back to the allocator."""

from __future__ import annotations

import re

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Reuse
from streamlint.diagnostics import Label
from streamlint.rules.shared import operands, scope, syntax, wording
from streamlint.source import ir

_EMPTIED = re.compile(r"\.resize_\(|\.data\b *(=[^=]|$)")


def label(reuse: Reuse) -> Label:
    """The analysis notices a release at some statement after it, or at the last one of a function that returns."""
    site = reuse.release.site
    if reuse.release.by_caller:
        return at_exit(site, "the caller may drop it after this", "once this returns, the caller may drop it")
    if _is_yield(site):
        return wording.label(site, "the consumer may drop it after this")
    if syntax.is_simple(site.statement) and _EMPTIED.search(site.text):
        return wording.label(site, "its memory is freed here")
    if _is_local_at_exit(reuse):
        return wording.label(_name_of_function(site), "its last reference goes when this function returns")
    dropped = site if _can_drop(site) else _rebinding(reuse)
    if dropped is not None:
        return wording.label(dropped, "its last reference goes here")
    return wording.label(site, "nothing refers to it any more by this point")


def at_exit(site: Site, at_statement: str, at_function: str) -> Label:
    """A function that ends with no `return` is shown by its name, since its last statement has no part in it."""
    if isinstance(site.statement, ir.Return) or _is_yield(site) or not _is_last(site):
        return wording.label(site, at_statement)
    return wording.label(_name_of_function(site), at_function)


def _is_yield(site: Site) -> bool:
    is_whole = isinstance(site.statement, ir.ExprStmt) and isinstance(site.statement.value, ir.Yield)
    return is_whole or isinstance(site.node, ir.Yield)


def _is_last(site: Site) -> bool:
    return site.frame.function is not None and site.node is syntax.body_of(site)[-1]


def _name_of_function(site: Site) -> Site:
    node = site.frame.function.node if site.frame.function else None
    if not isinstance(node, ir.FunctionDef):
        return site
    return syntax.at(site, ir.Node(node.name_start, node.name_start + len(node.name)))


def _is_local_at_exit(reuse: Reuse) -> bool:
    site = reuse.release.site
    return _is_last(site) and any(operands.holds(value, reuse.use.storage) for value in site.frame.variables.values())


def _can_drop(site: Site) -> bool:
    """Anything can, but the first assignment to a variable."""
    statement = site.statement
    if not isinstance(statement, ir.Assign) or syntax.loops_around(site):
        return True
    targets = list(scope.targets(statement))
    return not all(isinstance(each, ir.Name) and not scope.is_bound(site, each.id) for each in targets)


def _rebinding(reuse: Reuse) -> Site | None:
    """The next statement after the use that gives the tensor's name something else."""
    tensor = operands.operand(reuse.use)
    if tensor is None:
        return None
    return next((each for each in scope.bindings(tensor, tensor.text) if each.node.start > tensor.node.end), None)
