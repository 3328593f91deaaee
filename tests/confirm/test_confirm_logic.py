"""The parts that need no torch: what is cut out, and what counts as proof."""

import ast
import math
import textwrap
from types import SimpleNamespace

import pytest

from streamlint.confirm.child.race import Experiment, Setting, Trial, Unrepeatable
from streamlint.confirm.child.slicing import Outline
from streamlint.confirm.child.values import Value, clearly_differ, same

MODULE = textwrap.dedent(
    """\
    import requests, torch
    from tables import REGISTRY, unused
    data = requests.get("weights")
    SCALE = 2
    LIMITS = {}
    LIMITS["most"] = SCALE
    def set_up():
        global lane
        lane = torch.cuda.Stream()
    set_up()
    def flagged(data):
        return data * LIMITS["most"], lane
    def train(model):
        pass
    model = torch.nn.Linear(2, 2)
    model.cuda()
    train(model)
    for epoch in range(100):
        model(epoch).backward()
    if __name__ == "__main__":
        out = model(1)
        requests.post("progress")
        print(out.item())
        torch.cuda.synchronize()
        total = out.sum()
        torch.cuda.set_stream(lane)
        torch.save(total, "file")
        train(model)
    """
)


def first_lines(statements):
    return [ast.unparse(statement.node).splitlines()[0] for statement in statements]


def test_a_function_takes_only_what_it_uses():
    assert first_lines(Outline(ast.parse(MODULE)).providing(["flagged"])) == [
        "import torch",
        "SCALE = 2",
        "LIMITS = {}",
        "LIMITS['most'] = SCALE",
        "def set_up():",
        "set_up()",
        "def flagged(data):",
    ]


def test_a_script_part_keeps_whatever_may_order_its_ends():
    assert first_lines(Outline(ast.parse(MODULE)).script_part([21, 25], with_aftermath=False)) == [
        "import torch",
        "model = torch.nn.Linear(2, 2)",
        "model.cuda()",
        "out = model(1)",
        "print(out.item())",
        "torch.cuda.synchronize()",
        "total = out.sum()",
    ]


def test_the_aftermath_stops_short_of_saving_and_training():
    lines = first_lines(Outline(ast.parse(MODULE)).script_part([25], with_aftermath=True))
    assert lines[-1] == "torch.cuda.set_stream(lane)"


def test_lines_inside_definitions_are_no_script():
    assert Outline(ast.parse(MODULE)).script_part([12], with_aftermath=True) == []


def prove(serial=(1,), stalled=(0,), ordered=(1,), overtaken=True):
    """Each mode gives its values in turn, round and round."""
    results = {"serial": list(serial), "stalled": list(stalled), "ordered": list(ordered)}

    def run(setting):
        values = results[setting.mode]
        values.append(values.pop(0))
        return Trial({"x": Value([values[-1]])}, met={0: 1.0}, overtaken=overtaken and setting.mode == "stalled")

    return Experiment(SimpleNamespace(), run, Setting("serial"), Trial()).prove(math.inf)


def test_a_wrong_value_that_ordering_cures_is_proof():
    proof = prove()
    assert (proof.expected.numbers, proof.observed.numbers) == ([1], [0])


@pytest.mark.parametrize(
    "runs",
    [
        pytest.param({"stalled": (1,)}, id="nothing changes"),
        pytest.param({"stalled": (0, 1)}, id="the wrong value does not repeat"),
        pytest.param({"ordered": (0,)}, id="ordering does not help"),
        pytest.param({"ordered": (1, 0)}, id="ordering helps by chance"),
        pytest.param({"overtaken": False}, id="the flagged pair stayed in order"),
    ],
)
def test_anything_less_is_not(runs):
    assert prove(**runs) is None


def test_serialised_runs_must_repeat():
    with pytest.raises(Unrepeatable):
        prove(serial=(1, 2))


def test_rounding_is_no_difference():
    exact, rounded, borderline, wrong = (Value([x, math.nan], 1e-4) for x in (1.0, 1.00001, 1.0003, 1.1))
    assert same(exact, rounded)
    assert not same(exact, borderline) and not clearly_differ(exact, borderline)
    assert clearly_differ(exact, wrong) and clearly_differ(exact, None)
