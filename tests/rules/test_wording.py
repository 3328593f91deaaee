"""What findings say. After a change of wording, rerun with UPDATE_SNAPSHOTS=1 and read the diff."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from rule_cases import BAD, FIXTURES, lint, name_of, unmarked

from streamlint.report.terminal import Palette
from streamlint.report.text import render_full

SNAPSHOTS = Path(__file__).with_name("snapshots")
CASES_SHOWN = (
    "pairs/attention_forks_before_projection",
    "pairs/column_parallel_frozen_weight_handle",
    "pairs/event_waited_on_before_it_is_recorded",
    "pairs/feature_dump_concatenates_pending_downloads",
    "pairs/gathered_negatives_used_before_wait",
    "pairs/grad_offload_hook_host_step",
    "pairs/peer_context_restores_in_wrong_order",
    "pairs/swap_helper_returns_none",
    "seeds/fixtures_built_before_stream_harness",
)
SHOWN = [*sorted(FIXTURES.glob("stl*/bad.py")), *(FIXTURES / "cases" / name / "bad.py" for name in CASES_SHOWN)]


def underlined(text, span):
    return text.splitlines()[span.line - 1][span.column - 1 : span.end_column - 1]


@pytest.mark.parametrize("path", SHOWN, ids=name_of)
def test_the_output_matches_its_snapshot(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = unmarked(path.read_text(encoding="utf-8"))
    output = render_full(lint(text, "bad.py"), {"bad.py": text.encode()}, Palette(False), timeline=True)
    snapshot = SNAPSHOTS / f"{path.parent.name}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_text(output, encoding="utf-8")
    assert output and output == snapshot.read_text(encoding="utf-8")


@pytest.mark.parametrize("path", BAD, ids=name_of)
def test_every_finding_ends_with_a_line_to_paste_and_every_race_shows_both_ends(path, tmp_path):
    for finding in lint(unmarked(path.read_text(encoding="utf-8")), tmp_path / "case.py"):
        assert finding.label and (finding.fix.paste or finding.code == "STL402")
        if finding.evidence is None:
            assert finding.code == "STL301" and finding.related
        elif finding.evidence.kind != "stream-state":
            assert any(label.role == "producer" for label in finding.related) or "caller" in finding.notes[-1]
            assert [step.kind for step in finding.timeline].count("missing-wait") == 1


def test_a_finding_stays_on_the_first_line_of_a_long_call(tmp_path):
    text = (
        "import torch\ndef run(x, side):\n    y = x * 2\n    with torch.cuda.stream(side):\n"
        "        z = torch.add(\n            y, 1\n        )\n    side.synchronize()\n    return z\n"
    )
    (finding,) = lint(text, tmp_path / "long.py")
    assert (finding.span.line, underlined(text, finding.span)) == (5, "torch.add(")


def test_a_stream_of_another_file_is_named_by_its_function(tmp_path):
    helpers = tmp_path / "helpers.py"
    helpers.write_text(
        "import torch\ndef produce(x):\n    side = torch.cuda.Stream()\n"
        "    side.wait_stream(torch.cuda.current_stream())\n    with torch.cuda.stream(side):\n"
        "        y = x * 2\n    return y, side.record_event()\n"
    )
    text = (
        "import torch\nfrom helpers import produce\nmain = torch.cuda.current_stream()\n"
        "doubled, done = produce(torch.ones(8, device='cuda'))\nprint(doubled.sum().item())\n"
    )
    (finding,) = lint(text, tmp_path / "train.py")
    assert finding.message == "`doubled` may be read before the side stream of `produce` writes it"
    assert finding.fix.paste == "done.wait()"


def test_the_output_in_the_docs_is_real(tmp_path):
    (tmp_path / "train.py").write_text(
        "import torch\n\n\ndef total_loss(losses, side):\n    side.wait_stream(torch.cuda.current_stream())\n"
        "    with torch.cuda.stream(side):\n        total = losses.sum()\n    return total.item()\n"
    )
    page = (FIXTURES.parent / "docs" / "output.md").read_text(encoding="utf-8")
    for flags in ([], ["--output-format", "concise", "--timeline"]):
        command = [sys.executable, "-m", "streamlint", "--isolated", "--no-cache", "train.py", *flags]
        output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
        assert f"```text\n{output}```" in page
