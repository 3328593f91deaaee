"""With no help from the analysis, each bug is observed once, at both ends, and its fixed form is silent."""

import textwrap
from pathlib import Path

import pytest
from sanitize_programs import ANYWHERE, GPU_ONLY, PRELUDE
from sanitize_support import RUN_EACH, environment, needs_gpu

from streamlint.sanitize import sanitize

PROGRAMS = ANYWHERE | GPU_ONLY
CASES = [*(("simulated", name) for name in ANYWHERE), *(pytest.param("gpu", n, marks=needs_gpu) for n in PROGRAMS)]


@pytest.fixture(scope="module")
def observed(tmp_path_factory):
    runs = {}

    def run(device):
        folder = tmp_path_factory.mktemp(device)
        for name in PROGRAMS if device == "gpu" else ANYWHERE:
            for kept, dropped in (("bug", "fix"), ("fix", "bug")):
                lines = textwrap.dedent(PROGRAMS[name][-1]).splitlines(keepends=True)
                text = "".join(line for line in lines if not line.endswith(f"# {dropped}\n"))
                (folder / f"{name}_{kept}.py").write_text(PRELUDE + text)
        with environment(device):
            return folder, sanitize(f"{RUN_EACH} {folder}", [], [], list(map(str, folder.glob("*.py"))), str)

    def findings_in(device, stem):
        if device not in runs:
            runs[device] = run(device)
        folder, result = runs[device]
        error = folder / f"{stem}.error"
        assert not error.exists(), error.read_text()
        assert not result.failure
        assert not [text for text in result.unseen if stem in text or "internal error" in text]
        return [finding for finding in result.discovered if Path(finding.path).stem == stem]

    return findings_in


@pytest.mark.parametrize(("device", "name"), CASES)
def test_the_bug_is_observed(observed, device, name):
    code, *texts, _ = PROGRAMS[name]
    findings = observed(device, f"{name}_bug")
    assert [(finding.code, finding.confirmation.verdict) for finding in findings] == [(code, "observed")], findings
    (finding,) = findings
    source = Path(finding.path).read_text().splitlines()
    spans = [finding.span, *(label.span for label in finding.related if label.role in ("producer", "consumer"))]
    for text in texts:
        assert any(text in source[span.line - 1] for span in spans), finding


@pytest.mark.parametrize(("device", "name"), CASES)
def test_the_fixed_program_is_silent(observed, device, name):
    assert observed(device, f"{name}_fix") == []
