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

from streamlint.analysis.domain.hazards import Fault, StateHazard
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Diagnostic, Fix
from streamlint.rules.shared import edits, state
from streamlint.source import ir


def check(findings: Findings) -> Iterator[Diagnostic]:
    for hazard in state.with_faults(findings, Fault.YIELD_WHILE_SWITCHED, Fault.AWAIT_WHILE_SWITCHED):
        is_yield = hazard.fault is Fault.YIELD_WHILE_SWITCHED
        word, others = ("yield", "the consumer") if is_yield else ("await", "other tasks")
        change = _moved_out(hazard) if hazard.site.module is findings.module else ()
        yield state.diagnostic(
            findings,
            hazard,
            "STL106",
            f"this `{word}` leaves {state.stream_name(findings, hazard)} current for {others}",
            "suspends inside the stream block",
            (hazard.other, "switched here"),
            note="the current stream belongs to the thread, not to this function",
            fix=Fix(f"move the `{word}` out of the block", hazard.site.text, change)
            if change
            else Fix(f"leave the stream block before each `{word}`, and enter it again afterwards"),
        )


def _moved_out(hazard: StateHazard) -> edits.Edits:
    """Moves the statement out of the block, if it is the last of several and leaves no other context with it."""
    site, switch = hazard.site, hazard.other
    if switch is None or not isinstance(block := switch.statement, ir.With):
        return ()
    if len(block.items) > 1 or len(block.body) < 2 or block.body[-1] is not site.statement:
        return ()
    outer, place = edits.indentation(switch), edits.own_lines(site)
    if outer is None or place is None or not isinstance(site.statement, ir.ExprStmt):
        return ()
    return edits.replace(site.module, place[0], site.statement.start, outer)
