"""Runs the `main()` of each labelled case under `--sanitize`. Needs a GPU.

    python evaluation/sanitize/cases.py fixtures/cases

A bug counts if a report has a place on a line marked `# expect:`. "Alone" leaves the analysis's findings out.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from measuring import python

from streamlint import lint_paths
from streamlint.diagnostics import Diagnostic
from streamlint.sanitize import sanitize

RUN_EACH = Path(__file__).resolve().parents[2] / "tests" / "sanitize" / "run_each.py"


def observed_in(folder: Path, predicted: list[Diagnostic]) -> list[Diagnostic]:
    result = sanitize(python(RUN_EACH, folder), predicted, [], list(map(str, folder.glob("*.py"))), str)
    print(*result.unseen, result.failure, sep="\n")
    findings = [*result.predicted, *result.discovered]
    return [each for each in findings if each.confirmation and each.confirmation.verdict == "observed"]


def score(title: str, folder: Path, observed: list[Diagnostic]) -> None:
    found = bugs = alarms = correct = 0
    for case in sorted(folder.glob("*.py")):
        if (error := case.with_suffix(".error")).exists():
            print(f"{title}: {case.stem} raised {error.read_text().strip().splitlines()[-1][:100]}")
        rows = {row for row, line in enumerate(case.read_text().splitlines(), 1) if "# expect:" in line}
        reports = [finding for finding in observed if Path(finding.path).name == case.name]
        is_hit = any(place.span.line in rows for finding in reports for place in (finding, *finding.related))
        if rows:
            found, bugs = found + is_hit, bugs + 1
        else:
            alarms, correct = alarms + bool(reports), correct + 1
        if (rows and not is_hit) or (reports and not rows):
            details = [f"{finding.code} {finding.confirmation.detail}" for finding in reports]
            print(f"{title}: {'missed' if rows else 'false alarm'} {case.stem} {details}")
    print(f"{title}: observed {found} of {bugs}, false alarms {alarms} of {correct}")


def main() -> None:
    with tempfile.TemporaryDirectory() as work:
        folder = Path(work).resolve()
        for case in sorted(Path(sys.argv[1]).rglob("*.py")):
            is_single = case.stem in ("bad", "good") or case.parent.name == "safe"
            if is_single and "\ndef main():" in case.read_text():
                copy = shutil.copy(case, folder / f"{case.parent.name}_{case.name}")
                with open(copy, "a") as file:
                    file.write("\nglobals()['main']()\n")
        score("alone", folder, observed_in(folder, []))
        score("with the analysis", folder, observed_in(folder, lint_paths([folder])))


if __name__ == "__main__":
    main()
