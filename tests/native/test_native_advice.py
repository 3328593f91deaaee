"""The wording of diagnostics, and the exact text that their fixes leave."""

import pytest
from native_support import TORCH, fixed, lint

CURRENT = "at::cuda::getCurrentCUDAStream()"
HANDLE = "cublasHandle_t h; cublasCreate(&h);"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("k<<<1, THREADS>>>(t);", f"k<<<1, THREADS, 0, {CURRENT}>>>(t);"),
        ("k<<< 1, 2, 3 >>>(t);", f"k<<< 1, 2, 3, {CURRENT} >>>(t);"),
        ("k<<<1, 2 // block\n>>>(t);", f"k<<<1, 2 // block\n, 0, {CURRENT}>>>(t);"),
        ("k << <1, 2 >> > (t);", f"k << <1, 2, 0, {CURRENT} >> > (t);"),
        ("k<<<1, 2, size<A<1>>>>>(t);", f"k<<<1, 2, size<A<1>>, {CURRENT}>>>(t);"),
        (f"auto s = {CURRENT}; k<<<1, 2>>>(t);", f"auto s = {CURRENT}; k<<<1, 2, 0, s>>>(t);"),
        ("cudaStream_t s = 0; k<<<1, 2, 0, s>>>(t);", f"cudaStream_t s = {CURRENT}; k<<<1, 2, 0, s>>>(t);"),
        ("CHECK(cudaMemsetAsync(p, 0, THREADS));", f"CHECK(cudaMemsetAsync(p, 0, THREADS, {CURRENT}));"),
        ("cudaMemset(t.data_ptr(), 0, 4);", f"cudaMemsetAsync(t.data_ptr(), 0, 4, {CURRENT});"),
        ("cudaLaunchKernel(k, g, b, a);", f"cudaLaunchKernel(k, g, b, a, 0, {CURRENT});"),
        (
            f"{HANDLE}\n  CHECK(cublasSscal(h, t));",
            f"{HANDLE}\n  cublasSetStream(h, {CURRENT});\n  CHECK(cublasSscal(h, t));",
        ),
        (f"{HANDLE} if (a) cublasSscal(h, t);", f"{HANDLE} if (a) cublasSscal(h, t);"),
    ],
)
def test_edits(before, after):
    def program(body):
        macros = "#define THREADS 256\n#define CHECK(call) do { if (call) abort(); } while (0)\n"
        return f"{TORCH}{macros}void f(at::Tensor t) {{ {body} }}"

    found = lint(program(before))
    assert len(found) == 1
    assert fixed(program(before), found) == program(after)


def test_the_include_goes_after_the_last_unconditional_one():
    head = "#ifndef A_H\n#define A_H\n#include <ATen/ATen.h>\n"
    tail = "#ifdef B\n#include <b.h>\n#endif\nvoid f(float* p) { k<<<1, 2%s>>>(p); }\n#include <late.h>\n#endif\n"
    source = head + tail % ""
    expected = head + "#include <c10/cuda/CUDAStream.h>\n" + tail % ", 0, c10::cuda::getCurrentCUDAStream()"
    assert fixed(source, lint(source, "a.cuh")) == expected


def test_a_handed_stream_is_named_and_needs_no_torch():
    [found] = lint("void f(float* p, cudaStream_t queue) {\n  scale<<<1, 2>>>(p);\n}")
    assert found.message == "`scale` is launched on the default stream, not on `queue`"
    assert found.fix.paste == "scale<<<1, 2, 0, queue>>>(p);"
    assert [(label.span.line, label.message) for label in found.related] == [
        (1, "the stream that the caller asked for")
    ]
    assert not found.fix.safe


def test_a_handle_shows_where_it_was_made_and_bound():
    [found] = lint(
        f"""{TORCH}void f(at::Tensor t) {{
          static cufftHandle plan;
          if (!ready) {{ cufftCreate(&plan);
            cufftSetStream(plan, {CURRENT}); }}
          cufftExecC2C(plan, t);
        }}"""
    )
    assert (
        found.message == "`cufftExecC2C` ignores the current stream: `plan` is bound to a stream only when it is made"
    )
    assert [label.span.line for label in found.related] == [4, 5]


def test_a_switch_shows_the_exit_and_the_restore_that_it_skips():
    source = f"""{TORCH}void f(at::Tensor t, c10::cuda::CUDAStream side) {{
      auto before = {CURRENT};
      at::cuda::setCurrentCUDAStream(side);
      TORCH_CHECK(t.numel());
      at::cuda::setCurrentCUDAStream(before);
    }}"""
    [found] = lint(source)
    assert found.message == "`f` can throw with `side` still current"
    assert [label.span.line for label in found.related] == [5, 6]
    assert "#include <c10/cuda/CUDAGuard.h>\n" in fixed(source, [found])
    assert "  c10::cuda::CUDAStreamGuard stream_guard{side};\n" in fixed(source, [found])


def test_unordered_work_names_the_missing_side_and_its_lines_mend_it():
    source = f"""{TORCH}void f(at::Tensor t) {{
      auto side = at::cuda::getStreamFromPool();
      %s
      scale<<<1, 1, 0, side>>>(t.data_ptr());
      %s
    }}"""
    [found] = lint(source % ("", ""))
    assert found.message == "`scale` runs on a pooled stream that is not ordered with the current stream"
    assert [label.span.line for label in found.related] == [3]
    fork, join = found.fix.paste.splitlines()
    assert lint(source % (fork, ""))[0].message.endswith("that nothing waits for afterwards")
    assert lint(source % ("", join))[0].message.endswith("that has not waited for the current stream")
    assert lint(source % (fork, join)) == []


def test_a_cutlass_call_gets_the_workspace_that_stands_before_its_stream():
    source = TORCH + "void f(Arguments arguments) { cutlass::gemm::device::Gemm<float> gemm; gemm(arguments%s); }"
    assert fixed(source % "", lint(source % "")) == source % f", nullptr, {CURRENT}"
