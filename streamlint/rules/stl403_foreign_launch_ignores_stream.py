"""CuPy, Numba, PyCUDA, TensorRT or Warp launches on its own stream over torch's data.

## Why it matters
These libraries keep a current stream of their own and do not follow torch's. Their kernels race with the torch
operations that write their inputs and read their results.

## Example
```diff
 import cupy
 import torch

 def magnitude(signal, side):
     side.wait_stream(torch.cuda.current_stream())
     with torch.cuda.stream(side):
         doubled = signal * 2
-        cupy.abs(cupy.asarray(doubled), out=cupy.asarray(doubled))
+        with cupy.cuda.ExternalStream(torch.cuda.current_stream().cuda_stream):
+            cupy.abs(cupy.asarray(doubled), out=cupy.asarray(doubled))
     torch.cuda.current_stream().wait_stream(side)
     return doubled
```
"""

import re
from collections.abc import Iterator

from streamlint.analysis.driver import Findings
from streamlint.analysis.trace import Access
from streamlint.diagnostics import Diagnostic, Fix
from streamlint.rules.shared import edits, races, waits
from streamlint.rules.shared.wording import stream_name

_HANDOVERS = {
    "CuPy": "with {library}.cuda.ExternalStream({stream}.cuda_stream):",
    "Numba": "stream = numba.cuda.external_stream({stream}.cuda_stream)",
    "TensorRT": "stream_handle={stream}.cuda_stream",
    "Warp": "stream=warp.stream_from_torch({stream})",
}


def check(findings: Findings) -> Iterator[Diagnostic]:
    for race in races.of_kind(findings, races.Kind.FOREIGN_LAUNCH):
        foreign, own = (race.second, race.first) if race.second.library else (race.first, race.second)
        message = (
            f"{foreign.library} uses {races.name_of(race)} on {stream_name(foreign.lane)}, "
            f"while torch uses it on {stream_name(own.lane)}"
        )
        note = f"{foreign.library} does not follow torch's current stream"
        yield races.diagnostic(findings, race, "STL403", message, note, _fix(findings, foreign))


def _fix(findings: Findings, launch: Access) -> Fix:
    site = launch.site
    stream = waits.current_stream(site, launch.block)
    alias = re.search(r"(?m)^import cupy(?: as (\w+))?\s*(#.*)?$", site.module.source.text)
    if launch.library not in _HANDOVERS:
        return Fix(
            "synchronise torch's stream before the launch, and this one after it",
            "torch.cuda.current_stream().synchronize()",
        )
    line = _HANDOVERS[launch.library].format(
        library=alias and alias[1] or "cupy", stream=stream.text if stream else "torch.cuda.current_stream()"
    )
    is_mechanical = launch.library == "CuPy" and alias and stream and site.module is findings.module
    return Fix(f"hand {launch.library} torch's current stream", line, edits.wrap(site, line) if is_mechanical else ())
