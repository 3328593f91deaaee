"""A wait orders nothing, and leaves a race behind.

## Why it matters
The code looks synchronised and is not. There are three such waits:

- A stream waits on itself. Inside `with torch.cuda.stream(s)`, `current_stream()` is `s`.
- The event has not been recorded yet. Waiting on it returns at once.
- The wait names `default_stream()`, but the work is on the caller's stream, which need not be the default one.

## Example
```diff
 import torch

 def overlap(tokens, side):
     normed = tokens.softmax(-1)
+    side.wait_stream(torch.cuda.current_stream())
     with torch.cuda.stream(side):
-        side.wait_stream(torch.cuda.current_stream())
         shared = normed.square()
     torch.cuda.current_stream().wait_stream(side)
     return shared + normed
```
"""

from collections.abc import Iterator
from dataclasses import replace

from streamlint.analysis.driver import Findings
from streamlint.analysis.hazards import Futility, Race
from streamlint.diagnostics import Diagnostic, Fix
from streamlint.rules.shared import edits, races, waits

_WORDING = {
    Futility.ON_ITSELF: (
        "a stream waits on itself here",
        "inside a stream block, `current_stream()` is that block's stream",
    ),
    Futility.NOT_YET_RECORDED: ("this event has not been recorded yet", "a wait covers only the recordings before it"),
    Futility.DEFAULT_STREAM: (
        "this wait names the default stream, not the caller's",
        "the two differ when the caller runs on a side stream",
    ),
}


def check(findings: Findings) -> Iterator[Diagnostic]:
    for race in races.of_kind(findings, races.Kind.FUTILE_WAIT):
        assert race.futility is not None
        cause, note = _WORDING[race.futility]
        message = f"{cause}, so nothing orders the uses of {races.name_of(race)}"
        yield races.diagnostic(findings, race, "STL206", message, note, _fix(findings, race), "orders nothing")


def _fix(findings: Findings, race: Race) -> Fix:
    site = race.focus
    fix = waits.missing_wait(findings, race)
    if site.module is not findings.module:
        return fix
    text = site.module.source.text[site.node.start : site.node.end]
    if race.futility is not Futility.DEFAULT_STREAM:
        return replace(fix, edits=fix.edits + edits.remove(site)) if fix.edits else fix
    if "default_stream(" not in text or (
        race.second.block and race.futile_wait and race.second.block.index < race.futile_wait.index
    ):
        return fix
    text = text.replace("default_stream(", "current_stream(")
    return Fix("name the current stream", text, edits.replace(site.module, site.node.start, site.node.end, text))
