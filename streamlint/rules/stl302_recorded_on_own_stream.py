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
from streamlint.rules.shared import edits, reuses, spelling, syntax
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
            fix = _fix(findings, reuse, tensor or "tensor")
            yield reuses.diagnostic(findings, reuse, words, "STL302", message, fix, "has no effect")


def _fix(findings: Findings, reuse: Reuse, tensor: str) -> Fix:
    site, call, stream = reuse.focus, reuse.focus.node, reuse.use.stream
    advice = "name the stream that uses it"
    stream_name = spelling.stream(reuse, site, stream)
    if stream_name is None and not stream.is_side:
        if _is_in_stream_block(reuse):
            return Fix(f"{advice}, after the stream block", f"{tensor}.record_stream({spelling.CURRENT_STREAM})")
        owner = spelling.stream(reuse, site, reuse.owner)
        stream_name = spelling.current_stream(site, stream, reuse.block, None if owner and owner.may_be_none else owner)
    arguments = syntax.arguments(call) if isinstance(call, ir.Call) else []
    if stream_name is None or stream_name.may_be_none or site.module is not findings.module or len(arguments) != 1:
        return Fix(advice, f"{tensor}.record_stream({spelling.guess(stream)})")
    return Fix(
        advice, f"{tensor}.record_stream({stream_name.text})", edits.replace_node(site, arguments[0], stream_name.text)
    )


def _is_in_stream_block(reuse: Reuse) -> bool:
    block = reuse.allocation.block
    site = reuse.focus.seen_from(block.site) if block else None
    holder = block.site.statement if block else None
    return site is not None and isinstance(holder, ir.With) and syntax.contains(holder, site.node)
