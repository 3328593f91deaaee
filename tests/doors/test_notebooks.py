import json
from pathlib import Path

import pytest
from doors_support import notebook, write

from streamlint import Span, lint_source

PRODUCER = """\
import torch
side = torch.cuda.Stream()
with torch.cuda.stream(side):
    total = torch.ones(8, device="cuda").sum()"""
WAIT = "torch.cuda.current_stream().wait_stream(side)"


def found(*cells):
    return [(each.code, each.span.cell, each.span.line) for each in lint_source(notebook(*cells), "a.ipynb")]


def fixed(cli, *cells):
    write({"a.ipynb": notebook(*cells)})
    cli("--fix", "--unsafe-fixes")
    return [cell["source"] for cell in json.loads(Path("a.ipynb").read_text())["cells"]]


@pytest.mark.parametrize(
    ("broken", "code", "line"),
    [
        ("a = 1\ndef (", "STL902", 2),
        ("f(1,", "STL902", 1),
        ('s = """open', "STL902", 1),
        ("if a:", "STL902", 1),
        ("else:\n    pass", "STL902", 1),
        ("@decorator", "STL902", 1),
        ("  a = 1\n  b = = 2", "STL902", 2),
        (">>> a = 1\n>>> print 'a'", "STL902", 2),
        ("a = 1\n\0", "STL901", 2),
        pytest.param("(" * 300 + ")" * 300, "STL903", 1, id="too deep"),
    ],
)
def test_a_broken_cell_costs_that_cell_only(broken, code, line):
    assert found(PRODUCER, broken, "def f(): pass\nx = total.item()") == [(code, 2, line), ("STL202", 3, 2)]


@pytest.mark.parametrize(
    ("damaged", "cause"),
    [(3, '"cell_type"'), ({"cell_type": "Code", "source": ""}, '"cell_type"'), ({"cell_type": "code"}, '"source"')],
)
def test_a_cell_with_damaged_json_costs_that_cell_only(cli, damaged, cause):
    root = json.loads(notebook(PRODUCER, "total"))
    root["cells"].insert(1, damaged)
    write({"a.ipynb": json.dumps(root)})
    output = cli()[1]
    assert f"a.ipynb:cell 2:1:1: STL901 the cell cannot be read: its {cause}" in output
    assert "a.ipynb:cell 3:1:1: STL202" in output


def test_broken_cells_are_reported_only_in_a_notebook_with_streams():
    assert found("def (", "x = 1") == []
    assert found("def (", "import torch\nwith torch.cuda.stream(side:") == [("STL902", 1, 1), ("STL902", 2, 2)]


def test_a_displayed_value_is_read():
    (finding,) = lint_source(notebook(PRODUCER, ">>> a = 1; total  # shown"), "a.ipynb")
    assert (finding.code, finding.span) == ("STL202", Span(1, 12, 1, 17, cell=2))
    assert "print" not in repr(finding)
    assert found(PRODUCER, "total;") == found(PRODUCER, "total\na = 1") == found(PRODUCER, "total.shape") == []
    assert found(PRODUCER, "total  # noqa: STL202") == []


@pytest.mark.parametrize(
    ("cell", "after"),
    [("total", f"{WAIT}\ntotal"), (">>> a = 1\n>>> total", f">>> a = 1\n{WAIT}\n>>> total")],
)
def test_a_displayed_value_is_fixed_beside_a_broken_cell(cli, cell, after):
    assert fixed(cli, PRODUCER, "def (", cell) == [PRODUCER, "def (", after]


def test_a_stream_call_that_ends_a_cell_is_still_a_statement(cli):
    start = "import torch\nside = torch.cuda.Stream()\n"
    assert found(start + "torch.cuda.stream(side)") == [("STL105", 1, 3)]
    assert fixed(cli, start + "torch._C._cuda_setStream(side._cdata)") == [start + "torch.cuda.set_stream(side)"]


def test_a_fix_leaves_magics_alone(cli):
    cell = "import torch\nside = torch.cuda.Stream()\ntorch.cuda.stream(side)\n!ls\na = 1\nside.synchronize()"
    assert found(cell) == [("STL105", 1, 3)]
    assert fixed(cli, cell) == [cell]
