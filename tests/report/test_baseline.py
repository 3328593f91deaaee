import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from report_samples import finding, notebook

from streamlint.diagnostics import Label
from streamlint.report.baseline import Baseline, BaselineError, write_baseline

FROZEN = Path(__file__).with_name("baseline_version_1.json")
LOADER = """\
class Loader:
    def take(self):
        use(self.batch, 'a')  # RACE

    def peek(self):
        use(self.batch, 'a')  # RACE
        use(self.batch, 'a')  # RACE
"""
KERNEL = "void run(Tensor x) {\n  scale<<<1, 2>>>(x); // RACE\n}\n"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lint(text, path="pkg/loader.py", code="STL202", message="a race"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text.encode())
    lines = enumerate(text.splitlines(), 1)
    return [finding(number, code, path, message=message) for number, line in lines if "RACE" in line]


def new_lines(findings, file="known.json"):
    return [each.span.line for each in Baseline.load(file).new_findings(findings)]


def test_version_1_is_written_and_read_as_ever():
    findings = [*lint(LOADER), *lint(KERNEL, "csrc/é.cu", "STL501"), finding(7, "STL902", "old.py")]
    assert write_baseline("known.json", reversed(findings)) == 5
    assert Path("known.json").read_text() == FROZEN.read_text()
    shutil.copy(FROZEN, "frozen.json")
    assert new_lines(findings, "frozen.json") == []


@pytest.mark.parametrize(
    "edited",
    [
        "import os\n\n" + LOADER,
        LOADER.replace("\n", "\r\n"),
        LOADER.replace("    ", "\t"),
        LOADER.replace(", 'a')  #", ',"a") # why,'),
        LOADER.replace("take", "__next__"),
    ],
)
def test_edits_that_leave_the_finding_alone_do_not_move_it(edited):
    write_baseline("known.json", lint(LOADER))
    assert new_lines(lint(edited, message="reworded")) == []


def test_a_new_finding_beside_an_old_one_is_new():
    write_baseline("known.json", lint(LOADER))
    assert new_lines(lint(LOADER + "        use(self.batch, 'a')  # RACE\n")) == [8]
    assert new_lines(lint("def first():\n    use(self.batch, 'a')  # RACE\n" + LOADER)) == [2]
    assert new_lines(lint(LOADER.replace("batch", "other", 1))) == [3]
    assert new_lines(lint(LOADER, code="STL301")) == [3, 6, 7]
    assert new_lines(lint(LOADER, "pkg/copy.py")) == [3, 6, 7]


def test_an_entry_excuses_one_finding_that_moved_and_none_while_its_own_is_there():
    [old, *later] = lint("y = f(x)  # RACE\nuse(y)  # RACE\nshow(y)  # RACE\n")
    moved = [replace(each, related=(Label(old.path, old.span, "written", "producer"),)) for each in later]
    write_baseline("known.json", [old])
    assert new_lines(moved) == [3]
    assert new_lines([old, *moved]) == [2, 3]


def test_native_methods_are_told_apart():
    method = "  void {}(Tensor x) {{\n    if (x) {{\n      scale<<<1, 2>>>(x); // RACE\n    }}\n  }}\n".format
    write_baseline("known.json", lint("struct A {\n" + method("old") + "};\n", "a.cu"))
    assert new_lines(lint("struct A {\n" + method("added") + method("old") + "};\n", "a.cu")) == [4]


def test_a_limit_in_another_function_is_new():
    write_baseline("known.json", lint("a\ndef old(): ...  # RACE\n", code="STL903"))
    assert new_lines(lint("a\ndef added(): ...  # RACE\ndef old(): ...  # RACE\n", code="STL903")) == [2]


def test_it_holds_in_another_checkout_and_from_another_folder(tmp_path, monkeypatch):
    write_baseline("one/ci/known.json", lint(LOADER, str(tmp_path / "one/pkg/loader.py")))
    assert json.loads(Path("one/ci/known.json").read_text())["findings"][0]["path"] == "../pkg/loader.py"
    shutil.move("one", "two")
    Path("link").symlink_to("two")
    monkeypatch.chdir("two/pkg")
    assert new_lines(lint(LOADER, "loader.py"), str(tmp_path / "link/ci/known.json")) == []


def test_a_new_cell_does_not_move_a_notebook_finding():
    write_baseline("known.json", [finding(path="n.ipynb", cell=2)], contents={"n.ipynb": notebook("use(x)")})
    later = [finding(path="n.ipynb", cell=cell) for cell in (2, 3)]
    contents = {"n.ipynb": notebook("use(y)", "use(x)")}
    assert Baseline.load("known.json").new_findings(later, contents=contents) == later[:1]


def test_an_internal_error_is_never_on_record():
    assert write_baseline("known.json", [finding(code="STL905")]) == 0
    assert new_lines([finding(code="STL905")]) == [1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not valid JSON"),
        (FROZEN.read_bytes()[:-20], "not valid JSON"),
        (b"\xff\x00\x80", "not valid JSON"),
        pytest.param(b"[" * 100_000, "not valid JSON", id="deep"),
        (b"{\n<<<<<<< HEAD\n", "merge conflict"),
        (b"[]", '"version" number'),
        (b'{"version": true, "findings": []}', '"version" number'),
        (b'{"version": 2}', "version 2, newer .* upgrade streamlint"),
        (b'{"version": 1, "findings": [3]}', 'finding 1 has no valid "path"'),
        (FROZEN.read_bytes().replace(b'"count": 2', b'"count": -2'), 'finding 3 has no valid "count"'),
    ],
)
def test_a_bad_file_is_a_clear_error(content, cause):
    Path("known.json").write_bytes(content)
    with pytest.raises(BaselineError, match=f"known.json: .*{cause}"):
        Baseline.load("known.json")


def test_a_missing_file_says_how_to_make_one():
    with pytest.raises(BaselineError, match="--write-baseline"):
        Baseline.load("known.json")


@pytest.mark.parametrize(("path", "content"), [("train.py", LOADER), ("n.ipynb", "{}"), ("k.cu", KERNEL)])
def test_a_source_file_is_not_overwritten_by_a_slip(path, content):
    Path(path).write_text(content)
    with pytest.raises(BaselineError, match="not a baseline"):
        write_baseline(path, [])
    assert Path(path).read_text() == content
