"""Lints releases, and compares the reports with the model-labelled verdicts in evaluation/labels.

    python evaluation/rerun.py [--only python|native] [--at-most N] [RELEASE...]
    python evaluation/rerun.py --recorded [--only python|native]

Prints the reports that came (they have no verdict) or went (they have one, and are no longer made), then how many of
each rule are true, false and unjudged, and the hand-offs. Exits with 1 if any came or went.
"""

import random
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import linting
from releases import RELEASE_HELP, SUFFIXES, named, unpack
from script import LABELS, EvaluationError, Row, parser_for, read_table, run, share

ALLOWED = {"verdict": ("true", "false"), "harm": ("harmful", "benign", "-")}


class Finding(NamedTuple):
    release: str
    path: str
    line: int
    code: str

    @classmethod
    def of(cls, row: Row) -> "Finding":
        return cls(row["release"], row["path"], int(row["line"]), row["code"])

    def __str__(self) -> str:
        return f"{self.release} {self.path}:{self.line} {self.code}"


def read_verdicts(folder: Path, only: str) -> list[Row]:
    rows = []
    for table in sorted(folder.glob("verdicts-*.tsv")):
        for number, row in enumerate(read_table(table), 2):
            if not row["line"].isdigit():
                raise EvaluationError(f"{table}:{number}: `line` must be a number")
            for column, values in ALLOWED.items():
                if row[column] not in values:
                    raise EvaluationError(f"{table}:{number}: `{column}` must be one of {', '.join(values)}")
            rows.append(row)
    return [row for row in rows if row["path"].endswith(SUFFIXES[only])]


def lint(release: str, only: str) -> tuple[dict[Finding, str], Counter[str]]:
    """Each finding with its message, and the number of hand-offs with each verdict."""
    skipped = [f"--extend-exclude=*{suffix}" for suffix in SUFFIXES["all"] if suffix not in SUFFIXES[only]]
    folder, arguments = unpack(release), ["--isolated", *skipped, "."]
    findings = {}
    for report in linting.lint(folder, *arguments):
        finding = Finding(release, *report.place)
        if report.code.startswith("STL9"):
            print(f"not fully checked: {finding} {report.message}")
        else:
            findings[finding] = report.message
    return findings, Counter() if only == "native" else linting.hand_offs(folder, *arguments)


def sample(findings: Iterable[Finding], most: int | None) -> list[Finding]:
    ordered = sorted(findings)
    return ordered if most is None else sorted(random.Random(0).sample(ordered, min(most, len(ordered))))


def precision_table(title: str, judged: list[tuple[str, str | None]]) -> str:
    """`judged` has the group and the verdict of each report."""
    counts = Counter((group, verdict) for own, verdict in judged for group in (own, "overall"))
    rows = [f"{title:<14}{'true':>6}{'false':>7}{'unjudged':>10}{'precision':>11}"]
    for group in (*sorted({group for group, _ in judged}), "overall"):
        true, false, unjudged = (counts[group, verdict] for verdict in ("true", "false", None))
        precision = f"{true / (true + false):.1%}" if true + false else "-"
        rows.append(f"{group:<14}{true:>6}{false:>7}{unjudged:>10}{precision:>11}")
    return "\n".join(rows)


def print_recorded(rows: list[Row]) -> None:
    for row in rows:
        if row["harm"] == "harmful":
            print(f"harmful: {Finding.of(row)} {row['reason']}")
    print(precision_table("round", [(row["round"], row["verdict"]) for row in rows]))


def compare(releases: list[str], rows: list[Row], only: str, most: int | None) -> int:
    verdicts = {Finding.of(row): row["verdict"] for row in rows}
    judged: list[tuple[str, str | None]] = []
    hand_offs: Counter[str] = Counter()
    changes = 0
    for release in releases:
        findings, counts = lint(release, only)
        counted = sample(findings, most)
        came = [f"came: {each} {findings[each]}" for each in counted if each not in verdicts]
        gone = sorted(each for each in verdicts if each.release == release and each not in findings)
        for line in (*came, *(f"went: {each} (was {verdicts[each]})" for each in gone)):
            print(line, flush=True)
            changes += 1
        judged += [(each.code, verdicts.get(each)) for each in counted]
        hand_offs += counts
    print(precision_table("rule", judged))
    if hand_offs:
        print(
            "hand-offs:", ", ".join(f"{name} {share(hand_offs[name], hand_offs.total())}" for name in linting.VERDICTS)
        )
    return int(changes > 0)


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("releases", nargs="*", metavar="RELEASE", help=f"{RELEASE_HELP} (default: corpus)")
    parser.add_argument("--only", choices=["python", "native"], default="all", help="lint just these sources")
    parser.add_argument("--at-most", type=int, metavar="N", help="count a seeded sample of N reports from each release")
    parser.add_argument("--recorded", action="store_true", help="lint nothing; total the verdicts of each round")
    parser.add_argument("--labels", type=Path, default=LABELS, help="the folder with verdicts-*.tsv")
    options = parser.parse_args()
    rows = read_verdicts(options.labels, options.only)
    if options.recorded:
        print_recorded(rows)
        return 0
    return compare(named(options.releases or ["corpus"]), rows, options.only, options.at_most)


if __name__ == "__main__":
    run(main)
