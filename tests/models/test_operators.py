import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from streamlint.models.operators import TABLE, operator


def test_the_table_agrees_with_the_installed_torch():
    pytest.importorskip("torch")
    script = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "torch_schemas.py"))
    stored = TABLE.read_text(encoding="utf-8")
    if not stored.startswith(f"# torch {script['release']()},"):
        pytest.skip("the table describes another release of torch")
    assert stored.splitlines() == script["table"]().splitlines()
    expected = script["operators"]()
    assert {name: operator(name) for name in expected} == expected


@pytest.mark.parametrize(
    ("name", "facts"),
    [
        ("add", {"result": "new", "writes": (), "outs": ("out",), "is_method": True, "is_function": True}),
        ("add_", {"result": "self", "writes": ((0, "self"),), "outs": (), "is_function": False}),
        ("narrow", {"result": "view", "writes": (), "takes_tensor": True}),
        ("chunk", {"result": "views"}),
        ("cpu", {"result": "view", "is_method": True}),
        ("as_tensor", {"result": "view", "is_function": True}),
        ("sort", {"result": "new", "writes": (), "outs": ("out", "indices", "values")}),
        ("_foreach_add_", {"result": "none", "writes": ((0, "self"),), "takes_tensor": True, "is_method": False}),
        ("_amp_foreach_non_finite_check_and_unscale_", {"writes": ((0, "self"), (1, "found_inf"))}),
        ("numel", {"result": "scalar", "has_dynamic_shape": False}),
        ("equal", {"result": "scalar", "has_dynamic_shape": True}),
        ("nonzero", {"result": "new", "has_dynamic_shape": True}),
        ("randn", {"is_random": True, "takes_tensor": False}),
        ("linear", {"is_function": True, "is_method": False, "is_random": False}),
        ("eigh", {"is_function": True}),
        ("linalg_eigh", {"is_function": True}),
        ("rfft", {"is_function": True}),
        ("erfcx", {"is_function": True}),
    ],
)
def test_known_operators(name, facts):
    assert {field: getattr(operator(name), field) for field in facts} == facts


@pytest.mark.parametrize("name", ["append", "keys", "upper", "pop", "gelu_backward", "_local_scalar_dense", ""])
def test_what_python_cannot_call_on_tensors_is_left_out(name):
    assert operator(name) is None


def test_looking_up_an_operator_needs_no_torch():
    program = "from streamlint.models.operators import operator; assert operator('add')"
    subprocess.run([sys.executable, "-c", f"import sys; sys.modules['torch'] = None; {program}"], check=True)
