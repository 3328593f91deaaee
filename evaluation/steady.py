"""Checks that edits which cannot change what a program does do not change its findings.

    python evaluation/steady.py [FOLDER...]

Each one-file Python case is linted with and without its main(), as it is and under each edit of harmless_edits.py.
The codes and lines must be the same; after `split`, the codes. Exits with 1 if any differ.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from case_files import CASES, LABEL, Case, lint_all, load, without_main
from harmless_edits import EDITS, Program, split
from script import parser_for, run


class Trial(NamedTuple):
    edit: str
    form: str
    plain: Case
    edited: Case
    rows: list[int] | None
    """The original of each edited row; None if lines are not compared."""

    def results(self) -> tuple[list[tuple[int, str]], list[tuple[int, str]]]:
        before = sorted((row if self.rows else 0, code) for _, row, code in self.plain.reports)
        return before, sorted((self.rows[row] if self.rows else 0, code) for _, row, code in self.edited.reports)


def trials_of(path: Path, labelled: str) -> Iterator[Trial]:
    forms = {without_main(labelled): "no-main", labelled: "whole"}
    for source, form in forms.items():
        text = LABEL.sub("", source)
        plain = Case(path, {"module.py": text})
        for edit in EDITS:
            edited = edit(Program.of(text))
            if edited.text.strip() != text.strip():
                yield Trial(edit.__name__, form, plain, Case(path, {"module.py": edited.text}), edited.rows)
        if files := split(text):
            yield Trial("split", form, plain, Case(path, files), None)


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("folders", nargs="*", type=Path, default=[CASES], help="default: fixtures/cases")
    cases = [case for case in load(parser.parse_args().folders, "python") if "module.py" in case.files]
    trials = [trial for case in cases for trial in trials_of(case.path, case.files["module.py"])]
    lint_all(list({id(case): case for trial in trials for case in (trial.plain, trial.edited)}.values()))

    total, changed = Counter(trial.edit for trial in trials), Counter()
    for trial in trials:
        before, after = trial.results()
        if before != after:
            changed[trial.edit] += 1
            print(f"changed: {trial.edit} {trial.form} {trial.plain.path} {before} -> {after}")
    by_edit = ", ".join(f"{edit} {changed[edit]}/{total[edit]}" for edit in total)
    print(f"{changed.total()}/{total.total()} changed: {by_edit}")
    return int(bool(changed) or not trials)


if __name__ == "__main__":
    run(main)
