"""Names things in the author's words, and places findings in the linted file."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Hazard, Race, Reuse
from streamlint.analysis.domain.trace import HOST, Access, Birth, Stream, StreamBlock, StreamKind, Via
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Fix, HandOffRecord, Label, Role, Span
from streamlint.rules.shared import operands, spelling, syntax
from streamlint.source import ir
from streamlint.source.walking import walk

_MAX_NAME = 48
_MAX_CALLS_SHOWN = 3
_UNNAMED = "a side stream"
_CONTEXT = re.compile(r"ctx$|context$")
_FIXED_NAMES = {
    StreamKind.HOST: "the host",
    StreamKind.DEFAULT: "the default stream",
    StreamKind.COLLECTIVE: "the collective's stream",
}


def shorten(text: str) -> str:
    return text if len(text) <= _MAX_NAME else text[: _MAX_NAME - 3] + "..."


def quoted(text: str) -> str:
    """A name that is cut short would lose its last part, which says the most."""
    is_name = text.replace(".", "_").isidentifier()
    return f"`{text if is_name else shorten(text)}`"


def listed(items: list[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def as_shown(fix: Fix) -> Fix:
    """Code that has no place in the file would be pasted in the wrong one, so advice is given in words alone."""
    return fix if fix.edits else Fix(fix.message)


def in_file(findings: Findings, site: Site) -> Site:
    """The place itself if it is in the linted file, else the call there that leads to it."""
    return next((outer for outer in site.outward() if outer.module is findings.module), site)


def label(site: Site, message: str, role: Role = "context") -> Label:
    return Label(site.module.source.path, first_line_of(site), message, role)


def hand_off_of(findings: Findings, hazard: Race | Reuse) -> HandOffRecord | None:
    place = hazard.place
    if place.module is not findings.module:
        return None
    return HandOffRecord(place.module.source.path, first_line_of(place), hazard.kind, "faulty")


def first_line_of(site: Site) -> Span:
    """Underlining every line of a long call would bury the label."""
    source, node = site.module.source, site.node
    return source.span(node.start, node.start + len(source.text[node.start : node.end].partition("\n")[0].rstrip()))


def narrowed(site: Site, access: Access) -> Site:
    """Just the tensor, where the place names it."""
    is_made_here = access.via is Via.BIRTH or (access.writes and access.storage.origin.site == site)
    part = operands.result(site) if is_made_here else operands.operand(access, site)
    return part or site


def reported_span(site: Site, part: Site) -> Span:
    """The part, unless that would move the finding off the line where its suppression comment goes."""
    return first_line_of(part if part.span.line == site.span.line else site)


def _core(operand: Site) -> Site:
    """The tensor behind an address, or behind a selection that is too long to quote."""
    for node in walk(operand.node):
        if (found := syntax.method_call(node)) and found[1].name == "data_ptr":
            return syntax.at(operand, found[1].value)
    while isinstance(operand.node, ir.Index) and len(operand.text) > _MAX_NAME:
        operand = syntax.at(operand, operand.node.value)
    return operand


class Words:
    """The names that the streams and tensors of one hazard have at the reported place."""

    def __init__(self, findings: Findings, hazard: Hazard, place: Site | None = None) -> None:
        self.focus = in_file(findings, place or hazard.focus)
        self._hazard = hazard
        self._streams: dict[Stream, str] = {}

    def stream(self, stream: Stream | None) -> str:
        if stream is None:
            return _UNNAMED
        if not stream.is_side:
            is_called = stream.kind is StreamKind.ENTRY and self.focus.frame.function is not None
            kind = StreamKind.DEFAULT if stream.kind is StreamKind.ENTRY else stream.kind
            return "the caller's stream" if is_called else _FIXED_NAMES.get(kind, "another stream")
        if stream not in self._streams:
            free = (name for name in self._names(stream) if name not in self._streams.values())
            self._streams[stream] = next(free, "a second side stream")
        return self._streams[stream]

    def definite(self, stream: Stream | None) -> str:
        """For a sentence about a stream that has been mentioned."""
        name = self.stream(stream)
        return f"the {name.removeprefix('a ')}" if name.startswith("a ") else name

    def _names(self, stream: Stream) -> Iterator[str]:
        """Only what the reported file itself writes, best first."""
        module, blocks = self.focus.module, self._blocks(stream)
        switches = [site for block in blocks for site in block.site.outward() if site.module is module]
        arguments = [argument for site in switches if (argument := spelling.entered_as(site))]
        texts = [argument.text for argument in arguments if argument.frame is self.focus.frame]
        if isinstance(race := self._hazard, Race) and stream is race.first.stream:
            texts[:0] = [again.text] if (again := spelling.entered_again(race, self.focus)) else []
        found = spelling.stream(self._hazard, self.focus, stream)
        texts += [found.text] if found and found.text in module.source.text else []
        is_at_home = stream.home is not None and stream.home.module is module
        is_made_here = stream.made is not None and stream.made.module is module
        if stream.name and (is_at_home or is_made_here) and stream.name in module.source.text:
            texts.append(stream.name)
        texts += [argument.text for argument in arguments]
        texts += [
            site.text for site in switches[:1] if syntax.is_reference(site.node) and not _CONTEXT.search(site.text)
        ]
        yield from (quoted(text) for text in texts if not _CONTEXT.search(text))
        yield _UNNAMED

    def _blocks(self, stream: Stream) -> list[StreamBlock]:
        """Those that entered the stream, the hazard's own first."""
        hazard = self._hazard
        own: list[StreamBlock | None] = []
        if isinstance(hazard, Race):
            own = [hazard.second.block, hazard.first.block]
        elif isinstance(hazard, Reuse):
            own = [hazard.use.block, hazard.allocation.block]
        for blocks in (own, hazard.entry.trace.blocks):
            if found := [block for block in blocks if block and any(each is stream for _, each in block.streams)]:
                return found[:1]
        return []

    def whereabouts(self, *streams: Stream) -> Iterator[Label]:
        """Where each side stream is entered, and where it is made if the file has no name for it."""
        for stream in (stream for stream in streams if stream.is_side):
            name, blocks = self.stream(stream), self._blocks(stream)
            subject = self.definite(stream)
            if stream.made is not None and stream.made.node.end and not (blocks and name.startswith("`")):
                yield label(stream.made, f"{subject} is made here")
            for block in blocks:
                entered = block.site.seen_from(self.focus) or block.site
                is_call = entered.position == self.focus.position or not isinstance(entered.statement, ir.With)
                site = block.site if is_call else entered
                if site.node.end and site.position != self.focus.position:
                    yield label(site, f"{subject} is entered here{self._alias(site, name)}")

    def _alias(self, switch: Site, name: str) -> str:
        """A loop may reach one stream as `streams[i]`, and a pass later as `streams[i - 1]`."""
        argument = spelling.entered_as(switch)
        is_other = argument is not None and isinstance(argument.node, ir.Index) and quoted(argument.text) != name
        return f", as {quoted(argument.text)}" if argument and is_other and name.startswith("`") else ""

    def stream_of(self, access: Access) -> str:
        is_foreign_default = bool(access.library) and access.stream.kind is StreamKind.ENTRY
        return _FIXED_NAMES[StreamKind.DEFAULT] if is_foreign_default else self.stream(access.stream)

    def tensor_text(self, *accesses: Access) -> str:
        for access in accesses:
            if (site := syntax.in_frame(access.site, self.focus)) and (found := operands.operand(access, site)):
                return _core(found).text
        for access in accesses:
            if (found := operands.operand(access)) and found.module is self.focus.module:
                return _core(found).text
        made = accesses[0].storage.origin.site
        if made is not None and made.module is self.focus.module and (found := operands.result(made)):
            return found.text
        # Another file's local variable, or its `self`, would mean nothing here.
        for access in accesses:
            function, text = access.site.frame.function, access.spelling.text if access.spelling else ""
            if text.startswith("self.") and function and function.owner and function.module is not self.focus.module:
                return function.owner.node.name + text.removeprefix("self")
        texts = (*(access.spelling.text for access in accesses if access.spelling), accesses[0].storage.name)
        function = self.focus.frame.function
        code = self.focus.module.code(function.node) if function else self.focus.module.mask
        return next((text for text in texts if text and re.search(rf"\b{re.escape(text)}(?!\w)", code)), "")

    def tensor(self, *accesses: Access) -> str:
        if text := self.tensor_text(*accesses):
            return quoted(text)
        storage = accesses[0].storage
        made = storage.origin.site
        if made and made.module is self.focus.module and isinstance(made.node, ir.Call) and not storage.is_gradient:
            return f"the result of {quoted(syntax.at(made, made.node.func).text)}"
        if storage.is_gradient:
            return "a gradient"
        inner = next((found for access in accesses if (found := operands.operand(access))), None)
        if inner is not None and inner.frame.function is not None:
            return f"{quoted(_core(inner).text)} in {quoted(inner.frame.name)}"
        return "a tensor"

    def action(self, access: Access, verb: str = "") -> str:
        """What an access does, and where: "read on `side`"."""
        where = self.stream_of(access)
        if access.library:
            return f"launched by {access.library} on {where}"
        if access.via is Via.CALLER:
            return f"handed to the caller, who reads it on {'the host' if access.stream is HOST else 'its stream'}"
        if access.via is Via.BIRTH:
            origin = access.storage.origin
            if access.site is not origin.site or origin.birth in (Birth.GIVEN, Birth.STANDING):
                return f"may just have been written on {where}"
            verb = "allocated" if origin.birth is Birth.EMPTY else "written"
        verb = verb or use_of(access)
        return f"{verb} {'by' if access.stream is HOST else 'on'} {where}"


def use_of(access: Access, writing: str = "written") -> str:
    """A call out of view may read or write what it is given."""
    return writing if access.writes else "used" if access.via is Via.OPAQUE_CALL else "read"


def calls_between(site: Site, other: Site, shown: Site) -> Iterator[Label]:
    """The calls that lead to `site` from the function that it shares with `other`."""
    common = site.seen_from(other)
    chain = []
    for inner, outer in pairwise(site.outward()):
        if common is not None and inner.frame is common.frame:
            break
        is_obvious = _only_drives_methods(outer, inner) and outer.frame not in (other.frame, shown.frame)
        is_obvious |= inner.frame.name == "<lambda>"
        if outer.position != shown.position and outer.node.end and not is_obvious:
            chain.append(label(outer, f"calls `{inner.frame.name}`", "call"))
    yield from chain[-_MAX_CALLS_SHOWN:]


def _only_drives_methods(outer: Site, inner: Site) -> bool:
    """A script that calls an object's methods in turn says nothing that the class does not."""
    callee = inner.frame.function
    is_method = callee is not None and any(
        frame is not None and frame.function is not None and frame.function.owner is not None
        for frame in (inner.frame, callee.enclosing)
    )
    return is_method and outer.module is inner.module and outer.frame.name in ("main", "<module>")
