import sys

from doors_support import OLD_TORCH_RANDOM, RACE, RAW_SETTER, run, write


def flake8(*arguments, stdin=""):
    done = run(*arguments, command=[sys.executable, "-m", "flake8"], stdin=stdin)
    assert done.stderr == ""
    return [line.removeprefix("./") for line in done.stdout.splitlines() if " STL" in line]


def codes(lines):
    return [line.split()[1] for line in lines]


def test_same_findings_at_the_same_positions_as_the_command():
    write(
        {
            "race.py": RACE,
            "crlf.py": b"\xef\xbb\xbf" + RACE.replace("\n", "\r\n").encode(),
            "latin.py": "# coding: latin-1\nimport torch\né = 1; torch._C._cuda_setStream(é)\n".encode("latin-1"),
            "noqa.py": RAW_SETTER.rstrip() + "  # noqa: STL101\n",
            "ignored.py": RAW_SETTER.rstrip() + "  # streamlint: ignore[STL101] needed\n",
            "old/pyproject.toml": "[tool.streamlint]\ntorch-version = '1.1'\nexclude = ['skip.py']",
            "old/random.py": OLD_TORCH_RANDOM,
            "old/skip.py": RAW_SETTER,
        }
    )
    expected = run("--output-format", "concise").stdout.splitlines()
    assert codes(expected) == ["STL202", "STL101", "STL401", "STL202"]
    assert flake8("-j2") == flake8("-j1") == expected
    assert codes(flake8("--disable-noqa", "noqa.py", "ignored.py")) == ["STL101"]


def test_standard_input():
    write({"a.py": "on_disk = 1\n"})
    assert flake8("-", stdin=RAW_SETTER)[0].startswith("stdin:5:5: STL101 ")
    assert flake8("--stdin-display-name", "a.py", "-", stdin=RAW_SETTER)[0].startswith("a.py:5:5: STL101 ")


def test_torch_version_from_flake8s_own_configuration():
    write({"a.py": OLD_TORCH_RANDOM, ".flake8": "[flake8]\nstreamlint-torch-version = 1.1\n"})
    assert codes(flake8()) == ["STL401"]


def test_bad_configuration_is_reported_and_the_run_goes_on():
    write({"bad/pyproject.toml": "[tool.streamlint]\nselct = []", "bad/a.py": RAW_SETTER, "good.py": RAW_SETTER})
    write({"bad/quiet.py": "x = 1\n"})
    lines = flake8()
    assert codes(lines) == ["STL905", "STL101"]
    assert "unknown key `selct`" in lines[0]
