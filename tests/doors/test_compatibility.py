"""What release 0.1.0 offered keeps working: names, flags, configuration keys, rule codes and JSON fields.

`release_0_1/` holds programs, and the baseline and JSON output that that release wrote for them. Never regenerate it.
"""

import json
import shutil
from dataclasses import fields
from pathlib import Path

import pytest
from doors_support import RACE, places, write

import streamlint
from streamlint import Settings, catalog, lint_paths, lint_source
from streamlint.doors.cli.arguments import parse_arguments

STORED = Path(__file__).with_name("release_0_1")
RECORDS = {
    "Diagnostic": "code message path span label related notes fix",
    "Span": "line column end_line end_column cell",
    "Label": "path span message role",
    "Fix": "message paste edits safe",
    "Edit": "span text",
}
FLAGS = """\
--explain STL201
--lsp
--select STL2 --extend-select STL904 --ignore STL201 --extend-ignore STL202 --per-file-ignores a.py:STL203
--torch-version 1.1 --exclude a --extend-exclude b --stdin-filename a.py -
--config a.toml --timeline --statistics --quiet --exit-zero --output-file out --jobs 2 --no-cache --cache-dir c
--isolated -q -n -j 2 -o out
--output-format full --output-format concise --output-format json --output-format sarif --output-format github
--baseline known.json
--write-baseline known.json
--fix --unsafe-fixes
--diff --unsafe-fixes
--confirm --confirm-timeout 5 --repro-dir r --python python3
--confirm-with pytest
"""
CONFIGURATION = """\
[tool.streamlint]
select = ["STL1"]
extend-select = ["STL2"]
ignore = ["STL101"]
extend-ignore = ["STL102"]
exclude = ["a.py"]
extend-exclude = ["b.py"]
per-file-ignores = { "c.py" = ["STL202"] }
torch-version = "2.1"
wrappers = { device-module = ["x.a"], stream-context = ["x.b"], new-stream = ["x.c"], current-stream = ["x.d"], \
set-stream = ["x.e"], wait-stream = ["x.f"], record-stream = ["x.g"], synchronize = ["x.h"] }
"""


def stored(name):
    return json.loads((STORED / name).read_text(encoding="utf-8"))


@pytest.fixture
def programs():
    for program in STORED.glob("*.txt"):
        shutil.copy(program, program.stem)


def test_the_records_keep_their_fields_in_order():
    for name, expected in RECORDS.items():
        assert [field.name for field in fields(getattr(streamlint, name))][: len(expected.split())] == expected.split()


def test_the_functions_and_settings_keep_their_arguments():
    write({"a.py": RACE})
    lists = {name: [] for name in ("extend_select", "ignore", "exclude", "extend_exclude")}
    settings = Settings(
        select=["STL2"], per_file_ignores={}, torch_version="2.1", wrappers={}, config=None, isolated=True, **lists
    )
    found = lint_paths(paths=["a.py"], settings=settings, jobs=1, cache_dir="cache", progress=lambda done, total: None)
    assert places(found) == [("a.py", 9, "STL202")]
    assert found == lint_source(source=RACE, path="a.py", settings=settings)
    assert issubclass(streamlint.UsageError, Exception) and isinstance(streamlint.__version__, str)


@pytest.mark.parametrize("line", FLAGS.splitlines())
def test_the_flags_are_accepted(line):
    assert vars(parse_arguments(line.split())) != vars(parse_arguments([]))


def test_the_configuration_keys_apply():
    write({"pyproject.toml": CONFIGURATION, **dict.fromkeys(["a.py", "b.py", "c.py", "d.py"], RACE)})
    assert places(lint_paths(["."])) == [("d.py", 9, "STL202")]


def test_the_rules_keep_their_codes_and_names():
    assert stored("rules.json").items() <= {code: rule.name for code, rule in catalog.rules().items()}.items()


def shape(value, path=""):
    """The path and type of every field."""
    if isinstance(value, dict):
        return {each for key, item in value.items() for each in shape(item, f"{path}.{key}")}
    if isinstance(value, list):
        return {each for item in value for each in shape(item, f"{path}[]")}
    return {(path, type(value))}


def test_json_keeps_its_fields(cli, programs):
    assert shape(stored("findings.json")) <= shape(json.loads(cli("--output-format=json")[1]))


def test_its_baseline_covers_what_is_still_reported(programs):
    shutil.copy(STORED / "baseline.json", ".")
    assert {finding.path for finding in lint_paths(["."])} == {each["filename"] for each in stored("findings.json")}
    assert lint_paths(["."], Settings(baseline="baseline.json")) == []


def test_comments_on_the_lines_that_it_reported_cover_them_and_are_not_unused(programs):
    for finding in stored("findings.json"):
        file = Path(finding["filename"])
        lines = file.read_text().splitlines()
        lines[finding["location"]["row"] - 1] += f"  {'#' if file.suffix == '.py' else '//'} noqa: {finding['code']}"
        file.write_text("\n".join(lines) + "\n")
    assert lint_paths(["."], Settings(extend_select=["STL904"])) == []
