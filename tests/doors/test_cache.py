import os
import subprocess
from pathlib import Path

import pytest
from doors_support import COMMAND, OLD_TORCH_RANDOM, RACE, RAW_SETTER, json_places, places, run, write

from streamlint import Settings, lint_paths
from streamlint.runner import batch, cache

CALLER = RACE.replace("import torch\n", "import torch\nfrom .helper import join\n").replace(
    "    return", "    join(side)\n    return"
)
WAITS = "import torch\n\n\ndef join(stream):\n    torch.cuda.current_stream().wait_stream(stream)\n"
FORGETS = "def join(stream):\n    pass\n"


def lint(path=".", **flags):
    """The findings, and how many files had to be analysed."""
    steps = []
    findings = lint_paths([path], Settings(**flags), cache_dir="cache", progress=lambda *step: steps.append(step))
    return findings, len(steps)


def rewrite_unnoticed(name, text):
    """Changes a file's content, keeping its size and modification time."""
    before = os.stat(name)
    write({name: text.ljust(before.st_size)})
    os.utime(name, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_second_run_analyses_nothing_and_gives_equal_records():
    write({"a.py": RACE})
    findings, analysed = lint()
    assert (places(findings), analysed) == ([("a.py", 9, "STL202")], 1)
    os.utime("a.py")
    assert lint() == (findings, 0)
    assert Path("cache/.gitignore").read_text().endswith("*\n")


def test_content_is_the_key():
    write({"a.py": RAW_SETTER})
    lint()
    rewrite_unnoticed("a.py", RAW_SETTER.replace("\n\n\n", "\n"))
    assert places(lint()[0]) == [("a.py", 3, "STL101")]


def test_declared_torch_is_in_the_key():
    write({"a.py": OLD_TORCH_RANDOM})
    assert lint()[0] == []
    write({"requirements.txt": "torch==1.1.0"})
    assert places(lint()[0]) == [("a.py", 5, "STL401")]


def test_one_result_serves_any_selection():
    write({"a.py": RAW_SETTER + "x = 1  # noqa: STL201\n"})
    assert lint(ignore=["STL101"]) == ([], 1)
    findings, analysed = lint()
    assert (places(findings), analysed) == ([("a.py", 5, "STL101")], 0)
    assert places(lint(select=["STL2", "STL904"])[0]) == [("a.py", 6, "STL904")]
    assert lint(select=["STL3", "STL904"])[0] == []


def test_imported_files_are_in_the_key_even_when_absent():
    write({"package/__init__.py": "", "package/a.py": CALLER})
    assert lint("package/a.py") == ([], 1)
    write({"package/helper.py": FORGETS})
    assert [finding.code for finding in lint("package/a.py")[0]] == ["STL202"]
    write({"package/helper.py": WAITS})
    assert lint("package/a.py") == ([], 2)  # The helper now has stream code of its own.
    write({"package/unrelated.txt": ""})
    assert lint("package/a.py") == ([], 0)


def test_streamlints_own_files_are_in_the_key(monkeypatch, tmp_path):
    write({"a.py": RAW_SETTER, tmp_path / "tool" / "rules" / "rule.py": "old"})
    monkeypatch.setattr("streamlint.__path__", [*cache.streamlint.__path__, str(tmp_path / "tool")])
    assert [lint()[1], lint()[1]] == [1, 0]
    write({tmp_path / "tool" / "rules" / "rule.py": "newer"})
    assert lint()[1] == 1


def test_paths_are_shown_from_the_current_folder(monkeypatch, tmp_path):
    write({"src/a.py": RAW_SETTER})
    lint_paths(["."], cache_dir=tmp_path / "cache")
    monkeypatch.chdir("src")
    assert places(lint_paths(["."], cache_dir=tmp_path / "cache")) == [("a.py", 5, "STL101")]


def test_untouched_quiet_files_are_not_read_again(monkeypatch):
    monkeypatch.setattr(cache, "SETTLING_NANOSECONDS", 0)
    write({f"m{n}.py": " " * len(RAW_SETTER) for n in range(batch.MIN_FILES_TO_REMEMBER_QUIET)})
    assert lint() == ([], 0)
    reads, read_file = [], batch.read_file
    monkeypatch.setattr(batch, "read_file", lambda path: reads.append(os.path.basename(path)) or read_file(path))
    changed_at = os.stat("m7.py").st_ctime_ns
    while os.stat("m7.py").st_ctime_ns == changed_at:
        rewrite_unnoticed("m7.py", RAW_SETTER)
    assert places(lint()[0]) == [("m7.py", 5, "STL101")]
    assert reads == ["m7.py"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-9],
        lambda data: data.replace(b"STL101", b"STL102"),
        lambda data: data[::-1],
    ],
)
def test_damage_only_costs_time(damage):
    write({"a.py": RAW_SETTER})
    expected = lint()
    shard, index = sorted(Path("cache").glob("*.stlcache"), key=lambda path: ".index" in path.name)
    for file in (shard, index):
        file.write_bytes(damage(file.read_bytes()))
    assert lint() == expected
    assert lint()[1] == 0


def test_a_folder_that_cannot_be_written_is_no_error():
    write({"a.py": RAW_SETTER, "cache": "a file, so that even root cannot write into it"})
    assert places(lint()[0]) == [("a.py", 5, "STL101")]


def test_a_folder_with_other_files_is_not_hidden_from_git():
    write({"a.py": RAW_SETTER, "cache/notes.txt": ""})
    lint()
    assert not Path("cache/.gitignore").exists()


def test_overlapping_runs():
    write({"a.py": RAW_SETTER, "b.py": RACE})
    command = [*COMMAND, "--output-format", "json"]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    outputs = [process.communicate()[0] for process in runs] + [run("--output-format", "json").stdout]
    assert [json_places(output) for output in outputs] == [[("a.py", 5, "STL101"), ("b.py", 9, "STL202")]] * 4


def test_no_cache_writes_nothing(cli):
    write({"a.py": RAW_SETTER})
    cli("--no-cache")
    assert os.listdir() == ["a.py"]
    cli()
    assert sorted(os.listdir()) == [".streamlint_cache", "a.py"]
