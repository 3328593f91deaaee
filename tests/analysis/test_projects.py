"""Findings that depend on other files, or on declared wrappers."""

import textwrap

import pytest

from streamlint import Settings, lint_paths

HELPERS = """
import contextlib

import torch

SIDE = torch.cuda.Stream()


def launch(x):
    SIDE.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(SIDE):
        y = x * 2
    return y, SIDE.record_event()


@contextlib.contextmanager
def overlapped():
    with torch.cuda.stream(SIDE):
        yield
    torch.cuda.current_stream().wait_stream(SIDE)
"""
READS_EARLY = """
import torch
{imports}

def total(x):
    y, done = {launch}(x.sqrt())
    {wait}
    return y.sum().item()
"""


def findings(root, files, *paths, **options):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(textwrap.dedent(text))
    found = lint_paths([root / path for path in paths] or [root], Settings(), jobs=1, **options)
    return [(finding.path.rpartition("/")[2], finding.span.line, finding.code) for finding in found]


def package(user):
    return {"pkg/__init__.py": "from .helpers import launch\n", "pkg/helpers.py": HELPERS, "pkg/user.py": user}


@pytest.mark.parametrize(
    ("imports", "launch"),
    [
        ("from .helpers import launch", "launch"),
        ("from pkg.helpers import launch as start", "start"),
        ("from pkg import launch", "launch"),
        ("from . import helpers", "helpers.launch"),
    ],
)
def test_a_caller_with_no_stream_word_is_checked(tmp_path, imports, launch):
    early = package(READS_EARLY.format(imports=imports, launch=launch, wait="pass"))
    assert findings(tmp_path, early) == findings(tmp_path, early, "pkg/user.py") == [("user.py", 8, "STL202")]
    assert findings(tmp_path, package(READS_EARLY.format(imports=imports, launch=launch, wait="done.wait()"))) == []


def test_a_cached_caller_is_checked_again_when_its_helper_changes(tmp_path):
    files = package(READS_EARLY.format(imports="from .helpers import launch", launch="launch", wait="pass"))
    cache = {"cache_dir": str(tmp_path / ".cache")}
    quiet = {**files, "pkg/helpers.py": "def launch(x):\n    return x, None\n"}
    assert findings(tmp_path, quiet, **cache) == []
    assert findings(tmp_path, {"pkg/helpers.py": HELPERS}, **cache) == [("user.py", 8, "STL202")]


def test_a_block_from_another_file_is_blamed_where_it_is_used(tmp_path):
    user = """
        import torch
        from .helpers import overlapped

        def total(x):
            y = x.sqrt()
            with overlapped():
                z = y.sum()
            return z
    """
    assert findings(tmp_path, package(user)) == [("user.py", 8, "STL201")]


def test_a_bug_inside_an_imported_file_is_reported_there_only(tmp_path):
    files = package(READS_EARLY.format(imports="from .helpers import launch", launch="launch", wait="done.wait()"))
    files["pkg/helpers.py"] = HELPERS.replace("    SIDE.wait_stream(torch.cuda.current_stream())\n", "").replace(
        "x * 2", "x.square()"
    )
    assert findings(tmp_path, files) == [("helpers.py", 11, "STL201")]


@pytest.mark.parametrize(("body", "codes"), [("return x.max().item()", []), ("return x.max()", ["STL201"])])
def test_a_blocking_call_in_a_plain_helper_orders(tmp_path, body, codes):
    user = """
        import torch
        from .stats import peak

        def run(x, side):
            y = x.sqrt()
            peak(x)
            with torch.cuda.stream(side):
                z = y.sum()
            torch.cuda.current_stream().wait_stream(side)
            return z
    """
    files = {"pkg/__init__.py": "", "pkg/stats.py": f"def peak(x):\n    {body}\n", "pkg/user.py": user}
    assert [code for *_, code in findings(tmp_path, files)] == codes


@pytest.mark.parametrize(("fork", "codes"), [("", ["STL201"]), ("after(lane, here())", [])])
def test_declared_wrappers_act_like_torchs_calls(tmp_path, fork, codes):
    files = {
        "pyproject.toml": """
            [tool.streamlint.wrappers]
            new-stream = ["gpulib.make_lane"]
            current-stream = ["gpulib.here"]
            stream-context = ["gpulib.on"]
            wait-stream = ["gpulib.after"]
        """,
        "user.py": f"""
            from gpulib import after, here, make_lane, on

            def run(x):
                lane = make_lane()
                y = x.sqrt()
                {fork}
                with on(lane):
                    z = y.sum()
                after(here(), lane)
                return z
        """,
    }
    assert [code for *_, code in findings(tmp_path, files)] == codes


@pytest.mark.parametrize(("restore", "codes"), [("", ["STL103"]), ("torch._C._cuda_setStream(there._cdata)", [])])
def test_torchs_own_context_is_tried_across_devices(tmp_path, restore, codes):
    source = f"""
        import contextlib
        import torch

        def current_stream():
            return torch.cuda.Stream(_cdata=torch._C._cuda_getCurrentStream())

        @contextlib.contextmanager
        def stream(wanted):
            here = current_stream()
            with torch.cuda.device(wanted.device):
                there = current_stream()
            torch._C._cuda_setStream(wanted._cdata)
            try:
                yield
            finally:
                {restore}
                torch._C._cuda_setStream(here._cdata)
    """
    files = {"torch/__init__.py": "", "torch/cuda/__init__.py": source}
    assert [code for *_, code in findings(tmp_path, files)] == codes
