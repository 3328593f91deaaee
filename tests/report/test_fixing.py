"""The fixing machinery, driven by toy rules that search the text."""

import json
import os
import re
import shutil
import stat
import subprocess
from pathlib import Path

import pytest
from report_samples import notebook

from streamlint.diagnostics import Diagnostic, Edit, Fix, Span
from streamlint.fixing import FixError, fix_source, unified_diff, write_fixed
from streamlint.fixing.edits import EditError, apply_edits
from streamlint.report.document import read_parts
from streamlint.report.suppression import apply_suppressions
from streamlint.source.text import Source


def linter(*rules, path="a.py", safe=False):
    """A rule is a pattern, and a function from a match's span to its edits."""

    def lint(data):
        lint.calls += 1
        findings = []
        for cell, part in read_parts(path, data).items():
            for number, (pattern, edits) in enumerate(rules, 1):
                for match in re.finditer(pattern, part.text):
                    place = Source(path, part.text).span(*match.span())
                    span = Span(place.line, place.column, place.end_line, place.end_column, cell)
                    fix = Fix("mend it", edits=tuple(edits(span)), safe=safe)
                    findings.append(Diagnostic(f"STL20{number}", pattern, path, span, fix=fix))
        return apply_suppressions(path, data, findings)

    lint.calls = 0
    return lint


def replace_with(text):
    return lambda span: [Edit(span, text)]


def insert_above(text):
    return lambda span: [Edit(Span(span.line, 1, span.line, 1, span.cell), text)]


NEEDS_WAIT = (r"(?<!wait\(\)\n)use\(\)", insert_above("wait()\n"))
RENAME = ("old", replace_with("new"))


def fixed(data, *rules, path="a.py"):
    lint = linter(*rules, path=path)
    result = fix_source(path, data, lint, unsafe=True)
    assert list(result.remaining) == sorted(lint(result.data), key=lambda finding: finding.sort_key)
    assert fix_source(path, result.data, lint, unsafe=True).data == result.data
    return result.data


def test_unsafe_fixes_need_asking_for():
    assert fix_source("a.py", b"old\n", linter(RENAME), unsafe=False).data == b"old\n"
    assert fix_source("a.py", b"old\n", linter(RENAME, safe=True), unsafe=False).data == b"new\n"


@pytest.mark.parametrize(
    "form",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", "\r\n").rstrip().encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: ("# coding: latin-1\n" + text).encode("latin-1"),
        lambda text: ("# coding: shift_jis\n" + text.replace("é", "表")).encode("shift_jis"),
        lambda text: b"\f# \xff\n" + text.encode(),
    ],
)
def test_the_form_of_the_file_stays(form):
    assert fixed(form("é = old  # é\nuse()\n"), NEEDS_WAIT, RENAME) == form("é = new  # é\nwait()\nuse()\n")


def test_mixed_line_ends_stay_even_when_lines_are_indented():
    wrap = (r"(?m)^a\nb\n", replace_with("with s:\n    a\n    b\n"))
    assert fixed(b"a\r\nb\nuse()\r\nc\n", wrap, NEEDS_WAIT) == b"with s:\r\n    a\r\n    b\nwait()\r\nuse()\r\nc\n"


def test_a_line_is_added_after_a_last_line_with_no_end():
    assert apply_edits("a.py", b"a\r\nb", [Edit(Span(3, 1, 3, 1), "c\n")]) == b"a\r\nb\r\nc"
    assert apply_edits("a.py", b"a\nb\n", [Edit(Span(3, 1, 3, 1), "c\n")]) == b"a\nb\nc\n"


@pytest.mark.parametrize(
    "edits",
    [
        [Edit(Span(9, 1, 9, 1), "a")],
        [Edit(Span(2, 9, 2, 9), "a")],
        [Edit(Span(2, 1, 2, 1, cell=1), "a")],
        [Edit(Span(2, 1, 2, 3), "a"), Edit(Span(2, 2, 2, 4), "b")],
        [Edit(Span(2, 1, 2, 1), "表")],
        [Edit(Span(1, 1, 1, 1), "import a\nimport b\n")],
    ],
)
def test_edits_that_do_not_fit_are_refused(edits):
    with pytest.raises(EditError):
        apply_edits("a.py", "# coding: latin-1\né = 1\n".encode("latin-1"), edits)


@pytest.mark.parametrize(
    "bad_rule",
    [
        ("bad", replace_with("(")),
        ("bad", insert_above("useless()\n")),
        ("bad", replace_with("bad + 1")),
        ("bad", lambda span: [Edit(Span(99, 1, 99, 1), "a")]),
    ],
)
def test_a_bad_fix_is_dropped_and_the_others_are_kept(bad_rule):
    assert fixed(b"old\nbad\nold\n", bad_rule, RENAME) == b"new\nbad\nnew\n"


def test_a_fix_that_breaks_native_syntax_is_dropped():
    rules = (("bad", replace_with("a b c")), ("worse", replace_with("(")), ("old", replace_with("x")))
    source = b"#define A worse\nvoid f() { g(bad, old); } // \xff\r\n"
    assert fixed(source, *rules, path="a.cu") == source.replace(b"old", b"x")


def test_a_fix_whose_own_line_is_at_fault_is_dropped():
    assert fixed(b"use()\n", NEEDS_WAIT, ("wait", lambda span: [])) == b"use()\n"


def test_a_finding_that_a_fix_uncovers_is_fixed_too():
    lint = linter(("first", replace_with("second")), ("second", replace_with("done")))
    result = fix_source("a.py", b"first\n", lint, unsafe=True)
    assert (result.data, len(result.fixed), result.remaining) == (b"done\n", 2, ())


def test_fixes_that_undo_or_breed_each_other_end():
    assert (
        fixed(b"ping\nold\n", ("ping", replace_with("pong")), ("pong", replace_with("ping")), RENAME) == b"ping\nnew\n"
    )
    assert fixed(b"x\n", ("x", replace_with("y + y")), ("y", replace_with("x + x"))) == b"x\n"


def test_one_fix_that_clears_two_findings_is_applied_once():
    result = fix_source(
        "a.py",
        b"use() + use()\n",
        linter((r"use(?![\s\S]*done)", lambda span: [Edit(Span(2, 1, 2, 1), "done\n")])),
        unsafe=True,
    )
    assert (result.data, len(result.fixed)) == (b"use() + use()\ndone\n", 2)


def test_many_fixes_take_few_runs_and_share_their_common_edit():
    lint = linter(("old", lambda span: [Edit(Span(1, 1, 1, 1), "import a\n"), Edit(span, "new")]))
    result = fix_source("a.py", b"b\n" + b"old\n" * 200, lint, unsafe=True)
    assert (result.data, len(result.fixed), lint.calls) == (b"import a\nb\n" + b"new\n" * 200, 200, 2)


def test_overlapping_fixes_in_a_batch_take_turns():
    rules = ((r"f\(old\)", replace_with("g(old)")), RENAME, ("bad", replace_with("(")))
    assert (
        fixed(b"f(old)\n" * 10 + b"bad\n" + b"f(old)\n" * 10, *rules) == b"g(new)\n" * 10 + b"bad\n" + b"g(new)\n" * 10
    )


def test_suppressed_findings_are_not_fixed_and_stay_suppressed():
    source = b"old  # noqa\n# streamlint: ignore[STL202]\nuse() + old\n"
    needs_wait = (r"\A(?![\s\S]*wait)old", lambda span: [Edit(Span(3, 1, 3, 1), "wait()\n")])
    assert fixed(source, RENAME) == source.replace(b"+ old", b"+ new")
    assert fixed(source.replace(b"noqa", b"noqa: STL202"), needs_wait, RENAME) == (
        b"old  # noqa: STL202\nwait()\n# streamlint: ignore[STL202]\nuse() + old\n"
    )


def test_notebooks_are_fixed_cell_by_cell():
    result = fixed(notebook("%matplotlib inline\nold", "a\nuse()"), NEEDS_WAIT, RENAME, path="n.ipynb")
    assert json.loads(result) == json.loads(notebook("%matplotlib inline\nnew", "a\nwait()\nuse()"))


def test_writing_keeps_mode_and_symlink(tmp_path):
    real, link = tmp_path / "real.py", tmp_path / "link.py"
    real.write_bytes(b"old")
    real.chmod(0o751)
    link.symlink_to("real.py")
    write_fixed(str(link), b"old", b"new")
    assert link.is_symlink() and real.read_bytes() == b"new" and stat.S_IMODE(real.stat().st_mode) == 0o751
    assert sorted(os.listdir(tmp_path)) == ["link.py", "real.py"]


def test_a_file_that_changed_or_is_read_only_is_left_alone(tmp_path):
    file = tmp_path / "a.py"
    file.write_bytes(b"edited")
    with pytest.raises(FixError, match="a.py: it changed"):
        write_fixed(str(file), b"old", b"new")
    file.chmod(0o444)
    with pytest.raises(FixError, match="a.py: the file is read-only"):
        write_fixed(str(file), b"edited", b"new")
    assert file.read_bytes() == b"edited"


def test_a_failed_write_loses_nothing(tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    file = tmp_path / "a.py"
    file.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(FixError, match="No space left"):
        write_fixed(str(file), b"old", b"new")
    assert file.read_bytes() == b"old" and os.listdir(tmp_path) == ["a.py"]


@pytest.mark.skipif(shutil.which("git") is None, reason="needs git")
@pytest.mark.parametrize("name", ["a.py", "a b é.py", "a\x1b\n.py"])
def test_the_diff_applies(tmp_path, name):
    before, after = b"# \xe9\r\nold\nlast", b"# \xe9\r\nnew\nlast\nmore"
    Path(tmp_path, name).write_bytes(before)
    command = ["git", "-c", "core.autocrlf=false", "apply", "-p0"]
    subprocess.run(command, input=unified_diff(name, before, after), cwd=tmp_path, check=True)
    assert Path(tmp_path, name).read_bytes() == after


def test_the_diff_is_inert_on_a_terminal():
    shown = unified_diff("a.py", b"old # \x1b[2J\r\n", b"new\r\n", terminal=True)
    assert shown == b"--- a.py\n+++ a.py\n@@ -1 +1 @@\n-old # \\x1b[2J\n+new\n"
