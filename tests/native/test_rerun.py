"""evaluation/rerun.py, on a release that the test makes."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

EVALUATION = Path(__file__).parents[2] / "evaluation"
HEADER = "release\tpath\tline\tcode\tverdict\treason\n"
SOURCE = "#include <torch/types.h>\nvoid f(float* p) {\n" + "  k<<<1, 1>>>(p);\n" * 3 + "}\n"


@pytest.fixture
def rerun(tmp_path):
    (tmp_path / "releases.txt").write_text("demo==1.0\n")

    def run(rows, *arguments):
        (tmp_path / "verdicts-native.tsv").write_text(HEADER + "".join(f"demo==1.0\t{row}\twhy\n" for row in rows))
        environment = os.environ | {"RELEASES": str(tmp_path / "cache"), "PIP_NO_INDEX": "1"}
        environment["PIP_FIND_LINKS"] = str(tmp_path)
        command = [sys.executable, EVALUATION / "rerun.py", "--data", tmp_path, *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return run


@pytest.fixture
def unpacked(tmp_path):
    (tmp_path / "cache/demo-1.0/demo").mkdir(parents=True)
    (tmp_path / "cache/demo-1.0/demo/a.cu").write_text(SOURCE)


def test_prints_what_came_and_went_and_the_precision(rerun, unpacked):
    done = rerun(["demo/a.cu\t3\tSTL501\ttrue", "demo/a.cu\t4\tSTL501\tfalse", "demo/a.cu\t9\tSTL502\ttrue"])
    came, went, _, rule, overall = done.stdout.splitlines()
    assert came.startswith("came: demo==1.0 demo/a.cu:5 STL501 `k`")
    assert went == "went: demo==1.0 demo/a.cu:9 STL502 (was true)"
    assert (rule.split(), overall.split()[-1]) == (["STL501", "1", "1", "1", "50.0%"], "50.0%")
    assert done.returncode == 1


def test_only_leaves_the_other_verdicts_out(rerun, unpacked):
    assert rerun(["demo/a.cu\t3\tSTL501\ttrue"], "--only", "python", "demo").returncode == 0


def test_a_missing_release_is_downloaded(rerun, tmp_path):
    with zipfile.ZipFile(tmp_path / "demo-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("demo/a.cu", SOURCE)
        wheel.writestr("demo-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n")
        wheel.writestr("demo-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    done = rerun([f"demo/a.cu\t{line}\tSTL501\ttrue" for line in (3, 4, 5)])
    assert (done.returncode, done.stdout.split()[-1]) == (0, "100.0%"), done.stderr
    assert [path.name for path in (tmp_path / "cache").iterdir()] == ["demo-1.0"]


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [([], ["other"], "not in releases.txt: other"), (["a.cu\t3\tSTL501\tmaybe"], [], "verdicts-native.tsv:2")],
)
def test_bad_input_is_named(rerun, unpacked, rows, arguments, message):
    done = rerun(rows, *arguments)
    assert done.returncode == 2
    assert message in done.stderr
