"""Encodings, odd and damaged files, and the limits."""

import random
import subprocess
import sys

import pytest
from native_support import TOPICS, TORCH, lint, marks, places, read_cases

from streamlint.diagnostics import Span
from streamlint.native import may_matter

SOURCE = TORCH + "void f(float* p) {\n  /* é */ k<<<1, \\\n 1>>>(p);\n}\n"
LAUNCH = "k<<<1, 1>>>(p);"
ALL_CASES = [source for topic in TOPICS for source in read_cases(f"{topic}.txt").values()]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_spans_count_characters(encoding, line_end):
    [found] = lint(SOURCE.replace("\n", line_end).encode(encoding), "example.cuh")
    assert found.span == Span(3, 11, 3, 12)
    assert bool(found.fix.edits) == (encoding != "utf-16")


@pytest.mark.parametrize(
    "body",
    [
        "if (a == 0) g();" + "".join(f" else if (a == {n}) g();" for n in range(600)),
        "x = " + " + ".join(["a"] * 2000) + ";",
        "if (a) g();" * 1000,
        "f(p);",
        "{" * 40 + "}" * 40,
        "stream.a()" + ".b()" * 100 + ";",
    ],
    ids=["else-if", "sum", "ifs", "recursion", "blocks", "chain"],
)
def test_generated_code_is_analysed(body):
    assert places(lint(f"{TORCH}void f(float* p) {{ {body} {LAUNCH} }}")) == [(2, "STL501")]


def test_a_call_tree_that_doubles_at_each_level_is_analysed():
    levels = "".join(f"void f{n + 1}(float* p) {{ f{n}(p); f{n}(p); }}\n" for n in range(40))
    assert places(lint(f"{TORCH}void f0(float* p) {{ {LAUNCH} }}\n{levels}")) == [(2, "STL501")]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("void f() {" + "{" * 5000 + LAUNCH + "}" * 5001, "nested too deeply"),
        (LAUNCH + " " * 4_000_000, "larger than 4,000,000 bytes"),
        ("".join(f"#define M{n + 1} M{n} M{n}\n" for n in range(60)) + "M60 " + LAUNCH, "macros expand"),
        ("#if A\n" * 200 + LAUNCH, "nested more than 100 deep"),
        ("void f(float* p) {" + LAUNCH * 1000 + "}", "steps"),
    ],
    ids=["nesting", "size", "macros", "conditionals", "steps"],
)
def test_limits_are_reported(source, cause, monkeypatch):
    monkeypatch.setattr("streamlint.native.macros.MAX_EXPANDED_TOKENS", 10_000)
    monkeypatch.setattr("streamlint.native.program.MAX_STEPS", 10_000)
    [found] = lint(TORCH + source)
    assert found.code == "STL903"
    assert cause in found.message


def damaged(source, rng):
    pieces = [*"(){}[]<>,;:#\"'\\\n&*=\0", "<<<", ">>>", "/*", "##", "...", "\n#if A\n", "\n#endif\n", "\n#define "]
    for _ in range(rng.randint(1, 6)):
        start = rng.randrange(len(source) + 1)
        source = source[:start] + rng.choice([*pieces, "", ""]) + source[start + rng.choice([0, 0, 1, 5, 30]) :]
    return source


@pytest.mark.parametrize("seed", range(5))
def test_damaged_files_give_spans_inside_the_file(seed):
    rng = random.Random(seed)
    for source in ALL_CASES:
        text = damaged(source, rng)
        for found in lint(text):
            for span in (found.span, *(edit.span for edit in (found.fix.edits if found.fix else ()))):
                assert (1, 1) <= (span.line, span.column) <= (span.end_line, span.end_column)
                assert span.end_line <= text.count("\n") + 1


def test_the_byte_search_keeps_every_header_with_a_finding():
    for source in ALL_CASES:
        if marks(source) and "void rotate(" not in source:
            assert may_matter("example.h", source.encode()), source
    assert not may_matter("example.h", b"#include <ostream>\nstruct Tensor { thrust::complex<float> value; };")


def test_an_irrelevant_file_loads_no_parser():
    program = (
        "import sys; from streamlint.native_checker import check_native;"
        "check_native('a.cpp', b'#include <map>', lambda path: None, lambda path: []);"
        "print('tree_sitter' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "False\n"


def test_a_long_chain_of_unused_functions_is_analysed():
    chain = "".join(f"static void g{n}(float* p) {{ g{n + 1}(p); }}\n" for n in range(400))
    source = f"{TORCH}void f(float* p) {{ {LAUNCH} }}\n{chain}static void g400(float* p, cudaStream_t s = 0) {{}}"
    assert places(lint(source))[0] == (2, "STL501")
