"""Findings that depend on the files around the linted one."""

import pytest
from native_support import TORCH, lint_on_disk, places

LAUNCHER = "void rotate(float* p) { k<<<1, 1>>>(p); }\n"
BINDING = (
    "#include <torch/extension.h>\nvoid rotate(float*);\nvoid bound(at::Tensor t) { rotate(t.data_ptr<float>()); }\n"
)


@pytest.fixture
def project(tmp_path):
    def lint_first(files):
        for name, text in {"setup.py": "", **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return lint_on_disk(tmp_path / next(iter(files)))

    return lint_first


@pytest.mark.parametrize("binding", ["ext/cuda/bind.cpp", "ext/bind.cpp", "ext/python/bind.cpp"])
def test_a_binding_brings_a_launcher_into_scope(project, tmp_path, binding):
    [found] = project({"ext/cuda/rotate.cu": LAUNCHER, binding: BINDING})
    [label] = found.related
    assert (label.path, label.span.line) == (str(tmp_path / binding), 3)


def test_only_the_launchers_that_the_binding_calls(project):
    found = project({"a.cu": LAUNCHER + LAUNCHER.replace("rotate", "other"), "bind.cpp": BINDING})
    assert places(found) == [(1, "STL501")]


def test_the_binding_may_call_through_another_file(project):
    files = {
        "a.cu": LAUNCHER.replace("rotate", "inner"),
        "middle.cpp": "void rotate(float* p) { inner(p); }",
        "bind.cpp": BINDING,
    }
    assert places(project(files)) == [(1, "STL501")]


@pytest.mark.parametrize(
    "neighbour",
    [
        "void caller(float* p) { rotate(p); }",
        TORCH + "// rotate(p)\nvoid rotate(float* p);",
        TORCH + "void rotate(float* p) {}\nvoid caller(float* p) { rotate(p); }",
    ],
    ids=["no torch", "never called", "its own function"],
)
def test_neighbours_that_prove_nothing(project, neighbour):
    assert project({"a.cu": LAUNCHER, "b.cpp": neighbour}) == []


def test_the_search_stops_at_the_project_root(project):
    assert project({"inner/a.cu": LAUNCHER, "inner/pyproject.toml": "", "bind.cpp": BINDING}) == []


def test_torch_may_come_through_a_header(project):
    found = project({"src/a.cu": '#include "common.h"\n' + LAUNCHER, "include/common.h": TORCH})
    assert places(found) == [(2, "STL501")]


def test_a_header_is_in_scope_through_its_includer(project):
    user = TORCH + '#include "a.cuh"\nvoid bound(float* p) { rotate(p); }'
    assert places(project({"a.cuh": "static " + LAUNCHER, "user.cu": user})) == [(1, "STL501")]
    assert project({"user.cu": user}) == []


def test_a_headers_macro_can_supply_the_stream(project):
    source = TORCH + '#include "m.h"\nvoid f(float* p) { k<<<1, TAIL>>>(p); }'
    assert project({"a.cu": source, "m.h": "#define TAIL 1, 0, queue()\n"}) == []
    assert places(project({"a.cu": source, "m.h": "#define TAIL 1\n"})) == [(3, "STL501")]


def test_a_headers_macro_is_reported_once_where_it_serves_torch(project):
    macro = "#define RUN(k) k<<<1, 1>>>(p)\n"
    source = TORCH + '#include "m.h"\nvoid f(float* p) {\n RUN(a);\n RUN(b); }'
    assert places(project({"a.cu": source, "m.h": macro})) == [(4, "STL501")]
    assert project({"a.cu": source, "m.h": TORCH + macro}) == []
    assert places(project({"m.h": TORCH + macro})) == [(2, "STL501")]


def test_a_null_stream_for_a_launcher_declared_in_a_header(project):
    files = {
        "bind.cpp": TORCH + '#include "rotate.cuh"\nvoid bound(float* p) { rotate(NULL, p); }',
        "rotate.cuh": "void rotate(cudaStream_t stream, float* p);",
    }
    assert places(project(files)) == [(3, "STL501")]


CONTEXT = """inline cublasHandle_t blas() { static cublasHandle_t h = nullptr; if (!h) cublasCreate(&h); return h; }
inline void gemm(cublasHandle_t handle, float* p) { cublasSgemm(handle, p); }
"""


def test_a_handle_is_followed_through_a_header(project):
    source = TORCH + '#include "blas.h"\nvoid f(float* p) { gemm(blas(), p); }'
    [found] = project({"a.cpp": source, "blas.h": CONTEXT})
    assert (found.span.line, found.fix.paste) == (3, "cublasSetStream(blas(), at::cuda::getCurrentCUDAStream());")


def test_a_header_is_silent_if_its_includer_binds(project):
    header = TORCH + CONTEXT + "inline void run(float* p) { gemm(blas(), p); }"
    assert places(project({"blas.h": header})) == [(3, "STL502")]
    user = '#include "blas.h"\nvoid f(float* p, cudaStream_t s) { cublasSetStream(blas(), s); run(p); }'
    assert project({"blas.h": header, "a.cpp": user}) == []


def test_include_cycles_end(project):
    files = {"a.cu": TORCH + '#include "b.h"\n' + LAUNCHER, "b.h": '#include "c.h"', "c.h": '#include "b.h"'}
    assert places(project(files)) == [(3, "STL501")]


def test_a_headers_handle_that_other_operators_bind_is_doubtful(project):
    binder = "void g(float* p, cudaStream_t s) { cublasSetStream(blas(), s); gemm(blas(), p); }"
    source = TORCH + '#include "blas.h"\nvoid f(float* p) { gemm(blas(), p); }\n' + binder
    assert project({"a.cpp": source, "blas.h": CONTEXT}) == []


def test_a_headers_macro_is_checked_though_nothing_uses_it(project):
    macro = TORCH + "#define RUN(k) k<<<1, 1>>>(p)\n"
    assert places(project({"m.h": macro})) == [(2, "STL501")]


def test_a_private_function_is_reached_if_its_source_file_is_included(project):
    source = TORCH + "static " + LAUNCHER
    assert project({"a.cu": source}) == []
    assert places(project({"a.cu": source, "all.cu": '#include "a.cu"'})) == [(2, "STL501")]


def test_a_program_serves_torch_only_through_a_declared_call(project):
    program = LAUNCHER + "int main() { rotate(nullptr); }"
    assert places(project({"a.cu": program, "bind.cpp": BINDING})) == [(1, "STL501")]
    assert project({"a.cu": program, "bind.cpp": BINDING.replace("void rotate(float*);", "")}) == []


def test_a_method_of_the_same_name_is_no_binding(project):
    assert project({"a.cu": LAUNCHER, "bind.cpp": BINDING.replace("{ rotate(", "{ image.rotate(")}) == []


def test_a_changed_header_is_read_again(project):
    source = TORCH + '#include "m.h"\nvoid f(float* p) { k<<<1, 1, 0, QUEUE>>>(p); }'
    assert project({"a.cu": source, "m.h": "#define QUEUE q\n"}) == []
    assert places(project({"a.cu": source, "m.h": "#define QUEUE 0\n"})) == [(3, "STL501")]


def test_a_headers_method_that_binds_counts_though_nothing_calls_it(project):
    header = "struct Blas { Blas() { cublasCreate(&h_); }\n%s cublasHandle_t h_; };"
    source = TORCH + '#include "blas.h"\nvoid f(float* p) { static Blas blas; cublasSscal(blas.h_, p); }'
    assert places(project({"a.cpp": source, "blas.h": header % ""})) == [(3, "STL502")]
    assert project({"a.cpp": source, "blas.h": header % "void use(cudaStream_t s) { cublasSetStream(h_, s); }"}) == []


def test_a_stream_that_a_header_keeps_may_be_ordered_elsewhere(project):
    header = "static inline auto lane() { static auto s = at::cuda::getStreamFromPool(); return s; }"
    source = TORCH + '#include "lane.h"\nvoid f(at::Tensor t) { k<<<1, 1, 0, lane()>>>(t.data_ptr()); }'
    assert project({"a.cu": source, "lane.h": header}) == []
    assert places(project({"a.cu": source.replace('#include "lane.h"', header)})) == [(3, "STL504")]


def test_a_call_of_the_callers_own_method_is_no_binding(project):
    caller = TORCH + "struct Image { void rotate(float*); void turn(float* p) { rotate(p); } };"
    assert project({"a.cu": LAUNCHER, "bind.cpp": caller}) == []
