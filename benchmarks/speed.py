"""Prints streamlint's speed and memory as a Markdown table of ratios, all measured in one run.

    python benchmarks/speed.py $(python evaluation/releases.py corpus) [--only ROW...]

The folders hold unpacked sources. The first is timed against flake8 and ruff; `releases` and `shortcuts` take each in
turn. Run it on an idle machine, in an environment that has the `dev` extra. It exits with 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import json
import os
import platform
import re
import shutil
import statistics
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import programs
from measure import Command, Run, median_seconds, run

from streamlint.native import SUFFIXES
from streamlint.project.seeds import may_have_seeds
from streamlint.runner.cache import SETTLING_NANOSECONDS

SCRIPTS = Path(sysconfig.get_path("scripts"))
STREAMLINT = SCRIPTS / "streamlint"
PLAIN_FLAKE8 = (sys.executable, Path(__file__).resolve().with_name("plain_flake8.py"), "--isolated")
GROUPS = (
    "cold",
    "flake8",
    "cached",
    "changed",
    "plugin",
    "startup",
    "files",
    "function",
    "lines",
    "releases",
    "shortcuts",
)
QUICK_REPEATS = 5
"""How many more times a command of under a second is run."""
CHANGED_FILES = 9
STREAM_BLOCK = re.compile(rb"with [\w.]+\.stream\(")
RUFF = "`ruff check --no-cache`"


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
        self.ruff = (SCRIPTS / "ruff", "check", "--no-cache", "--isolated", self.first)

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
    def cold_seconds(self) -> list[float]:
        """Of the Python files, of all files, and of ruff."""
        python_only = ["--extend-exclude", ",".join(f"*{suffix}" for suffix in SUFFIXES)]
        return self.time([*self.uncached, *python_only, self.first], [*self.uncached, self.first], self.ruff)

    @cached_property
    def release_runs(self) -> list[Run]:
        return [run([*self.uncached, "--output-format=json", folder], self.scratch) for folder in self.folders]

    def warmed(self, folder: Path) -> Command:
        """The command that lints a folder from a full cache."""
        command = [STREAMLINT, self.jobs, "--cache-dir", self.scratch / "cache", folder]
        time.sleep(SETTLING_NANOSECONDS / 1e9)  # Files that were only just written are always read again.
        run(command, self.scratch)
        return command

    def cold(self) -> Iterator[Row]:
        python, _, ruff = self.cold_seconds
        yield at_most(f"{self.name}, `--no-cache`, Python files", python, RUFF, ruff, None)

    def flake8(self) -> Iterator[Row]:
        for files, seconds in zip(("Python files", "with native files too"), self.cold_seconds, strict=False):
            work, speedup = f"{self.name}, `--no-cache`, {files}", self.flake8_seconds / seconds
            reference = f"`flake8 {self.jobs}`: {shown(self.flake8_seconds)}"
            yield Row(work, shown(seconds), reference, f"{speedup:.1f}× faster", "10× faster", speedup >= 10)

    def cached(self) -> Iterator[Row]:
        warm, ruff = self.time(self.warmed(self.first), self.ruff)
        yield at_most(f"{self.name}, cached, nothing changed", warm, RUFF, ruff, 1)

    def changed(self) -> Iterator[Row]:
        """Evenly spaced files with a stream block gain a function, one after another, in a copy."""
        copy = shutil.copytree(self.first, self.scratch / "changed" / self.name)
        files = [path for path in sorted(copy.rglob("*.py")) if STREAM_BLOCK.search(path.read_bytes())]
        if not files:
            sys.exit(f"{self.name} has no file with a stream block")
        command, times = self.warmed(copy), []
        for file in files[:: -(-len(files) // CHANGED_FILES)]:
            file.write_bytes(file.read_bytes() + b"\n\ndef added_by_the_benchmark():\n    return 1\n")
            times.append((run(command, self.scratch).seconds, run(self.ruff, self.scratch).seconds))
        seconds, ruff = map(statistics.median, zip(*times, strict=True))
        work = f"{self.name}, cached, one stream file changed"
        yield at_most(f"{work} (median of {len(times)} files)", seconds, RUFF, ruff, 2)
        yield at_most(f"{work} (the slowest)", max(times)[0], RUFF, ruff, None)

    def plugin(self) -> Iterator[Row]:
        plain = self.flake8_seconds
        seconds = run([SCRIPTS / "flake8", "--isolated", self.jobs, self.first], self.scratch).seconds
        yield at_most(f"flake8 with the plugin, on {self.name}", seconds, f"`flake8 {self.jobs}`", plain, 1.2)

    def startup(self) -> Iterator[Row]:
        quiet = self.write("quiet/module.py", programs.without_streams(300))
        seconds, bare = self.time([STREAMLINT, quiet], [sys.executable, "-c", "pass"], quick=True)
        yield at_most("one file with no stream code", seconds, "`python -c pass`", bare, 5)

        busy = self.write("busy/module.py", programs.with_streams(300))
        seconds, flake8 = self.time([*self.uncached, busy], [*PLAIN_FLAKE8, busy], quick=True)
        yield at_most("one generated 300-line file, all stream code", seconds, "flake8", flake8, 3)

        real = [
            path
            for path in sorted(self.first.rglob("*.py"))
            if 250 <= (data := path.read_bytes()).count(b"\n") <= 350 and may_have_seeds(data)
        ]
        if real:
            times = [self.time([*self.uncached, path], [*PLAIN_FLAKE8, path]) for path in real]
            seconds, flake8 = map(statistics.median, zip(*times, strict=True))
            work = f"one file of 250–350 lines with stream code (median of {len(real)} in {self.name})"
            yield at_most(work, seconds, "flake8", flake8, 3)

    def files(self) -> Iterator[Row]:
        for count in (20, 200):
            for n in range(count):
                self.write(f"files{count}/module{n}.py", programs.with_streams(100, variant=n))
        large, small = self.time([*self.uncached, "files200"], [*self.uncached, "files20"])
        yield at_most("200 files with stream code", large, "20 files", small, 12)

    def function(self) -> Iterator[Row]:
        yield self._tenfold("a function", programs.one_function, 300)

    def lines(self) -> Iterator[Row]:
        yield self._tenfold("a file of stream functions", programs.with_streams, 2000)

    def _tenfold(self, work: str, program: Callable[[int], str], lines: int) -> Row:
        long, short = (self.write(f"{program.__name__}{n}/module.py", program(n)) for n in (10 * lines, lines))
        if b": STL9" in run([*self.uncached, "--output-format=concise", long], self.scratch).output:
            sys.exit(f"{work} was not analysed to its end, so its time would mean nothing")
        large, small = self.time([*self.uncached, long], [*self.uncached, short])
        return at_most(f"{work}, {10 * lines:,} lines", large, f"{lines:,} lines", small, 12)

    def releases(self) -> Iterator[Row]:
        """Each is timed once."""
        first = self.release_runs[0].seconds
        for folder, done in zip(self.folders, self.release_runs, strict=True):
            result = f"{done.seconds / first:.2f}×, {done.peak_megabytes:.0f} MB"
            met = done.seconds <= 4 * first and done.peak_megabytes < 500
            reference = f"{self.name}: {shown(first)}"
            yield Row(folder.name, shown(done.seconds), reference, result, "at most 4×, under 500 MB", met)
        seconds = sum(done.seconds for done in self.release_runs)
        peak = max(done.peak_megabytes for done in self.release_runs)
        work = f"memory of the largest process, on {len(self.folders)} folders"
        yield Row(work, shown(seconds), "", f"{peak:.0f} MB", "under 500 MB", peak < 500)

    def shortcuts(self) -> Iterator[Row]:
        command, variables = [*self.uncached, "--output-format=json"], {"STREAMLINT_NO_SHORTCUTS": "1"}
        sides = self.release_runs, [run([*command, folder], self.scratch, variables) for folder in self.folders]
        on, off = (sum(done.seconds for done in side) for side in sides)
        with_them, without = ({json.dumps(each) for done in side for each in json.loads(done.output)} for side in sides)
        for text in sorted(with_them ^ without):
            finding = json.loads(text)
            where = f"{finding['filename']}:{finding['location']['row']}: {finding['code']} {finding['message']}"
            print(f"only with shortcuts {'on' if text in with_them else 'off'}: {where}", file=sys.stderr)
        result = f"{len(without - with_them)} lost and {len(with_them - without)} added, of {len(without)} findings"
        work, reference = f"shortcuts on, on {len(self.folders)} folders", f"off: {shown(off)}"
        yield Row(work, shown(on), reference, result, "the same findings", with_them == without)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=lambda text: Path(text).resolve(), metavar="FOLDER")
    parser.add_argument(
        "--only", nargs="+", choices=GROUPS, default=GROUPS, metavar="ROW", help=f"of {', '.join(GROUPS)}"
    )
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
