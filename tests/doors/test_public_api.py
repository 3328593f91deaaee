import threading
from pathlib import Path

import pytest
from doors_support import KERNEL, OLD_TORCH_RANDOM, RACE, RAW_SETTER, places, write

import streamlint
from streamlint import Diagnostic, Settings, UsageError, lint_paths, lint_source


def test_every_public_name_resolves_and_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "api.md").read_text()
    for name in streamlint.__all__:
        assert getattr(streamlint, name)
        assert f"`{name}" in page


def test_source_and_paths_agree():
    write({"a.py": RACE, "b.cu": KERNEL})
    findings = lint_paths([Path()])
    assert places(findings) == [("a.py", 9, "STL202"), ("b.cu", 6, "STL501")]
    assert findings == lint_source(RACE, "a.py") + lint_source(KERNEL.encode(), Path("b.cu"))
    assert all(isinstance(finding, Diagnostic) for finding in findings)
    assert sorted(path.name for path in Path().iterdir()) == ["a.py", "b.cu"]


def test_settings_apply():
    assert lint_source(OLD_TORCH_RANDOM) == []
    assert places(lint_source(OLD_TORCH_RANDOM, settings=Settings(torch_version="1.1"))) == [("-", 5, "STL401")]
    assert lint_source(RAW_SETTER, "old/a.py", Settings(exclude=["old"])) == []
    with pytest.raises(UsageError):
        Settings(select="STL101")


def test_text_with_a_coding_line_keeps_its_columns():
    text = "# coding: latin-1\nimport torch\né = 1; torch._C._cuda_setStream(é)\n"
    assert [finding.span.column for finding in lint_source(text)] == [8]


def test_caller_with_threads():
    write({"a.py": RAW_SETTER, "pickle.py": "raise SystemExit"})
    results, steps = [], []
    thread = threading.Thread(target=lambda: results.extend(lint_paths(".", progress=lambda *s: steps.append(s))))
    thread.start()
    thread.join()
    assert places(results) == [("a.py", 5, "STL101")]
    assert steps == [(1, 1)]
