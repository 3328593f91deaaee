"""A temporary stream switch is not undone on some exit.

## Why it matters
Everything that the thread launches afterwards runs on the wrong stream, unordered with the work that the caller
launched before. The usual causes are an exception or an early return between the switch and the restore, an
`__exit__` or `tearDown` that restores the wrong stream, and "restoring" the `None` that `set_stream` returns.

A switch that is never undone is taken to be permanent, and is not reported.

## Example
```diff
 import torch

 def run_on(stream, step):
     previous = torch.cuda.current_stream()
     torch.cuda.set_stream(stream)
-    step()
-    torch.cuda.set_stream(previous)
+    try:
+        step()
+    finally:
+        torch.cuda.set_stream(previous)
```
"""

from collections.abc import Iterator

from streamlint.analysis.driver import Findings
from streamlint.analysis.frames import Site
from streamlint.analysis.hazards import Fault, StateHazard
from streamlint.analysis.trace import LaneKind
from streamlint.diagnostics import Diagnostic, Fix
from streamlint.frontend import ir
from streamlint.rules.shared import edits, waits
from streamlint.rules.shared.wording import label, state_diagnostic, stream_name, with_faults

_NOTE = "all later work of this thread then runs on the wrong stream"
_USE_WITH = "use a stream context, which restores on every exit"


def check(findings: Findings) -> Iterator[Diagnostic]:
    for hazard in with_faults(findings, Fault.NO_FINALLY, Fault.EARLY_RETURN):
        how = "an early return" if hazard.fault is Fault.EARLY_RETURN else "an exception"
        yield state_diagnostic(
            findings,
            hazard,
            "STL102",
            f"{how} leaves {stream_name(hazard.lane)} current",
            "switched here",
            hazard.detail and label(hazard.detail, "returns without restoring"),
            hazard.other and label(hazard.other, f"restored here, which {how} skips"),
            note=_NOTE,
            fix=_try_finally(findings, hazard),
        )
    for hazard in with_faults(findings, Fault.RESTORES_NONE):
        yield state_diagnostic(
            findings,
            hazard,
            "STL102",
            f"this restores the `None` that `set_stream` returned, so {stream_name(hazard.lane)} stays current",
            "`set_stream(None)` does nothing",
            hazard.other and label(hazard.other, "returns None, not the previous stream"),
            note=_NOTE,
            fix=Fix("save the stream before switching", "previous = torch.cuda.current_stream()"),
        )
    for hazard in with_faults(findings, Fault.RESTORES_DEFAULT, Fault.NOT_RESTORED):
        yield state_diagnostic(
            findings,
            hazard,
            "STL102",
            f"the stream that was current before {stream_name(hazard.lane)} is not restored",
            "sets another stream than the one that was current" if hazard.other else "switched here",
            hazard.other and label(hazard.other, "switched here"),
            note=_NOTE,
            fix=_restore_saved(findings, hazard),
        )


def _try_finally(findings: Findings, hazard: StateHazard) -> Fix:
    switch, restore, module = hazard.site, hazard.other, hazard.site.module
    indent = edits.indentation(module, switch.statement)
    fallback = Fix(_USE_WITH, f"with torch.cuda.stream({hazard.lane and hazard.lane.name or 'stream'}):")
    if module is not findings.module or indent is None or not switch.statement or not restore or not restore.statement:
        return fallback
    start, middle = edits.line_end(module, switch.statement.end), edits.line_start(module, restore.statement.start)
    end = edits.line_end(module, restore.statement.end)
    body, cleanup = edits.nested(module, start, middle), edits.nested(module, middle, end)
    if restore.statement not in edits.siblings(switch) or body is None or cleanup is None:
        return fallback
    change = edits.replace(module, start, end, f"{indent}try:\n{body}{indent}finally:\n{cleanup}")
    return Fix("restore in a `finally`", f"finally:\n{edits.indent_unit(module)}{restore.text}", change)


def _restore_saved(findings: Findings, hazard: StateHazard) -> Fix:
    site, call = hazard.site, hazard.site.node
    saved = waits.spell(hazard, site, lambda symbol: symbol.lane is not None and symbol.lane.kind is LaneKind.ENTRY)
    if (
        saved is None
        or hazard.other is None
        or site.module is not findings.module
        or not isinstance(call, ir.Call)
        or not call.args
    ):
        return Fix(
            "save the current stream before the switch, and restore that", "previous = torch.cuda.current_stream()"
        )
    change = edits.replace(site.module, call.args[0].start, call.args[0].end, saved.text)
    return Fix("restore the saved stream", f"{Site(site.frame, call.func, None).text}({saved.text})", change)
