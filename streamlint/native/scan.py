"""From a file's bytes to its findings: which sightings are in scope, and one finding for each cause."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from streamlint.native import HEADER_SUFFIXES, UTF16_MARKS, tables
from streamlint.native.callers import Callers
from streamlint.native.files import MAX_FILE_BYTES, Files, source_file
from streamlint.native.findings import DefaultStreamWork, Findings, LeakedSwitch, UnboundHandleUse, UnorderedWork
from streamlint.native.limits import LimitError
from streamlint.native.outline import Outline
from streamlint.native.preprocess import readings
from streamlint.native.text import Place
from streamlint.native.triage import may_have_findings

if TYPE_CHECKING:
    from streamlint.native.outline import Function
    from streamlint.native.run import Sighting

Finding = TypeVar("Finding", DefaultStreamWork, UnboundHandleUse, UnorderedWork)


def scan(
    path: str, data: bytes, read: Callable[[str], bytes | None], list_folder: Callable[[str], list[str]]
) -> Findings:
    """Raises LimitError or RecursionError for a file that is past the limits."""
    file = source_file(path, data)
    files = Files(file, read, list_folder)
    findings = Findings(file, editable=not data.startswith(UTF16_MARKS))
    if len(data) > MAX_FILE_BYTES:
        if file.does_work:
            raise LimitError(f"it is larger than {MAX_FILE_BYTES:,} bytes")
        return findings
    if not file.concerns_streams and not any(header.concerns_streams for header in files.headers(file)):
        return findings
    callers = Callers(files)
    work: dict[Hashable, list[DefaultStreamWork]] = {}
    handles: dict[Hashable, list[UnboundHandleUse]] = {}
    unordered: dict[Hashable, list[UnorderedWork]] = {}
    switches: dict[Hashable, LeakedSwitch] = {}
    for number, reading in enumerate(readings(file, files)):
        if number == 0:
            findings.includes, findings.include_offset = frozenset(reading.includes), reading.include_offset
        outline = Outline(reading)
        if not may_have_findings(outline) or (scope := _Scope(outline, callers)).is_empty():
            continue
        from streamlint.native.analysis import analyse  # loads tree-sitter

        findings.serves_torch |= scope.uses_torch
        outcome = analyse(outline, lambda: callers.is_included)
        for entry, sighting in outcome.sightings:
            finding = scope.admit(entry, sighting)
            if isinstance(finding, DefaultStreamWork):
                work.setdefault(_cause(finding), []).append(finding)
            elif isinstance(finding, UnorderedWork):
                unordered.setdefault((entry.name.start, finding.made.identity), []).append(finding)
            elif finding and not (path.endswith(HEADER_SUFFIXES) and callers.may_bind(finding.library)):
                key = sighting.function.name.start, finding.made.identity
                handles.setdefault(key, []).append(finding)
        for leak in outcome.switches:
            if leak.place.file is file:
                switches.setdefault(leak.place.identity, leak)
    findings.work = _one_each(work)
    findings.handles = _one_each(handles)
    findings.unordered = _one_each(unordered)
    findings.switches = list(switches.values())
    return findings


class _Scope:
    """Which code of one reading serves torch or was handed a stream."""

    def __init__(self, outline: Outline, callers: Callers) -> None:
        self._outline = outline
        self._callers = callers
        self.uses_torch = outline.reading.uses_torch
        self._is_program = not self.uses_torch and "main" in outline.definitions
        self._takes_tensors = all(map(outline.reading.mentions, tables.TENSOR_ABI_WORDS))

    def is_empty(self) -> bool:
        """True for a program of its own that no binding calls."""
        own = [each for each in self._outline.functions if each.body and self._outline.is_own(each)]
        if self.uses_torch or any(word.startswith("setCurrent") for each in own for word in each.words):
            return False
        return self._is_program and not any(map(self._binding, own))

    def admit(self, entry: Function, sighting: Sighting) -> DefaultStreamWork | UnboundHandleUse | UnorderedWork | None:
        if (sighting.handed or self._takes_tensors) and not self._is_program:
            return sighting.finding
        if self.uses_torch:
            # A program's own `main` knows that its stream is the default one.
            return None if entry.name.text == "main" and sighting.on_callers_stream else sighting.finding
        binding = self._binding(entry) or self._binding(sighting.function)
        return replace(sighting.finding, binding=binding) if binding else None

    def _binding(self, function: Function) -> Place | None:
        name = function.name.text
        # Nothing calls what a macro such as TEST(...) defines.
        if name in ("main", "") or (name.startswith("TEST") and name.isupper()):
            return None
        return self._callers.declared_binding(function) if self._is_program else self._callers.binding(function)


def _cause(work: DefaultStreamWork) -> Hashable:
    """What has to be changed: a variable's value, a macro of a header, or the launch itself."""
    if work.slot:
        return work.slot.file.path, work.slot.start
    return work.launch.identity if work.launch and work.launch.first.use else work.place.identity


def _one_each(groups: dict[Hashable, list[Finding]]) -> list[Finding]:
    reported: dict[tuple[str, int], Finding] = {}
    for group in groups.values():
        by_place: dict[tuple[str, int], Finding] = {}
        for finding in group:
            by_place.setdefault(finding.place.identity, finding)
        first, *others = by_place.values()
        reported.setdefault(first.place.identity, replace(first, others=tuple(each.place for each in others)))
    return list(reported.values())
