import json
import sys
from pathlib import Path

import pytest
from doors_support import RACE, RAW_SETTER, json_places, places, run, write

from streamlint import Settings, UsageError, lint_paths, lint_source
from streamlint.doors.cli.arguments import parse_arguments
from streamlint.doors.cli.linting import Linter

JSON = ("--output-format", "json")
OLD, NEW = ("src/old.py", 5, "STL101"), ("src/new.py", 9, "STL202")


def configured(path):
    return f"[tool.streamlint]\nbaseline = '{path}'\n"


def recorded(file):
    return [row["path"] for row in json.loads(Path(file).read_text())["findings"]]


@pytest.fixture
def adopted(cli):
    """A project with one finding in its baseline, and one made since."""
    write({"pyproject.toml": configured("ci/known.json"), "src/old.py": RAW_SETTER})
    assert cli("--write-baseline") == (0, "", "Recorded 1 finding in ci/known.json.\n")
    write({"src/new.py": RACE})


def test_the_command_uses_it_from_any_folder(adopted, cli, monkeypatch):
    assert json_places(cli(*JSON)[1]) == [NEW]
    assert cli("src/old.py", "--fix")[0] == 0
    assert Path("src/old.py").read_text() == RAW_SETTER
    assert run("--stdin-filename", "src/old.py", stdin="\n" + RAW_SETTER).returncode == 0
    monkeypatch.chdir("src")
    assert cli("old.py")[0] == cli("old.py", "--config", "../pyproject.toml")[0] == 0


def test_flags_win(adopted, cli):
    assert json_places(cli("--baseline=", *JSON)[1]) == json_places(cli("--isolated", *JSON)[1]) == [NEW, OLD]
    cli("src/new.py", "--write-baseline", "other.json")
    assert json_places(cli("--baseline", "other.json", *JSON)[1]) == [OLD]


def test_the_api_uses_it(adopted):
    assert places(lint_paths(["."])) == [NEW]
    assert lint_source("\n" + RAW_SETTER, "src/old.py") == []
    assert places(lint_source(RAW_SETTER, "src/old.py", Settings(baseline=""))) == [OLD]
    with pytest.raises(UsageError, match="absent.json"):
        lint_paths(["."], Settings(baseline=Path("absent.json")))


def test_flake8_uses_it(adopted):
    done = run("--select", "STL", command=[sys.executable, "-m", "flake8"])
    assert [line.split()[1] for line in done.stdout.splitlines()] == ["STL202"]


def test_the_editor_follows_a_rewritten_baseline(adopted, cli):
    linter = Linter(parse_arguments(["--lsp"]))
    try:
        path = str(Path("src/new.py").absolute())
        assert [finding.code for finding in linter.lint_content(path, RACE.encode())] == ["STL202"]
        cli("--write-baseline")
        assert linter.lint_content(path, RACE.encode()) == []
    finally:
        linter.close()


def test_writing_again_keeps_known_findings_and_drops_mended_ones(adopted, cli):
    cli("--write-baseline")
    assert recorded("ci/known.json") == ["../src/new.py", "../src/old.py"]
    write({"src/old.py": "", "src/new.py": ""})
    cli("--write-baseline")
    assert recorded("ci/known.json") == []


def test_each_project_has_its_own(cli):
    write({f"{name}/m.py": RAW_SETTER for name in "abc"})
    write({f"{name}/pyproject.toml": configured("known.json") for name in "ab"})
    assert "c/m.py: not recorded" in cli("--write-baseline")[2]
    assert recorded("a/known.json") == recorded("b/known.json") == ["m.py"]
    assert json_places(cli(*JSON)[1]) == [("c/m.py", 5, "STL101")]


def test_what_is_missing_is_named(cli):
    write({"a.py": RAW_SETTER})
    status, _, errors = cli("--write-baseline")
    assert (status, "needs a FILE" in errors) == (2, True)
    write({"pyproject.toml": configured("known.json")})
    status, _, errors = cli()
    assert (status, "known.json: there is no such file; create it with --write-baseline" in errors) == (2, True)
