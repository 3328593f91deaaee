"""Installs the working tree as a user would. These tests need the package index."""

import json
import shutil
import subprocess
import sys
import zipfile

import pytest
from doors_support import KERNEL, RAW_SETTER, REPOSITORY, json_places, notebook, run, write

pytestmark = pytest.mark.install

FILES = {"a.py": RAW_SETTER, "b.cu": KERNEL, "c.ipynb": notebook(RAW_SETTER)}
EXPECTED = [("a.py", 5, "STL101"), ("b.cu", 6, "STL501"), ("c.ipynb", 5, "STL101")]


def must(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def commit_all(folder):
    must("git", "init", "-q", cwd=folder)
    must("git", "add", ".", cwd=folder)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    must("git", *identity, "commit", "-qm", "Start", "--no-verify", cwd=folder)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    shutil.copytree(REPOSITORY / "streamlint", folder / "streamlint", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore", ".pre-commit-hooks.yaml"):
        shutil.copy(REPOSITORY / name, folder)
    commit_all(folder)
    return folder


def test_lints_with_no_torch_from_a_wheel_and_from_a_git_url(clone, tmp_path):
    must(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, clone)
    (wheel,) = tmp_path.glob("*.whl")
    sources = {path.relative_to(clone).as_posix() for path in (clone / "streamlint").rglob("*") if path.is_file()}
    with zipfile.ZipFile(wheel) as archive:
        assert sources <= set(archive.namelist())

    must(sys.executable, "-m", "venv", "--without-pip", tmp_path / "environment")
    scripts = tmp_path / "environment" / "bin"
    pip = (sys.executable, "-m", "pip", "--python", scripts / "python")
    write(FILES)
    for source in (wheel, f"git+{clone.as_uri()}"):
        must(*pip, "install", "--no-compile", source)
        assert "No module named 'torch'" in run("-c", "import torch", command=[scripts / "python"]).stderr
        done = run("--output-format", "json", "--no-cache", command=[scripts / "streamlint"])
        assert json_places(done.stdout) == EXPECTED
        must(*pip, "uninstall", "--yes", "streamlint")


def test_pre_commit_try_repo(clone, project, tmp_path):
    write(FILES)
    write(
        {
            "script": "#!/usr/bin/env python3\n" + RAW_SETTER,
            "other.cxx": KERNEL,
            "data.json": json.dumps("torch.cuda.stream("),
            "vendor/a.py": RAW_SETTER,
            "pyproject.toml": "[tool.streamlint]\nexclude = ['vendor']",
        }
    )
    (project / "script").chmod(0o755)
    commit_all(project)
    command = [sys.executable, "-m", "pre_commit", "try-repo", clone, "streamlint", "--all-files", "--color=never"]
    done = run(command=command, variables={"PRE_COMMIT_HOME": str(tmp_path / "pre-commit")})
    assert done.returncode == 1, done.stdout + done.stderr
    reported = [line.partition(":")[0] for line in done.stdout.splitlines() if ": STL" in line]
    assert reported == ["a.py", "b.cu", "c.ipynb", "script"], done.stdout
    assert run("status", "--porcelain", command=["git"]).stdout == ""
