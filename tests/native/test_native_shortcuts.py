"""The steps that save time change no finding, and do skip what they are there to skip."""

import pytest
from native_support import TOPICS, TORCH, lint, places, read_cases

from streamlint.native.text import SourceFile

CASES = {f"{topic}: {title}": source for topic in TOPICS for title, source in read_cases(f"{topic}.txt").items()}
SOUND = """
inline cudaStream_t queue(int device) { return static_cast<cudaStream_t>(lookup(device, 0)); }
static void launch(float* p, cudaStream_t s) { k<<<1, 1, 0, s>>>(p); }
void f(float* p, Params params) {
  cudaStream_t s = queue(0);
  cudaLaunchConfig_t config{};
  config.stream = s;
  cudaLaunchKernelEx(&config, k, p);
  cudaMemsetAsync(p, 0, 4, params.stream);
  launch(p, s);
}
"""


def read_everything(main, headers, about):
    return {file: [(0, len(file.text))] for file in (main, *headers)}


@pytest.mark.parametrize("title", CASES)
def test_each_line_is_judged_the_same_without_them(title, monkeypatch):
    # One finding makes the whole file worth analysing, which would hide a shortcut that overlooks another.
    lines = CASES[title].splitlines(keepends=True)
    marked = [number for number, line in enumerate(lines) if "expect:" in line]
    sources = ["".join(line for n, line in enumerate(lines) if n == kept or n not in marked) for kept in marked]
    sources.append(CASES[title])
    quick = [places(lint(source)) for source in sources]
    monkeypatch.setattr("streamlint.native.scan.may_have_findings", lambda outline: True)
    monkeypatch.setattr("streamlint.native.preprocess.excerpt", read_everything)
    assert quick == [places(lint(source)) for source in sources]


def test_code_that_plainly_names_its_streams_takes_no_step(monkeypatch):
    monkeypatch.setattr("streamlint.native.program.MAX_STEPS", 0)
    assert lint(TORCH + SOUND) == []
    assert places(lint(TORCH + SOUND.replace("queue(0)", "0"))) == [(1, "STL903")]


def test_kernels_and_unrelated_functions_are_not_lexed(monkeypatch):
    lexed, tokens = [], SourceFile.tokens

    def spy(file, start, end):
        lexed.append(file.text[start:end])
        return tokens(file, start, end)

    monkeypatch.setattr(SourceFile, "tokens", spy)
    source = "__global__ void k() { on_device(); }\nint size() { return on_host(); }\nvoid f() { k<<<size(), 1>>>(); }"
    assert places(lint(TORCH + source)) == [(4, "STL501")]
    assert "on_" not in "".join(lexed)


def test_a_call_tree_that_passes_references_is_walked_once(monkeypatch):
    monkeypatch.setattr("streamlint.native.program.MAX_STEPS", 10_000)
    levels = "".join(f"void f{n + 1}(Context& c, int* n) {{ f{n}(c, n); f{n}(c, n); }}\n" for n in range(14))
    assert places(lint(f"{TORCH}void f0(Context& c, int* n) {{ k<<<1, 1>>>(n); }}\n{levels}")) == [(2, "STL501")]
