"""The host overwrites the pinned source of a non-blocking upload that may still be in flight.

## Why it matters
The copy reads pinned memory when the stream gets to it, which can be long after the call returns. The device then
receives the next step's values. Pageable sources are safe, and so is dropping a pinned source.

## Example
```diff
 import torch

 def upload_rates(rates):
     staging = torch.zeros(1, pin_memory=True)
     uploaded = []
+    copied = torch.cuda.Event()
     for rate in rates:
+        copied.synchronize()
         staging.fill_(rate)
         uploaded.append(staging.to("cuda", non_blocking=True))
+        copied.record()
     return uploaded
```
"""

from collections.abc import Iterator

from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Diagnostic
from streamlint.rules.shared import races


def check(findings: Findings) -> Iterator[Diagnostic]:
    for race, words in races.of_kind(findings, races.Kind.EARLY_HOST_WRITE):
        message = f"the host may overwrite {races.name_of(race, words)} while a non-blocking upload still reads it"
        note = "the copy reads pinned memory when its stream gets to it, not when the call returns"
        yield races.diagnostic(findings, race, words, "STL205", message, note=note)
