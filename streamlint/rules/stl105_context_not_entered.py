"""A stream context is built and never entered.

## Why it matters
`torch.cuda.stream(s)` only makes a context manager. As a statement it does nothing, so the work that was meant
for `s` runs on the current stream, and waiting for `s` does not wait for it.

## Example
```diff
 import torch

 def download(tensor, mirror, stream):
     stream.wait_stream(torch.cuda.current_stream())
-    torch.cuda.stream(stream)
-    mirror.copy_(tensor, non_blocking=True)
+    with torch.cuda.stream(stream):
+        mirror.copy_(tensor, non_blocking=True)
     stream.synchronize()
```
"""

from collections.abc import Iterator
from itertools import takewhile

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Fault
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Diagnostic, Fix
from streamlint.rules.shared import edits, state, syntax
from streamlint.rules.shared.wording import quoted
from streamlint.source import ir

_ENDS_THE_BLOCK = ("synchronize(", "wait_stream(", "wait_event(", ".stream(")


def check(findings: Findings) -> Iterator[Diagnostic]:
    for hazard in state.with_faults(findings, Fault.CONTEXT_NOT_ENTERED):
        site = hazard.site
        yield state.diagnostic(
            findings,
            hazard,
            "STL105",
            f"{quoted(site.text)} is never entered, so the stream does not change",
            "builds a context manager and drops it",
            fix=_fix(findings, site),
        )


def _fix(findings: Findings, site: Site) -> Fix:
    statement, is_here = site.statement, site.module is findings.module
    if isinstance(statement, ir.ExprStmt) and statement.value is site.node:
        return Fix("enter it with `with`", f"with {site.text}:", _entered(site) if is_here else ())
    for item, target in statement.items if isinstance(statement, ir.With) else ():
        if isinstance(item, ir.BoolOp) and item.op == "and" and site.node in item.values and target is None:
            items = ", ".join(syntax.at(site, part).text for part in item.values)
            is_plain = (
                is_here and site.module.source.text[item.start - 1] == " " and "#" not in syntax.at(site, item).text
            )
            change = edits.replace_node(site, item, items) if is_plain else ()
            return Fix("`and` gives only its last operand: list the contexts with commas", f"with {items}:", change)
    return Fix("enter it with `with`")


def _entered(site: Site) -> edits.Edits:
    """The block takes in the statements up to the next wait or return."""

    def belongs(node: ir.Stmt) -> bool:
        text = syntax.at(site, node).text
        return not isinstance(node, ir.Return) and not any(word in text for word in _ENDS_THE_BLOCK)

    module, statement, place = site.module, site.statement, edits.own_lines(site)
    body = list(takewhile(belongs, syntax.following(site)))
    if statement is None or place is None or not body:
        return ()
    start, end = place[1], edits.line_end(module, body[-1].end)
    if (nested := edits.nested(module, start, end)) is None:
        return ()
    text = module.source.text
    opening = f"with {text[statement.start : statement.end]}:{text[statement.end : start]}"
    return edits.replace(module, statement.start, end, opening + nested)
