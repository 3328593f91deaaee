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
    module = spelling.device_module(switch, switch)
    name = state.new_variable(findings, switch, last, "source_device") if last else None
    get, put = (
        ("current_device_index", "set_device_index") if _is_accelerator(switch) else ("current_device", "set_device")
    )
    save = f"{name or 'source_device'} = {module or spelling.DEFAULT_MODULE}.{get}()"
    restore = f"{_module_at(last, switch)}.{put}({name or 'source_device'})"
    is_mechanical = name and module
    change = (
        edits.together(edits.insert_before(switch, save), edits.insert_after(last, restore))
        if last and is_mechanical
        else ()
    )
    return Fix("save the current device before the switch, and restore it last", f"{save}\n{restore}", change)


def _restore_destination(findings: Findings, hazard: StateHazard) -> Fix:
    switch, first = hazard.site, hazard.other
    module, stream = spelling.device_module(switch, switch), spelling.stream(hazard, switch, hazard.stream)
    name = state.new_variable(findings, switch, first, "destination_stream") if first else None
    advice = "save that device's stream before the switch, and restore it first"
    if stream is None:
        return Fix(advice)
    device = f"{stream.text}.device"
    save = f"{name or 'destination_stream'} = {module or spelling.DEFAULT_MODULE}.current_stream({device})"
    restore = f"{_module_at(first, switch)}.set_stream({name or 'destination_stream'})"
    is_mechanical = name and module and not stream.may_be_none
    change = (
        edits.together(edits.insert_before(switch, save), edits.insert_before(first, restore))
        if first and is_mechanical
        else ()
    )
    return Fix(advice, f"{save}\n{restore}", change)


def _is_accelerator(switch: Site) -> bool:
    return spelling.is_accelerator(_module_at(None, switch))


def _module_at(restore: Site | None, switch: Site) -> str:
    site = restore or switch
    return spelling.device_module(site, site) or spelling.DEFAULT_MODULE
