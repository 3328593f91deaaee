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

from streamlint.analysis.driver import Findings
from streamlint.analysis.frames import Site
from streamlint.analysis.hazards import Fault
from streamlint.diagnostics import Diagnostic, Fix
from streamlint.rules.shared import edits
from streamlint.rules.shared.wording import shorten, state_diagnostic, with_faults

_JOINS = ("synchronize(", "wait_stream(", "wait_event(", ".stream(")


def check(findings: Findings) -> Iterator[Diagnostic]:
    for hazard in with_faults(findings, Fault.CONTEXT_NOT_ENTERED):
        yield state_diagnostic(
            findings,
            hazard,
            "STL105",
            f"`{shorten(hazard.site.text)}` is never entered, so the stream does not change",
            "builds a context manager and drops it",
            fix=_fix(findings, hazard.site),
        )


def _fix(findings: Findings, site: Site) -> Fix:
    """The block takes in the statements up to the next wait."""
    module, statement = site.module, site.statement
    advice, header = "enter it with `with`", f"with {site.text}:"
    block = edits.siblings(site)
    following = block[block.index(statement) + 1 :] if statement in block else []
    body = list(
        takewhile(lambda node: not any(word in Site(site.frame, node, None).text for word in _JOINS), following)
    )
    if module is not findings.module or not body or statement is None or edits.indentation(module, statement) is None:
        return Fix(advice, header)
    start, end = edits.line_end(module, statement.end), edits.line_end(module, body[-1].end)
    nested = edits.nested(module, start, end)
    if nested is None or body[0].start < start:
        return Fix(advice, header)
    text = module.source.text
    opening = f"with {text[statement.start : statement.end]}:{text[statement.end : start]}"
    return Fix(advice, header, edits.replace(module, statement.start, end, opening + nested))
