"""Prints streamlint's speed and memory as a Markdown table of ratios, all measured in one run.

    python benchmarks/speed.py TORCH_FOLDER [OTHER_FOLDER ...]

The folders hold unpacked sources. The first is timed against flake8 and ruff; all of them together are the corpus for
memory and for the comparison with shortcuts off. Run it on an idle machine, in an environment that has the `dev` extra.
It exits with 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import json
import os
import platform
import statistics
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import programs
from measure import Command, Run, median_seconds, run
from streamlint.prefilter import mentions_streams

from streamlint.native import SUFFIXES
from streamlint.options import AnalysisOptions
from streamlint.runner.cache import SETTLING_NANOSECONDS

SCRIPTS = Path(sysconfig.get_path("scripts"))
STREAMLINT = SCRIPTS / "streamlint"
PLAIN_FLAKE8 = (sys.executable, Path(__file__).resolve().with_name("plain_flake8.py"), "--isolated")
GROUPS = ("tree", "plugin", "startup", "scaling", "memory", "shortcuts")
QUICK_REPEATS = 5
"""How many more times a command of under a second is run."""


class Row(NamedTuple):
    work: str
    measured: str
    reference: str
    result: str
    target: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        return "| " + " | ".join([*self[:5], {True: "yes", False: "**no**", None: ""}[self.met]]) + " |"


def at_most(work: str, seconds: float, name: str, reference: float, limit: float | None) -> Row:
    ratio = seconds / reference
    verdict = () if limit is None else (f"at most {limit:g}×", ratio <= limit)
    return Row(work, shown(seconds), f"{name}: {shown(reference)}", f"{ratio:.2f}×", *verdict)


def shown(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


class Benchmark:
    """Each name in GROUPS is a method that yields rows."""

    def __init__(self, folders: list[Path], scratch: Path, jobs: int, repeats: int) -> None:
        self.folders, self.scratch, self.repeats = folders, scratch, repeats
        self.first, self.name = folders[0], folders[0].name
        self.jobs = f"-j{jobs}"
        self.uncached = (STREAMLINT, self.jobs, "--no-cache")

    def time(self, *commands: Command, quick: bool = False) -> list[float]:
        return median_seconds(commands, self.scratch, self.repeats * (QUICK_REPEATS if quick else 1))

    def write(self, name: str, text: str) -> Path:
        path = self.scratch / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    @cached_property
    def flake8_seconds(self) -> float:
        return run([*PLAIN_FLAKE8, self.jobs, self.first], self.scratch).seconds

    @cached_property
    def corpus_run(self) -> Run:
        return run([*self.uncached, "--output-format", "json", *self.folders], self.scratch)

    def tree(self) -> Iterator[Row]:
        cached = [STREAMLINT, self.jobs, "--cache-dir", self.scratch / "cache", self.first]
        time.sleep(SETTLING_NANOSECONDS / 1e9)  # Files that were only just unpacked are always read again.
        run(cached, self.scratch)
        python_only = ["--extend-exclude", ",".join(f"*{suffix}" for suffix in SUFFIXES)]
        everything, python, warm, ruff = self.time(
            [*self.uncached, self.first],
            [*self.uncached, *python_only, self.first],
            cached,
            [SCRIPTS / "ruff", "check", "--no-cache", "--isolated", self.first],
        )
        for files, seconds in (("Python files", python), ("with native files too", everything)):
            work, speedup = f"{self.name}, `--no-cache`, {files}", self.flake8_seconds / seconds
            reference = f"`flake8 {self.jobs}`: {shown(self.flake8_seconds)}"
            yield Row(work, shown(seconds), reference, f"{speedup:.1f}× faster", "10× faster", speedup >= 10)
        yield at_most(f"{self.name}, `--no-cache`, Python files", python, "`ruff check --no-cache`", ruff, None)
        yield at_most(f"{self.name}, cached, nothing changed", warm, "`ruff check --no-cache`", ruff, 1)

    def plugin(self) -> Iterator[Row]:
        plain = self.flake8_seconds
        seconds = run([SCRIPTS / "flake8", "--isolated", self.jobs, self.first], self.scratch).seconds
        yield at_most(f"flake8 with the plugin, on {self.name}", seconds, f"`flake8 {self.jobs}`", plain, 1.2)

    def startup(self) -> Iterator[Row]:
        quiet = self.write("quiet.py", programs.without_streams(300))
        seconds, bare = self.time([STREAMLINT, quiet], [sys.executable, "-c", "pass"], quick=True)
        yield at_most("one file with no stream code", seconds, "`python -c pass`", bare, 5)

        busy = self.write("busy.py", programs.with_streams(300))
        seconds, flake8 = self.time([*self.uncached, busy], [*PLAIN_FLAKE8, busy], quick=True)
        yield at_most("one generated 300-line file, all stream code", seconds, "flake8", flake8, 3)

        real = [
            path
            for path in sorted(self.first.rglob("*.py"))
            if 250 <= (data := path.read_bytes()).count(b"\n") <= 350 and mentions_streams(data, AnalysisOptions())
        ]
        if real:
            times = [self.time([*self.uncached, path], [*PLAIN_FLAKE8, path]) for path in real]
            seconds, flake8 = map(statistics.median, zip(*times, strict=True))
            work = f"one file of 250–350 lines with stream code (median of {len(real)} in {self.name})"
            yield at_most(work, seconds, "flake8", flake8, 3)

    def scaling(self) -> Iterator[Row]:
        for count in (20, 200):
            for n in range(count):
                self.write(f"files{count}/module{n}.py", programs.with_streams(100, variant=n))
        large, small = self.time([*self.uncached, "files200"], [*self.uncached, "files20"])
        yield at_most("200 files with stream code", large, "20 files", small, 12)

        long, short = (self.write(f"function{lines}.py", programs.one_function(lines)) for lines in (3000, 300))
        if b"STL9" in run([*self.uncached, long], self.scratch).output:
            sys.exit("the long function was not analysed to its end, so its time would mean nothing")
        large, small = self.time([*self.uncached, long], [*self.uncached, short])
        yield at_most("a function of 3,000 lines", large, "300 lines", small, 12)

    def memory(self) -> Iterator[Row]:
        whole = self.corpus_run
        work = f"memory of the largest process, on {len(self.folders)} folders"
        peak = whole.peak_megabytes
        yield Row(work, shown(whole.seconds), "", f"{peak:.0f} MB", "under 500 MB", peak < 500)

    def shortcuts(self) -> Iterator[Row]:
        command = [*self.uncached, "--output-format", "json", *self.folders]
        on, off = self.corpus_run, run(command, self.scratch, {"STREAMLINT_NO_SHORTCUTS": "1"})
        with_them, without = ({json.dumps(finding) for finding in json.loads(side.output)} for side in (on, off))
        for text in sorted(with_them ^ without):
            finding = json.loads(text)
            where = f"{finding['filename']}:{finding['location']['row']}: {finding['code']} {finding['message']}"
            print(f"only with shortcuts {'on' if text in with_them else 'off'}: {where}", file=sys.stderr)
        result = f"{len(without - with_them)} lost and {len(with_them - without)} added, of {len(without)} findings"
        work, reference = f"shortcuts on, on {len(self.folders)} folders", f"off: {shown(off.seconds)}"
        yield Row(work, shown(on.seconds), reference, result, "the same findings", with_them == without)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=lambda text: Path(text).resolve(), metavar="FOLDER")
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS, help="the groups of rows to measure")
    parser.add_argument("--jobs", type=int, default=2, help="processes for streamlint and flake8 (default: 2)")
    parser.add_argument("--repeats", type=int, default=3, help="runs to take the median of (default: 3)")
    arguments = parser.parse_args()
    for folder in arguments.folders:
        if not folder.is_dir():
            parser.error(f"{folder} is not a folder")

    tools = ", ".join(f"{name} {version(name)}" for name in ("streamlint", "libcst", "flake8", "ruff"))
    print(
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}, {tools}"
    )
    print("\n| work | time | reference | result | target | met |\n|---|---|---|---|---|---|", flush=True)
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        # An installed package has its bytecode; do not time the compiler.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        benchmark = Benchmark(arguments.folders, Path(scratch), arguments.jobs, arguments.repeats)
        for group in arguments.only:
            for row in getattr(benchmark, group)():
                print(row, flush=True)
                missed |= row.met is False
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
