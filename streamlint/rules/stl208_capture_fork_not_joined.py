"""A stream is forked during CUDA graph capture and never joined.

## Why it matters
A stream that waits on the capturing stream becomes part of the capture. It has to be joined back before the capture
ends, or CUDA rejects the graph with `cudaErrorStreamCaptureUnjoined`. The same code runs without an error outside
a capture, so the fault shows only where graphs are on.

## Example
```diff
 import torch

 def capture(graph, counter, side):
     with torch.cuda.graph(graph):
         side.wait_stream(torch.cuda.current_stream())
         with torch.cuda.stream(side):
             counter.add_(1)
+        torch.cuda.current_stream().wait_stream(side)
```
"""

from collections.abc import Iterator

from streamlint.analysis.domain.hazards import Fault, StateHazard
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Diagnostic, Fix
from streamlint.rules.shared import edits, spelling, state, syntax
from streamlint.source import ir


def check(findings: Findings) -> Iterator[Diagnostic]:
    for hazard in state.with_faults(findings, Fault.UNJOINED_FORK):
        stream = state.stream_name(findings, hazard)
        yield state.diagnostic(
            findings,
            hazard,
            "STL208",
            f"{stream} is forked during graph capture and not joined before the capture ends",
            "forked here",
            (hazard.other, "the capture starts here"),
            note="CUDA refuses to end a capture that has unjoined work",
            fix=_fix(findings, hazard),
        )


def _fix(findings: Findings, hazard: StateHazard) -> Fix:
    advice, end = "join it before the capture ends", hazard.detail
    fallback = Fix("make the capturing stream wait for it before the capture ends")
    if end is None or end.module is not findings.module:
        return fallback
    block = end.statement if isinstance(end.statement, ir.With) else None
    last = syntax.at(end, block.body[-1]) if block else end
    stream, here = spelling.stream(hazard, last, hazard.stream), spelling.current_stream(last)
    if stream is None or here is None or isinstance(last.statement, ir.Return):
        return fallback
    line = edits.guarded(last, f"{here.text}.wait_stream({stream.text})", stream)
    return Fix(advice, line, edits.insert_after(last, line) if block else edits.insert_before(last, line))
