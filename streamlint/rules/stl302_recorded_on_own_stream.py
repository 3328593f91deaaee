"""`record_stream` names the stream that allocated the tensor, which leaves its use on another stream unprotected.

## Why it matters
The allocator already knows the allocating stream. `record_stream` has to name the stream that uses the tensor, or
the block is reused as if the call were not there.

## Example
```diff
 import torch

 def prefetch(batches):
     main, upload = torch.cuda.current_stream(), torch.cuda.Stream()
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

from streamlint.analysis.domain.hazards import Reuse
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Diagnostic, Fix
from streamlint.rules.shared import edits, placing, reuses, spelling, syntax
from streamlint.rules.shared.wording import quoted
from streamlint.source import ir


def check(findings: Findings) -> Iterator[Diagnostic]:
    for reuse, words in reuses.all_of(findings):
        if reuse.misplaced is not None:
            found = syntax.method_call(reuse.focus.node)
            tensor = syntax.at(reuse.focus, found[1].value).text if found else ""
            message = (
                f"`record_stream` names {words.stream(reuse.owner)}, which allocated "
                f"{quoted(tensor) if tensor else 'the tensor'}, "
                f"so its use on {words.stream(reuse.use.stream)} is unprotected"
            )
            fix = _fix(findings, reuse, tensor, words.stream(reuse.use.stream))
            yield reuses.diagnostic(findings, reuse, words, "STL302", message, fix, "has no effect")


def _fix(findings: Findings, reuse: Reuse, tensor: str, user: str) -> Fix:
    site, call, stream = reuse.focus, reuse.focus.node, reuse.use.stream
    found = spelling.stream(reuse, site, stream, reuse.use.block)
    if found is None and not stream.is_side:
        if placing.is_inside(site, reuse.allocation.block):
            block, recording = (placing.line_of(findings, each) for each in (reuse.place, site))
            return Fix(f"save the current stream before the switch at {block}, and name that one at {recording}")
        owner = spelling.stream(reuse, site, reuse.owner)
        found = spelling.current_stream(site, stream, reuse.block, None if owner and owner.may_be_none else owner)
    arguments = syntax.arguments(call) if isinstance(call, ir.Call) else []
    advice = f"name {user}, which uses it"
    if found is None or not tensor or len(arguments) != 1:
        return Fix(advice)
    is_mechanical = not found.may_be_none and site.module is findings.module
    change = edits.replace_node(site, arguments[0], found.text) if is_mechanical else ()
    return Fix(advice, f"{tensor}.record_stream({found.text})", change)
