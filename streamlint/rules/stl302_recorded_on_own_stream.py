"""`record_stream` names the stream that allocated the tensor, which leaves its use on another stream unprotected.

## Why it matters
The allocator already knows the allocating stream. `record_stream` has to name the stream that uses the tensor, or
the block is reused as if the call were not there.

## Example
```diff
 import torch

 def prefetch(batches, upload):
     main = torch.cuda.current_stream()
     for batch in batches:
         with torch.cuda.stream(upload):
             batch = batch.to("cuda", non_blocking=True)
         main.wait_stream(upload)
-        batch.record_stream(upload)
+        batch.record_stream(main)
         yield batch
```
"""

from collections.abc import Iterator

from streamlint.analysis.driver import Findings
from streamlint.analysis.frames import Site
from streamlint.analysis.hazards import Reuse
from streamlint.diagnostics import Diagnostic, Fix
from streamlint.frontend import ir
from streamlint.rules.shared import edits, reuses, waits
from streamlint.rules.shared.wording import stream_name


def check(findings: Findings) -> Iterator[Diagnostic]:
    for reuse in reuses.all_of(findings):
        if reuse.misplaced is not None:
            message = (
                f"`record_stream` names {stream_name(reuse.owner)}, which allocated the tensor, "
                f"so its use on {stream_name(reuse.use.lane)} is unprotected"
            )
            yield reuses.diagnostic(findings, reuse, "STL302", message, _fix(findings, reuse), "has no effect")


def _fix(findings: Findings, reuse: Reuse) -> Fix:
    site, call, lane = reuse.focus, reuse.focus.node, reuse.use.lane
    advice = "name the stream that uses it"
    stream = waits.spell_stream(reuse, site, lane) or (None if lane.is_side else waits.current_stream(site, None))
    if stream is None or site.module is not findings.module or not isinstance(call, ir.Call) or len(call.args) != 1:
        return Fix(advice, f"tensor.record_stream({lane.name or 'torch.cuda.current_stream()'})")
    line = f"{Site(site.frame, call.func, None).text}({stream.text})"
    return Fix(advice, line, edits.replace(site.module, call.args[0].start, call.args[0].end, stream.text))
