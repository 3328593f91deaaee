"""A comment or a version 1 baseline entry covers its finding at whichever end, and under whichever kindred code."""

import json
import sys

import pytest
from doors_support import places, run, write

from streamlint import Settings, lint_paths, lint_source

STRICT = Settings(extend_select=["STL904"])
WORKER = """\
import torch

SIDE = torch.cuda.Stream()


def scale(x):
    return x * 2


def launch(x):
    SIDE.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(SIDE):
        y = scale(x)
        x.sum()
    return y, SIDE.record_event()
"""
READER = """\
from worker import launch


def total(x):
    y, done = launch(x.sqrt())
    x.add_(1)
    return y.sum().item()
"""
PROJECT = {"pyproject.toml": "", "worker.py": WORKER, "reader.py": READER}
FINDING = ("reader.py", 7, "STL202")
ENDS = {
    "the producer": ("worker.py", 7, "scale", "return x * 2"),
    "the call in the block": ("worker.py", 13, "launch", "y = scale(x)"),
    "the block": ("worker.py", 12, "launch", "with torch.cuda.stream(SIDE):"),
    "another line of the block": ("worker.py", 14, "launch", "x.sum()"),
    "the call in the caller": ("reader.py", 5, "total", "y, done = launch(x.sqrt())"),
}
UNRELATED = {"before the block": ("worker.py", 11), "between the ends": ("reader.py", 6)}
FUTILE = """\
import torch


def overlap(tokens, side):
    normed = tokens.softmax(-1)
    with torch.cuda.stream(side):
        side.wait_stream(torch.cuda.current_stream())
        shared = normed.square()
    torch.cuda.current_stream().wait_stream(side)
    return shared + normed
"""  # STL206, line 7
MISPLACED = """\
import torch


def accumulate(total, values, side):
    squares = values.square()
    squares.record_stream(torch.cuda.current_stream())
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        total.add_(squares)
    del squares
    doubled = values * 2
    torch.cuda.current_stream().wait_stream(side)
    return doubled
"""  # STL302, line 6
UNWAITED = FUTILE.replace("side.wait_stream(torch.cuda.current_stream())", "pass")  # STL201, line 8


def commented(text, line, comment):
    lines = text.splitlines()
    lines[line - 1] += f"  # {comment}"
    return "\n".join(lines) + "\n"


def write_project(path, line, comment):
    write({**PROJECT, path: commented(PROJECT[path], line, comment)})


def write_baseline(*entries):
    rows = [dict(zip(("path", "scope", "code", "source"), entry, strict=True), count=1) for entry in entries]
    write({"known.json": json.dumps({"version": 1, "findings": rows})})
    return Settings(baseline="known.json")


def file_by_file(settings):
    return [each for name in ("reader.py", "worker.py") for each in places(lint_paths([name], settings))]


def flake8(*arguments):
    done = run("--select=STL", "-j1", *arguments, command=[sys.executable, "-m", "flake8"])
    return [line.split()[1] for line in done.stdout.splitlines()]


@pytest.mark.parametrize("end", ENDS)
def test_a_comment_at_another_end_covers_the_finding_and_is_not_unused(end):
    write_project(*ENDS[end][:2], "noqa: STL202")
    assert places(lint_paths(["."], STRICT)) == file_by_file(STRICT) == []


@pytest.mark.parametrize("place", UNRELATED)
def test_a_comment_on_a_line_that_takes_no_part_covers_nothing(place):
    write_project(*UNRELATED[place], "noqa: STL202")
    assert set(places(lint_paths(["."], STRICT))) == {FINDING, (*UNRELATED[place], "STL904")}


@pytest.mark.parametrize("comment", ["noqa", "noqa: E501", "noqa: STL201", "streamlint: ignore-file[STL202]"])
def test_at_the_producer_only_a_comment_meant_for_the_finding_counts(comment):
    write_project("worker.py", 7, comment)
    assert places(lint_paths(["."])) == [FINDING]


def test_a_bare_noqa_at_the_use_covers_a_finding_that_is_reported_at_the_wait():
    assert lint_source(commented(FUTILE, 8, "noqa")) == []


def test_a_comment_with_a_finding_of_its_own_covers_no_other():
    source = """\
import torch


def chain(x):
    first, second = torch.cuda.Stream(), torch.cuda.Stream()
    first.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(first):
        y = x.square()
    z = y.sum()
    with torch.cuda.stream(second):
        w = z.sqrt()
    torch.cuda.synchronize()
    return w
"""
    assert places(lint_source(source)) == [("-", 9, "STL202"), ("-", 11, "STL201")]
    assert places(lint_source(commented(source, 9, "streamlint: ignore[STL2]"))) == [("-", 11, "STL201")]


@pytest.mark.parametrize(
    ("source", "now", "line", "code"),
    [(FUTILE, "STL206", 8, "STL201"), (MISPLACED, "STL302", 9, "STL301"), (UNWAITED, "STL201", 8, "STL206")],
    ids=["STL201", "STL301", "STL206"],
)
def test_a_kindred_code_is_covered(source, now, line, code):
    assert [finding.code for finding in lint_source(source)] == [now]
    assert lint_source(commented(source, line, f"noqa: {code}"), "a.py", STRICT) == []
    assert lint_source(source, "a.py", write_baseline(("a.py", "f", code, source.splitlines()[line - 1]))) == []


def test_a_whole_file_comment_covers_a_refinement_but_not_the_general_rule():
    assert lint_source(commented(FUTILE, 1, "streamlint: ignore-file[STL201]")) == []
    assert places(lint_source(commented(UNWAITED, 1, "streamlint: ignore-file[STL206]"))) == [("-", 8, "STL201")]


def test_flake8_agrees():
    write_project("worker.py", 7, "noqa: STL202")
    write({"futile.py": commented(FUTILE, 7, "noqa: STL201")})
    assert flake8() == []
    assert flake8("--disable-noqa") == ["STL206", "STL202"]


@pytest.mark.parametrize("end", ENDS)
def test_a_baseline_entry_for_another_end_covers_the_finding(end):
    write(PROJECT)
    path, _, scope, source = ENDS[end]
    settings = write_baseline((path, scope, "STL202", source))
    assert places(lint_paths(["."], settings)) == file_by_file(settings) == []
    assert places(lint_paths(["."], write_baseline((path, scope, "STL301", source)))) == [FINDING]
