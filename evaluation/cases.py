"""Scores the small programs: a bad one must be reported on a line marked `expect:`, and every other must be clean.

    python evaluation/cases.py [--only python|native] [--no-main] [--alias] [FOLDER...]

Exits with 1 if one is missed or falsely reported.
"""

from pathlib import Path

from case_files import CASES, aliased, lint_all, load, without_main
from script import parser_for, run, share


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("folders", nargs="*", type=Path, default=[CASES], help="default: fixtures/cases")
    parser.add_argument("--only", choices=["python", "native"], default="all")
    parser.add_argument("--no-main", action="store_true", help="drop main(), unless it holds every label")
    parser.add_argument("--alias", action="store_true", help="import torch under another name")
    options = parser.parse_args()
    cases = load(options.folders, options.only)
    for case in cases:
        for name, text in case.files.items():
            if name.endswith(".py"):
                # A project's main() is part of the case: its callers are what make it right or wrong.
                text = without_main(text) if options.no_main and len(case.files) == 1 else text
                case.files[name] = aliased(text) if options.alias else text
    lint_all(cases)

    bad = [case for case in cases if case.labels]
    missed = [case for case in bad if case.labels.isdisjoint(case.reports)]
    alarms = [case for case in cases if case.reports and not case.labels]
    for title, group in (("missed", missed), ("false alarm", alarms)):
        for case in group:
            print(f"{title}: {case.path} got {case.reports}")
    strays = sum(report not in case.labels for case in bad for report in case.reports)
    print(
        f"found {share(len(bad) - len(missed), len(bad))}, false alarms {len(alarms)}/{len(cases) - len(bad)}, "
        f"other reports in bad cases {strays}"
    )
    return int(bool(missed or alarms))


if __name__ == "__main__":
    run(main)
