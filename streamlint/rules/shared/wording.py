"""Names things in the author's words, and places findings in the linted file."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Hazard
from streamlint.analysis.domain.trace import HOST, Access, Birth, Stream, StreamKind, Via
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Label, Role, Span
from streamlint.rules.shared import operands, spelling

_MAX_NAME = 48
_MAX_CALLS_SHOWN = 3
_LANE_NAMES = {
    StreamKind.HOST: "the host",
    StreamKind.DEFAULT: "the default stream",
    StreamKind.COLLECTIVE: "the collective's stream",
}


def shorten(text: str) -> str:
    return text if len(text) <= _MAX_NAME else text[: _MAX_NAME - 3] + "..."


def quoted(text: str) -> str:
    return f"`{shorten(text)}`"


def in_file(findings: Findings, site: Site) -> Site:
    """The place itself if it is in the linted file, else the call there that leads to it."""
    return next((outer for outer in site.outward() if outer.module is findings.module), site)


def label(site: Site, message: str, role: Role = "context") -> Label:
    return Label(site.module.source.path, first_line_of(site), message, role)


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


class Words:
    """The names that the streams and tensors of one hazard have at the reported place."""

    def __init__(self, findings: Findings, hazard: Hazard, place: Site | None = None) -> None:
        self.focus = in_file(findings, place or hazard.focus)
        self._hazard = hazard
        self._streams: dict[Stream, str] = {}

    def stream(self, stream: Stream | None) -> str:
        if stream is None:
            return "a side stream"
        if stream not in self._streams:
            name = self._stream(stream)
            is_taken = stream.is_side and name in self._streams.values()
            self._streams[stream] = f"another {name.removeprefix('a ').removeprefix('the ')}" if is_taken else name
        return self._streams[stream]

    def _stream(self, stream: Stream) -> str:
        if stream.kind is StreamKind.ENTRY:
            is_script = self.focus.frame.function is None
            return _LANE_NAMES[StreamKind.DEFAULT] if is_script else "the caller's stream"
        if not stream.is_side:
            return _LANE_NAMES.get(stream.kind, "another stream")
        if found := spelling.stream(self._hazard, self.focus, stream):
            return quoted(found.text)
        accesses = (event for event in self._hazard.entry.trace.events if isinstance(event, Access))
        switch = next((access.block.site for access in accesses if access.stream is stream and access.block), None)
        if switch is not None and switch.module is not self.focus.module:
            return f"the side stream of {quoted(switch.frame.name)}"
        return quoted(stream.name) if stream.name else "a side stream"

    def stream_of(self, access: Access) -> str:
        is_foreign_default = bool(access.library) and access.stream.kind is StreamKind.ENTRY
        return _LANE_NAMES[StreamKind.DEFAULT] if is_foreign_default else self.stream(access.stream)

    def tensor_text(self, *accesses: Access) -> str:
        for access in accesses:
            outward = (site for site in access.site.outward() if site.frame is self.focus.frame)
            if (site := next(outward, None)) and (found := operands.operand(access, site)):
                return found.text
        for access in accesses:
            if found := operands.operand(access):
                return found.text
        spelled = (access.spelling.text for access in accesses if access.spelling)
        return next(spelled, accesses[0].storage.name)

    def tensor(self, *accesses: Access) -> str:
        if text := self.tensor_text(*accesses):
            return quoted(text)
        return "a gradient" if accesses[0].storage.is_gradient else "a tensor"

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
        verb = verb or ("written" if access.writes else "read")
        return f"{verb} {'by' if access.stream is HOST else 'on'} {where}"


def calls_between(site: Site, other: Site, shown: Site) -> Iterator[Label]:
    """The calls that lead to `site` from the function that it shares with `other`."""
    common = site.seen_from(other)
    chain = []
    for inner, outer in pairwise(site.outward()):
        if common is not None and inner.frame is common.frame:
            break
        is_obvious = _only_drives_methods(outer, inner) and outer.frame not in (other.frame, shown.frame)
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
