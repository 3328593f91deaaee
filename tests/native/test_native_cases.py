"""The programs in cases/: each is reported on exactly its marked lines, and its fixes clear what they fix."""

from pathlib import Path

import pytest
from native_support import TOPICS, fixed, lint, marks, places, read_cases

CASES = {f"{topic}: {title}": source for topic in TOPICS for title, source in read_cases(f"{topic}.txt").items()}
BAD_CASES = [title for title, source in CASES.items() if marks(source)]
FIXTURES = sorted(
    path for path in (Path(__file__).parents[2] / "fixtures").rglob("*") if path.suffix in (".cu", ".cpp")
)


@pytest.mark.parametrize("title", CASES)
def test_reports_match_the_marks(title):
    assert places(lint(CASES[title])) == marks(CASES[title])


@pytest.mark.parametrize("title", BAD_CASES)
def test_edits_clear_their_findings_and_add_none(title):
    before = lint(CASES[title])
    after = lint(fixed(CASES[title], before))
    assert sorted(each.message for each in after) == sorted(each.message for each in before if not each.fix.edits)


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_fixtures(path):
    found = lint(path.read_bytes(), path.name)
    assert bool(found) == (path.stem == "bad")
    assert set(places(found)) <= set(marks(path.read_text(encoding="utf-8")))
