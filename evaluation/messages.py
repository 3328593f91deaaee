"""Measures whether messages can be acted on, and whether their edits could be merged. The table is model-labelled.

    python evaluation/messages.py sheet [RELEASE...] > sheet.txt
    python evaluation/messages.py score

`sheet` prints every true Python report as a user sees it, for a reader who has not seen the analysis and who follows
messages-brief.md. Without releases, those are the reports on the corpus and on the bugs that upstream later fixed.
`score` totals each round of that reader's verdicts.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import linting
from releases import RELEASE_HELP, SUFFIXES, named, unpack
from rerun import Finding, read_verdicts
from script import LABELS, EvaluationError, Row, parser_for, read_table, run, share

ALLOWED = {"message": ("yes", "no"), "edit": ("merge", "rework", "breaks", "none")}


def sheet(true: set[Finding], bugs: list[Row]) -> Iterator[str]:
    paths: dict[str, set[str]] = defaultdict(set)
    for release, path in [*(each[:2] for each in true), *((bug["release"], bug["release_path"]) for bug in bugs)]:
        paths[release].add(path)
    for release in sorted(paths):
        folder, arguments = unpack(release), ("--isolated", "--jobs=1", *sorted(paths[release]))
        for report, text in zip(linting.lint(folder, *arguments), linting.as_shown(folder, *arguments), strict=True):
            is_bug = any(
                report.code in bug["codes"].split(",") and report.touches(bug["release_path"], bug["release_lines"])
                for bug in bugs
                if (bug["release"], bug["release_path"]) == (release, report.path)
            )
            if is_bug or Finding(release, *report.place) in true:
                yield f"{release}\n{text}\n"


def score(table: Path) -> Iterator[str]:
    rounds: dict[str, Counter[str]] = defaultdict(Counter)
    for number, row in enumerate(read_table(table), 2):
        for column, values in ALLOWED.items():
            if row[column] not in values:
                raise EvaluationError(f"{table}:{number}: `{column}` must be one of {', '.join(values)}")
            rounds[row["round"]][row[column]] += 1
    for name, counts in rounds.items():
        reports = counts["yes"] + counts["no"]
        yield (
            f"{name}: messages to act on {share(counts['yes'], reports)}, "
            f"edits to merge {share(counts['merge'], reports - counts['none'])}, edits that break {counts['breaks']}"
        )


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("action", choices=["sheet", "score"])
    parser.add_argument("releases", nargs="*", metavar="RELEASE", help=RELEASE_HELP)
    parser.add_argument("--labels", type=Path, default=LABELS, help="the folder with the tables")
    options = parser.parse_args()
    if options.action == "score":
        print(*score(options.labels / "messages.tsv"), sep="\n")
        return 0
    releases = named(options.releases or ["corpus"])
    verdicts = (row for row in read_verdicts(options.labels, "python") if row["release"] in releases)
    true = {Finding.of(row) for row in verdicts if row["verdict"] == "true"}
    shipped = [] if options.releases else read_table(options.labels / "real-bugs.tsv")
    bugs = [bug for bug in shipped if bug["release_path"].endswith(SUFFIXES["python"])]
    for number, entry in enumerate(sheet(true, bugs), 1):
        print(f"=== {number} {entry}", flush=True)
    return 0


if __name__ == "__main__":
    run(main)
