"""A tensor is released while a stream other than the one that allocated it may still use it.

## Why it matters
The caching allocator gives a freed block straight back to the stream that allocated it. That stream's next tensor
can overwrite it while the other stream is still reading. A tensor is released when its last reference goes: by
rebinding, `del`, the end of a scope, `resize_(0)` or `.data =`.

`record_stream` is not the only remedy. Nothing is reported if the allocating stream waits for the use before it
allocates again, as in fork, join and wait again.

## Example
```diff
 import torch

 def prefetch(batches, upload):
     main = torch.cuda.current_stream()
     for batch in batches:
         with torch.cuda.stream(upload):
             batch = batch.to("cuda", non_blocking=True)
         main.wait_stream(upload)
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
        if reuse.misplaced is None:
            message = f"the memory of {reuses.name_of(reuse)} may be reused while {stream_name(reuse.use.lane)} still needs it"
            yield reuses.diagnostic(findings, reuse, "STL301", message, _fix(findings, reuse))


def _tensors(findings: Findings, reuse: Reuse) -> Iterator[tuple[Site, str]]:
    """Places where the using stream is current, and what the tensor is called there."""
    use, handover = reuse.use, reuse.use.storage.handover
    if handover is not None and not use.lane.is_side and handover.module is findings.module:
        yield handover, handover.text
    for site in waits.places_for(findings, use):
        spelling, statement = use.spelling, site.statement
        is_here = (
            spelling
            and statement
            and spelling.module is site.module
            and statement.start <= spelling.node.start < statement.end
        )
        if spelling and is_here and not isinstance(getattr(statement, "value", None), ir.Comprehension):
            yield site, spelling.text
        elif found := waits.spell(reuse, site, lambda symbol: symbol.storage is use.storage):
            yield site, found.text


def _fix(findings: Findings, reuse: Reuse) -> Fix:
    user = stream_name(reuse.use.lane)
    for site, tensor in _tensors(findings, reuse):
        stream = waits.current_stream(site, reuse.block)
        line = f"{tensor}.record_stream({stream.text})" if stream else ""
        if line and (change := edits.insert_before(site, line)):
            return Fix(f"tell the allocator that {user} uses it", line, change)
    example = (
        f"{reuses.name_of(reuse).strip('`')}.record_stream({reuse.use.lane.name or 'torch.cuda.current_stream()'})"
    )
    return Fix(
        f"tell the allocator that {user} uses it, or keep the tensor until that use is over",
        example.replace("a tensor", "tensor"),
    )
