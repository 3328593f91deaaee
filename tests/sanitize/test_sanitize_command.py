"""`--sanitize` as its user meets it: verdicts, filters, the summary and the exit status."""

import json
import os
import signal
import subprocess
import sys
import textwrap

import pytest
from sanitize_support import PYTHON, environment, needs_gpu

from streamlint.diagnostics import Diagnostic, Evidence, Label, Site, Span
from streamlint.sanitize import sanitize

# `exec` hides the switch from the analysis, so that only a run can find these.
HIDDEN = """\
import torch
def switch():
    return eval("torch.cuda.Stream()", {"torch": torch})
def run(action):
    exec("with switch(): action(); torch.cuda.synchronize()", {**globals(), "action": action})
def reported():
    x = torch.ones(4, device="cuda")
    run(lambda: x + 1)
def silenced():
    x = torch.ones(5, device="cuda")  # noqa: STL201
    run(lambda: x + 2)
"""
TESTS = """\
import hidden
def test_both():
    print("the command's own output")
    for _ in range(3):
        hidden.reported()
    hidden.silenced()
"""
PREDICTED = """\
import torch
def step(wait):
    x = torch.ones(4, device="cuda")
    side = torch.cuda.Stream()
    if wait:
        side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        return x + 1
"""
LEFT_TO_THE_CALLER = """\
import torch
class Updater:
    def __init__(self, weight):
        self.weight, self.up, self.down = weight, torch.cuda.Stream(), torch.cuda.Stream()
    def step(self):
        self.up.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.up):
            self.weight.add_(1)
        torch.cuda.current_stream().wait_stream(self.down)
"""
UNVERIFIED = "import torch\n" + "".join(
    f"""\
def {name}(join):
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        x = torch.ones(4, device="cuda")
    join(side)
    x.record_stream(torch.cuda.current_stream())
    return x + 1
"""
    for name in ("used", "unused")
)


def streamlint(folder, *arguments):
    with environment("simulated"):
        command = [sys.executable, "-m", "streamlint", "--no-cache", *arguments]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.fixture
def project(tmp_path):
    (tmp_path / "hidden.py").write_text(HIDDEN)
    (tmp_path / "test_hidden.py").write_text(TESTS)
    return tmp_path


def test_a_race_is_an_ordinary_finding_that_names_its_test(project):
    done = streamlint(project, "--sanitize", f"{PYTHON} -m pytest -qs", "--output-format", "json")
    (finding,) = json.loads(done.stdout)
    assert (done.returncode, finding["code"], finding["filename"]) == (1, "STL201", "hidden.py")
    assert (finding["location"], finding["end_location"]["column"]) in [
        ({"row": 8, "column": 17}, 22),
        ({"row": 8, "column": 5}, 23),  # Python 3.10 records no columns.
    ]
    assert [end["location"]["row"] for end in finding["related"] if end["role"] == "producer"] == [7]
    assert finding["confirmation"]["verdict"] == "observed"
    assert finding["confirmation"]["detail"].endswith("in test_hidden.py::test_both.")
    assert "the command's own output" in done.stderr and "Unverified hand-offs: " in done.stderr


def test_a_baseline_records_and_then_excuses_it(project):
    command = ["--sanitize", f"{PYTHON} -c 'import hidden; hidden.reported()'"]
    assert "Recorded 1 finding" in streamlint(project, *command, "--write-baseline", "known.json").stderr
    done = streamlint(project, *command, "--baseline", "known.json")
    assert (done.returncode, done.stdout) == (0, "") and "1 in the baseline" in done.stderr


def test_races_before_a_crash_are_reported_and_the_run_fails(project):
    command = f"{PYTHON} -c 'import hidden, os; hidden.reported(); os._exit(3)'"
    done = streamlint(project, "--sanitize", command, "--exit-zero", "--write-baseline", "known.json")
    assert done.returncode == 2 and "hidden.py:8" in done.stdout and "exited with status 3" in done.stderr
    assert not (project / "known.json").exists()


def test_races_before_an_interrupt_are_reported_and_the_command_is_ended(project):
    script = "import hidden, os, time; hidden.reported(); print(os.getpid(), flush=True); time.sleep(600)"
    with environment("simulated"):
        command = [sys.executable, "-m", "streamlint", "--no-cache", "--sanitize", f'exec {PYTHON} -c "{script}"']
        process = subprocess.Popen(command, cwd=project, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    child = int(next(line for line in process.stderr if line.strip().isdigit()))
    process.send_signal(signal.SIGTERM)
    output, errors = process.communicate()
    assert process.returncode == 130 and "hidden.py:8" in output and "was interrupted" in errors
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("true", "started no Python"),
        (f"{PYTHON} -c pass", "never imported torch"),
        (f"{PYTHON} -c 'import torch; torch.ones(2).sum()'", "launched nothing on a GPU"),
        ("no-such-command", "exited with status 127"),
    ],
)
def test_a_run_that_shows_nothing_is_no_pass(tmp_path, command, cause):
    done = streamlint(tmp_path, "--sanitize", command)
    assert done.returncode == 2 and cause in done.stderr


@pytest.mark.parametrize("arguments", [["--confirm"], ["--fix"], ["-"]])
def test_flags_that_do_not_go_with_it(tmp_path, arguments):
    done = streamlint(tmp_path, "--sanitize", "touch ran", *arguments)
    assert done.returncode == 2 and not (tmp_path / "ran").exists()


def test_no_configuration_turns_it_on(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.streamlint]\nsanitize = "touch ran"\n')
    assert streamlint(tmp_path).returncode == 2 and not (tmp_path / "ran").exists()


def test_confirm_with_says_when_it_did_not_run_the_command(tmp_path):
    done = streamlint(tmp_path, "--confirm-with", "touch ran")
    assert "did not run the command" in done.stderr and not (tmp_path / "ran").exists()


def test_predictions_and_hand_offs_are_judged_by_the_run(tmp_path, monkeypatch):
    names = ("racing", "ordered", "unused")
    first, second = Span(3, 9, 3, 37), Span(8, 16, 8, 21)
    findings, hand_offs = [], []
    for name in names:
        path = tmp_path / f"{name}.py"
        path.write_text(PREDICTED)
        evidence = Evidence("race", "step", Site(str(path), first), Site(str(path), second))
        findings.append(Diagnostic("STL201", "", str(path), second, evidence=evidence))
        hand_offs.append(
            Diagnostic("STL906", "", str(path), second, related=(Label(str(path), first, "", "producer"),))
        )
    monkeypatch.chdir(tmp_path)
    command = f"{PYTHON} -c 'import racing, ordered, unused; racing.step(False); ordered.step(True)'"
    with environment("simulated"):
        result = sanitize(command, findings, hand_offs, [finding.path for finding in findings], str)
    assert [each.confirmation.verdict for each in result.predicted] == ["observed", "not-reproduced", "could-not-run"]
    assert result.predicted[2].confirmation.detail.endswith("unused.py:3.")
    assert (result.discovered, result.hand_offs, result.failure) == ([], (2, 1, 0), "")


def test_the_run_settles_what_the_analysis_left_unverified(tmp_path):
    (tmp_path / "library.py").write_text(UNVERIFIED)
    wait = "lambda side: torch.cuda.current_stream().wait_stream(side)"
    command = f"{PYTHON} -c 'import library, torch; library.used({wait})'"
    done = streamlint(tmp_path, "--sanitize", command, "--extend-select", "STL906", "--output-format", "json")
    verdicts = [(finding["code"], finding["confirmation"]["verdict"]) for finding in json.loads(done.stdout)]
    assert verdicts == [("STL906", "not-reproduced"), ("STL906", "could-not-run")]
    assert "1 settled by the run, 1 never reached" in done.stderr


def test_the_real_caller_bears_out_the_one_that_the_analysis_made_up(tmp_path):
    (tmp_path / "library.py").write_text(LEFT_TO_THE_CALLER)
    use = "weight = torch.ones(4, device=0); library.Updater(weight).step(); weight + 1"
    done = streamlint(tmp_path, "--sanitize", f"{PYTHON} -c 'import library, torch; {use}'", "--output-format", "json")
    verdicts = [(finding["code"], finding["confirmation"]["verdict"]) for finding in json.loads(done.stdout)]
    assert verdicts == [("STL206", "observed")]


def watch(folder, device, source, launcher=PYTHON):
    (folder / "program.py").write_text(textwrap.dedent(source))
    with environment(device):
        result = sanitize(f"{launcher} {folder / 'program.py'}", [], [], [str(folder / "program.py")], str)
    assert not result.failure
    return result


def test_a_race_inside_a_library_is_shown_at_the_users_call(tmp_path):
    (tmp_path / "hidden.py").write_text(HIDDEN)
    (finding,) = watch(tmp_path, "simulated", "import hidden\nhidden.reported()\n").discovered
    assert (finding.path, finding.span.line) == (str(tmp_path / "program.py"), 2)
    assert "hidden.py:8)" in finding.confirmation.detail


def test_a_thread_that_is_not_watched_is_named(tmp_path):
    source = """
        import threading
        loader = threading.Thread(target=__import__, args=["torch"])
        loader.start()
        loader.join()
        import torch
        torch.ones(4, device="cuda").sum()
        """
    assert any("before another imported torch" in text for text in watch(tmp_path, "simulated", source).unseen)


def test_a_pair_that_native_code_may_order_is_named_and_not_reported(tmp_path):
    source = """
        import torch
        def native_wait(handle): pass
        for use in (native_wait, None):
            side = torch.cuda.Stream()
            with side:
                x = torch.ones(4, device="cuda")
            if use:
                use(side.cuda_stream)
                x + 1
            elif side.cuda_stream != 0:
                x + 2
        """
    result = watch(tmp_path, "simulated", source)
    assert [finding.span.line for finding in result.discovered] == [12]
    assert any(text.startswith("not judged") and ":10 " in text and text.endswith(":9)") for text in result.unseen)


def test_a_thread_that_tidies_up_after_backward_ends_before_python_does(tmp_path):
    source = f"""
        import pathlib, threading, torch
        torch.ones(4, device="cuda", requires_grad=True).sum().backward()
        tidying = threading.Timer(0.01, pathlib.Path({str(tmp_path / "tidied")!r}).touch)
        tidying.daemon = True
        tidying.start()
        """
    watch(tmp_path, "simulated", source)
    assert (tmp_path / "tidied").exists()


@pytest.mark.parametrize("device", [pytest.param("gpu", marks=needs_gpu)])
def test_a_library_that_waits_by_itself_leaves_a_doubt(tmp_path, device):
    (tmp_path / "drain.cu").write_text('extern "C" int drain() { return cudaDeviceSynchronize(); }')
    subprocess.run(["nvcc", "-shared", "-Xcompiler", "-fPIC", "drain.cu", "-o", "drain.so"], cwd=tmp_path, check=True)
    source = f"""
        import ctypes, torch
        with torch.cuda.Stream():
            x = torch.ones(4, device="cuda")
        assert ctypes.CDLL({str(tmp_path / "drain.so")!r}).drain() == 0
        x + 1
        """
    result = watch(tmp_path, device, source)
    assert not result.discovered and any(text.startswith("not judged") for text in result.unseen)


@pytest.mark.parametrize("device", [pytest.param("gpu", marks=needs_gpu)])
def test_each_rank_is_watched(tmp_path, device):
    source = """
        import torch
        import torch.distributed as dist
        dist.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8).cuda())
        for _ in range(3):
            model(torch.ones(8, device="cuda")).sum().backward()
        x = torch.ones(4, device="cuda")
        dist.all_reduce(x)
        assert x.tolist() == [2] * 4
        if dist.get_rank() == 1:
            x.add_(1)
            with torch.cuda.Stream():
                x * 2
        dist.barrier()
        dist.destroy_process_group()
        """
    launcher = f"{PYTHON} -m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port 29713"
    (finding,) = watch(tmp_path, device, source, launcher).discovered
    assert finding.span.line == 14 and finding.confirmation.detail.endswith("on rank 1.")
