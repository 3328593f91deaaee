"""The host reads the result of a non-blocking download before it has arrived.

## Why it matters
A non-blocking copy into pinned memory returns at once, and the result of `.to("cpu", non_blocking=True)` is
pinned. Only a host synchronisation makes it safe to read. `wait_stream` and `event.wait()` order streams, not the host.

## Example
```diff
 import torch

 def lengths_of(offsets):
     on_host = offsets.diff().to("cpu", non_blocking=True)
+    torch.cuda.current_stream().synchronize()
     return on_host.tolist()
```
"""

from collections.abc import Iterator

from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Diagnostic
from streamlint.rules.shared import races, timeline


def check(findings: Findings) -> Iterator[Diagnostic]:
    for race, words in races.of_kind(findings, races.Kind.EARLY_HOST_READ):
        verb = "overwrite" if race.second.writes else "read"
        message = f"the host may {verb} {races.name_of(race, words)} before its non-blocking download has finished"
        between = timeline.waits_between(race.entry.trace, race.first, race.second.stream, race.second.index)
        if any(wait.awaited is race.first.stream and wait.waiter is not race.second.stream for wait in between):
            note = "a wait between streams does not hold the host back"
        else:
            note = "a non-blocking copy returns before the data has arrived"
        yield races.diagnostic(findings, race, words, "STL204", message, note=note)
