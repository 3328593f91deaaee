"""Deletes one wait or record_stream at a time from real code, and sees whether that is noticed.

    python evaluation/guards.py labelled           the model-labelled guards: a needed one should bring a new report,
                                                   and a redundant one should not
    python evaluation/guards.py sample RELEASE...  a seeded sample of up to 12 unlabelled guards from each release
    python evaluation/guards.py needless           deletes nothing: STL701 should stay off the needed guards

The edited file is linted; for a cross-file or unlabelled guard that brings no report there, the whole release is.
A deletion is marked if it brings only a new STL906. The releases themselves are not changed.
"""

import ast
import os
import random
import re
import shutil
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from linting import lint
from releases import RELEASE_HELP, SUFFIXES, named, unpack
from script import LABELS, Row, parser_for, read_table, run, share

GUARDS = ("wait_stream", "wait_event", "record_stream")
NOT_LIBRARY = re.compile(r"(^|/)(tests?|testing|benchmarks?|examples?|third_party)/|test_|bench")
PER_RELEASE = 12
KINDS = ("needed", "function", "class", "file", "cross-file", "redundant", "unlabelled")
NEEDLESS, UNVERIFIED = "STL701", "STL906"


def calls(source: bytes) -> dict[int, ast.Expr]:
    """The statements that are a call, by line."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            nodes = ast.walk(ast.parse(source))
    except SyntaxError:
        return {}
    return {node.lineno: node for node in nodes if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)}


def without(source: bytes, line: int) -> bytes:
    """The source with `pass` for the statement on this line; line numbers stay as they are."""
    node, lines = calls(source)[line], source.splitlines()
    blank = [b""] * (node.end_lineno - line)
    lines[line - 1 : node.end_lineno] = [lines[line - 1][: node.col_offset] + b"pass", *blank]
    return b"\n".join(lines) + b"\n"


def sample(release: str) -> list[Row]:
    root, rows = unpack(release), []
    for file in sorted(root.rglob("*.py")):
        path, source = file.relative_to(root).as_posix(), file.read_bytes()
        if not NOT_LIBRARY.search(path) and any(guard.encode() in source for guard in GUARDS):
            lines = [line for line, node in calls(source).items() if getattr(node.value.func, "attr", "") in GUARDS]
            rows += [{"path": path, "line": str(line), "verdict": "unlabelled", "scope": "-"} for line in lines]
    return random.Random(0).sample(rows, min(PER_RELEASE, len(rows)))


def deletions(release: str, guards: list[Row]) -> Iterator[tuple[Row, str]]:
    """Each guard with what its deletion brings: "reported", "marked" or "silent"."""
    unpacked = unpack(release)
    with tempfile.TemporaryDirectory(dir=unpacked.parent) as work:
        skip = shutil.ignore_patterns(".streamlint_cache", *(f"*{suffix}" for suffix in SUFFIXES["native"]))
        root = shutil.copytree(unpacked, Path(work, "tree"), copy_function=os.link, ignore=skip)
        before: dict[str, set[tuple[str, int, str]]] = {}
        for guard in guards:
            file, codes = root / guard["path"], set()
            source = file.read_bytes()
            is_wide = guard["scope"] == "cross-file" or guard["verdict"] == "unlabelled"
            for target in (guard["path"], ".") if is_wide else (guard["path"],):
                if codes <= {UNVERIFIED}:
                    if target not in before:
                        before[target] = _reports(root, target)
                    _replace(file, without(source, int(guard["line"])))
                    codes |= {code for *_, code in _reports(root, target) - before[target]}
                    _replace(file, source)
            yield guard, "reported" if codes - {UNVERIFIED} else "marked" if codes else "silent"


def needless(release: str, guards: list[Row]) -> Iterator[tuple[Row, str]]:
    """Each guard with whether STL701 calls it needless."""
    found = lint(unpack(release), f"--select={NEEDLESS}", *sorted({guard["path"] for guard in guards}))
    places = {report.place for report in found}
    for guard in guards:
        yield guard, "reported" if (guard["path"], int(guard["line"]), NEEDLESS) in places else "silent"


def _reports(root: Path, target: str) -> set[tuple[str, int, str]]:
    found = lint(root, f"--extend-select={UNVERIFIED}", target)
    return {report.place for report in found if report.code < "STL9" or report.code == UNVERIFIED}


def _replace(file: Path, data: bytes) -> None:
    file.unlink()  # It is a hard link into the unpacked release.
    file.write_bytes(data)


def main() -> int:
    parser = parser_for(__doc__)
    modes = parser.add_subparsers(dest="mode", required=True)
    for labelled in (modes.add_parser("labelled"), modes.add_parser("needless")):
        labelled.add_argument("--table", type=Path, default=LABELS / "guards.tsv")
        labelled.add_argument("--match", default="", help="only releases whose name contains this")
    modes.add_parser("sample").add_argument("releases", nargs="+", metavar="RELEASE", help=RELEASE_HELP)
    options = parser.parse_args()
    by_release: dict[str, list[Row]] = {}
    if options.mode == "sample":
        by_release = {release: sample(release) for release in named(options.releases)}
    else:
        for row in read_table(options.table):
            if options.match in row["release"] and row["verdict"] != "unclear":
                by_release.setdefault(row["release"], []).append(row)

    counts: Counter[tuple[str, str]] = Counter()
    judge = needless if options.mode == "needless" else deletions
    for release, guards in by_release.items():
        for guard, result in judge(release, guards):
            print(
                f"{result}: {guard['verdict']} {guard['scope']} {release} {guard['path']}:{guard['line']}", flush=True
            )
            counts.update((kind, each) for kind in (guard["verdict"], guard["scope"]) for each in (result, "all"))
    for kind in KINDS:
        if total := counts[kind, "all"]:
            reported, marked = counts[kind, "reported"], counts[kind, "marked"]
            more = f", or marked unverified {share(reported + marked, total)}" if judge is deletions else ""
            print(f"{kind}: reported {share(reported, total)}{more}")
    return 0


if __name__ == "__main__":
    run(main)
