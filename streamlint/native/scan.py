"""From a file's bytes to its findings: which sightings are in scope, and one finding for each cause."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from streamlint.native import HEADER_SUFFIXES, UTF16_MARKS, search, tables
from streamlint.native.callers import Callers
from streamlint.native.files import MAX_FILE_BYTES, Files
from streamlint.native.findings import DefaultStreamWork, Findings, LeakedSwitch, UnboundHandleUse
from streamlint.native.outline import Outline
from streamlint.native.preprocess import readings
from streamlint.native.text import LimitError, SourceFile, decode

if TYPE_CHECKING:
    from streamlint.native.outline import Function
    from streamlint.native.run import Sighting

Finding = TypeVar("Finding", DefaultStreamWork, UnboundHandleUse)


def scan(
    path: str, data: bytes, read: Callable[[str], bytes | None], list_folder: Callable[[str], list[str]]
) -> Findings:
    """Raises LimitError or RecursionError for a file that is past the limits."""
    file = SourceFile(path, decode(data))
    files = Files(file, read, list_folder)
    findings = Findings(file, editable=not data.startswith(UTF16_MARKS))
    if not search.does_work(file.text) and not _may_launch_through_others(file, files):
        return findings
    if len(data) > MAX_FILE_BYTES:
        raise LimitError(f"it is larger than {MAX_FILE_BYTES:,} bytes")
    from streamlint.native.analysis import analyse  # loads tree-sitter

    callers = Callers(files)
    work: dict[Hashable, list[DefaultStreamWork]] = {}
    handles: dict[Hashable, list[UnboundHandleUse]] = {}
    switches: dict[Hashable, LeakedSwitch] = {}
    for number, reading in enumerate(readings(file, files)):
        outline, uses_torch = Outline(reading), reading.uses_torch
        if number == 0:
            findings.includes, findings.include_offset = frozenset(reading.includes), reading.include_offset
        is_program = not uses_torch and "main" in outline.definitions
        takes_tensors = reading.words >= tables.TENSOR_ABI_WORDS
        findings.serves_torch |= uses_torch
        outcome = analyse(outline)
        for entry, sighting in outcome.sightings:
            handed = (sighting.handed or takes_tensors) and not is_program
            finding = _in_scope(entry, replace(sighting, handed=handed), uses_torch, callers)
            if isinstance(finding, DefaultStreamWork):
                work.setdefault(_cause(finding), []).append(finding)
            elif finding and not (path.endswith(HEADER_SUFFIXES) and callers.may_bind(finding.library)):
                key = sighting.function.name.start, finding.made.identity
                handles.setdefault(key, []).append(finding)
        for leak in outcome.switches:
            if leak.place.file is file:
                switches.setdefault(leak.place.identity, leak)
    findings.work = _one_each(work)
    findings.handles = _one_each(handles)
    findings.switches = list(switches.values())
    return findings


def _may_launch_through_others(file: SourceFile, files: Files) -> bool:
    """True if it names a macro or function of a header that launches work, or a function that takes a stream."""
    offered = {name for each in (file, *files.headers(file)) for name in each.offered_names}
    return bool(offered) and not offered.isdisjoint(search.called_names(file.text))


def _in_scope(
    entry: Function, sighting: Sighting, uses_torch: bool, callers: Callers
) -> DefaultStreamWork | UnboundHandleUse | None:
    """The finding, if its code serves torch or was handed a stream."""
    if sighting.handed:
        return sighting.finding
    if uses_torch:
        # A program's own `main` knows that its stream is the default one.
        return None if entry.name.text == "main" and sighting.on_callers_stream else sighting.finding
    functions = (each for each in (entry, sighting.function) if each.name.text not in ("main", ""))
    binding = next(filter(None, map(callers.binding, functions)), None)
    return replace(sighting.finding, binding=binding) if binding else None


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
