"""Data written on the caller's stream is used on a side stream that has not waited for it.

## Why it matters
Entering a stream block waits for nothing. The side stream can read the memory before the kernel that fills it has
run. Writing into a fresh `empty()` counts too: its block may still be in use on the stream that allocated it.

## Example
```diff
 import torch

 def normalise(values, side):
     main = torch.cuda.current_stream()
     squares = values.square()
+    side.wait_stream(main)
     with torch.cuda.stream(side):
         total = squares.sum()
     main.wait_stream(side)
     return values / total.sqrt()
```
"""

from collections.abc import Iterator

from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Diagnostic
from streamlint.rules.shared import races


def check(findings: Findings) -> Iterator[Diagnostic]:
    for race, words in races.of_kind(findings, races.Kind.MISSING_FORK):
        verb = "written" if race.second.writes else "read"
        message = (
            f"{races.name_of(race, words)} may be {verb} on {words.stream(race.second.lane)} "
            f"before {words.stream(race.first.lane)} has finished with it"
        )
        note = "switching to a stream does not make it wait"
        yield races.diagnostic(findings, race, words, "STL201", message, note=note)
