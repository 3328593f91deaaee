"""A Caffe2 operator switches the current stream and leaves it switched.

## Why it matters
The operators under `torch.ops._caffe2` run on a stream of Caffe2's and do not put torch's back. Later work runs
on that stream, unordered with the work before it. The rule is silent when the target is torch 1.9 or later, or
when none is declared and the project uses a function of such a release.

## Example
```diff
 import torch

 def pool(features, boxes):
-    return torch.ops._caffe2.RoIAlign(features, boxes, "NCHW", 0.125, 7, 7, 2, True)
+    caller = torch.cuda.current_stream()
+    caller.synchronize()
+    try:
+        return torch.ops._caffe2.RoIAlign(features, boxes, "NCHW", 0.125, 7, 7, 2, True)
+    finally:
+        caller.wait_stream(torch.cuda.current_stream())
+        torch.cuda.set_stream(caller)
```
"""

from collections.abc import Iterator

from streamlint.analysis.domain.hazards import Fault, StateHazard
from streamlint.analysis.domain.trace import Access
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Diagnostic, Fix
from streamlint.rules.shared import edits, spelling, state, syntax
from streamlint.rules.shared.wording import quoted
from streamlint.source import ir


def check(findings: Findings) -> Iterator[Diagnostic]:
    for hazard in state.with_faults(findings, Fault.LIBRARY_SWITCH):
        site = hazard.site
        name = syntax.at(site, site.node.func).text if isinstance(site.node, ir.Call) else site.text
        yield state.diagnostic(
            findings,
            hazard,
            "STL104",
            f"{quoted(name)} switches the current stream and leaves it switched",
            "runs on a stream of Caffe2's",
            note="that stream has no name before the call, so it is the host that has to wait for the inputs",
            fix=_fix(findings, hazard),
            underline_callee=True,
        )


def _fix(findings: Findings, hazard: StateHazard) -> Fix:
    site = hazard.site
    found, unit = spelling.device_module(site), edits.indent_unit(site.module)
    module, caller = found or spelling.DEFAULT_MODULE, syntax.fresh_name(site, "caller")
    header = f"{caller} = {module}.current_stream()\n{caller}.synchronize()\ntry:"
    footer = f"finally:\n{unit}{caller}.wait_stream({module}.current_stream())\n{unit}{module}.set_stream({caller})"
    is_one_step = syntax.is_simple(site.statement) or isinstance(site.statement, ir.Return)
    is_mechanical = found and site.module is findings.module and is_one_step and not _computes_inputs(hazard)
    return Fix(
        "synchronise the current stream first; afterwards, make it wait for the new one, and restore it",
        f"{header}\n{unit}...\n{footer}",
        edits.wrap(site, header, footer) if is_mechanical else (),
    )


def _computes_inputs(hazard: StateHazard) -> bool:
    """Work that the same statement launches first would come after the wait for the inputs."""
    site = hazard.site
    places = (place for e in hazard.entry.trace.events if isinstance(e, Access) for place in e.site.outward())
    return any(
        place.statement is site.statement and place.node is not site.node and place.node.end <= site.node.end
        for place in places
    )
