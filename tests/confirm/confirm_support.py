"""Builds findings by hand, so that these tests do not depend on what the analysis reports."""

import os
import textwrap
from pathlib import Path
from unittest import mock

import pytest
import torch

from streamlint.confirm import ConfirmOptions, confirm_all
from streamlint.diagnostics import Diagnostic, Evidence, Site, Span

SIMULATOR = str(Path(__file__).parents[1] / "simulator")
needs_gpu = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no CUDA device")]
DEVICES = ["simulated", pytest.param("gpu", marks=needs_gpu)]


def environment(device, **variables):
    if device == "simulated":
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [SIMULATOR, os.environ.get("PYTHONPATH")]))
        variables["CUDA_VISIBLE_DEVICES"] = ""
    return mock.patch.dict(os.environ, variables)


def write(path, source, fixed=False):
    """Lines that end in `# fix` are in the fixed program only, and those in `# bug` in the other."""
    dropped = "# bug" if fixed else "# fix"
    lines = textwrap.dedent(source).lstrip("\n").splitlines()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines if not line.endswith(dropped)), encoding="utf-8")
    return path


def site(path, text):
    """The first occurrence of the text; a leading "host:" or "caller:" says who makes the access."""
    source, code = path.read_text(encoding="utf-8"), text.removeprefix("host:").removeprefix("caller:")
    offset = source.index(code)
    line, column = source.count("\n", 0, offset) + 1, offset - source.rfind("\n", 0, offset)
    span = Span(line, column, line, column + len(code))
    return Site(str(path), span, on_host=text.startswith("host:"), by_caller=text.startswith("caller:"))


def finding(path, code, entry, first, second=None):
    kind = {"1": "stream-state", "3": "reuse"}.get(code[3], "race" if second else "stream-state")
    kind = {"STL601": "graph-input", "STL602": "graph-output", "STL603": "graph-capture"}.get(code, kind)
    evidence = Evidence(kind, entry, site(path, first), second and site(path, second))
    return Diagnostic(code, "a message", str(path), (evidence.second or evidence.first).span, evidence=evidence)


def confirm(findings, **options):
    """Takes and returns dicts. One call serves many tests, because each call imports torch anew."""
    results = confirm_all(list(findings.values()), ConfirmOptions(**options))
    return {name: result.confirmation for name, result in zip(findings, results, strict=True)}
