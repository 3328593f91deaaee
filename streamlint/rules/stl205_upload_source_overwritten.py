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

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Race
from streamlint.analysis.domain.trace import HOST, Access
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Diagnostic, Fix
from streamlint.rules.shared import placing, races
from streamlint.rules.shared.wording import Words, listed, quoted

_MAX_WRITERS = 6


def check(findings: Findings) -> Iterator[Diagnostic]:
    for race, words in races.of_kind(findings, races.Kind.EARLY_HOST_WRITE):
        message = f"the host may overwrite {races.name_of(race, words)} while a non-blocking upload still reads it"
        note = "the copy reads pinned memory when its stream gets to it, not when the call returns"
        fix = races.missing_wait(findings, race, words)
        fix = fix if fix.edits else _for_shared_buffer(findings, race, words) or fix
        yield races.diagnostic(findings, race, words, "STL205", message, note=note, fix=fix)


def _for_shared_buffer(findings: Findings, race: Race, words: Words) -> Fix | None:
    """Several functions fill parts of the buffer, and the one that is shown need not be the one that does the harm."""
    first = race.first
    writers: dict[str, Site] = {}
    for event in race.entry.trace.events:
        if not isinstance(event, Access) or event.index < first.index or event.storage is not first.storage:
            continue
        if event.writes and event.stream is HOST and event.site.frame.name != race.second.site.frame.name:
            writers.setdefault(event.site.frame.name.rpartition(".")[2], event.site)
    if not writers or placing.is_on_event_loop(race.second.site):
        return None
    others = [f"{quoted(name)} ({placing.line_of(findings, site)})" for name, site in writers.items()][:_MAX_WRITERS]
    return Fix(
        f"record an event after the copy at {placing.line_of(findings, first.site)}, and `synchronize()` it before the "
        f"host first changes any part of {words.tensor(first)} again. Parts of it are also written in "
        f"{listed(others)}; a write of the same bytes needs no wait"
    )
