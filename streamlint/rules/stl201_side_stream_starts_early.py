"""Data written on the caller's stream is used on a side stream that has not waited for it.

## Why it matters
Entering a stream block waits for nothing. The side stream can read the memory before the kernel that fills it has
run. Writing into a fresh `empty()` counts too: its block may still be in use on the stream that allocated it.

## Example
```diff
 import torch

 def normalise(values, side):
     main = torch.cuda.current_stream()
     squares = values.square()
+    side.wait_stream(main)
     with torch.cuda.stream(side):
         total = squares.sum()
     main.wait_stream(side)
     return values / total.sqrt()
```
"""

from collections.abc import Iterator

from streamlint.analysis.domain.hazards import Fault, StateHazard
from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Diagnostic, Fix
from streamlint.rules.shared import copies, edits, placing, races, spelling, state
from streamlint.rules.shared.naming import Expression
from streamlint.rules.shared.wording import use_of


def check(findings: Findings) -> Iterator[Diagnostic]:
    for race, words in races.of_kind(findings, races.Kind.MISSING_FORK):
        name, source = races.name_of(race, words), copies.unordered_source(race)
        when = f"on {words.stream(race.second.stream)} before {words.stream(race.first.stream)} has finished with"
        if source is None:
            message = f"{name} may be {use_of(race.second)} {when} it"
        else:
            message = f"{words.tensor(source)} may be copied into {name} {when} them"
        note = "switching to a stream does not make it wait"
        yield races.diagnostic(findings, race, words, "STL201", message, note=note, source=source)
    for hazard in state.with_faults(findings, Fault.SWITCHED_WITHOUT_WAIT):
        yield state.diagnostic(
            findings,
            hazard,
            "STL201",
            f"the caller goes on under {state.stream_name(findings, hazard)}, "
            "which does not wait for the work that the caller queued before",
            "switches with no wait",
            (hazard.other, "a new stream"),
            note="switching to a stream does not make it wait",
            fix=_wait_first(findings, hazard),
        )


def _wait_first(findings: Findings, hazard: StateHazard) -> Fix:
    site = hazard.site
    start = "keep the new stream in a variable, and make it" if spelling.is_made_in(site) else "make it"
    advice = f"{start} wait for the caller's stream before the switch at {placing.line_of(findings, site)}"
    argument = spelling.entered_as(site)
    stream = spelling.stream(hazard, site, hazard.stream)
    if argument is not None:
        stream = Expression(argument.text, has_own_device=stream is not None and stream.has_own_device)
    current = spelling.current_stream(site, beside=stream)
    if stream is None or current is None:
        return Fix(advice)
    line = f"{stream.text}.wait_stream({current.text})"
    return Fix(advice, line, edits.insert_before(site, line) if site.module is findings.module else ())
