"""What every fix promises, checked on all the cases, and the edits for the cases whose fix is easy to get wrong."""

import builtins
import re
import shutil
from difflib import ndiff

import pytest
from rule_cases import BAD, FIXTURES, fix, lint, linted, name_of, unmarked

from streamlint.fixing import as_advice, fix_source
from streamlint.fixing.edits import apply_edits

HARD_CASES = {
    "none_record_stream/bad/engine/outputs.py": [
        "sampled.record_stream(copy_stream)",
        "if logprobs is not None:",
        "logprobs.record_stream(copy_stream)",
    ],
    "partial_prefetch/bad.py": ["tree_map_only(torch.Tensor, lambda t: t.record_stream(current), batch)"],
    "paste_undefined_name/bad/engine/outputs.py": ["self.done.synchronize()"],
    "serialises_double_buffer/bad.py": ["self.loaded[slot].wait()"],
    "serialises_prefetch/bad.py": ["current.wait_event(ready)"],
}
KEYWORDS = {"if", "is", "not", "and", "for", "in", "with", "try", "finally", "lambda", "return", "yield", "await"}
RACE = """
def run_{number}(x, side):
    y = x * 2
    with torch.cuda.stream(side):
        y.add_(1)
    side.synchronize()
"""


def changed_lines(text, finding, sign):
    """Lines that are only indented anew do not count."""
    edited = apply_edits(finding.path, text.encode(), finding.fix.edits).decode()
    before, after = ([line.strip() for line in each.splitlines()] for each in (text, edited))
    return [line[2:] for line in ndiff(before, after) if line[0] == sign and line[2:]]


@pytest.mark.parametrize("name", HARD_CASES)
def test_the_edit_is_the_one_that_a_maintainer_would_write(name, tmp_path):
    case = name.partition("/")[0]
    shutil.copytree(FIXTURES / "cases" / "fixes" / case, tmp_path / case)
    text = (tmp_path / name).read_text(encoding="utf-8")
    assert changed_lines(text, lint(text, tmp_path / name)[0], "+") == HARD_CASES[name]
    result = fix(text, tmp_path / name)
    assert result.fixed and not result.remaining


@pytest.mark.parametrize("path", BAD, ids=name_of)
def test_a_fix_shows_all_that_it_does_and_pastes_no_unknown_name(path, tmp_path):
    text = unmarked(path.read_text(encoding="utf-8"))
    findings = lint(text, tmp_path / "case.py")
    if not findings:
        pytest.skip("the case is not reported with the default rules")
    for finding in findings:
        paste = finding.fix.paste
        assert bool(paste) == bool(finding.fix.edits)
        defined = re.findall(r"(\w+) ?=|(?:for|lambda) (\w+)", paste)
        known = {*re.findall(r"\w+", text), *(name for pair in defined for name in pair), *KEYWORDS, *vars(builtins)}
        assert set(re.findall(r"(?<![\w.\"'])[^\W\d]\w*", paste)) <= known
        if finding.fix.edits:
            added, removed = (changed_lines(text, finding, sign) for sign in "+-")
            moved = set(added) & set(removed)
            pieces = [line.strip() for line in paste.splitlines()]
            assert all(any(piece in line for piece in pieces) for line in set(added) - moved)
            assert len(removed) <= len(added) + ("drop line" in finding.fix.message)


def test_an_edit_that_only_silences_is_withdrawn(tmp_path):
    text = "import torch\n" + RACE.format(number=1)
    path = tmp_path / "case.py"

    def with_a_conditional_wait(data):
        return linted(data.replace(b"    side.wait_stream(", b"    if x.ndim: side.wait_stream("), path)

    result = fix_source(str(path), text.encode(), with_a_conditional_wait, unsafe=True)
    assert with_a_conditional_wait(fix(text, path).data).findings == []
    assert (result.data, result.fixed) == (text.encode(), ())
    (advice,) = as_advice(result.remaining, result.withdrawn)
    assert not advice.fix.paste and not advice.fix.edits and "no edit is offered" in advice.notes[-1]


def test_sixteen_findings_are_fixed_with_one_more_run_of_the_linter(tmp_path):
    text = "import torch\n" + "".join(RACE.format(number=number) for number in range(16))
    path, runs = tmp_path / "case.py", []

    def counted(data):
        runs.append(data)
        return linted(data, path)

    result = fix_source(str(path), text.encode(), counted, unsafe=True, findings=lint(text, path))
    assert (len(result.fixed), result.remaining, len(runs)) == (16, (), 1)
