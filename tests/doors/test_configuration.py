import os

import pytest
from doors_support import write

from streamlint import Settings, UsageError, catalog
from streamlint.config.resolver import Resolver
from streamlint.config.selection import OFF_BY_DEFAULT

WATCHED = ("STL101", "STL201", "STL202", "STL902", "STL904")


def enabled(path="a.py", **flags):
    path = os.path.abspath(path)
    selection = Resolver(Settings(**flags)).config(os.path.dirname(path)).selection(path)
    return " ".join(code[3:] for code in WATCHED if selection.enables(code))


def options(folder=".", **flags):
    return Resolver(Settings(**flags)).analysis_options(os.path.abspath(folder))


def configure(text, path="pyproject.toml"):
    write({path: f"[tool.streamlint]\n{text}\n"})


@pytest.mark.parametrize(
    ("configured", "flags", "expected"),
    [
        ("", {}, "101 201 202 902"),
        ("select = ['STL2']", {}, "201 202 902"),
        ("select = ['STL']", {}, "101 201 202 902"),
        ("select = ['ALL']", {}, "101 201 202 902 904"),
        ("extend-select = ['STL904']\nextend-ignore = ['STL902']", {}, "101 201 202 904"),
        ("select = ['STL201']\nignore = ['STL2']", {}, "201 902"),
        ("select = ['STL2']\nignore = ['STL2']", {}, "902"),
        ("select = ['STL2']\nignore = ['STL101']", {"select": ["STL1"]}, "101 902"),
        ("ignore = ['STL101']", {"ignore": ["STL201"]}, "202 902"),
        ("ignore = ['STL201']", {"extend_select": ["STL2"]}, "101 201 202 902"),
    ],
)
def test_selection(configured, flags, expected):
    configure(configured)
    assert enabled(**flags) == expected


def test_opt_in_rules_are_those_of_the_catalog():
    assert set(OFF_BY_DEFAULT) == catalog.OPT_IN_CODES


def test_per_file_ignores():
    configure("per-file-ignores = { 'tests/*' = ['STL2'], '__init__.py' = ['STL101'], '!src/**' = ['STL902'] }")
    assert enabled("src/a.py") == "101 201 202 902"
    assert enabled("src/x/__init__.py") == "201 202 902"
    assert enabled("tests/unit/a.py") == "101"
    assert enabled("tests/a.py", per_file_ignores={"a.py": ["STL201"]}) == "101 202 902"


def test_nearest_table_wins_and_others_are_passed_over():
    configure("select = ['STL1']")
    configure("select = ['STL2']", "inner/pyproject.toml")
    write({"other/pyproject.toml": "[project]\ndependencies = ['streamlint']", "broken/pyproject.toml": "[[["})
    assert enabled("inner/deep/a.py") == "201 202 902"
    assert enabled("other/a.py") == enabled("broken/a.py") == "101 902"
    assert enabled("inner/a.py", isolated=True) == "101 201 202 902"


@pytest.mark.parametrize("text", ["select = ['STL202']", "\ufeff[tool.streamlint]\r\nselect = ['STL202']\r\n"])
def test_named_configuration_replaces_the_nearest(text):
    configure("ignore = ['STL902']")
    write({"ci/lint.toml": text})
    assert enabled(config="ci/lint.toml") == "202 902"


def test_wrappers():
    configure("[tool.streamlint.wrappers]\nstream-context = ['lib.on']\nsynchronize = ['lib.drain']")
    assert options().wrappers == (("lib.drain", "synchronize"), ("lib.on", "stream-context"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("selct = []", "unknown key `selct`; the nearest valid one is `select`"),
        ("torch_version = '2.1'", "the nearest valid one is `torch-version`"),
        ("confirm = true", "unknown key `confirm`"),
        ("ignore = ['STL109']", "unknown rule code `STL109`; the nearest valid one is `STL10"),
        ("select = ['stl201']", "the nearest valid one is `STL201`"),
        ("select = ['201']", "the nearest valid one is `STL201`"),
        ("per-file-ignores = { 'a.py' = ['SLT202'] }", "the nearest valid one is `STL202`"),
        ("select = 'STL201'", "`select` must be a list of strings"),
        ("exclude = [1]", "`exclude` must be a list of strings"),
        ("per-file-ignores = ['a.py']", "must be a table"),
        ("torch-version = 1.10", "must be a string"),
        ("torch-version = 'latest'", "not `latest`"),
        ("wrappers = { synchronise = ['a.b'] }", "the nearest valid one is `synchronize`"),
        ("wrappers = { synchronize = ['a.b()'] }", "takes dotted names"),
        ("wrappers = { synchronize = ['a.b'], new-stream = ['a.b'] }", "two roles"),
        ("baseline = true", "`baseline` must be the path of a file"),
        ("select = [", "not valid TOML"),
    ],
)
def test_mistakes_are_named(text, message):
    configure(text)
    with pytest.raises(UsageError) as error:
        enabled()
    assert "pyproject.toml: " in str(error.value)
    assert message in str(error.value)


def test_torch_version_comes_from_flag_then_configuration_then_requirement():
    assert options().torch_version is None
    write({"requirements.txt": "torch==1.0.1"})
    assert options().torch_version == (1, 0, 1)
    configure("torch-version = '1.2'")
    assert options().torch_version == (1, 2)
    assert options(torch_version="2.1.0+cu118").torch_version == (2, 1, 0)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("requirements.txt", "numpy\ntorch==1.1.0  # pinned\ntorchvision>=0.3", (1, 1, 0)),
        ("requirements.txt", "torch>=1.0", None),
        ("requirements.txt", "torch>=1.0,<3", None),
        ("requirements.txt", "torch>=0.4, <1.3", (1, 2, 0)),
        ("requirements.txt", "Torch <= 1.1", (1, 1, 0)),
        ("requirements.txt", "torch~=1.0.0", (1, 0, 1)),
        ("requirements.txt", "torch~=1.0", (1, 13, 1)),
        ("requirements.txt", "torch==1.0.*", (1, 0, 1)),
        ("requirements.txt", "torch==1.0.1.post2", (1, 0, 1)),
        ("requirements.txt", "torch==1.2.0+cu92 \\\n  --hash=sha256:00", (1, 2, 0)),
        ("requirements.txt", "torch==1.1.0; python_version<'3.7'\ntorch; python_version>='3.7'", None),
        ("requirements.txt", "torch-scatter==1.1.0\ntorchtext==0.4\n# torch==1.0", None),
        ("requirements.txt", "torch==nonsense", None),
        ("requirements.txt", "wheels/torch-1.1.0-cp37-cp37m-linux_x86_64.whl", (1, 1, 0)),
        ("requirements.txt", "torch==1.1.0\r\n".encode("utf-16"), (1, 1, 0)),
        ("requirements/gpu.txt", "-r gpu.txt\ntorch==1.1.0", (1, 1, 0)),
        ("pyproject.toml", "[project]\ndependencies = ['torch[opt] (==1.1.0)']", (1, 1, 0)),
        ("pyproject.toml", "[project.optional-dependencies]\na = ['torch<1.1']\nb = ['torch<1.3']", (1, 2, 0)),
        ("pyproject.toml", "[tool.poetry.dependencies]\ntorch = '1.1.0'", (1, 1, 0)),
        ("pyproject.toml", "[tool.poetry.dependencies]\ntorch = '^1.1'", (1, 13, 1)),
        ("pyproject.toml", "[tool.poetry.dependencies]\ntorch = { version = '~1.0' }", (1, 0, 1)),
        ("pyproject.toml", "[tool.poetry.dependencies]\ntorch = '1.1.0 || >=2'", None),
        ("pyproject.toml", "project = 'torch'", None),
        ("Pipfile", "[packages]\ntorch = '==1.1.0'", (1, 1, 0)),
        ("setup.cfg", "[options]\ninstall_requires =\n  numpy\n  torch<1.2", (1, 1, 0)),
        ("setup.cfg", "[options]\rinstall_requires =\r  numpy\r  torch<1.2", (1, 1, 0)),
        ("setup.py", "raise SystemExit\nsetup(keywords=['torch'], install_requires=['torch==1.1.0'])", (1, 1, 0)),
        ("setup.py", "NEEDS = ['numpy']\nNEEDS.append('torch<1.1')\nsetup(install_requires=NEEDS)", (1, 0, 1)),
        ("setup.py", "print 'torch==1.1.0'", None),
        ("environment.yml", "channels:\n  - pytorch\ndependencies:\n  - pytorch=1.1.0=py3.7_0", (1, 1, 0)),
        ("environment.yml", "channels:\n  - pytorch\ndependencies: [python=3.7, 'pytorch=1.1']", (1, 1, 0)),
        ("environment.yml", "dependencies:\n- pip:\n  - 'torch==1.1.0; os_name != \"nt\"'", (1, 1, 0)),
        ("environment.yml", "dependencies: [pytorch=1.1", None),
        ("environment.yml", "- pytorch=1.1", None),
        ("requirements.txt", "torch \\\r\n  >=1.0, \\\r\n  <1.2\r\nnumpy", (1, 1, 0)),
        ("requirements.txt", "# see C:\\\ntorch==1.1.0 \\", (1, 1, 0)),
        ("Requirements.TXT", "torch==1.1.0", (1, 1, 0)),
    ],
)
def test_declared_requirement_gives_the_newest_allowed_release(name, text, expected):
    write({name: text, "src/package/a.py": ""})
    assert options("src/package").torch_version == expected


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ('"pytorch=1.1.0"', (1, 1, 0)),
        ("'pytorch >=1.0, <1.2'  # old", (1, 1, 0)),
        ("pytorch=1.1|2.1", (2, 1, 1)),
        ("pytorch 1.0.*|1.1*", (1, 1, 0)),
        ("pytorch=1.1|>=2", None),
        ("pytorch 1.0 py3.7_0", (1, 0, 1)),
        ("pytorch<1.2=*cuda*", (1, 1, 0)),
        ("pytorch/linux-64::pytorch==1.1.0", (1, 1, 0)),
        ("pytorch[version='>=1.0,<1.2', build=py37]", (1, 1, 0)),
        ("pytorch-cpu=1.1.0", (1, 1, 0)),
        ("pytorch-lightning=1.1.0", None),
        ("pytorch", None),
    ],
)
def test_conda_entries(entry, expected):
    write({"environment.yml": f"dependencies:\n  - {entry}\n"})
    assert options().torch_version == expected


@pytest.mark.parametrize(
    ("requirements", "constraints", "expected"),
    [
        ("torch\n-c pins/all.txt", "torch==1.1.0", (1, 1, 0)),
        ("--constraint='pins/all.txt'\ntorch>=1.0", "torch<1.2", (1, 1, 0)),
        ("torch<1.1\n-cpins/all.txt", "torch<2", (1, 0, 1)),
        ("torchvision\n-c \\\n  pins/all.txt", "-c all.txt\n-r ../requirements.txt\ntorch==1.1.0", (1, 1, 0)),
        ("torch==1.1.0\n-c pins/all.txt\n-c absent.txt", "numpy<2", (1, 1, 0)),
        ("torch\n# -c pins/all.txt", "torch==1.1.0", None),
    ],
)
def test_constraints_narrow_a_requirement(requirements, constraints, expected):
    write({"requirements.txt": requirements, "pins/all.txt": constraints})
    assert options().torch_version == expected


def test_the_pip_list_of_an_environment_may_include_a_file():
    write({"environment.yml": "dependencies:\n- pip:\n  - -r pins.txt", "pins.txt": "torch==1.1.0"})
    assert options().torch_version == (1, 1, 0)


def test_requirement_is_followed_into_included_files_but_not_out_of_the_project():
    write({"requirements.txt": "-r pins/base.txt", "pins/base.txt": "torch==1.1.0", "inner/setup.py": ""})
    assert options().torch_version == (1, 1, 0)
    assert options("inner").torch_version is None
