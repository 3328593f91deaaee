"""Checks `--fix --unsafe-fixes` on a GPU: under stalls, a fixed bad case must give its good twin's results.

    python evaluation/fixes_on_gpu.py FOLDER

FOLDER holds, at any depth, pairs of bad.py and good.py; those with a main() are used. Whole groups of streams are
stalled, with no help from the findings. The unfixed file goes through the same runs, to show that they can fail.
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
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
import torch._dynamo  # Dispatch modes import it at first use: once here is cheaper than once in each child.
from torch.utils._python_dispatch import TorchDispatchMode

from streamlint.confirm.child import kit

STALL_CYCLES, MOST_STALLS = 6_000_000, 150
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


def run(path: Path, group=None) -> dict[str, torch.Tensor]:
    kit.rewind_streams()
    torch.cuda.set_stream(torch.cuda.default_stream())
    main = runpy.run_path(str(path))["main"]
    kit.poison()
    kit.poison_pinned()
    torch.manual_seed(0)
    with Stalls(group):
        result = main()
    switched = torch.cuda.current_stream() != torch.cuda.default_stream()
    torch.cuda.synchronize()
    return {name: value.clone() for name, value in kit.results([result, switched])}


def matches(path: Path, expected: dict[str, torch.Tensor]) -> bool:
    run(path)
    return all(
        got.keys() == expected.keys()
        and all(got[name].shape == value.shape for name, value in expected.items())
        and all(torch.allclose(got[name], value, rtol=1e-4, atol=1e-6) for name, value in expected.items())
        for got in (run(path, group) for group in GROUPS)
    )


def judge(bad: Path, fixed: Path) -> tuple[str, str]:
    try:
        expected = run(bad.with_name("good.py"))
        after = "same" if matches(fixed, expected) else "DIFFERENT"
        return after, "same" if matches(bad, expected) else "different"
    except Exception as error:
        return "FAILED", f"{type(error).__name__}: {error}".splitlines()[0]


def in_own_process(bad: Path, fixed: Path) -> tuple[str, str]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(judge, bad, fixed).result()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", type=int, default=1, help="cases to run side by side")
    options = parser.parse_args()
    cases = [path for path in sorted(options.folder.rglob("bad.py")) if "def main(" in path.read_text()]
    with tempfile.TemporaryDirectory() as work:
        copies = {bad: Path(shutil.copyfile(bad, Path(work, f"{bad.parent.name}.py"))) for bad in cases}
        command = [sys.executable, "-m", "streamlint", "--fix", "--unsafe-fixes", "--no-cache", "--exit-zero", work]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        changed = {bad: copy for bad, copy in copies.items() if copy.read_text() != bad.read_text()}
        with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("fork")) as pool:
            rows = dict(zip(changed, pool.map(in_own_process, changed, changed.values()), strict=True))
    for bad in cases:
        print(bad.parent.name, "fixed: {}, unfixed: {}".format(*rows[bad]) if bad in rows else "has no fix")
    after, before = (collections.Counter(row[column] for row in rows.values()) for column in (0, 1))
    print(
        f"{len(rows)} of {len(cases)} cases have a fix; {after['same']} of those give the good twin's results, "
        f"and {before['different']} did not before the fix"
    )
    return int(not rows or after["same"] < len(rows))


if __name__ == "__main__":
    sys.exit(main())
