"""A kernel launch, copy, memset, CUB, Thrust or CUTLASS call goes to the default stream.

## Why it matters
torch runs its work on the current stream, and its side streams do not wait for the default one. A launch that names
no stream is right only while the two are the same. Once a caller uses a side stream, the launch races with the
operations that write its inputs and read its results. Under CUDA graph capture it fails, or is left out of the graph.

The rule applies to code that serves torch tensors or was handed a stream. Standalone CUDA programs are left alone.

## Example
```diff
 #include <ATen/cuda/CUDAContext.h>
 #include <torch/types.h>

 __global__ void double_all(float* values, int count);

 void double_(torch::Tensor values) {
   const int count = values.numel(), blocks = (count + 255) / 256;
-  double_all<<<blocks, 256>>>(values.data_ptr<float>(), count);
+  double_all<<<blocks, 256, 0, at::cuda::getCurrentCUDAStream()>>>(values.data_ptr<float>(), count);
 }
```
"""

from collections.abc import Iterator

from streamlint.diagnostics import Diagnostic, Fix, Label
from streamlint.native import advice
from streamlint.native.findings import DefaultStreamWork, Findings
from streamlint.native.text import Place


def check(findings: Findings) -> Iterator[Diagnostic]:
    for work in findings.work:
        wanted = f"`{work.handed.text}`" if work.handed else "the current stream"
        actual = "the stream of the first call" if work.cause == "stale" else "the default stream"
        verb = "is launched" if work.kind == "kernel" else "runs"
        yield Diagnostic(
            "STL501",
            f"`{work.name}` {verb} on {actual}, not on {wanted}",
            findings.file.path,
            work.place.span,
            label=_cause(work),
            related=tuple(_related(work)),
            notes=("this can race with the caller's work on a side stream, and breaks CUDA graph capture",),
            fix=_fix(findings, work),
        )


def _cause(work: DefaultStreamWork) -> str:
    if work.argument is None:
        return "no execution policy, so no stream" if work.kind == "thrust" else "no stream is given"
    if work.cause == "omitted":
        return f"`{work.argument.text}` names no stream"
    if work.cause == "stale":
        return f"`{work.argument.text}` is set only once"
    return f"`{work.argument.text}` means the default stream"


def _related(work: DefaultStreamWork) -> list[Label]:
    origin = work.origin
    if origin and work.argument and work.argument.first.start <= origin.first.start <= work.argument.end:
        origin = None
    origins = {"stale": "evaluated on the first call only", "omitted": "the stream is left at its default here"}
    use = work.place.first.use
    return [
        *advice.label(origin, origins.get(work.cause, "the default stream comes from here")),
        *advice.label(work.launch, "the work is launched here"),
        *advice.label(work.handed, "the stream that the caller asked for"),
        *advice.label(use and Place(use, use), "the macro is used here", "call"),
        *advice.more_labels(work.others, "this has the same cause"),
        *advice.binding_label(work.binding),
    ]


def _fix(findings: Findings, work: DefaultStreamWork) -> Fix:
    # Outside hipified CUDA code, torch's getter has another name.
    may_use_torch = (findings.serves_torch or work.binding is not None) and not work.name.startswith("hip")
    if work.kind == "thrust":
        return advice.stream_fix(findings, work.slot, "run it on {}", "thrust::cuda::par.on({})", may_use_torch)
    if work.kind == "kernel":
        return advice.stream_fix(findings, work.slot, "launch it on {}", "<<<grid, block, 0, {}>>>", may_use_torch)
    if work.origin and not work.launch and work.cause == "omitted":
        return advice.stream_fix(findings, None, "launch it on {}", f"{work.origin.text}.stream = {{}};", may_use_torch)
    return advice.stream_fix(findings, work.slot, "pass it {}", "{}", may_use_torch)
