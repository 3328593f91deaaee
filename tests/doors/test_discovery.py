import os
import random
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from doors_support import KERNEL, RAW_SETTER, REPOSITORY, notebook, places, write

from streamlint import Settings, UsageError, lint_paths
from streamlint.config.resolver import Resolver
from streamlint.discovery import discover


def found(*paths, **flags):
    return [os.path.relpath(path) for path in discover(paths or ["."], Resolver(Settings(**flags)))]


def touch(*names):
    write(dict.fromkeys(names, ""))


def test_walk_takes_python_notebooks_and_native_sources_once():
    touch("a.py", "b.ipynb", "c/d.cu", "c/e.hpp", "notes.md", "tool")
    assert found(".", "a.py", "./c/../a.py") == ["a.py", "b.ipynb", "c/d.cu", "c/e.hpp"]
    assert found("tool") == ["tool"]


def test_suffixes_match_in_any_letter_case(cli):
    files = {"A.PY": RAW_SETTER, "K.CU": KERNEL, "L.Cpp": KERNEL, "N.IPYNB": notebook(RAW_SETTER)}
    write(files)
    expected = [("A.PY", 5, "STL101"), ("K.CU", 6, "STL501"), ("L.Cpp", 6, "STL501"), ("N.IPYNB", 5, "STL101")]
    assert places(lint_paths(["."])) == places(lint_paths(files)) == expected
    cli("--fix", "N.IPYNB")
    assert Path("N.IPYNB").read_text() == notebook(
        RAW_SETTER.replace("_C._cuda_setStream(stream._cdata)", "cuda.set_stream(stream)")
    )
    (hook,) = yaml.safe_load((REPOSITORY / ".pre-commit-hooks.yaml").read_text())
    assert [name for name in [*files, "M.CXX"] if re.search(hook["files"], name)] == list(files)


def test_environments_are_skipped_whatever_their_name():
    touch("py311/pyvenv.cfg", "py311/a.py", "conda/conda-meta/x", "conda/a.py", ".venv/a.py", ".ipynb_checkpoints/a.py")
    touch("lib/dist/a.py", "lib/env/a.py")
    assert found() == ["lib/dist/a.py", "lib/env/a.py"]
    assert found(".venv") == [".venv/a.py"]


def test_missing_path_is_named():
    with pytest.raises(UsageError, match="absent.py: no such file"):
        found("absent.py")


def test_links_to_folders_are_not_followed():
    touch("a/b.py")
    os.symlink("..", "a/up")
    os.symlink("..", "a/up.py")
    assert found() == ["a/b.py"]


def test_parent_of_a_link_is_the_parent_of_its_target():
    touch("real/inner/x.py", "real/a.py")
    os.symlink("real/inner", "link")
    assert found("link/../a.py") == ["real/a.py"]


@pytest.mark.parametrize(
    "patterns",
    [
        "build/\n*_pb2.py\n!keep_pb2.py",
        "/a.py\nsrc/**/deep.py",
        "*\n!*/\n!a.py",
        "*_pb2.py\n!src/",
        "/src\n!/**/\nbuild/**",
        "a.py\n!build",
        "src/*\n!src/build",
        "# a.py\r\n[ab].py  \r\n\\#hash.py\n!\nbad\\",
        "**/x\nsp\\ ace.py\n?eep_pb2.py",
    ],
)
def test_gitignore_agrees_with_git(patterns):
    touch("a.py", "b.py", "#hash.py", "sp ace.py", "m_pb2.py", "keep_pb2.py", "build/a.py", "src/a.py", "src/m_pb2.py")
    touch("src/build/a.py", "src/x/y/deep.py", "src/local.py", "local.py", "private.py")
    subprocess.run(["git", "init", "-q"], check=True)
    write({".gitignore": patterns, "src/.gitignore": "local.py\n", ".git/info/exclude": "private.py\n"})
    command = ["git", "-c", f"core.excludesFile={os.devnull}", "ls-files", "--others", "--exclude-standard", "*.py"]
    expected = sorted(subprocess.check_output(command, text=True).splitlines())
    assert found() == expected
    assert found("src") == [name for name in expected if name.startswith("src/")]


CLASSES = "alnum alpha blank cntrl digit graph lower print punct space upper xdigit nonsense"
BRACKET_PIECES = [*"[[]]!^--\\az09:/?*&~é", "[:digit:]", "[:upper:]", "[:"]


def test_bracket_expressions_agree_with_git():
    generator = random.Random(0)
    brackets = [f"[{negation}[:{name}:]]" for name in CLASSES.split() for negation in ("", "!")]
    brackets += ["[z-a]", "[]-a]", "[\\]]", "[a\\-z]", "[!a]", "[a/]", "[.-0]", "[[:digit:]-z]", "[a", "[é]?", "??"]
    brackets += ["[" + "".join(generator.choices(BRACKET_PIECES, k=generator.randrange(6))) + "]" for _ in range(80)]
    names = [f"x{middle}.py" for middle in [*"abgzAG059[]!^-\\:&~_ \t\x0bé/", "a]", "[a", "/xa"]]
    for number, bracket in enumerate(brackets):
        touch(*(f"{number}/{name}" for name in names))
        write({f"{number}/.gitignore": f"x{bracket}.py" if number % 3 else f"*.py\n!x{bracket}.py"})
    subprocess.run(["git", "init", "-q"], check=True)
    command = ["git", "-c", f"core.excludesFile={os.devnull}", "ls-files", "-zo", "--exclude-standard", "*.py"]
    expected = os.fsdecode(subprocess.check_output(command)).split("\0")[:-1]
    differences = set(found()) ^ set(expected)
    assert {(brackets[int(path.partition("/")[0])], path) for path in differences} == set()


def test_naming_an_ignored_path_lints_it():
    write({".gitignore": "build/\n"})
    touch("build/a.py")
    assert (found(), found("build"), found("build/a.py")) == ([], ["build/a.py"], ["build/a.py"])


@pytest.mark.parametrize(
    ("pattern", "left"),
    [
        ("vendor", ["a.py", "src/gen_b.py"]),
        ("vendor/", ["a.py", "src/gen_b.py"]),
        ("./vendor", ["a.py", "src/gen_b.py", "src/vendor/c.py"]),
        ("vendor/**", ["a.py", "src/gen_b.py", "src/vendor/c.py"]),
        ("src/*.py", ["a.py", "vendor/x/d.py"]),
        ("gen_*.py", ["a.py", "src/vendor/c.py", "vendor/x/d.py"]),
        ("**/{vendor,other}/*", ["a.py", "src/gen_b.py"]),
        ("project", ["a.py", "src/gen_b.py", "src/vendor/c.py", "vendor/x/d.py"]),
    ],
)
def test_excludes_hold_for_walks_and_named_files_alike(pattern, left):
    files = ["a.py", "src/gen_b.py", "src/vendor/c.py", "vendor/x/d.py"]
    touch(*files)
    assert found(exclude=[pattern]) == left
    write({"pyproject.toml": f"[tool.streamlint]\nexclude = ['{pattern}']"})
    assert found() == found(*files) == left
    assert found(exclude=[]) == files


def test_outer_exclude_covers_a_nested_project(monkeypatch):
    write({"pyproject.toml": "[tool.streamlint]\nexclude = ['vendor']", "vendor/pyproject.toml": "[tool.streamlint]"})
    touch("vendor/a.py")
    assert found() == found("vendor/a.py") == []
    monkeypatch.chdir("vendor")
    assert found() == ["a.py"]


def test_excludes_are_relative_to_their_file(monkeypatch):
    write({"pyproject.toml": "[tool.streamlint]\nexclude = ['src/old']"})
    touch("src/old/a.py", "src/new/a.py")
    monkeypatch.chdir("src")
    assert found() == ["new/a.py"]
    assert found(extend_exclude=["new/a.py"]) == []
