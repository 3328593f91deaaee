"""STL701 speaks only where another wait gives the same order on every path."""

import textwrap

import pytest

from streamlint import Settings, lint_source

START = """\
import time
import torch

def run(x: torch.Tensor, helper, flag):
    main, side = torch.cuda.current_stream(), torch.cuda.Stream()
    side.wait_stream(main)
    with torch.cuda.stream(side):
        y = x * 2
"""
FIRST_LINE = START.count("\n") + 1
JOIN = "main.wait_stream(side)"


def needless(*lines):
    """For each report, its position among the lines and that of the wait which it names."""
    source = START + textwrap.indent("\n".join(lines), "    ") + "\n    return y + 1\n"
    findings = lint_source(source, "case.py", Settings(isolated=True, select=("STL701",)))
    return [(each.span.line - FIRST_LINE, each.related[0].span.line - FIRST_LINE) for each in findings]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ((JOIN, JOIN), [(1, 0)]),
        (("side.synchronize()", JOIN), [(1, 0)]),
        ((JOIN, "torch.cuda.synchronize()"), [(0, 1)]),
        ((JOIN, "with torch.cuda.graph(helper):", "    x.add_(1)"), [(0, 1)]),
        (("x.record_stream(side)", JOIN), [(0, 1)]),
        (("torch.cuda.Event(enable_timing=False)", JOIN, JOIN), [(2, 1)]),
        (("torch.cuda.current_stream(helper), torch.cuda.current_stream(flag)", "side.synchronize()", JOIN), [(2, 1)]),
    ],
)
def test_a_wait_that_another_covers_is_reported_with_it(lines, expected):
    assert needless(*lines) == expected


@pytest.mark.parametrize(
    "lines",
    [
        (JOIN,),
        ("torch.cuda.Event(enable_timing=True)", JOIN, JOIN),
        ("pool = helper.streams[flag]", "pool.synchronize()", "pool = helper.streams[x]", "main.wait_stream(pool)"),
        (JOIN, "helper()", JOIN),
        (JOIN, "y.add_(1)", "torch.cuda.synchronize()"),
        ("if flag:", f"    {JOIN}", "    y.add_(1)", JOIN),
        (JOIN, "y.add_(1)", "with torch.cuda.stream(side):", "    x.sum().add_(1)", JOIN),
        ("try:", f"    {JOIN}", "    y.add_(1)", "finally:", f"    {JOIN}"),
        (JOIN, "torch.cuda.synchronize()", "print(time.perf_counter())"),
        ("x.record_stream(side)", "del x", JOIN),
        ("torch.cuda.synchronize(helper)", "torch.cuda.synchronize(flag)"),
    ],
)
def test_a_wait_that_may_matter_is_left_alone(lines):
    assert needless(*lines) == []
