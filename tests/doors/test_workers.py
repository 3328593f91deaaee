import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from doors_support import COMMAND, RACE, RAW_SETTER, json_places, places, run, write

from streamlint import Settings, lint_paths
from streamlint.config.resolver import Resolver
from streamlint.runner.pool import Limits, Pool
from streamlint.runner.schedule import Schedule
from streamlint.runner.tasks import plan_file

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses signals and /proc")

# Loaded by every new interpreter. It makes the checker fail in the way that the file's name asks for.
FAULTS = """
import os, signal, time
from streamlint import python_checker

real = python_checker.check_python

def check_python(path, *rest):
    with open("workers", "a") as log:
        print(os.getpid(), file=log)
    if "dies" in path:
        os.kill(os.getpid(), signal.SIGKILL)
    if "raises" in path:
        raise KeyError("planted")
    ballast = b"x" * 400_000_000 if "grows" in path else b""
    if "hangs" in path or ballast:
        time.sleep(100)
    return real(path, *rest)

python_checker.check_python = check_python
"""


@pytest.fixture
def faults(tmp_path, monkeypatch):
    write({tmp_path / "faults" / "sitecustomize.py": FAULTS})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "faults"), prepend=os.pathsep)
    monkeypatch.setattr("streamlint.runner.worker._can_fork", lambda: False)


def tasks_for(*names, size=100):
    resolver = Resolver(Settings())
    return [plan_file(os.path.abspath(name), size, resolver) for name in names]


def pooled(names, limits):
    pool = Pool(1, limits)
    try:
        return {task.path: outcome for task, outcome in pool.run(tasks_for(*names))}
    finally:
        pool.close()


def worker_ids():
    return {int(line) for line in Path("workers").read_text().split()} if Path("workers").exists() else set()


def test_output_does_not_depend_on_the_number_of_jobs():
    write({f"p{n % 2}/m{n}.py": (RACE if n % 2 else RAW_SETTER) + "#" * 15_000 for n in range(6)})
    alone = lint_paths(["."], jobs=1)
    assert len(alone) == 6
    assert lint_paths(["."], jobs=3) == alone


@pytest.mark.parametrize(("name", "cause"), [("b_dies.py", "signal 9"), ("b_raises.py", "KeyError: 'planted'")])
def test_a_fault_costs_one_file_and_exits_2(faults, name, cause):
    write(dict.fromkeys(["a.py", name, "c.py"], RAW_SETTER))
    for _ in range(2):  # The fault is not cached away.
        done = run("--output-format", "json", "--exit-zero", "--select", "STL1", "-j1")
        assert done.returncode == 2
        assert json_places(done.stdout) == [("a.py", 5, "STL101"), (name, 1, "STL905"), ("c.py", 5, "STL101")]
        assert f"{name}: internal error" in done.stderr
        assert cause in done.stderr


def test_flake8_outlives_a_dying_checker(faults):
    write(dict.fromkeys(["a.py", "b_dies.py", "c_raises.py", "d.py"], RAW_SETTER))
    done = run("-j2", "--select", "STL", command=[sys.executable, "-m", "flake8"])
    assert [line.split()[1] for line in done.stdout.splitlines()] == ["STL101", "STL905", "STL905", "STL101"]


@pytest.mark.parametrize(
    ("name", "limits", "cause"),
    [("hangs.py", Limits(seconds=0.5), "0.5 seconds"), ("grows.py", Limits(megabytes=300), "300 MB")],
)
def test_limits_cost_one_file(faults, name, limits, cause):
    write({name: RAW_SETTER, "next.py": "x = 1\n"})
    outcomes = pooled([name, "next.py"], limits)
    (finding,) = outcomes[name].diagnostics
    assert finding.code == "STL903"
    assert cause in finding.message
    assert outcomes[name].depends_on is None
    assert "next.py" in outcomes
    assert not any(Path(f"/proc/{pid}").exists() for pid in worker_ids())


def test_a_grown_worker_is_replaced_and_nothing_is_lost(faults):
    names = ["a.py", "b.py", "c.py"]
    write(dict.fromkeys(names, RAW_SETTER))
    outcomes = pooled(names, Limits(renewal_megabytes=1))
    assert [places(outcomes[name].diagnostics) for name in names] == [[(name, 5, "STL101")] for name in names]
    assert len(worker_ids()) == 3


def test_interrupt_ends_quietly_and_leaves_no_process(faults):
    write({"hangs.py": RAW_SETTER})
    process = subprocess.Popen(
        COMMAND,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not worker_ids() and process.poll() is None:
        time.sleep(0.02)
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate(timeout=60)[1] == b""
    assert process.returncode == 130
    assert not any(Path(f"/proc/{pid}").exists() for pid in worker_ids())


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("start", ["", "from streamlint.runner import worker; worker._can_fork = lambda: False"])
def test_ending_the_command_ends_its_busy_workers(faults, ending, start):
    write(dict.fromkeys(["a/hangs.py", "b/hangs.py"], RAW_SETTER + "#" * 50_000))
    program = f"{start}\nfrom streamlint.doors.cli import main; main(['-j2'])"
    process = subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE)
    while len(worker_ids()) < 2 and process.poll() is None:
        time.sleep(0.02)
    process.send_signal(ending)
    # The workers share this pipe, so it closes only when the last has gone.
    assert process.communicate(timeout=60)[1] == b""
    assert process.returncode == -ending


def test_unreadable_paths_are_findings():
    write({"binary.py": b"\x00\xff torch.cuda.stream(side)", "damaged.ipynb": "{", "good.py": RAW_SETTER})
    os.symlink("loop.py", "loop.py")
    os.symlink("absent", "dangling.py")
    os.mkfifo("pipe.py")
    codes = {finding.path: finding.code for finding in lint_paths(["."])}
    assert codes.pop("good.py") == "STL101"
    assert codes.pop("damaged.ipynb") in ("STL901", "STL902")
    assert codes == dict.fromkeys(["binary.py", "dangling.py", "loop.py", "pipe.py"], "STL901")


def test_a_folder_that_cannot_be_listed_is_a_finding(monkeypatch):
    write({"locked/a.py": RAW_SETTER})
    scandir = os.scandir

    def refusing(path):
        if path.endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refusing)
        assert places(lint_paths(["."])) == [("locked", 1, "STL901")]


def test_schedule_starts_heavy_and_keeps_a_package_together():
    write({"one/__init__.py": "", "two/__init__.py": ""})
    tasks = tasks_for("one/a.py", "two/a.py", size=50_000) + tasks_for("one/sub/b.py", size=90_000)
    schedule = Schedule(tasks, jobs=2)
    package, batch = schedule.take(None, ())
    assert [task.path for task in batch] == ["one/sub/b.py"]
    assert [task.path for task in schedule.take(None, [package])[1]] == ["two/a.py"]
    assert [task.path for task in schedule.take(package, ())[1]] == ["one/a.py"]
    assert not schedule
