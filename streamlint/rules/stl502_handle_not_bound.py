"""A library call uses a handle that is not bound to the current stream.

## Why it matters
cuBLAS, cuDNN, cuFFT, cuRAND, cuSOLVER and cuSPARSE launch on the stream that their handle was last given, and a new
handle has the default stream. A handle that is kept between calls has to be bound again in each, since the next caller
may be on another stream. Otherwise the library races with the operations that write its inputs and read its results.

torch's own getters, such as `at::cuda::getCurrentCUDABlasHandle()`, bind the handle each time they are called.

## Example
```diff
 #include <ATen/cuda/CUDAContext.h>
 #include <cublas_v2.h>

 void scale_(at::Tensor values, float factor) {
   static cublasHandle_t handle = nullptr;
   if (!handle) cublasCreate(&handle);
+  cublasSetStream(handle, at::cuda::getCurrentCUDAStream());
   cublasSscal(handle, values.numel(), &factor, values.data_ptr<float>(), 1);
 }
```
"""

from collections.abc import Iterator

from streamlint.diagnostics import Diagnostic
from streamlint.native import advice
from streamlint.native.findings import Findings

# For each cause: what is wrong with the handle, and the label of the place that shows it.
_CAUSES = {
    "never": ("is never bound to a stream", ""),
    "at-creation": ("is bound to a stream only when it is made", "bound once, to the stream of that moment"),
    "some-paths": ("is bound to the current stream on some paths only", "this is not always reached"),
    "elsewhere": ("still has the stream of an earlier call", "bound here, but not on the way to this call"),
    "default": ("is bound to the default stream", "bound to the default stream here"),
    "cached": ("was bound by torch only when it was fetched", ""),
    "before-switch": ("was fetched before the stream was switched", "the stream is switched here"),
}


def check(findings: Findings) -> Iterator[Diagnostic]:
    for use in findings.handles:
        fault, shown_by = _CAUSES[use.cause]
        handle = use.handle.text
        is_torchs = use.cause in ("cached", "before-switch")
        may_use_torch = (findings.serves_torch or use.binding is not None) and use.bind_name.startswith("cu")
        line = f"{use.bind_name}({handle}, {{}});"
        yield Diagnostic(
            "STL502",
            f"`{use.name}` ignores the current stream: `{handle}` {fault}",
            findings.file.path,
            use.place.span,
            label=f"runs on the stream of `{handle}`",
            related=(
                *advice.label(use.made, f"the {use.library.title} handle is {'fetched' if is_torchs else 'made'} here"),
                *advice.label(use.bind, shown_by),
                *advice.label(use.launch, "the work is launched here"),
                *advice.more_labels(use.others, "this uses it too"),
                *advice.binding_label(use.binding),
            ),
            notes=("a handle keeps the stream that it was last given, and a new one has the default stream",),
            fix=advice.stream_fix(findings, use.slot, "bind the handle to {} before each use", line, may_use_torch),
        )
