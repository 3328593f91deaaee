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

from streamlint.analysis.driver import Findings
from streamlint.analysis.hazards import Fault, StateHazard
from streamlint.diagnostics import Diagnostic, Fix
from streamlint.rules.shared import edits, waits
from streamlint.rules.shared.wording import label, state_diagnostic, stream_name, with_faults


def check(findings: Findings) -> Iterator[Diagnostic]:
    for hazard in with_faults(findings, Fault.OTHER_DEVICE_NOT_RESTORED, Fault.DEVICE_LEFT_SWITCHED):
        stream = stream_name(hazard.lane)
        if hazard.fault is Fault.DEVICE_LEFT_SWITCHED:
            message = f"if {stream} is on another device, this context leaves that device current"
            restore = "makes that device current again"
            saved = "source_device = {cuda}.current_device()", "{cuda}.set_device(source_device)"
        else:
            message = f"if {stream} is on another device, this context leaves it current there"
            restore = "restores only the caller's device"
            saved = (
                "destination_stream = {cuda}.current_stream({stream}.device)",
                "{cuda}.set_stream(destination_stream)",
            )
        yield state_diagnostic(
            findings,
            hazard,
            "STL103",
            message,
            "sets the stream of its own device, and makes that device current",
            hazard.other and label(hazard.other, restore),
            note="each device has a current stream of its own",
            fix=_fix(findings, hazard, *saved),
        )


def _fix(findings: Findings, hazard: StateHazard, save: str, restore: str) -> Fix:
    switch, undo = hazard.site, hazard.other
    cuda = edits.device_module(switch, switch)
    stream = waits.spell_stream(hazard, switch, hazard.lane) if hazard.lane else None
    if undo is not None and undo.frame is not switch.frame and "self" in undo.frame.variables:
        save, restore = f"self.{save}", restore.replace("(", "(self.")
    save, restore = (
        line.format(cuda=cuda or "torch.cuda", stream=stream.text if stream else "stream") for line in (save, restore)
    )
    is_last = hazard.fault is Fault.DEVICE_LEFT_SWITCHED
    advice = f"save it before the switch, and restore it {'last' if is_last else 'first'}"
    if undo is None or cuda is None or stream is None or {switch.module, undo.module} != {findings.module}:
        return Fix(advice, f"{save}\n{restore}")
    before, after = (
        edits.insert_before(switch, save),
        (edits.insert_after if is_last else edits.insert_before)(undo, restore),
    )
    return Fix(advice, f"{save}\n{restore}", before + after if before and after else ())
