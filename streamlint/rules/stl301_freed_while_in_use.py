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
from streamlint.analysis.domain.hazards import Fault
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Diagnostic, Fix
from streamlint.rules.shared import recordings, reuses, scope, state
from streamlint.rules.shared.wording import label


def check(findings: Findings) -> Iterator[Diagnostic]:
    for reuse, words in reuses.all_of(findings):
        if reuse.misplaced is None:
            name, user = reuses.name_of(reuse, words), words.stream(reuse.use.stream)
            message = f"the memory of {name} may be reused while {user} still needs it"
            fix = recordings.missing_recording(findings, reuse, words)
            yield reuses.diagnostic(findings, reuse, words, "STL301", message, fix)
    for hazard in state.with_faults(findings, Fault.FIELD_NOT_RECORDED):
        if hazard.other is not None:
            field = hazard.other.text.rpartition(".")[2]
            yield Diagnostic(
                "STL301",
                f"this `record_stream` leaves out `{field}`, whose memory may be reused while the stream needs it",
                findings.module.source.path,
                hazard.site.span,
                label=f"never reaches `self.{field}`",
                related=(label(hazard.other, "holds device memory"),),
                fix=Fix(_advice(hazard.other, field)),
            )


def _advice(declaration: Site, field: str) -> str:
    is_optional = scope.may_be_none(declaration, field) or scope.may_be_none(declaration, f"self.{field}")
    return f"call `record_stream` on `self.{field}` with the others{', unless it is None' * is_optional}"
