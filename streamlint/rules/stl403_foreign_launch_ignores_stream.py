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

from collections.abc import Iterator

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.trace import Access
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Diagnostic, Fix
from streamlint.rules.shared import edits, placing, races, spelling
from streamlint.source import ir

# For each library: the module that the line needs, and the line.
_HANDOVERS = {
    "CuPy": "launch under an `ExternalStream` of its `cuda_stream`",
    "Numba": "launch on an `external_stream` of its `cuda_stream`",
    "TensorRT": "pass its `cuda_stream` as `stream_handle`",
    "Warp": "pass `stream_from_torch` of it as `stream`",
}


def check(findings: Findings) -> Iterator[Diagnostic]:
    for race, words in races.of_kind(findings, races.Kind.FOREIGN_LAUNCH):
        foreign, own = (race.second, race.first) if race.second.library else (race.first, race.second)
        message = (
            f"{foreign.library} uses {races.name_of(race, words)} on {words.stream_of(foreign)}, "
            f"while torch uses it on {words.stream(own.stream)}"
        )
        note, fix = f"{foreign.library} does not follow torch's current stream", _fix(findings, foreign)
        if foreign.stream.is_side and placing.runs_on_current(foreign):
            note = f"{foreign.library} is given the block's own stream, so it is a wait that is missing"
            fix = races.missing_wait(findings, race, words)
        yield races.diagnostic(findings, race, words, "STL403", message, note=note, fix=fix)


def _fix(findings: Findings, launch: Access) -> Fix:
    site, library = launch.site, launch.library
    if library not in _HANDOVERS:
        return Fix(f"synchronise torch's current stream before the launch, and the stream of {library} after it")
    advice, stream = f"hand {library} torch's current stream", spelling.current_stream(site, block=launch.block)
    module = _imported_as(site, "cupy") if library == "CuPy" and site.module is findings.module else None
    if stream is not None and module is not None:
        line = f"with {module}.cuda.ExternalStream({stream.text}.cuda_stream):"
        if change := edits.wrap(site, line):
            return Fix(advice, line, change)
    return Fix(f"{advice}: {_HANDOVERS[library]}")


def _imported_as(site: Site, dotted: str) -> str | None:
    imports = (each for node in site.module.body.statements() if isinstance(node, ir.Import) for each in node.names)
    for each in imports:
        source = f"{each.module}.{each.member}" if each.member else each.module
        if f"{dotted}.".startswith(f"{source}."):
            return each.local + dotted.removeprefix(source)
    return None
