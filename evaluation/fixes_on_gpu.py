"""Checks `--fix --unsafe-fixes` on a GPU: fixed cases give their good twins' results, and pipelines still overlap.

    python evaluation/fixes_on_gpu.py fixtures/cases --jobs 16

The folder holds, at any depth, bad and good twins; those with a main() or with a driver in fix_drivers.py are used.
Whole groups of streams are stalled, with no help from the findings. The unfixed file goes through the same runs, to
show that they can fail. For overlap, each copy and each product is slowed by the same time, and the fixed pipeline
is timed against its good twin and against one that waits for the whole stream.
With PYTHONPATH=tests/simulator it runs without a GPU.
"""

from __future__ import annotations

import argparse
import collections
import multiprocessing
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch._dynamo  # Dispatch modes import it at first use: once here is cheaper than once in each child.
from fix_drivers import DRIVERS, PIPELINES
from torch.utils._python_dispatch import TorchDispatchMode

from streamlint.confirm.child import kit

STALL_CYCLES, MOST_STALLS = 6_000_000, 100
GROUPS = (lambda n: n == 0, lambda n: n > 0, lambda n: n == 1, lambda n: n == 2, lambda n: True)
"""Which streams to stall, numbered in order of first use; the default stream is 0."""


class Stalls(TorchDispatchMode):
    def __init__(self, group=None):
        """With no group, every operation is waited for."""
        super().__init__()
        self.group, self.streams, self.left = group, [0], MOST_STALLS

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if torch.cuda.is_current_stream_capturing():
            return func(*args, **(kwargs or {}))
        stream = torch.cuda.current_stream().cuda_stream
        if stream not in self.streams:
            self.streams.append(stream)
        if self.group and self.left and self.group(self.streams.index(stream)):
            self.left -= 1
            torch.cuda._sleep(STALL_CYCLES)
        result = func(*args, **(kwargs or {}))
        if not self.group:
            torch.cuda.synchronize()
        return result


class SlowSteps(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name = func.__name__.partition(".")[0]
        is_on_side = torch.cuda.current_stream() != torch.cuda.default_stream()
        if name in (("copy_", "_to_copy") if is_on_side else ("mm",)):
            torch.cuda._sleep(2 * STALL_CYCLES)
        return func(*args, **(kwargs or {}))


class Case(NamedTuple):
    name: str
    bad: Path
    good: Path
    fixed: Path
    load: Callable[[Path], Callable[[], Any]]


def own_main(path: Path) -> Callable[[], Any]:
    return runpy.run_path(str(path))["main"]


def driven(name: str, path: Path) -> Callable[[], Any]:
    return partial(DRIVERS[name][1], path)


def copied_cases(folder: Path, work: Path, match: str) -> Iterator[Case]:
    for bad in sorted(path for path in folder.rglob("bad*") if match in path.parent.name and path.stem == "bad"):
        name, good = bad.parent.name, bad.with_stem("good")
        copy = work / name / bad.name
        if name in DRIVERS or (bad.suffix == ".py" and "def main(" in bad.read_text()):
            shutil.copytree(bad.parent, copy.parent, ignore=shutil.ignore_patterns("good*"))
            inner, load = (DRIVERS[name][0], partial(driven, name)) if name in DRIVERS else ("", own_main)
            yield Case(name, bad / inner, good / inner, copy / inner, load)


def run(case: Case, path: Path, group=None) -> dict[str, torch.Tensor]:
    kit.rewind_streams()
    torch.cuda.set_stream(torch.cuda.default_stream())
    main = case.load(path)
    kit.poison()
    kit.poison_pinned()
    torch.manual_seed(0)
    with Stalls(group):
        result = main()
    switched = torch.cuda.current_stream() != torch.cuda.default_stream()
    torch.cuda.synchronize()
    return {name: value.clone() for name, value in kit.results([result, switched])}


def matches(case: Case, path: Path, expected: dict[str, torch.Tensor]) -> bool:
    run(case, path)
    return all(
        got.keys() == expected.keys()
        and all(got[name].shape == value.shape for name, value in expected.items())
        and all(torch.allclose(got[name], value, rtol=1e-4, atol=1e-6) for name, value in expected.items())
        for got in (run(case, path, group) for group in GROUPS)
    )


def judge(case: Case) -> tuple[str, str]:
    try:
        expected = run(case, case.good)
    except Exception as error:
        return "not run", f"the good twin raises {type(error).__name__}: {error}".splitlines()[0]
    after = "same" if matches(case, case.fixed, expected) else "DIFFERENT"
    try:
        return after, "same" if matches(case, case.bad, expected) else "different"
    except Exception:
        return after, "different"


def duration(drive: Callable[[Path], Any], path: Path) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda.synchronize()
    start.record()
    with SlowSteps():
        drive(path)
    end.record()
    torch.cuda.synchronize()
    return start.elapsed_time(end)


def time_pipelines(cases: list[Case]) -> list[tuple[str, str]]:
    rows = []
    for case in cases:
        drive, event_wait, stream_wait = PIPELINES[case.name]
        serial = case.fixed.with_name("serial.py")
        serial.write_text(case.good.read_text().replace(event_wait, stream_wait))
        fixed, good, slow = (min(duration(drive, path) for _ in range(3)) for path in (case.fixed, case.good, serial))
        verdict = "overlaps" if fixed < 1.1 * good and fixed < 0.8 * slow else "SERIAL"
        rows.append((verdict, f"{case.name}: fixed {fixed:.0f} ms, good twin {good:.0f} ms, wait_stream {slow:.0f} ms"))
    return rows


def in_own_process(function: Callable[[Any], Any], argument: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, argument).result()


def judge_in_time(deadline: float, case: Case) -> tuple[str, str]:
    if time.monotonic() > deadline:
        return "not run", "out of time"
    try:
        return in_own_process(judge, case)
    except Exception as error:
        return "FAILED", f"{type(error).__name__}: {error}".splitlines()[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", type=int, default=1, help="cases to run side by side")
    parser.add_argument("--match", default="", help="only the cases whose name holds this")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no case after this long")
    options, start = parser.parse_args(), time.monotonic()
    with tempfile.TemporaryDirectory() as work:
        cases = list(copied_cases(options.folder, Path(work), options.match))
        command = [sys.executable, "-m", "streamlint", "--fix", "--unsafe-fixes", "--no-cache", "--exit-zero", work]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        changed = [case for case in cases if case.fixed.read_text() != case.bad.read_text()]
        # Timing needs the GPU to itself.
        timings = in_own_process(time_pipelines, [case for case in changed if case.name in PIPELINES])
        with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("fork")) as pool:
            results = pool.map(partial(judge_in_time, start + options.seconds), changed)
            rows = {case.name: row for case, row in zip(changed, results, strict=True)}
    for case in cases:
        print(case.name, "fixed: {}, unfixed: {}".format(*rows[case.name]) if case.name in rows else "has no fix")
    for row in timings:
        print(*row)
    after, before = (collections.Counter(row[column] for row in rows.values()) for column in (0, 1))
    ran = len(rows) - after["not run"]
    print(
        f"{len(rows)} of {len(cases)} cases have a fix, and {ran} of those ran; {after['same']} give the good twin's "
        f"results, and {before['different']} did not before the fix ({time.monotonic() - start:.0f} s)"
    )
    return int(not ran or after["same"] < ran or any(verdict != "overlaps" for verdict, _ in timings))


if __name__ == "__main__":
    sys.exit(main())
