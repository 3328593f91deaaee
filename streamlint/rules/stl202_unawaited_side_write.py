"""A side stream's result is used on another stream before it is ready.

## Why it matters
Leaving a stream block waits for nothing, so the reader can see stale memory. `.item()` and `.cpu()` do not help:
they wait for the current stream only. What a function returns or yields counts as read by its caller, unless the
caller is left an event or another method to wait with.

## Example
```diff
 import torch

 def total_loss(losses, side):
     main = torch.cuda.current_stream()
     side.wait_stream(main)
     with torch.cuda.stream(side):
         total = losses.sum()
+    main.wait_stream(side)
     return total.item()
```
"""

from collections.abc import Iterator

from streamlint.analysis.domain.trace import StreamKind
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Diagnostic
from streamlint.rules.shared import races
from streamlint.rules.shared.wording import use_of

_BLOCKING_CALLS = (".item()", ".cpu()", ".tolist()")


def check(findings: Findings) -> Iterator[Diagnostic]:
    for race, words in races.of_kind(findings, races.Kind.MISSING_JOIN):
        verb = use_of(race.second, "overwritten")
        message = f"{races.name_of(race, words)} may be {verb} before {words.stream(race.first.stream)} writes it"
        blocking = next(filter(race.second.site.text.endswith, _BLOCKING_CALLS), None)
        note = f"`{blocking}` waits only for the current stream" if blocking else ""
        if race.second.stream.kind is StreamKind.DEFAULT and race.first.stream.kind is StreamKind.ENTRY:
            note = "the caller need not be on the default stream, where every new thread starts"
        yield races.diagnostic(findings, race, words, "STL202", message, note=note)
