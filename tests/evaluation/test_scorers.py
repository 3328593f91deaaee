"""The scripts in evaluation/, on releases and cases that the test makes."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from releases import named
from rerun import read_verdicts
from script import LABELS

EVALUATION = Path(__file__).parents[2] / "evaluation"
VERDICTS = "round release path line code verdict harm reason"
KERNELS = "#include <torch/types.h>\nvoid f(float* p) {\n" + "  k<<<1, 1>>>(p);\n" * 3 + "}\n"
ORDERED = """\
import torch

def total(x):
    main, side = torch.cuda.current_stream(), torch.cuda.Stream()
    side.wait_stream(main)
    side.wait_stream(main)
    with torch.cuda.stream(side):
        y = x.sum()
    main.wait_stream(side)
    return y.item()
"""
RACY = ORDERED.replace("main.wait_stream(side)", "pass")


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.replace(" ", "\t") if name.endswith(".tsv") else text)

    return write


@pytest.fixture
def script(tmp_path):
    def run(name, *arguments):
        variables = {"RELEASES": str(tmp_path / "cache"), "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)}
        command = [sys.executable, EVALUATION / f"{name}.py", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True)

    return run


@pytest.fixture
def rerun(script, write):
    def run(rows, *arguments):
        write("verdicts-demo.tsv", "\n".join([VERDICTS, *(f"one demo==1.0 {row} why" for row in rows)]))
        return script("rerun", "--labels", ".", *arguments)

    return run


def test_rerun_prints_what_came_and_went_the_precision_and_the_hand_offs(rerun, write):
    write("cache/demo-1.0/a.cu", KERNELS)
    write("cache/demo-1.0/b.py", ORDERED)
    done = rerun(["a.cu 3 STL501 true benign", "a.cu 4 STL501 false -", "a.cu 9 STL502 true -"], "demo==1.0")
    came, went, _, rule, overall, hand_offs = done.stdout.splitlines()
    assert came.startswith("came: demo==1.0 a.cu:5 STL501 `k`")
    assert went == "went: demo==1.0 a.cu:9 STL502 (was true)"
    assert (rule.split(), overall.split()[-1]) == (["STL501", "1", "1", "1", "50.0%"], "50.0%")
    assert hand_offs.endswith("(100%), faulty 0/3 (0%), unverified 0/3 (0%)")
    assert done.returncode == 1


def test_only_leaves_the_other_sources_and_verdicts_out(rerun, write):
    write("cache/demo-1.0/a.cu", KERNELS)
    write("list.txt", "demo==1.0\n")
    assert rerun(["a.cu 9 STL501 true -"], "--only", "python", "list.txt").returncode == 0


def test_recorded_verdicts_are_totalled_by_round(rerun):
    harmful, _, one, _ = rerun(
        ["a.py 3 STL201 true harmful", "a.py 4 STL201 false -"], "--recorded"
    ).stdout.splitlines()
    assert (harmful, one.split()) == ("harmful: demo==1.0 a.py:3 STL201 why", ["one", "1", "1", "0", "50.0%"])


def test_a_missing_release_is_downloaded_and_its_reports_sampled(rerun, tmp_path):
    with zipfile.ZipFile(tmp_path / "demo-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("demo/a.cu", KERNELS)
        wheel.writestr("demo-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n")
        wheel.writestr("demo-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    done = rerun([f"demo/a.cu {line} STL501 true -" for line in (3, 4, 5)], "--at-most=2", "demo==1.0")
    assert (done.returncode, done.stdout.split()[-4:]) == (0, ["2", "0", "0", "100.0%"]), done.stderr
    assert [path.name for path in (tmp_path / "cache").iterdir()] == ["demo-1.0"]


@pytest.mark.parametrize(
    ("rows", "message"), [([], "`other` is not NAME==VERSION"), (["a.cu 3 STL501 maybe -"], "verdicts-demo.tsv:2")]
)
def test_bad_input_is_named(rerun, rows, message):
    done = rerun(rows, "other")
    assert done.returncode == 2
    assert message in done.stderr


def test_every_recorded_verdict_is_for_a_listed_release():
    listed = named(path.stem for path in (EVALUATION / "lists").iterdir())
    assert {row["release"] for row in read_verdicts(LABELS, "all")} <= set(listed)


def test_a_real_bug_counts_only_if_its_fix_is_silent(script, write):
    write("cache/demo-1.0/a.py", RACY)
    write("cache/demo-2.0/a.py", ORDERED)
    write(
        "bugs.tsv",
        "release release_path release_lines codes scope fixed_release fixed_lines\n"
        "demo==1.0 a.py 7-8 STL202 function demo==2.0 7-10\n"
        "demo==1.0 a.py 10 STL202 function demo==1.0 10\n"
        "demo==1.0 a.py 1-3 STL202 function - -\n",
    )
    *bugs, summary = script("real_bugs", "--table=bugs.tsv").stdout.splitlines()
    assert [bug.partition(":")[0] for bug in bugs] == ["found", "still reported once fixed", "missed"]
    assert summary == "found 1/3 (33%), found or marked unverified 1/3 (33%), still reported once fixed 1/2"


def test_guards_are_deleted_from_a_copy(script, write, tmp_path):
    write("cache/demo-1.0/a.py", ORDERED)
    write(
        "guards.tsv", "release path line verdict scope\ndemo==1.0 a.py 9 needed function\ndemo==1.0 a.py 6 redundant -"
    )
    assert script("guards", "labelled", "--table=guards.tsv").stdout.splitlines()[-2:] == [
        "function: reported 1/1 (100%), or marked unverified 1/1 (100%)",
        "redundant: reported 0/1 (0%), or marked unverified 0/1 (0%)",
    ]
    assert (tmp_path / "cache/demo-1.0/a.py").read_text() == ORDERED
    needless = script("guards", "needless", "--table=guards.tsv").stdout.splitlines()[-2:]
    assert needless == ["function: reported 0/1 (0%)", "redundant: reported 1/1 (100%)"]


def test_cases_are_scored_and_edited(script, write):
    write("found/bad.py", RACY.rstrip() + "  # expect: STL202\n")
    write("missed/bad.py", ORDERED.rstrip() + "  # expect: STL202\n")
    write("safe/alarm.py", RACY)
    summary = script("cases", ".").stdout.splitlines()[-1]
    assert summary == "found 1/2 (50%), false alarms 1/1, other reports in bad cases 0"
    assert script("steady", "found").stdout.startswith("0/4 changed")


def test_the_sheet_has_the_true_reports_as_a_user_sees_them(script, write):
    write("cache/demo-1.0/a.py", RACY)
    write("cache/demo-1.0/b.py", RACY)
    rows = ["one demo==1.0 a.py 10 STL202 true benign why", "one demo==1.0 b.py 10 STL202 false - why"]
    write("verdicts-demo.tsv", "\n".join([VERDICTS, *rows]))
    sheet = script("messages", "--labels=.", "sheet", "demo==1.0").stdout
    assert sheet.startswith("=== 1 demo==1.0\na.py:10:12: STL202 `y`")
    assert "+     main.wait_stream(side)" in sheet and "b.py" not in sheet


def test_advice_counts_as_a_message_and_not_as_an_edit(script, write):
    write("messages.tsv", "round message edit\none yes merge\none yes breaks\none no none\none yes none\n")
    assert script("messages", "--labels=.", "score").stdout == (
        "one: messages to act on 3/4 (75%), edits to merge 1/2 (50%), edits that break 1\n"
    )
