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

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Fault
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Diagnostic, Fix
from streamlint.rules.shared import edits, spelling, state


def check(findings: Findings) -> Iterator[Diagnostic]:
    for hazard in state.with_faults(findings, Fault.FIRST_RANDOM_OP):
        yield state.diagnostic(
            findings,
            hazard,
            "STL401",
            f"the first random op runs on {state.stream_name(findings, hazard)}, which torch before 1.2 gets wrong",
            "may use the generator's state before it is set up",
            (hazard.other, "switched here"),
            fix=_fix(findings, hazard.other),
        )


def _fix(findings: Findings, switch: Site | None) -> Fix:
    torch = spelling.torch_name(switch) if switch and switch.module is findings.module else None
    line = f'{torch or "torch"}.randn(1, device="cuda")'
    return Fix(
        "draw once on the default stream first", line, edits.insert_before(switch, line) if switch and torch else ()
    )
