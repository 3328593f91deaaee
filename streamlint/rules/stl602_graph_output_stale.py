"""A CUDA graph's output is kept across another replay, or read before any.

## Why it matters
Every replay writes the same output tensor, so a result that is kept without a copy turns into the next one. Capture
itself runs nothing: until the first replay the output holds no result.

## Example
```diff
 import torch

 def main():
     static = torch.zeros(8, device="cuda")
     graph = torch.cuda.CUDAGraph()
     with torch.cuda.graph(graph):
         doubled = static * 2
     history = []
     for step in range(3):
         static.fill_(step)
         graph.replay()
-        history.append(doubled)
+        history.append(doubled.clone())
     return torch.stack(history)
```
"""

from collections.abc import Iterator

from streamlint.analysis.domain.hazards import Fault
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Diagnostic, Fix
from streamlint.rules.shared import state
from streamlint.rules.shared.wording import Words


def check(findings: Findings) -> Iterator[Diagnostic]:
    for hazard in state.with_faults(findings, Fault.OUTPUT_OVERWRITTEN, Fault.OUTPUT_NEVER_COMPUTED):
        name = Words(findings, hazard).tensor(hazard.access) if hazard.access else "the output"
        if hazard.fault is Fault.OUTPUT_OVERWRITTEN:
            message, remark = f"{name} holds a graph's output that a later replay has overwritten", "overwrites it"
            fix = Fix("keep a `clone()` of the output after each replay")
        else:
            message, remark = f"{name} is a graph's output, and the graph has not been replayed", "capture runs nothing"
            fix = Fix("call the graph's `replay()` first")
        yield state.diagnostic(
            findings,
            hazard,
            "STL602",
            message,
            "read here",
            (hazard.other, "every replay writes this one tensor"),
            (hazard.detail, remark),
            fix=fix,
            kind="graph-output",
        )
