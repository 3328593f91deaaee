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
     for rate in rates:
+        torch.cuda.current_stream().synchronize()
         staging.fill_(rate)
         uploaded.append(staging.to("cuda", non_blocking=True))
     return uploaded
```
"""

from collections.abc import Iterator

from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Diagnostic
from streamlint.rules.shared import races


def check(findings: Findings) -> Iterator[Diagnostic]:
    for race in races.of_kind(findings, races.Kind.EARLY_HOST_WRITE):
        message = f"the host may overwrite {races.name_of(race)} while a non-blocking upload still reads it"
        note = "an event recorded after the upload, or a fresh buffer each time, keeps more overlap"
        yield races.diagnostic(findings, race, "STL205", message, note)
