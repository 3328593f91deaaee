"""The host synchronises, or copies pageable memory, while a CUDA graph is being captured.

## Why it matters
Captured work does not run, so there is nothing to wait for, and CUDA fails the capture. `.item()`, `.cpu()`, a boolean
mask and `torch.tensor(..., device="cuda")` all wait. The same code works where graphs are off.

## Example
```diff
 import torch

 def capture(graph):
     static = torch.ones(8, device="cuda")
     with torch.cuda.graph(graph):
-        scaled = static / static.max().item()
+        scaled = static / static.max()
     return static, scaled
```
"""

from collections.abc import Iterator

from streamlint.analysis.domain.hazards import Fault
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Diagnostic, Fix
from streamlint.rules.shared import state, wording


def check(findings: Findings) -> Iterator[Diagnostic]:
    for hazard in state.with_faults(findings, Fault.HOST_WAITS_IN_CAPTURE):
        yield state.diagnostic(
            findings,
            hazard,
            "STL603",
            f"{wording.quoted(hazard.site.text)} makes the host wait while a graph is being captured",
            "fails the capture",
            (hazard.other, "the capture starts here"),
            fix=Fix("keep the value on the device, or do this before the capture"),
            kind="graph-capture",
        )
