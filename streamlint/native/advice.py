"""The labels and edits that the native rules share."""

from __future__ import annotations

from streamlint.diagnostics import Edit, Fix, Label, Role
from streamlint.native.findings import Findings, Slot
from streamlint.native.text import Place

MAX_LABELS = 4
_MAX_CONTEXT = 300
_STREAM_HEADER = "c10/cuda/CUDAStream.h"
_CONTEXT_HEADER = "ATen/cuda/CUDAContext.h"
GUARD_HEADER = "c10/cuda/CUDAGuard.h"


def label(place: Place | None, message: str, role: Role = "context") -> list[Label]:
    return [Label(place.file.path, place.span, message, role)] if place else []


def more_labels(places: tuple[Place, ...], message: str) -> list[Label]:
    return [each for place in places[:MAX_LABELS] for each in label(place, message)]


def binding_label(place: Place | None) -> list[Label]:
    return label(place, "called from here, in a file that uses torch", "call")


def current_stream(findings: Findings) -> str:
    namespace = "at" if _CONTEXT_HEADER in findings.includes else "c10"
    return f"{namespace}::cuda::getCurrentCUDAStream()"


def include(findings: Findings, header: str) -> list[Edit]:
    if header in findings.includes:
        return []
    offset = findings.include_offset
    return [Edit(findings.file.span(offset, offset), f"#include <{header}>\n")]


def stream_fix(findings: Findings, slot: Slot | None, action: str, fallback: str, may_use_torch: bool) -> Fix:
    """Fills the slot. `action` and the `fallback` line hold `{}` for the stream."""
    stream = slot.stream if slot and slot.stream else current_stream(findings)
    is_named = stream.isidentifier()
    message = action.replace("{}", f"`{stream}`" if is_named else "torch's current stream")
    if not (is_named or may_use_torch):
        return Fix(action.replace("{}", "the caller's stream"), fallback.replace("{}", "stream"))
    if slot is None or slot.file is not findings.file:
        return Fix(message, fallback.replace("{}", stream))
    text = slot.before + stream + slot.after
    headers = []
    if not is_named and findings.includes.isdisjoint({_CONTEXT_HEADER, GUARD_HEADER}):
        headers.append(_STREAM_HEADER)
    if "thrust::" in slot.before:
        headers.append("thrust/execution_policy.h")
    edits = [edit for header in headers for edit in include(findings, header)]
    lines = [edit.text.strip() for edit in edits] + [_edited_line(slot, text)]
    edits.append(Edit(slot.file.span(slot.start, slot.end), text))
    return Fix(message, "\n".join(lines), tuple(edits) if findings.editable else ())


def _edited_line(slot: Slot, text: str) -> str:
    source = slot.file.text
    if slot.after.startswith(");"):
        return text.strip()
    before = source[max(0, slot.start - _MAX_CONTEXT) : slot.start].rpartition("\n")[2]
    after = source[slot.end : slot.end + _MAX_CONTEXT].partition("\n")[0]
    return (before + text + after).strip()
