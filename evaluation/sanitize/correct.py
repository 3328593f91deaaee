"""Runs correct programs plainly, under `--sanitize` and under torch's sanitizer. Needs a GPU, timm and transformers.

    python evaluation/sanitize/correct.py

The exit status is 1 if `--sanitize` reports anything or changes a result. Take timm 1.0.32 or later: the prefetcher of
1.0.29 has a real bug.
"""

import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import correct_programs
from measuring import describe, python, run, under_streamlint, under_torch_sanitizer

RESULTS = re.compile(r"^results: .*", re.MULTILINE)


def measure(name: str) -> bool:
    command = python(correct_programs.__file__, name)
    with tempfile.TemporaryDirectory() as work, ThreadPoolExecutor() as pool:
        folder = Path(work)
        plain = pool.submit(run, command, folder, TORCHINDUCTOR_CACHE_DIR=f"{work}/plain")
        theirs = pool.submit(under_torch_sanitizer, command, folder, TORCHINDUCTOR_CACHE_DIR=f"{work}/theirs")
        watched = under_streamlint(command, correct_programs.__file__, folder, TORCHINDUCTOR_CACHE_DIR=f"{work}/ours")
    expected = RESULTS.findall(plain.result().stdout)
    is_same = bool(expected) and RESULTS.findall(watched.log) == expected
    is_good = is_same and not watched.observed and not watched.failed
    headline = f"{name}: {len(watched.observed)} reports, {'the same' if is_same else 'other'} {''.join(expected)}"
    details = [*map(describe, watched.observed), *watched.warnings, *[watched.log[-2500:]] * (not is_good)]
    print("\n    ".join([f"{headline}; torch's sanitizer: {theirs.result()}", *details]), flush=True)
    return is_good


if __name__ == "__main__":
    with ThreadPoolExecutor(4) as programs:
        outcomes = list(programs.map(measure, [program.__name__ for program in reversed(correct_programs.PROGRAMS)]))
    sys.exit(not all(outcomes))
