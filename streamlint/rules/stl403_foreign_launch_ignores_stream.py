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

from streamlint.analysis.domain.trace import Access
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Diagnostic, Fix
from streamlint.rules.shared import edits, races, spelling

_HANDOVERS = {
    "CuPy": "with {cupy}.cuda.ExternalStream({stream}.cuda_stream):",
    "Numba": "stream = numba.cuda.external_stream({stream}.cuda_stream)",
    "TensorRT": "stream_handle={stream}.cuda_stream",
    "Warp": "stream=warp.stream_from_torch({stream})",
}


def check(findings: Findings) -> Iterator[Diagnostic]:
    for race, words in races.of_kind(findings, races.Kind.FOREIGN_LAUNCH):
        foreign, own = (race.second, race.first) if race.second.library else (race.first, race.second)
        message = (
            f"{foreign.library} uses {races.name_of(race, words)} on {words.stream_of(foreign)}, "
            f"while torch uses it on {words.stream(own.stream)}"
        )
        note = f"{foreign.library} does not follow torch's current stream"
        yield races.diagnostic(findings, race, words, "STL403", message, note=note, fix=_fix(findings, foreign))


def _fix(findings: Findings, launch: Access) -> Fix:
    site, library = launch.site, launch.library
    found = spelling.current_stream(site, block=launch.block)
    stream = found.text if found else spelling.CURRENT_STREAM
    if library not in _HANDOVERS:
        return Fix("synchronise torch's stream before the launch, and this one after it", f"{stream}.synchronize()")
    imported = re.search(r"(?m)^import (cupy)(?: as (\w+))? *(?:#|$)", site.module.source.text)
    line = _HANDOVERS[library].format(cupy=(imported[2] or imported[1]) if imported else "cupy", stream=stream)
    is_mechanical = library == "CuPy" and imported and found and site.module is findings.module
    return Fix(f"hand {library} torch's current stream", line, edits.wrap(site, line) if is_mechanical else ())
