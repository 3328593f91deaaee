"""A tensor of an `async_op=True` collective is used before `work.wait()`.

## Why it matters
The collective runs on a stream of the backend's. Until `wait()` joins that stream, its output is incomplete and
its input is still being read.

## Example
```diff
 import torch.distributed as dist

 def average(gradient):
     work = dist.all_reduce(gradient, async_op=True)
+    work.wait()
     gradient.div_(dist.get_world_size())
-    work.wait()
```
"""

from collections.abc import Iterator

from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Diagnostic
from streamlint.rules.shared import races
from streamlint.rules.shared.wording import use_of


def check(findings: Findings) -> Iterator[Diagnostic]:
    for race, words in races.of_kind(findings, races.Kind.UNAWAITED_COLLECTIVE):
        verb = use_of(race.second, "overwritten")
        message = f"{races.name_of(race, words)} may be {verb} before its asynchronous collective has finished"
        yield races.diagnostic(findings, race, words, "STL207", message)
