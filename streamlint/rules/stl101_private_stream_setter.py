"""The private `torch._C._cuda_setStream` is called.

## Why it matters
Its signature has changed between torch releases, and it restores nothing. The public calls do the same job on
every release. torch's own modules may use it.

## Example
```diff
 import torch

 def start_on_own_stream():
     stream = torch.cuda.Stream()
-    torch._C._cuda_setStream(stream._cdata)
+    torch.cuda.set_stream(stream)
```
"""

from collections.abc import Iterator

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Fault
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Diagnostic, Fix
from streamlint.rules.shared import edits, spelling, state, syntax
from streamlint.source import ir


def check(findings: Findings) -> Iterator[Diagnostic]:
    for hazard in state.with_faults(findings, Fault.PRIVATE_SETTER):
        yield state.diagnostic(
            findings,
            hazard,
            "STL101",
            "`torch._C._cuda_setStream` is private, and its signature changes between releases",
            "raw stream setter",
            fix=_fix(findings, hazard.site),
            underline_callee=True,
        )


def _fix(findings: Findings, site: Site) -> Fix:
    advice = "use the public setter, or a `with torch.cuda.stream(...)` block"
    call, module = site.node, spelling.device_module(site)
    arguments = syntax.arguments(call) if isinstance(call, ir.Call) else []
    # Only when every argument is an attribute of one stream is the public call the very same.
    owners = {syntax.at(site, node.value).text if isinstance(node, ir.Attr) else "" for node in arguments}
    if len(owners) != 1 or "" in owners or module is None or site.module is not findings.module:
        return Fix(advice)
    text = f"{module}.set_stream({owners.pop()})"
    return Fix(advice, text, edits.replace_node(site, call, text), safe=True)
