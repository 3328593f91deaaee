import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from doors_support import (
    COMMAND,
    KERNEL,
    OLD_TORCH_RANDOM,
    RACE,
    RAW_SETTER,
    REPOSITORY,
    UNPARSABLE,
    json_places,
    notebook,
    run,
    write,
)

import streamlint
from streamlint.config.toml_file import KEYS
from streamlint.doors.cli.arguments import build_parser
from streamlint.doors.cli.console import ProgressBar

JSON = ("--output-format", "json")


def test_exit_status_and_output(cli):
    assert cli(*JSON)[:2] == (0, "[]\n")
    write({"clean.py": "x = 1\n", "bad.py": RAW_SETTER})
    assert cli("clean.py")[:2] == (0, "")
    status, output, _ = cli("--output-format", "concise")
    assert status == 1
    assert output.startswith("bad.py:5:5: STL101 ")
    assert cli("--exit-zero")[0] == 0
    assert cli("--ignore", "STL2,STL101")[0] == 0
    assert cli("--per-file-ignores", "bad.py:STL201,STL101")[0] == 0
    assert cli("bad.py", "--select", "STL2", "clean.py")[0] == 0
    assert cli("--statistics", "-q")[1].split()[:2] == ["1", "STL101"]


def test_every_language_in_one_run(cli):
    write({"a.py": RAW_SETTER, "b.cu": KERNEL, "c.ipynb": notebook(RAW_SETTER), "d.py": UNPARSABLE, "e.py": "def ("})
    codes = [(path, code) for path, _, code in json_places(cli(*JSON)[1])]
    assert codes == [("a.py", "STL101"), ("b.cu", "STL501"), ("c.ipynb", "STL101"), ("d.py", "STL902")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.py"], "absent.py: no such file"),
        (["--select", "STL999"], "unknown rule code `STL999`"),
        (["--explain", "STL999"], "unknown rule code `STL999`"),
        (["--torch-version", "new"], "not `new`"),
        (["--config", "absent.toml"], "absent.toml: cannot read"),
        (["--baseline", "absent.json"], "absent.json"),
        (["--per-file-ignores", "STL101"], "PATTERN:CODE"),
        (["--jobs", "many"], "number of processes"),
        (["-", "a.py"], "cannot be combined"),
        (["--repro-dir", "out"], "--repro-dir needs --confirm"),
        (["--confirm", "-"], "files on disk"),
        (["--confir"], "unrecognized"),
        (["--write-baseline", "b.json", "--fix"], "cannot be combined"),
    ],
)
def test_usage_errors(cli, arguments, message):
    status, output, errors = cli(*arguments)
    assert (status, output) == (2, "")
    assert message in errors


def test_informational_flags(cli):
    assert cli("--version")[:2] == (0, f"streamlint {streamlint.__version__}\n")
    assert "## Why it matters" in cli("--explain", "stl101")[1]
    assert "Only the command line can turn them on" in cli("--help")[1]


def test_every_flag_and_key_is_documented():
    flags = [flag for action in build_parser()._actions for flag in action.option_strings]
    for page, names in (("cli.md", flags), ("configuration.md", KEYS)):
        text = (REPOSITORY / "docs" / page).read_text()
        assert [name for name in names if not re.search(f"`{name}[ `]", text)] == []


def test_odd_file_names(cli):
    write({"-dash.py": RAW_SETTER, "données/模型.py": RAW_SETTER})
    assert [path for path, _, _ in json_places(cli(*JSON, "données", "--", "-dash.py")[1])] == [
        "-dash.py",
        "données/模型.py",
    ]
    assert "\\u6a21\\u578b.py:5:5" in run(variables={"PYTHONIOENCODING": "ascii"}).stdout


def test_standard_input_takes_the_configuration_of_its_name():
    write({"old/pyproject.toml": "[tool.streamlint]\ntorch-version = '1.1'\nexclude = ['skip.py']"})
    assert run("-", "--output-format", "concise", stdin=RAW_SETTER).stdout.startswith("-:5:5: STL101")
    assert run("-", stdin=OLD_TORCH_RANDOM).returncode == 0
    shown = run("-", "--stdin-filename", "old/a.py", stdin=OLD_TORCH_RANDOM).stdout
    assert "STL401" in shown
    assert "noise = torch.randn" in shown
    assert run("--stdin-filename", "old/skip.py", stdin=RAW_SETTER).returncode == 0


def test_unused_suppressions_are_found_in_files_with_no_stream_code(cli):
    write({"a.py": "x = 1  # noqa: STL201\n"})
    assert cli()[0] == 0
    assert json_places(cli(*JSON, "--extend-select", "STL904")[1]) == [("a.py", 1, "STL904")]


def test_baseline_lets_only_new_findings_fail(cli):
    write({"a.py": RAW_SETTER})
    assert cli("--write-baseline", "known.json")[0] == 0
    write({"a.py": "\n\n" + RAW_SETTER})
    assert cli("--baseline", "known.json")[0] == 0
    write({"b.py": RAW_SETTER})
    assert json_places(cli("--baseline", "known.json", *JSON)[1]) == [("b.py", 5, "STL101")]


def test_fixes(cli):
    write({"a.py": RACE})
    status, diff, _ = cli("--diff", "--unsafe-fixes")
    assert status == 1
    assert "wait_stream(side)" in diff
    assert cli("--fix")[0] == cli("--unsafe-fixes")[0] == 1
    assert Path("a.py").read_text() == RACE
    assert cli("--fix", "--unsafe-fixes")[0] == 0
    fixed = Path("a.py").read_text()
    assert "wait_stream(side)" in fixed
    assert cli("--diff", "--unsafe-fixes")[:2] == (0, "")
    assert run("-", "--fix", "--unsafe-fixes", stdin=RACE).stdout == fixed
    assert run("-", "--fix", stdin="x = 1\n").stdout == "x = 1\n"


def test_notebook_positions_and_fixes_are_by_cell(cli):
    first = "side = torch.cuda.Stream()\nwith torch.cuda.stream(side):\n    total = torch.ones(8, device='cuda').sum()"
    write({"a.ipynb": notebook("%matplotlib inline\nimport torch", first, "print(total.item())")})
    (finding,) = streamlint.lint_paths(["a.ipynb"])
    assert (finding.code, finding.span.cell, finding.span.line) == ("STL202", 3, 1)
    assert (2, 3) in [(label.span.cell, label.span.line) for label in finding.related]
    assert cli("--fix", "--unsafe-fixes")[0] == 0
    assert "wait_stream(side)" in "".join(json.loads(Path("a.ipynb").read_text())["cells"][2]["source"])


def test_output_file(cli):
    write({"a.py": RAW_SETTER})
    assert cli(*JSON, "-o", "reports/a.json")[:2] == (1, "")
    assert json_places(Path("reports/a.json").read_text()) == [("a.py", 5, "STL101")]


def test_closed_pipe_ends_quietly():
    write({"a.py": RAW_SETTER})
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "-q"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_modules_of_the_linted_project_are_never_imported():
    trap = "open('imported', 'w')\n"
    write({"a.py": RAW_SETTER, **{f"{name}.py": trap for name in ("argparse", "libcst", "pickle", "queue", "torch")}})
    assert json_places(run(*JSON).stdout) == [("a.py", 5, "STL101")]
    assert not os.path.exists("imported")


def test_a_file_with_no_stream_code_loads_nothing_heavy():
    write({"a.py": "x = 1\n", "pyproject.toml": "[project]\ndependencies = ['torch<3']"})
    script = "import sys; from streamlint.doors.cli import main; main(['a.py']); print(*sys.modules)"
    loaded = set(run(command=[sys.executable, "-c", script]).stdout.split())
    assert "streamlint.project.seeds" in loaded
    heavy = {"libcst", "tree_sitter", "dataclasses", "tomllib", "pathspec", "packaging", "json", "pickle", "shutil"}
    assert not loaded & heavy


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_progress_bar_shows_only_on_a_terminal(monkeypatch, capsys):
    with ProgressBar("Analysing", enabled=True, delay=0) as bar:
        bar(1, 2)
    assert capsys.readouterr().err == ""
    screen, terminal = os.openpty()
    with open(terminal, "w") as stream, monkeypatch.context() as patch:
        patch.setenv("TERM", "xterm")
        patch.setattr(sys, "stderr", stream)
        with ProgressBar("Analysing", enabled=True, delay=0) as bar:
            bar(1, 2)
            assert os.read(screen, 1000) == b"\rAnalysing [############------------] 1/2"
    os.close(screen)
