"""A `yield` or `await` inside a stream context hands the switched stream to other code.

## Why it matters
The current stream belongs to the thread, not to the generator or coroutine. While one is suspended inside a
stream block, its consumer, or any other task, launches on that stream without knowing it. The `yield` of a context
manager or a pytest fixture is meant to do that, and is not reported.

## Example
```diff
 import torch

 def uploads(batches, stream):
     consumer = torch.cuda.current_stream()
     for batch in batches:
         with torch.cuda.stream(stream):
             batch = batch.to("cuda", non_blocking=True)
             consumer.wait_stream(stream)
             batch.record_stream(consumer)
-            yield batch
+        yield batch
```
"""

from collections.abc import Iterator

from streamlint.analysis.driver import Findings
from streamlint.analysis.hazards import Fault, StateHazard
from streamlint.diagnostics import Diagnostic, Fix
from streamlint.frontend import ir
from streamlint.rules.shared import edits
from streamlint.rules.shared.wording import label, state_diagnostic, stream_name, with_faults


def check(findings: Findings) -> Iterator[Diagnostic]:
    for hazard in with_faults(findings, Fault.YIELD_WHILE_SWITCHED, Fault.AWAIT_WHILE_SWITCHED):
        word, others = (
            ("yield", "the consumer") if hazard.fault is Fault.YIELD_WHILE_SWITCHED else ("await", "other tasks")
        )
        yield state_diagnostic(
            findings,
            hazard,
            "STL106",
            f"this `{word}` leaves {stream_name(hazard.lane)} current for {others}",
            "suspends inside the stream block",
            hazard.other and label(hazard.other, "switched here"),
            note="the current stream belongs to the thread, not to this function",
            fix=Fix(f"leave the block before the `{word}`", edits=_moved_out(findings, hazard)),
        )


def _moved_out(findings: Findings, hazard: StateHazard) -> edits.Edits:
    """Moves the statement out of the block, if it is the last of several."""
    statement, module = hazard.site.statement, hazard.site.module
    block = hazard.other.statement if hazard.other else None
    if (
        module is not findings.module
        or not isinstance(block, ir.With)
        or len(block.body) < 2
        or block.body[-1] is not statement
    ):
        return ()
    outer = edits.indentation(module, block)
    if outer is None or edits.indentation(module, statement) is None or not isinstance(statement, ir.ExprStmt):
        return ()
    return edits.replace(module, edits.line_start(module, statement.start), statement.start, outer)
