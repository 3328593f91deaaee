"""What happens when an experiment cannot be run, crashes or hangs, and where its code may and may not reach."""

import json
import os
import sys
import venv
from dataclasses import replace

import pytest
from confirm_support import confirm, environment, finding, write

from streamlint.confirm import ConfirmError, ConfirmOptions, confirm_all
from streamlint.diagnostics import Diagnostic, Evidence, Site, Span

RACE = """
    import os, signal, subprocess, time
    import torch
    def main():
        {before}
        value = {factor}; x = torch.full((4,), value, device="cuda")
        with torch.cuda.stream(torch.cuda.Stream()):
            return x + 1
    """
CONTEXT = """
    import contextlib
    import torch
    @contextlib.contextmanager
    def running_on(stream):
        source = torch.cuda.current_stream()
        destination = torch.cuda.current_stream(stream.device)
        torch.cuda.set_stream(stream)
        try:
            yield
        finally:
            {restore}
    """


def race(path, before="pass", factor="2"):
    write(path, RACE.format(before=before, factor=factor))
    return finding(path, "STL201", "main", 'torch.full((4,), value, device="cuda")', "x + 1")


def context(path, restore):
    write(path, CONTEXT.format(restore="; ".join(f"torch.cuda.set_stream({name})" for name in restore)))
    return finding(path, "STL103", "running_on", "torch.cuda.set_stream(stream)")


def notebook(path):
    cells = [
        ("markdown", "# Title"),
        ("code", "%matplotlib inline\nimport torch\nside = torch.cuda.Stream()"),
        ("code", '!echo hello\nx = torch.ones(4, device="cuda")\nwith torch.cuda.stream(side):\n    y = x + 1'),
    ]
    path.write_text(json.dumps({"cells": [{"cell_type": kind, "source": text} for kind, text in cells]}))
    first, second = Site(str(path), Span(2, 5, 2, 33, cell=3)), Site(str(path), Span(4, 9, 4, 14, cell=3))
    return Diagnostic("STL201", "", str(path), second.span, evidence=Evidence("race", "<module>", first, second))


def package(folder):
    write(folder / "__init__.py", "raise RuntimeError('the whole package must not load')")
    write(folder / "sizes.py", "import not_installed\nWIDTH = 4\nnot_installed.download()")
    write(folder / "shared.py", "from .sizes import *\ndef factor():\n    return WIDTH")
    source = RACE.format(before="pass", factor="scale()") + "from .shared import factor as scale\n"
    return finding(
        write(folder / "work.py", source), "STL201", "main", 'torch.full((4,), value, device="cuda")', "x + 1"
    )


def self_assembling_package(folder, set_up):
    """Its names exist only once the package's own `__init__` has run."""
    write(folder / "__init__.py", f"from . import settings\n{set_up}")
    write(folder / "settings.py", "def load():\n    globals().update(WIDTH=4)")
    source = RACE.format(before="pass", factor="settings.WIDTH") + "from . import settings\n"
    return finding(
        write(folder / "work.py", source), "STL201", "main", 'torch.full((4,), value, device="cuda")', "x + 1"
    )


def lazy_package(folder):
    write(folder / "__init__.py", "import not_installed\ndef __getattr__(name):\n    return {'WIDTH': 4}[name]")
    source = RACE.format(before="pass", factor="WIDTH") + "from . import WIDTH\n"
    return finding(
        write(folder / "work.py", source), "STL201", "main", 'torch.full((4,), value, device="cuda")', "x + 1"
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("failures")


@pytest.fixture(scope="module")
def verdicts(folder):
    stray = (
        f"open({str(folder / 'pid')!r}, 'w').write(str(subprocess.Popen(['sleep', '99'], start_new_session=True).pid))"
    )
    picky = """
        import torch
        def check(x, side):
            assert x == "one particular value"
            with torch.cuda.stream(side):
                return x + 1
        """
    aborting = """
        import os
        import torch
        def main():
            x = torch.ones(4, device="cuda")
            with torch.cuda.stream(torch.cuda.Stream()):
                if x.sum().item() != 4:
                    os.write(2, b"CUDA error: device-side assert triggered")
                    os.kill(os.getpid(), 9)
        """
    touchy = """
        import os
        import torch
        def shift(x, side, offset: int):
            if offset == 0:
                os.write(2, b"CUDA error: an illegal memory access was encountered")
                os.kill(os.getpid(), 9)
            with torch.cuda.stream(side):
                return x + offset
        """
    findings = {
        "bad_guess": finding(write(folder / "touchy.py", touchy), "STL201", "shift", "x", "x + offset"),
        "fault": finding(
            write(folder / "fault.py", aborting), "STL201", "main", 'torch.ones(4, device="cuda")', "x.sum()"
        ),
        "crash": race(folder / "crash.py", "os.kill(os.getpid(), signal.SIGKILL)"),
        "hang": race(folder / "hang.py", f"{stray}; signal.signal(signal.SIGALRM, signal.SIG_IGN); time.sleep(99)"),
        "noisy": race(folder / "noisy.py", "open('litter', 'w').close(); os.write(1, b'{\"verdict\": 1}\\n')"),
        "random": race(folder / "random_.py", factor="int.from_bytes(os.urandom(3), 'big')"),
        "old_api": race(folder / "old_api.py", "torch.cuda.removed_long_ago()"),
        "no_module": race(folder / "no_module.py", "import not_installed"),
        "no_inputs": finding(write(folder / "picky.py", picky), "STL201", "check", "x", "x + 1"),
        "one_gpu": context(folder / "one_gpu.py", ["source"]),
        "notebook": notebook(folder / "cells.ipynb"),
        "package": package(folder / "project"),
        "real_import": self_assembling_package(folder / "assembled", "settings.load()"),
        "no_import": self_assembling_package(folder / "broken", "import not_installed"),
        "lazy_name": lazy_package(folder / "lazy"),
    }
    with environment("simulated"):
        return confirm(findings, timeout=8, repro_dir=str(folder / "saved"))


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("crash", "killed by SIGKILL"),
        ("hang", "time limit of 8 s"),
        ("random", "Two serialised runs gave different results"),
        ("old_api", "an API that this torch does not have"),
        ("no_module", "No module named 'not_installed' at no_module.py:4"),
        ("no_inputs", "No inputs could be made for `check`"),
        ("one_gpu", "needs two GPUs"),
        ("no_import", "Importing `broken.work` for real raised ModuleNotFoundError: No module named 'not_installed'"),
    ],
)
def test_could_not_run_gives_the_reason(verdicts, name, reason):
    assert verdicts[name].verdict == "could-not-run"
    assert reason in verdicts[name].detail and "--sanitize" in verdicts[name].detail


@pytest.mark.parametrize("name", ["real_import", "lazy_name"])
def test_names_that_no_statement_binds_are_found(verdicts, name):
    assert "expected [5, 5, 5, ...]" in verdicts[name].detail


def test_a_cuda_error_that_only_the_stall_causes_is_evidence(verdicts):
    assert verdicts["fault"].verdict == "confirmed"
    assert "observed a CUDA error that killed the process in two processes" in verdicts["fault"].detail


def test_a_guess_that_faults_the_gpu_is_not_tried_again(verdicts):
    assert verdicts["bad_guess"].verdict == "confirmed", verdicts["bad_guess"].detail


def test_a_hang_leaves_no_process_behind(verdicts, folder):
    with pytest.raises(ProcessLookupError):
        os.kill(int((folder / "pid").read_text()), 0)


def test_later_findings_still_run_and_keep_to_their_scratch_folder(verdicts, folder):
    assert verdicts["noisy"].verdict == "confirmed"
    assert not os.path.exists("litter") and not (folder / "litter").exists()


def test_a_notebook_runs_as_one_script(verdicts):
    assert verdicts["notebook"].verdict == "confirmed"
    assert "line 4 of cell 3 overtook line 2 of cell 3" in verdicts["notebook"].detail


def test_only_the_needed_parts_of_a_package_run_and_are_saved(verdicts, folder):
    assert "expected [5, 5, 5, ...]" in verdicts["package"].detail
    script = (folder / "saved" / "repro_work_7_STL201.py").read_text()
    assert "WIDTH = 4" in script and "not_installed" not in script and "from ." not in script


def test_two_devices(tmp_path):
    findings = {
        "forgets": context(tmp_path / "forgets.py", ["source"]),
        "wrong_order": context(tmp_path / "wrong_order.py", ["source", "destination"]),
        "right": context(tmp_path / "right.py", ["destination", "source"]),
    }
    with environment("simulated", SIMULATED_GPUS="2"):
        results = confirm(findings, timeout=5)
    assert [result.verdict for result in results.values()] == ["confirmed", "confirmed", "not-reproduced"]
    assert "current stream of cuda:1 was the default stream before and stream" in results["forgets"].detail
    assert "current device was cuda:0 before and cuda:1 after" in results["wrong_order"].detail


def test_without_a_gpu_nothing_runs(tmp_path):
    marker = tmp_path / "ran"
    findings = {n: race(tmp_path / f"m{n}.py", f"open({str(marker)!r}, 'w')") for n in range(2)}
    with environment("none", CUDA_VISIBLE_DEVICES=""):
        results = confirm(findings)
    assert all(result.verdict == "could-not-run" and "No GPU" in result.detail for result in results.values())
    assert not marker.exists()


def test_the_experiments_start_in_an_interpreter_with_no_packages(tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    with environment("none", PYTHONPATH=""):
        result = confirm({0: race(tmp_path / "m.py")}, python=str(tmp_path / "bare" / "bin" / "python"))[0]
    assert result.verdict == "could-not-run"
    assert "No torch" in result.detail and "--python" in result.detail


def test_an_interpreter_that_dies_costs_a_verdict(tmp_path):
    broken = write(tmp_path / "python", "#!/bin/sh\necho damaged installation >&2")
    broken.chmod(0o755)
    result = confirm({0: race(tmp_path / "m.py")}, python=str(broken))[0]
    assert result.verdict == "could-not-run" and "damaged installation" in result.detail


def test_bad_options_are_usage_errors(tmp_path):
    findings = [race(tmp_path / "m.py")]
    with pytest.raises(ConfirmError, match="no such executable"):
        confirm_all(findings, ConfirmOptions(python=str(tmp_path / "missing")))
    with pytest.raises(ConfirmError, match="cannot create"):
        confirm_all(findings, ConfirmOptions(repro_dir=str(tmp_path / "m.py" / "saved")))


def test_findings_with_no_experiment_keep_their_order_and_are_counted(tmp_path):
    base = race(tmp_path / "m.py")
    findings = [replace(base, code=code, evidence=None) for code in ("STL501", "STL902", "STL401", "STL206")]
    calls = []
    results = confirm_all(findings, ConfirmOptions(python=sys.executable), lambda *call: calls.append(call[:2]))
    assert [result.code for result in results] == ["STL501", "STL902", "STL401", "STL206"]
    assert results[1].confirmation is None
    reasons = [results[index].confirmation.detail for index in (0, 2, 3)]
    assert "C++" in reasons[0] and "1.1 and older" in reasons[1] and "no pair" in reasons[2]
    assert calls == [(0, 3), (1, 3), (2, 3), (3, 3)]
