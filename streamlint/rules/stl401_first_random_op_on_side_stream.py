"""The first CUDA random op runs on a side stream, on torch 1.1 or older.

## Why it matters
Those releases set up the generator's state on the default stream at first use, and did not order the side stream
after it. The rule fires only when the target torch version excludes every fixed release.

## Example
```diff
 # torch: 1.1
 import torch

 side = torch.cuda.Stream()
+torch.randn(1, device="cuda")
 with torch.cuda.stream(side):
     noise = torch.randn(512, device="cuda")
```
"""

from collections.abc import Iterator

from streamlint.analysis.driver import Findings
from streamlint.analysis.hazards import Fault
from streamlint.diagnostics import Diagnostic, Fix
from streamlint.rules.shared import edits
from streamlint.rules.shared.wording import label, state_diagnostic, stream_name, with_faults


def check(findings: Findings) -> Iterator[Diagnostic]:
    for hazard in with_faults(findings, Fault.FIRST_RANDOM_OP):
        block = hazard.other
        cuda = edits.device_module(block) if block and block.module is findings.module else None
        has_torch = cuda is not None and cuda.endswith(".cuda")
        line = f'{cuda.removesuffix(".cuda") if cuda and has_torch else "torch"}.randn(1, device="cuda")'
        yield state_diagnostic(
            findings,
            hazard,
            "STL401",
            f"the first random op runs on {stream_name(hazard.lane)}, which torch before 1.2 gets wrong",
            "may use the generator's state before it is set up",
            block and label(block, "switched here"),
            fix=Fix(
                "draw once on the default stream first",
                line,
                edits.insert_before(block, line) if block and has_torch else (),
            ),
        )
