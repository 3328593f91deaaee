"""A hand-written stream context does not restore the stream's own device, or leaves the current device switched.

## Why it matters
Each device has a current stream of its own, and setting a stream also makes its device current. A context that
is handed a stream of another GPU therefore changes two things. It has to restore that GPU's stream first, and
the caller's stream, and with it the caller's device, last.

## Example
```diff
 import contextlib

 import torch

 @contextlib.contextmanager
 def running_on(stream):
     source = torch.cuda.current_stream()
+    destination = torch.cuda.current_stream(stream.device)
     torch.cuda.set_stream(stream)
     try:
         yield
     finally:
+        torch.cuda.set_stream(destination)
         torch.cuda.set_stream(source)
```
"""

from collections.abc import Iterator

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Fault, StateHazard
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Diagnostic, Fix
from streamlint.rules.shared import edits, spelling, state, syntax
from streamlint.source.walking import last_name


def check(findings: Findings) -> Iterator[Diagnostic]:
    for hazard in state.with_faults(findings, Fault.OTHER_DEVICE_NOT_RESTORED, Fault.DEVICE_LEFT_SWITCHED):
        last = _last_restore(hazard.other) if hazard.other else None
        if hazard.fault is Fault.DEVICE_LEFT_SWITCHED:
            effect, remark = "leaves that device current", "makes that device current again"
            fix = _restore_device(findings, hazard, last)
        else:
            effect, remark = "leaves it current there", "restores only the caller's device"
            fix = _restore_destination(findings, hazard)
        yield state.diagnostic(
            findings,
            hazard,
            "STL103",
            f"if {state.stream_name(findings, hazard)} is on another device, this context {effect}",
            "sets the stream of its own device, and makes that device current",
            (last, remark),
            note="each device has a current stream of its own",
            fix=fix,
        )


def _last_restore(first: Site) -> Site:
    for statement in reversed(syntax.following(first)):
        if (found := syntax.method_call(statement)) and found[1].name == "set_stream":
            return Site(first.frame, found[0], statement)
    return first


def _restore_device(findings: Findings, hazard: StateHazard, last: Site | None) -> Fix:
    switch, first = hazard.site, hazard.other
    if first is not None and last is not None and last is not first:
        change = edits.move(first, last, after=True) if first.module is findings.module else ()
        return Fix("restore the caller's stream last, which restores its device too", first.text, change)
    advice = f"save the current device before line {syntax.first_line(switch)}, and restore it last"
    module = spelling.device_module(switch, switch)
    name = state.new_variable(findings, switch, last, "source_device") if last else None
    if not (last and name and module and _uses_public_setter(switch)):
        return Fix(advice)
    is_generic = spelling.is_accelerator(module)
    get, put = ("current_device_index", "set_device_index") if is_generic else ("current_device", "set_device")
    save, restore = f"{name} = {module}.{get}()", f"{spelling.device_module(last, last) or module}.{put}({name})"
    change = edits.together(edits.insert_before(switch, save), edits.insert_after(last, restore))
    return Fix(advice, f"{save}\n{restore}", change)


def _restore_destination(findings: Findings, hazard: StateHazard) -> Fix:
    switch, first = hazard.site, hazard.other
    module, stream = spelling.device_module(switch, switch), spelling.stream(hazard, switch, hazard.stream)
    name = state.new_variable(findings, switch, first, "destination_stream") if first else None
    restored = f"before line {syntax.first_line(first)}" if first and first.module is switch.module else "first"
    advice = f"save that device's current stream before line {syntax.first_line(switch)}, and restore it {restored}"
    if not (first and name and module and stream and _uses_public_setter(switch)) or stream.may_be_none:
        return Fix(advice)
    save = f"{name} = {module}.current_stream({stream.text}.device)"
    restore = f"{spelling.device_module(first, first) or module}.set_stream({name})"
    change = edits.together(edits.insert_before(switch, save), edits.insert_before(first, restore))
    return Fix(advice, f"{save}\n{restore}", change)


def _uses_public_setter(switch: Site) -> bool:
    """Code that does without it may be written for a release that has neither it nor `current_stream(device)`."""
    return last_name(switch.node) == "set_stream"
