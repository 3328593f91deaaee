"""Replays the cases of several files, each as a project of its own: whole, and one file at a time."""

from pathlib import Path

import pytest
from rule_cases import PROJECTS, expected, files_of, name_of, unmarked

from streamlint import Settings, lint_paths, lint_source


def reports(findings):
    return {(Path(each.path).as_posix(), each.span.line, each.code) for each in findings}


@pytest.mark.parametrize("project", PROJECTS, ids=name_of)
def test_a_project_is_reported_on_a_marked_line_and_nowhere_else(project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = files_of(project)
    for name, text in {**files, "pyproject.toml": ""}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(unmarked(text), encoding="utf-8")
    settings = Settings(isolated=True)
    whole = lint_paths(["."], settings, jobs=1)
    assert reports(whole) <= {(name, *mark) for name, text in files.items() for mark in expected(text)}
    assert bool(whole) == (project.name == "bad")
    assert whole == [each for name in sorted(files) for each in lint_source(unmarked(files[name]), name, settings)]


def test_every_bad_project_has_a_twin():
    bad = [project for project in PROJECTS if project.name == "bad"]
    assert bad and all(project.with_name("good") in PROJECTS for project in bad)
