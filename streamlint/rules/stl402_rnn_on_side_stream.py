"""A cuDNN RNN runs on a side stream, on torch older than 1.3.

## Why it matters
Those releases did not bind the cuDNN handle to the current stream for RNN calls, so the kernels ran on another
stream than their inputs and outputs. The rule fires only when the target torch version excludes every fixed release.

## Example
```diff
 # torch: 1.2
 import torch

 reader = torch.nn.LSTM(8, 8).cuda()
 tokens = torch.zeros(4, 1, 8).cuda()
-with torch.cuda.stream(torch.cuda.Stream()):
-    states, _ = reader(tokens)
+states, _ = reader(tokens)
```
"""

from collections.abc import Iterator

from streamlint.analysis.domain.hazards import Fault
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Diagnostic, Fix
from streamlint.rules.shared import state


def check(findings: Findings) -> Iterator[Diagnostic]:
    for hazard in state.with_faults(findings, Fault.RECURRENT_OP):
        yield state.diagnostic(
            findings,
            hazard,
            "STL402",
            f"this RNN runs under {state.stream_name(findings, hazard)}, which torch before 1.3 ignores",
            "cuDNN launches it on another stream",
            (hazard.other, "switched here"),
            fix=Fix("upgrade to torch 1.3 or later, or keep the RNN on the default stream"),
        )
