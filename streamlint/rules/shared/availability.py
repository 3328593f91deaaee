"""Keeps a new CUDA call away from the paths on which there may be no device, or no stream."""

from __future__ import annotations

import re

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Race
from streamlint.analysis.domain.trace import Stream, StreamBlock
from streamlint.rules.shared import branches, edits, scope, syntax
from streamlint.rules.shared.branches import Condition
from streamlint.rules.shared.naming import Expression
from streamlint.source import ir
from streamlint.source.walking import walk

_ABOUT_DEVICES = re.compile(r"(?i)cuda|[cgnx]pu|available|accelerator|device")
_DEVICE_TEST = re.compile(r"\bis_cuda\b|\bis_available\(|\.type (?:[=!]=|in|not in) |\bpin_memory=(?!True|False)")
_NEEDS_DEVICE = re.compile(r"""\.cuda\b|["']cuda\b|\bpin_memory(?:=True|\()|\b(?:current_stream|Stream|Event)\(""")


def guarded(site: Site, line: str, launch: Site, stream: Stream | None, *used: Expression | None) -> str | None:
    """The line, under the checks that the launch of the other end is under. None if they cannot be repeated."""
    values = [each for each in used if each is not None]
    if any(_may_be_missing(site, each.text, launch) for each in values):
        return None
    checks = [f"{each.text} is not None" for each in values if each.may_be_none]
    is_made = stream is not None and stream.made is not None and not branches.only_at(stream.made, site)
    if not checks and not is_made:
        # A field that is set out of view may exist only where the author's own conditions hold.
        is_field = stream is not None and stream.is_side and not stream.is_argument
        needed = [each for each in _conditions(launch, site) if _is_about_it(each, stream, is_field)]
        if not all(scope.means_the_same(each.test, site) and _is_pure(each.test.node) for each in needed):
            return None
        checks = [each.code for each in needed]
    return edits.under(site, line, checks)


def guarded_wait(race: Race, site: Site, line: str, *used: Expression) -> str | None:
    """For a wait between the two streams of a race."""
    side = race.first if race.first.stream.is_side else race.second
    return guarded(site, line, launch_of(side.block, side.site), side.stream, *used)


def launch_of(block: StreamBlock | None, access: Site) -> Site:
    return block.site if block else access


def _is_about_it(condition: Condition, stream: Stream | None, is_field: bool) -> bool:
    if _ABOUT_DEVICES.search(condition.text):
        return True
    is_setting = scope.names_in(condition.test.node) == {syntax.instance_name(condition.test)}
    return is_field and is_setting and stream is not None and not _is_always_set(condition.test, stream.name)


def _may_be_missing(site: Site, text: str, launch: Site) -> bool:
    """A field that `__init__` sets in one branch, and that the launch reaches under conditions of its own."""
    constructor = syntax.constructor(site)
    setters = [
        node
        for statement in (constructor.code().body if constructor else [])
        if isinstance(statement, ir.If) and not statement.orelse
        for node in walk(statement)
        if any(syntax.at(site, target).text == text for target in scope.targets(node))
    ]
    is_used_here = any(text in site.module.code(node) for node in syntax.body_of(site))
    return bool(setters) and not (is_used_here or text in launch.text or _is_always_set(site, text))


def _is_always_set(site: Site, field: str) -> bool:
    constructor = syntax.constructor(site)
    body = constructor.code().body if constructor else []
    return any(syntax.at(site, target).text == field for node in body for target in scope.targets(node))


def _conditions(launch: Site, site: Site) -> list[Condition]:
    """With those under which a context that is entered by name was built."""
    found = branches.only_at(launch, site)
    built = scope.bindings(launch, launch.text) if isinstance(launch.node, ir.Name) else []
    for holder in (launch, *built):
        for node in walk(holder.node):
            if (call := syntax.method_call(node)) and call[0] is node and call[1].name == "stream":
                found += branches.only_at(Site(holder.frame, node, holder.statement), site)
    return list({each.fact: each for each in found}.values())


def _is_pure(test: ir.Node) -> bool:
    calls = (node for node in walk(test) if isinstance(node, (ir.Call, ir.Walrus, ir.Await, ir.Yield)))
    return all((found := syntax.method_call(call)) and found[1].name.startswith("is_") for call in calls)


def has_device(site: Site) -> bool:
    """Whether the code around the site cannot run without a device anyway."""
    if any(each.holds and re.search("cuda", each.text) and "!=" not in each.text for each in branches.conditions(site)):
        return True
    function, text = site.frame.function, site.module.source.text
    around = (function.owner.node if function.owner else function.node) if function else ir.Node(0, len(text))
    code = text[around.start : around.end]
    return any(_NEEDS_DEVICE.search(part) and not _DEVICE_TEST.search(part) for part in (code, text))
