"""Writes streams as the author would at some place in the code."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Hazard
from streamlint.analysis.domain.trace import Stream, StreamBlock, StreamKind
from streamlint.analysis.domain.values import Symbol
from streamlint.rules.shared import naming, syntax
from streamlint.rules.shared.naming import Expression
from streamlint.source import ir
from streamlint.source.walking import walk

DEFAULT_MODULE = "torch.cuda"
CURRENT_STREAM = f"{DEFAULT_MODULE}.current_stream()"


def spell(hazard: Hazard, site: Site, is_wanted: Callable[[Symbol], bool]) -> Expression | None:
    return naming.spell(site, is_wanted, hazard.entry.module_frames.get(site.module.location))


def stream(hazard: Hazard, site: Site, stream: Stream | None, block: StreamBlock | None = None) -> Expression | None:
    found = _stream(hazard, site, stream, block) if stream else None
    if found is None:
        return None
    is_tested = re.search(rf"(?<![\w.]){re.escape(found.text)}(?: is (?:not )?None| = None)\b", site.module.source.text)
    return Expression(found.text, (found.may_be_none or bool(is_tested)) and not _is_checked(site, found.text))


def _is_checked(site: Site, text: str) -> bool:
    """Whether the author's own test has ruled out None on the way to the site."""

    def says(test: ir.Expr, op: str, wanted: str) -> bool:
        parts = test.values if isinstance(test, ir.BoolOp) and test.op == op else [test]
        return any(syntax.at(site, part).text == wanted for part in parts)

    for block, holder in syntax.nesting(site):
        for node in block[: block.index(holder)]:
            if isinstance(node, ir.If) and says(node.branches[0][0], "or", f"{text} is None"):
                last = node.branches[0][1][-1]
                if isinstance(last, (ir.Return, ir.Raise)) or (isinstance(last, ir.Jump) and last.kind != "pass"):
                    return True
        if isinstance(holder, ir.If) and holder is not site.statement:
            for test, body in holder.branches:
                if body[0].start <= site.node.start < body[-1].end and says(test, "and", f"{text} is not None"):
                    return True
    return False


def _stream(hazard: Hazard, site: Site, stream: Stream, block: StreamBlock | None) -> Expression | None:
    found = spell(hazard, site, lambda symbol: symbol.stream is stream and not stream.is_guess)
    if block is not None and block.site.statement is site.statement and (switch := _switch_call(block.site)):
        call, _ = switch
        # The block's own argument is right on every pass through it.
        if call.args and syntax.is_reference(call.args[0]):
            return Expression(syntax.at(site, call.args[0]).text, found is not None and found.may_be_none)
    if found is None and stream.is_guess and stream.entered:
        return spell(hazard, site, lambda symbol: symbol.stream is stream and not re.search("ctx|context", symbol.name))
    return found


def guess(stream: Stream | None) -> str:
    """For advice, where no place is known at which the stream has a name."""
    if stream is None or stream.is_side:
        return stream.name if stream and stream.name else "stream"
    return f"{DEFAULT_MODULE}.default_stream()" if stream.kind is StreamKind.DEFAULT else CURRENT_STREAM


def _switch_call(site: Site) -> tuple[ir.Call, ir.Attr] | None:
    found = syntax.method_call(site.node)
    return found if found and found[1].name in ("stream", "set_stream") else None


def torch_name(site: Site) -> str | None:
    """What the file imports torch as."""
    text = site.module.source.text
    if re.search(r"(?m)^import (?:[\w., ]+, *)?torch(?:\.[\w.]+)? *(?:[#,;]|$)", text):
        return "torch"
    match = re.search(r"(?m)^import torch as (\w+)", text)
    return match[1] if match else None


def device_module(site: Site, like: Site | None = None) -> str | None:
    """How the file spells `torch.cuda`. `like` is a call on some device module, whose spelling wins where it holds."""
    if like is not None and (switch := _switch_call(like)) and _means_the_same(switch[1].value, like, site):
        return syntax.at(like, switch[1].value).text
    text = site.module.source.text
    if torch := torch_name(site):
        used = re.findall(rf"\b{torch}\.(cuda|[a-z]pu|mtia|mlu|musa|accelerator)\.\w*[sS]tream\b", text)
        return f"{torch}.{Counter(used).most_common(1)[0][0] if used else 'cuda'}"
    match = re.search(r"(?m)^(?:import torch\.cuda as (\w+)|from torch import [\w, ]*\bcuda\b(?: as (\w+))?)", text)
    return (match[1] or match[2] or "cuda") if match else None


def _means_the_same(node: ir.Expr, written_at: Site, site: Site) -> bool:
    if written_at.module is not site.module:
        return False
    names = {part.id for part in walk(node) if isinstance(part, ir.Name)}
    if written_at.frame.function is site.frame.function:
        start = (site.statement or site.node).start
        return all(site.frame.bound_at.get(name, 0) <= start for name in names)
    names.discard(syntax.instance_name(written_at, site) or "")
    return not any(names & _local_names(place) for place in (written_at, site))


def _local_names(site: Site) -> set[str]:
    names: set[str] = set()
    frame = site.frame
    while frame.function is not None:
        names |= frame.function.code.local_names
        if frame.enclosing is None:
            break
        frame = frame.enclosing
    return names


def current_stream(
    site: Site, stream: Stream | None = None, block: StreamBlock | None = None, beside: Expression | None = None
) -> Expression | None:
    """The stream that is current at `site`, known to be `lane`, on the device of the side stream `beside`."""
    device = f"{beside.text}.device" if beside and _is_made_for_a_device(site, beside.text) else ""
    for name, call in _saved_streams(site):
        value = site.frame.variables.get(name)
        if isinstance(value, Symbol) and stream and value.stream is stream and (not device or syntax.arguments(call)):
            return Expression(name, False)
    module = device_module(site, block.site if block else None)
    return Expression(f"{module}.current_stream({device})", False) if module else None


def _is_made_for_a_device(site: Site, text: str) -> bool:
    """Such a stream need not be on the current device, where a bare `current_stream()` looks."""
    name = re.split(r"\W+", text.partition("[")[0])[-1]
    made = rf"\b{name}\b(?:\[.*\]|: [^=\n]+)? = .*\bStream\(\s*(?!\)|priority\b[^,\n]*\))"
    return bool(name) and re.search(made, site.module.source.text) is not None


def saving(statement: ir.Stmt) -> tuple[ir.Expr, ir.Call] | None:
    """The two sides of `x = current_stream(...)`."""
    if isinstance(statement, ir.Assign) and len(statement.targets) == 1:
        found = syntax.method_call(statement.value)
        if found and found[1].name == "current_stream":
            return statement.targets[0], found[0]
    return None


def _saved_streams(site: Site) -> Iterator[tuple[str, ir.Call]]:
    """The variables that are set to a current stream on every way to the site, and set nowhere else."""
    levels = syntax.nesting(site)
    for block, holder in reversed(levels):
        for target, call in filter(None, map(saving, reversed(block[: block.index(holder)]))):
            if isinstance(target, ir.Name) and _count_assignments(levels[0][0], target.id) == 1:
                yield target.id, call


def _count_assignments(body: list[ir.Stmt], name: str) -> int:
    targets: list[ir.Expr] = []
    for node in (node for statement in body for node in walk(statement)):
        if isinstance(node, (ir.Assign, ir.Delete)):
            targets += node.targets
        elif isinstance(node, (ir.For, ir.Walrus)):
            targets.append(node.target)
    return sum(isinstance(part, ir.Name) and part.id == name for target in targets for part in walk(target))
