"""Each bug is confirmed, and the same experiment on its fixed form is not: on the simulator, and on a GPU."""

import re
import subprocess
import sys

import pytest
from confirm_programs import GPU_ONLY, SIMULATED
from confirm_support import confirm, environment, finding, needs_gpu, write

CASES = [
    *(("simulated", name) for name in SIMULATED),
    *(pytest.param("gpu", name, marks=needs_gpu) for name in SIMULATED | GPU_ONLY),
]


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    cache = {}

    def on(device):
        if device not in cache:
            folder = tmp_path_factory.mktemp(device)
            findings = {
                (name, fixed): finding(write(folder / f"{name}_{int(fixed)}.py", source, fixed), *evidence)
                for name, (evidence, source) in (SIMULATED | GPU_ONLY if device == "gpu" else SIMULATED).items()
                for fixed in (False, True)
            }
            with environment(device):
                cache[device] = confirm(findings, repro_dir=str(folder / "saved"), timeout=12)
        return cache[device]

    return on


def saved_script(confirmation):
    return re.search(r"Saved as (\S+)\.$", confirmation.detail)[1]


@pytest.mark.parametrize(("device", "name"), CASES)
def test_the_bug_is_confirmed_and_saved(verdicts, device, name):
    confirmation = verdicts(device)[name, False]
    assert confirmation.verdict == "confirmed", confirmation.detail
    assert "Saved as" in confirmation.detail


def test_the_files_own_caller_goes_before_a_made_up_one(verdicts):
    assert "Ran main()." in verdicts("simulated")["left_to_the_caller", False].detail


@pytest.mark.parametrize(("device", "name"), CASES)
def test_the_fixed_program_is_not(verdicts, device, name):
    confirmation = verdicts(device)[name, True]
    assert confirmation.verdict == "not-reproduced", confirmation.detail
    assert confirmation.detail.endswith("That does not show that the code is safe.")


def test_a_saved_script_leaves_out_what_never_ran(verdicts):
    with open(saved_script(verdicts("simulated")["calls_in_the_right_order", False]), encoding="utf-8") as file:
        script = file.read()
    assert "def deliver" in script and "def wipe" not in script and "shutil" not in script


def test_the_evidence_gives_both_values_or_both_streams(verdicts):
    results = verdicts("simulated")
    assert "`squares`: expected [9, 9, 9, ...], observed [0, 0, 0, ...]" in results["script", False].detail
    assert "expected '5.0', observed '0.0' when line 6 overtook line 5" in results["own_driver", False].detail
    assert re.search("default stream before and stream 0x.* after an out-of-mem", results["raising_exit", False].detail)


@pytest.mark.parametrize("device", ["simulated", pytest.param("gpu", marks=needs_gpu)])
def test_a_saved_script_fails_until_the_bug_in_it_is_fixed(verdicts, device, tmp_path):
    with open(saved_script(verdicts(device)["script", False]), encoding="utf-8") as file:
        script = file.read()
    assert "urllib" not in script and "training run" not in script and "streamlint" not in script
    block = "    with torch.cuda.stream(side):"
    mended = script.replace(block, f"    side.wait_stream(torch.cuda.current_stream())\n{block}")
    runs = []
    for text in (script, mended):
        (tmp_path / "repro.py").write_text(text, encoding="utf-8")
        with environment(device):
            runs.append(subprocess.run([sys.executable, "repro.py"], cwd=tmp_path, capture_output=True, text=True))
    assert (runs[0].returncode, runs[1].returncode) == (1, 0)
    assert "BUG: squares" in runs[0].stderr
