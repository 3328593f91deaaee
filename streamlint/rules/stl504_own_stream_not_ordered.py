"""Work on a pooled or newly made stream is not ordered with the current stream.

## Why it matters
A stream from `getStreamFromPool` or `cudaStreamCreate` waits for nothing that torch has launched, and torch's current
stream does not wait for it. Without a fork, the work can start before its inputs are written, or while the memory of a
fresh output is still in use. Without a join, the caller can read or free the tensors before the work has run.

Launch on the current stream, unless the overlap is wanted. If it is, order the two streams with an event each way.

The rule is silent if code out of view gets the stream, or if another function exists to fork or join it.

## Example
```diff
 #include <ATen/cuda/CUDAContext.h>
 #include <torch/types.h>

 __global__ void double_all(float* values, int count);

 void double_(torch::Tensor values) {
   const int count = values.numel(), blocks = (count + 255) / 256;
-  auto stream = at::cuda::getStreamFromPool();
+  auto stream = at::cuda::getCurrentCUDAStream();
   double_all<<<blocks, 256, 0, stream>>>(values.data_ptr<float>(), count);
 }
```
"""

from collections.abc import Iterator

from streamlint.diagnostics import Diagnostic, Fix
from streamlint.native import advice
from streamlint.native.findings import Findings, UnorderedWork

# By what is missing, fork and join: how the message ends, and what can go wrong.
_FAULTS = {
    (True, True): ("is not ordered with the current stream", "it races with the caller's earlier and later work"),
    (True, False): ("has not waited for the current stream", "it can start before the caller's earlier work ends"),
    (False, True): ("nothing waits for afterwards", "the caller can read or free the tensors before it has run"),
}


def check(findings: Findings) -> Iterator[Diagnostic]:
    for work in findings.unordered:
        fault, effect = _FAULTS[work.lacks_fork, work.lacks_join]
        is_pooled = "Pool" in work.made.text
        yield Diagnostic(
            "STL504",
            f"`{work.name}` runs on a {'pooled' if is_pooled else 'new'} stream that {fault}",
            findings.file.path,
            work.place.span,
            label=effect,
            related=(
                *advice.label(work.made, f"the stream is {'taken from the pool' if is_pooled else 'made'} here"),
                *advice.more_labels(work.others, "this runs on it too"),
                *advice.binding_label(work.binding),
            ),
            notes=("streams are ordered only by events, or by a wait on the host",),
            fix=_fix(findings, work, is_pooled),
        )


def _fix(findings: Findings, work: UnorderedWork, is_pooled: bool) -> Fix:
    current = advice.current_stream(findings) if findings.serves_torch or work.binding else "callers_stream"
    own = work.stream or "stream"
    waits = [("ready", current, own, "before")] * work.lacks_fork + [("done", own, current, "after")] * work.lacks_join
    lines = []
    for event, producer, waiter, when in waits:
        if is_pooled:
            line = f"at::cuda::CUDAEvent {event}; {event}.record({producer}); {event}.block({waiter});"
        else:
            line = f"cudaEventRecord({event}, {producer}); cudaStreamWaitEvent({waiter}, {event}, 0);"
        lines.append(f"{line}  // {when} the work")
    return Fix("run it on the current stream, or order the two with an event", "\n".join(lines))
