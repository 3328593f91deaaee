"""Every door gives the same findings for a file, also where a caller in another file decides them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from doors_support import COMMAND, json_places, places, run, write

from streamlint import lint_paths, lint_source
from streamlint.project import tree

HELPER = """\
import torch


def stage(x, stream):
    with torch.cuda.stream(stream):
        y = x.square()
    torch.cuda.current_stream().wait_stream(stream)
    return y
"""
CALLER = """\
import torch

from .helper import stage


def step(x):
    side = torch.cuda.Stream()
    y = x.sqrt()
    {fork}
    return stage(y, side)
"""
CAREFUL = CALLER.format(fork="side.wait_stream(torch.cuda.current_stream())")
CARELESS = CALLER.format(fork="pass")
PACKAGE = {"pyproject.toml": "", "pkg/__init__.py": "", "pkg/helper.py": HELPER}
FINDING = ("pkg/helper.py", 6, "STL201")


def in_flake8(path):
    done = run("--select=STL", "--format=%(row)d %(code)s", path, command=[sys.executable, "-m", "flake8"])
    return [(path, int(row), code) for row, code in map(str.split, done.stdout.splitlines())]


def in_editor(path):
    def send(**message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        server.stdin.flush()

    def receive():
        headers = dict(line.decode().split(": ") for line in iter(server.stdout.readline, b"\r\n"))
        return json.loads(server.stdout.read(int(headers["Content-Length"])))

    file = Path(path).resolve()
    with subprocess.Popen([*COMMAND, "--lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        send(id=1, method="initialize", params={"capabilities": {}})
        receive()
        document = {"uri": file.as_uri(), "languageId": "python", "version": 1, "text": file.read_text()}
        send(method="textDocument/didOpen", params={"textDocument": document})
        while (message := receive()).get("method") != "textDocument/publishDiagnostics":
            pass
        send(method="exit")
    return [(path, each["range"]["start"]["line"] + 1, each["code"]) for each in message["params"]["diagnostics"]]


DOORS = {
    "folder": lambda path: [found for found in places(lint_paths(["."])) if found[0] == path],
    "one file": lambda path: json_places(run("--output-format=json", path).stdout),
    "text": lambda path: places(lint_source(Path(path).read_text(), path)),
    "standard input": lambda path: json_places(
        run("--output-format=json", "--stdin-filename", path, "-", stdin=Path(path).read_text()).stdout
    ),
    "flake8": in_flake8,
    "editor": in_editor,
}


@pytest.mark.parametrize("door", DOORS)
def test_the_caller_decides_at_every_door(door):
    write({**PACKAGE, "pkg/caller.py": CAREFUL})
    assert DOORS[door]("pkg/helper.py") == []
    write({"pkg/caller.py": CARELESS})
    assert DOORS[door]("pkg/helper.py") == [FINDING]


@pytest.mark.parametrize("target", [".", "pkg/helper.py"])
def test_the_cache_notices_a_new_a_changed_and_a_removed_caller(target):
    def lint():
        return places(lint_paths([target], cache_dir="cache"))

    write({**PACKAGE, "pkg/caller.py": CAREFUL, "pkg/other.py": "x = 1\n"})
    assert lint() == []
    write({"pkg/added.py": CARELESS})
    assert lint() == [FINDING]
    write({"pkg/added.py": CAREFUL})
    assert lint() == []
    write({"pkg/other.py": CARELESS})
    assert lint() == [FINDING]
    os.remove("pkg/other.py")
    assert lint() == []


def test_the_search_around_a_loose_script_enters_only_packages(monkeypatch):
    write({"script.py": HELPER, "tools/__init__.py": "", "tools/a.py": ""})
    write({f"downloads/{n}/deep/a.py": "stage(x, s)\n" for n in range(20)})
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: listed.append(os.path.relpath(folder)) or scandir(folder))
    lint_source(HELPER, "script.py")
    assert {folder for folder in listed if not folder.startswith("..")} == {".", "tools"}
    assert ".." not in listed


@pytest.mark.parametrize("bound", ["MAX_FILES", "MAX_FOLDERS"])
def test_the_search_of_a_project_is_bounded(bound, monkeypatch):
    write({f"d{n}/a.py": "" for n in range(30)})
    assert len(list(tree.python_files(os.getcwd(), is_marked=True))) == 30
    monkeypatch.setattr(tree, bound, 10)
    assert 0 < len(list(tree.python_files(os.getcwd(), is_marked=True))) <= 10
