"""Looks for bugs that upstream later fixed, in the releases that had them. The table is model-labelled.

    python evaluation/real_bugs.py [--only python|native] [--match TEXT]

A bug is found if a report with one of its codes has its line, its producer or its consumer in the lines at fault, and
the fixed release has no such report. It is marked if an STL906 does.
"""

from collections import Counter
from pathlib import Path

from linting import lint
from releases import SUFFIXES, unpack
from script import LABELS, Row, parser_for, read_table, run, share

UNVERIFIED = "STL906"


def codes_within(release: str, path: str, ranges: str) -> set[str]:
    reports = lint(unpack(release), f"--extend-select={UNVERIFIED}", path)
    return {report.code for report in reports if report.touches(path, ranges)}


def outcome(bug: Row) -> str:
    path, wanted = bug["release_path"], set(bug["codes"].split(","))
    codes = codes_within(bug["release"], path, bug["release_lines"])
    if bug["fixed_release"] != "-" and wanted & codes_within(bug["fixed_release"], path, bug["fixed_lines"]):
        return "still reported once fixed"
    return "found" if wanted & codes else "marked" if UNVERIFIED in codes else "missed"


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--only", choices=["python", "native"], default="all")
    parser.add_argument("--match", default="", help="only releases whose name contains this")
    parser.add_argument("--table", type=Path, default=LABELS / "real-bugs.tsv")
    options = parser.parse_args()
    bugs = [
        bug
        for bug in read_table(options.table)
        if options.match in bug["release"] and bug["release_path"].endswith(SUFFIXES[options.only])
    ]
    counts: Counter[str] = Counter()
    for bug in bugs:
        result = outcome(bug)
        counts[result] += 1
        print(f"{result}: {bug['release']} {bug['release_path']} {bug['codes']} {bug['scope']}", flush=True)
    fixed = sum(bug["fixed_release"] != "-" for bug in bugs)
    print(
        f"found {share(counts['found'], len(bugs))}, "
        f"found or marked unverified {share(counts['found'] + counts['marked'], len(bugs))}, "
        f"still reported once fixed {counts['still reported once fixed']}/{fixed}"
    )
    return 0


if __name__ == "__main__":
    run(main)
