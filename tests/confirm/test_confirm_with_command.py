"""`--confirm-with`: the stalls reach the flagged lines inside the user's own command."""

import shlex
import sys

import pytest
from confirm_support import DEVICES, confirm, environment, finding, needs_gpu, write

LIBRARY = """
    import torch
    def step(value, side):
        x = torch.full((4,), value, device="cuda")
        side.wait_stream(torch.cuda.current_stream())  # fix
        with torch.cuda.stream(side):
            y = x * 2
        torch.cuda.current_stream().wait_stream(side)
        return y.sum().item()
    """
SCRIPT = """
    import sys
    import torch
    from library import step
    side = torch.cuda.Stream()
    for number in range(int(sys.argv[1])):
        print(step(number + 1.0, side))
    """
TEST = """
    import torch
    from library import step
    def test_step():
        assert step(3.0, torch.cuda.Stream()) == 24
    """
PYTHON = shlex.quote(sys.executable)


def run(folder, monkeypatch, device, command, fixed=False):
    write(folder / "train.py", SCRIPT)
    write(folder / "test_step.py", TEST)
    library = write(folder / "library.py", LIBRARY, fixed)
    monkeypatch.chdir(folder)
    race = finding(library, "STL201", "step", 'torch.full((4,), value, device="cuda")', "x * 2")
    with environment(device):
        return confirm({0: race}, command=command)[0]


@pytest.mark.parametrize("device", DEVICES)
def test_a_script(tmp_path, monkeypatch, device):
    result = run(tmp_path, monkeypatch, device, f"{PYTHON} train.py 3")
    assert result.verdict == "confirmed", result.detail
    assert result.detail.endswith("Ran the command.")


@pytest.mark.parametrize("device", [pytest.param("gpu", marks=needs_gpu)])
@pytest.mark.parametrize(("fixed", "verdict"), [(False, "confirmed"), (True, "not-reproduced")])
def test_a_pytest_selection_that_passes_the_lines_once(tmp_path, monkeypatch, device, fixed, verdict):
    result = run(tmp_path, monkeypatch, device, f"{PYTHON} -m pytest -q test_step.py", fixed)
    assert result.verdict == verdict, result.detail


def test_a_command_that_misses_the_lines_gives_way_to_the_cut_out_code(tmp_path, monkeypatch):
    result = run(tmp_path, monkeypatch, "simulated", "echo no such data set >&2; exit 3")
    assert result.detail.startswith("The command never reached the flagged lines, and exited with status 3: no such")
    assert result.verdict == "confirmed" and "made-up inputs" in result.detail
