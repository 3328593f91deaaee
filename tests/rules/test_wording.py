"""What findings say. After a change of wording, rerun with UPDATE_SNAPSHOTS=1 and read the diff."""

import os
import subprocess
import sys
import textwrap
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
SHOWN = [*sorted(FIXTURES.glob("stl[1-6]*/bad.py")), *(FIXTURES / "cases" / name / "bad.py" for name in CASES_SHOWN)]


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
def test_every_finding_ends_with_a_fix_and_every_race_shows_both_ends(path, tmp_path):
    for finding in lint(unmarked(path.read_text(encoding="utf-8")), tmp_path / "case.py"):
        assert finding.label and finding.fix.message
        if finding.evidence is None:
            assert finding.code == "STL301" and finding.related
        elif finding.evidence.kind in ("race", "reuse"):
            assert any(label.role == "producer" for label in finding.related) or "call" in finding.notes[-1]
            assert [step.kind for step in finding.timeline].count("missing-wait") == 1


def test_a_finding_stays_on_the_first_line_of_a_long_call(tmp_path):
    text = (
        "import torch\ndef run(x, side):\n    y = x * 2\n    with torch.cuda.stream(side):\n"
        "        z = torch.add(\n            y, 1\n        )\n    side.synchronize()\n    return z\n"
    )
    (finding,) = lint(text, tmp_path / "long.py")
    assert (finding.span.line, underlined(text, finding.span)) == (5, "torch.add(")


def test_a_stream_of_another_file_is_shown_there_and_not_named_by_its_local(tmp_path):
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
    assert finding.message == "`doubled` may be read before a side stream writes it"
    shown = {label.message: (Path(label.path).name, label.span.line) for label in finding.related}
    assert shown["the side stream is made here"] == ("helpers.py", 3)
    assert shown["the side stream is entered here"] == ("helpers.py", 5)
    assert finding.fix.paste == "main.wait_event(done)"


def only_finding(body, folder):
    (finding,) = lint("import torch\n" + textwrap.dedent(body), folder / "case.py")
    return finding


def test_a_stream_behind_a_property_is_named_as_the_block_names_it(tmp_path):
    finding = only_finding(
        """
        class Model:
            def __init__(self):
                self._hidden = torch.cuda.Stream()
            @property
            def side(self):
                return self._hidden
            def run(self, x):
                y = x * 2
                with torch.cuda.stream(self.side):
                    y.add_(1)
                self.side.synchronize()
        """,
        tmp_path,
    )
    assert "on `self.side` before" in finding.message


def test_two_streams_of_one_name_are_told_apart(tmp_path):
    finding = only_finding(
        """
        def step(x):
            stream = torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                x.mul_(2)
        x = torch.ones(8, device="cuda")
        step(x)
        step(x)
        torch.cuda.synchronize()
        """,
        tmp_path,
    )
    assert finding.message.count("`stream`") == 1 and "another" not in finding.message


@pytest.mark.parametrize(
    ("before", "between", "after", "flaw"),
    [
        ("main.wait_stream(side)", "pass", "pass", "it comes before the write"),
        ("pass", "pass", "main.wait_stream(side)", "it comes after the read"),
        ("pass", "side.wait_stream(main)", "pass", "it makes `side` wait, not the caller's stream"),
        ("done = side.record_event()", "done.wait()", "pass", "its event was recorded before the write"),
        ("pass", "main.synchronize()", "pass", "it waits for the caller's stream, not for `side`"),
    ],
)
def test_a_wait_that_fails_to_help_is_shown_with_its_flaw(before, between, after, flaw, tmp_path):
    finding = only_finding(
        f"""
        def run(x):
            main, side = torch.cuda.current_stream(), torch.cuda.Stream()
            side.wait_stream(main)
            {before}
            with torch.cuda.stream(side):
                x.mul_(2)
            {between}
            y = x + 1
            {after}
            return y
        """,
        tmp_path,
    )
    assert f"does not help: {flaw}" in [label.message for label in finding.related]


def test_work_that_is_left_pending_is_reported_as_such(tmp_path):
    finding = only_finding(
        """
        class Average:
            def __init__(self):
                self.stream = torch.cuda.Stream()
            def update(self, weights: torch.Tensor):
                self.stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self.stream):
                    weights.mul_(0.5)
        """,
        tmp_path,
    )
    assert finding.message.startswith("`self.stream` may still be writing `weights` when `Average.update` returns")
    assert finding.label == "written on `self.stream`" and not finding.fix.edits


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


def test_the_tensor_is_named_and_not_the_constant_beside_it(tmp_path):
    finding = only_finding(
        """
        def run(x, side):
            scale = torch.full((1,), 0.5, device="cuda")
            hidden = x.relu()
            with torch.cuda.stream(side):
                y = scale * hidden
            side.synchronize()
            return y
        """,
        tmp_path,
    )
    assert "`hidden`" in finding.message


def test_no_wait_is_put_behind_a_kernel_that_may_poll_the_tensor(tmp_path):
    finding = only_finding(
        """
        def run(x: torch.Tensor):
            side = torch.cuda.Stream()
            signals = torch.zeros(8, device="cuda")
            out = kernels.product(x, signals)
            with torch.cuda.stream(side):
                kernels.raise_flag(signals)
            side.synchronize()
            return out
        """,
        tmp_path,
    )
    assert "may be used on `side`" in finding.message
    assert "right after line 5; any later, it could hang, as the kernel at line 6 may poll" in finding.fix.message
    assert not finding.fix.edits
