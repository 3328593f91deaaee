"""A Caffe2 operator switches the current stream and leaves it switched.

## Why it matters
The operators under `torch.ops._caffe2` run on a stream of Caffe2's and do not put torch's back. Later work runs
on that stream, unordered with the work before it.

## Example
```diff
 import torch

 def pool(features, boxes):
-    return torch.ops._caffe2.RoIAlign(features, boxes, "NCHW", 0.125, 7, 7, 2, True)
+    torch.cuda.synchronize()
+    with torch.cuda.stream(torch.cuda.current_stream()):
+        pooled = torch.ops._caffe2.RoIAlign(features, boxes, "NCHW", 0.125, 7, 7, 2, True)
+    torch.cuda.synchronize()
+    return pooled
```
"""

from collections.abc import Iterator

from streamlint.analysis.driver import Findings
from streamlint.analysis.frames import Site
from streamlint.analysis.hazards import Fault
from streamlint.diagnostics import Diagnostic, Fix
from streamlint.frontend import ir
from streamlint.rules.shared import edits
from streamlint.rules.shared.wording import shorten, state_diagnostic, with_faults


def check(findings: Findings) -> Iterator[Diagnostic]:
    for hazard in with_faults(findings, Fault.LIBRARY_SWITCH):
        site = hazard.site
        name = Site(site.frame, site.node.func, None).text if isinstance(site.node, ir.Call) else site.text
        cuda = edits.device_module(site)
        header = f"with {cuda or 'torch.cuda'}.stream({cuda or 'torch.cuda'}.current_stream()):"
        change = edits.wrap(site, header) if cuda and site.module is findings.module else ()
        yield state_diagnostic(
            findings,
            hazard,
            "STL104",
            f"`{shorten(name)}` switches the current stream and leaves it switched",
            "runs on a stream of Caffe2's",
            note="the operator is not ordered with torch's stream either: wait for its inputs and its results",
            fix=Fix("call it in a context that restores the stream", header, change),
        )
