"""Data is overwritten while another stream may still be reading it.

## Why it matters
A wait orders the reader after the writer, but not the next write after that reader. Double buffers and loops need
both directions, or the reader sees the next iteration's data.

## Example
```diff
 import torch

 def run_layers(hidden, host_layers, loader):
     main = torch.cuda.current_stream()
     slot = torch.zeros(1024, device="cuda")
-    loader.wait_stream(main)
     for layer in host_layers:
+        loader.wait_stream(main)
         with torch.cuda.stream(loader):
             slot.copy_(layer, non_blocking=True)
         main.wait_stream(loader)
         hidden = hidden * slot
     return hidden
```
"""

from collections.abc import Iterator

from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Diagnostic
from streamlint.rules.shared import races


def check(findings: Findings) -> Iterator[Diagnostic]:
    for race, words in races.of_kind(findings, races.Kind.OVERWRITE):
        reader = words.stream(race.first.stream)
        message = f"{races.name_of(race, words)} may be overwritten while {reader} still reads it"
        yield races.diagnostic(findings, race, words, "STL203", message)
