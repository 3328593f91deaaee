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
from streamlint.rules.shared import edits, state, syntax
from streamlint.rules.shared.wording import listed, quoted
from streamlint.source import ir
from streamlint.source.walking import last_name, walk


def check(findings: Findings) -> Iterator[Diagnostic]:
    for hazard in state.with_faults(findings, Fault.YIELD_WHILE_SWITCHED, Fault.AWAIT_WHILE_SWITCHED):
        is_yield = hazard.fault is Fault.YIELD_WHILE_SWITCHED
        word, others = ("yield", "the consumer") if is_yield else ("await", "other tasks")
        change = _moved_out(hazard) if hazard.site.module is findings.module else ()
        stream = state.stream_name(findings, hazard)
        advice = _on_yields(stream) if is_yield else _on_awaits(hazard, stream)
        yield state.diagnostic(
            findings,
            hazard,
            "STL106",
            f"this `{word}` leaves {stream} current for {others}",
            "suspends inside the stream block",
            (hazard.other, "switched here"),
            note="the current stream belongs to the thread, not to this function",
            fix=Fix(f"move the `{word}` out of the block", hazard.site.text, change) if change else Fix(advice),
        )


def _on_yields(stream: str) -> str:
    return (
        f"leave the stream block for each `yield`, with a wait on both sides: before it, make the consumer's stream "
        f"wait for {stream} and `record_stream` what is yielded; on entering again, make {stream} wait for the "
        "consumer's stream, which may still be using that data"
    )


def _on_awaits(hazard: StateHazard, stream: str) -> str:
    start = f"enter {stream} only around the stretches that have no `await`"
    coroutines = listed(list(dict.fromkeys(_own_coroutines(hazard))))
    if not coroutines:
        return start
    return (
        f"{start}, here and inside {coroutines}, whose launches rely on this block and have to stay on {stream}. "
        "Or run this coroutine on a thread and event loop of its own, where no other task inherits the stream"
    )


def _own_coroutines(hazard: StateHazard) -> Iterator[str]:
    """Those that the block awaits, and that are methods of the same object or plain functions."""
    site, block = hazard.site, hazard.other.statement if hazard.other else None
    for node in walk(block) if block else ():
        callee = node.value.func if isinstance(node, ir.Await) and isinstance(node.value, ir.Call) else None
        is_method = isinstance(callee, ir.Attr) and syntax.at(site, callee.value).text == syntax.instance_name(site)
        if callee is not None and (is_method or isinstance(callee, ir.Name)):
            yield f"{quoted(syntax.at(site, callee).text)} (line {syntax.at(site, callee).span.line})"


def _moved_out(hazard: StateHazard) -> edits.Edits:
    """Moves the statement out of the block, if it is the last of several and leaves no other context with it."""
    site, switch = hazard.site, hazard.other
    if switch is None or not isinstance(block := switch.statement, ir.With):
        return ()
    if len(block.items) > 1 or len(block.body) < 2 or block.body[-1] is not site.statement:
        return ()
    if _relies_on_block(hazard, block):
        return ()
    outer, place = edits.indentation(switch), edits.own_lines(site)
    if outer is None or place is None or not isinstance(site.statement, ir.ExprStmt):
        return ()
    return edits.replace(site.module, place[0], site.statement.start, outer)


def _relies_on_block(hazard: StateHazard, block: ir.With) -> bool:
    """Outside the block, the consumer would need a wait for what it gets, and a coroutine would change streams."""
    node = hazard.site.node
    if not isinstance(node, ir.Yield):
        return any(_own_coroutines(hazard))
    calls = (last_name(each) for each in walk(block) if isinstance(each, ir.Call))
    is_joined = any(name in ("wait", "wait_stream", "wait_event", "synchronize") for name in calls)
    return not is_joined and node.value is not None and not isinstance(node.value, ir.Const)
