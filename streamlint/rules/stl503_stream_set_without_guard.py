"""`setCurrentCUDAStream` is not undone on some exit.

## Why it matters
The current stream belongs to the thread, and Python shares it. If a function returns or throws with the stream still
switched, all the caller's later work goes to that stream, unordered with what the caller had launched before. A
`c10::cuda::CUDAStreamGuard` restores the stream and the device on every exit.

A function that does nothing but set the stream, a thread's own function and a hand-written guard class are left alone.
A constructor is not, unless its class can switch back: building an object should not move the caller's later work.

## Example
```diff
 #include <ATen/ATen.h>
 #include <c10/cuda/CUDAGuard.h>

 void decay_on(c10::cuda::CUDAStream worker, at::Tensor average) {
-  c10::cuda::setCurrentCUDAStream(worker);
+  c10::cuda::CUDAStreamGuard guard(worker);
   average.mul_(0.99);
 }
```
"""

from collections.abc import Iterator

from streamlint.diagnostics import Diagnostic, Edit, Fix
from streamlint.native import advice
from streamlint.native.findings import Findings, LeakedSwitch

# For each kind of exit: how the message ends, and the exit's label.
_EXITS = {
    "end": ("returns with `{}` still current", "the function ends with no restore"),
    "return": ("can return with `{}` still current", "this returns with no restore"),
    "throw": ("can throw with `{}` still current", "this can throw before the restore"),
    "default": ("switches to `{}` and never back to its caller's stream", "the caller's stream may not be the default"),
    "constructor": ("makes `{}` current for good", "nothing in this class switches back"),
}


def check(findings: Findings) -> Iterator[Diagnostic]:
    for leak in findings.switches:
        ending, exit_label = _EXITS[leak.exit_kind]
        # In a macro such as PYBIND11_MODULE, the function is a lambda with no name.
        subject = "this function" if leak.function.isupper() or not leak.function else f"`{leak.function}`"
        yield Diagnostic(
            "STL503",
            f"{subject} {ending.replace('{}', leak.stream.text)}",
            findings.file.path,
            leak.place.span,
            label="the stream is switched here, with no guard",
            related=(*advice.label(leak.exit, exit_label), *advice.label(leak.restore, "restored only here")),
            notes=("the caller's later work goes to whichever stream is left current",),
            fix=_fix(findings, leak),
        )


def _fix(findings: Findings, leak: LeakedSwitch) -> Fix:
    if leak.exit_kind == "constructor":
        paste = f"c10::cuda::CUDAStreamGuard guard{{{leak.stream.text}}};"
        return Fix("remove the switch, and put a guard in each method that needs the stream", paste)
    name = "stream_guard"
    while name in findings.file.text:
        name += "_"
    guard = f"c10::cuda::CUDAStreamGuard {name}{{{leak.stream.text}}}"
    edits: list[Edit] = []
    if leak.can_guard and findings.editable and leak.stream.is_whole and not leak.stream.first.use:
        edits = [*advice.include(findings, advice.GUARD_HEADER), Edit(leak.place.span, guard)]
    return Fix("use a guard, which restores the stream on every exit", f"{guard};", tuple(edits))
