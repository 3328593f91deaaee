"""A tensor is released while a stream other than the one that allocated it may still use it.

## Why it matters
The caching allocator gives a freed block straight back to the stream that allocated it. That stream's next tensor
can overwrite it while the other stream is still reading. A tensor is released when its last reference goes: by
rebinding, `del`, the end of a scope, `resize_(0)` or `.data =`.

`record_stream` is not the only remedy. Nothing is reported if the allocating stream waits for the use before it
allocates again, as in fork, join and wait again.

A class's own `record_stream` method is reported too, if it leaves out a field that is declared as a tensor or as
another class with such a method.

## Example
```diff
 import torch

 def prefetch(batches):
     main, upload = torch.cuda.current_stream(), torch.cuda.Stream()
     for batch in batches:
         with torch.cuda.stream(upload):
             batch = batch.to("cuda", non_blocking=True)
         main.wait_stream(upload)
+        batch.record_stream(main)
         yield batch
```
"""

from collections.abc import Iterator

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Fault, Reuse, StateHazard
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Diagnostic, Fix
from streamlint.rules.shared import edits, operands, reuses, spelling, syntax, waits
from streamlint.rules.shared.naming import Expression
from streamlint.rules.shared.wording import Words, label
from streamlint.source import ir
from streamlint.source.walking import walk


def check(findings: Findings) -> Iterator[Diagnostic]:
    for reuse, words in reuses.all_of(findings):
        if reuse.misplaced is None:
            name, user = reuses.name_of(reuse, words), words.stream(reuse.use.stream)
            message = f"the memory of {name} may be reused while {user} still needs it"
            yield reuses.diagnostic(findings, reuse, words, "STL301", message, _fix(findings, reuse, words))
    for hazard in findings.hazards:
        if isinstance(hazard, StateHazard) and hazard.fault is Fault.FIELD_NOT_RECORDED and hazard.other:
            field = hazard.other.text.rpartition(".")[2]
            yield Diagnostic(
                "STL301",
                f"this `record_stream` leaves out `{field}`, whose memory may be reused while the stream needs it",
                findings.module.source.path,
                hazard.site.span,
                label=f"never reaches `self.{field}`",
                related=(label(hazard.other, "holds device memory"),),
                fix=Fix("record it with the others", f"self.{field}.record_stream(stream)"),
            )


def _fix(findings: Findings, reuse: Reuse, words: Words) -> Fix:
    use = reuse.use
    advice = f"tell the allocator that {words.stream(use.stream)} uses it"
    example = f"{words.tensor_text(use) or 'tensor'}.record_stream({spelling.guess(use.stream)})"
    fallback = Fix(f"{advice}, or keep the tensor until that use is over", example)
    for site, lines in _recordings(findings, reuse):
        places = _same_yields(site) if site is use.storage.handover else [site]
        if change := edits.together(*(edits.insert_before(place, lines) for place in places)):
            where = f"line {syntax.first_line(site)}" if len(places) == 1 else "each `yield`"
            return Fix(f"{advice}, before {where}", lines, change)
    return fallback


def _same_yields(handover: Site) -> list[Site]:
    """A prefetcher hands over its last batch after the loop, with the same need."""
    levels = syntax.nesting(handover)
    if not levels or handover.statement is None:
        return [handover]
    text = syntax.at(handover, handover.statement).text
    nodes = (node for statement in levels[0][0] for node in walk(statement) if isinstance(node, ir.ExprStmt))
    places = (syntax.at(handover, node) for node in nodes if node.start > handover.node.start)
    return [handover, *(place for place in places if place.text == text)]


def _recordings(findings: Findings, reuse: Reuse) -> Iterator[waits.Insertion]:
    stream = reuse.use.stream
    for site, tensor in _tensors(findings, reuse):
        # Where the side stream is None, the tensor may be on the host, which has no `record_stream`.
        side = spelling.stream(reuse, site, stream if stream.is_side else reuse.owner)
        if not stream.is_side:
            stream_name = spelling.current_stream(site, stream, reuse.block, side)
        elif side is not None and side.text == stream.name and "[" not in side.text:
            stream_name = side
        else:
            stream_name = spelling.current_stream(site, stream, reuse.block)
        if stream_name is not None:
            checked = [tensor, side] if side else [tensor]
            yield site, edits.guarded(site, f"{tensor.text}.record_stream({stream_name.text})", *checked)


def _tensors(findings: Findings, reuse: Reuse) -> Iterator[tuple[Site, Expression]]:
    """Places where the using stream is current, and what the tensor is called there."""
    use, handover = reuse.use, reuse.use.storage.handover
    if handover and not use.stream.is_side and handover.module is findings.module and _can_be_repeated(handover):
        yield handover, Expression(handover.text, False)
    for site in waits.places_for(findings, use):
        written = operands.spelled(use) if site is use.site else None
        if written is not None and _can_be_repeated(written):
            yield site, Expression(written.text, False)
        elif found := spelling.spell(reuse, site, lambda symbol: symbol.storage is use.storage):
            yield site, found


def _can_be_repeated(site: Site) -> bool:
    """Whether the expression means the same on a line of its own before its statement."""
    statement = site.statement
    return statement is not None and syntax.is_reference(site.node) and syntax.is_always_evaluated(statement, site.node)
