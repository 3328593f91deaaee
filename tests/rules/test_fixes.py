"""What the fixes write. In each sample, "-" lines are in the program only, and "+" lines in its fixed form only."""

import re
from pathlib import Path

import pytest
from rule_cases import BAD, fix, lint, name_of, unmarked

SAMPLES = dict(
    re.findall(
        r"(?ms)^=== ([^\n]+)\n(.*?)(?=^===|\Z)", Path(__file__).with_name("fixes.txt").read_text(encoding="utf-8")
    )
)
# Any of the pairs may have advice only. Of the other cases, just these do.
ADVICE_ONLY = {"seeds/rnn_on_side_stream", "stl204", "stl402", "stl602", "stl603"}


def side_of(sample, sign):
    return "import torch\n" + "".join(line[1:] + "\n" for line in sample.splitlines() if line[:1] in ("", " ", sign))


@pytest.mark.parametrize("name", [name for name in SAMPLES if not name.startswith("advice: ")])
def test_the_fixed_text(name, tmp_path):
    result = fix(side_of(SAMPLES[name], "-"), tmp_path / "sample.py")
    assert result.data.decode() == side_of(SAMPLES[name], "+")
    assert result.fixed and not result.remaining


@pytest.mark.parametrize("name", [name for name in SAMPLES if name.startswith("advice: ")])
def test_no_edit_is_offered_where_it_would_be_wrong(name, tmp_path):
    (finding,) = lint(side_of(SAMPLES[name], "-"), tmp_path / "sample.py")
    assert finding.fix.message and not finding.fix.edits and not finding.fix.paste


@pytest.mark.parametrize("path", BAD, ids=name_of)
def test_the_edits_for_a_case_pass_their_check_and_leave_no_more_to_fix(path, tmp_path):
    text = unmarked(path.read_text(encoding="utf-8"))
    result = fix(text, tmp_path / "case.py")
    fixed = result.data.decode()
    assert name_of(path).startswith("pairs/") or bool(result.remaining) == (name_of(path) in ADVICE_ONLY)
    assert not result.withdrawn, "plain linting offers an edit that fails its check"
    assert fix(fixed, tmp_path / "case.py").data == result.data
    assert fixed.count("cuda.synchronize()") == text.count("cuda.synchronize()")
