"""Replays every Python fixture: as it is, with torch under an alias, and with no driver."""

import ast
import re

import pytest
from rule_cases import BAD, GOOD, MARKER, expected, lint, name_of, unmarked

# Bugs that are found only when main() shows how the code is called.
MISSED_WITHOUT_MAIN = {
    "pairs/disk_offload_drops_weights_in_use",
    "pairs/grad_norm_property_side_stream",
    "pairs/host_read_during_capture",
    "pairs/kv_swap_waits_only_when_storing",
    "pairs/offload_hook_swaps_data_under_compute",
    "pairs/ping_pong_grad_bucket_refill",
}


def plain(text):
    return text


def aliased(text):
    if not re.search(r"(?m)^import torch$", text):
        return text
    lines = re.sub(r"(?m)^import torch$", "import torch as th", text).splitlines(keepends=True)
    use = re.compile(r"(?<![\w.\"'])torch\b(?!:)")
    return "".join(line if re.match(r"\s*(import|from) ", line) else use.sub("th", line) for line in lines)


def without_main(text):
    """Keeps the line numbers. A main() that holds every marker is the bug itself, and stays."""
    lines = text.splitlines(keepends=True)
    for node in ast.parse(text).body:
        if isinstance(node, ast.FunctionDef) and node.name == "main":
            start = min(part.lineno for part in (node, *node.decorator_list)) - 1
            lines[start : node.end_lineno] = ["\n"] * (node.end_lineno - start)
    rest = "".join(lines)
    return text if MARKER.search(text) and not MARKER.search(rest) else rest


def forms(paths):
    for path in paths:
        text = path.read_text(encoding="utf-8")
        for form in (plain, aliased, without_main):
            if form is plain or form(text) != text:
                yield pytest.param(path, form, id=f"{name_of(path)}-{form.__name__}")


def reports(text, folder):
    return {(finding.span.line, finding.code) for finding in lint(unmarked(text), folder / "case.py")}


@pytest.mark.parametrize(("path", "form"), list(forms(BAD)))
def test_a_bad_file_is_reported_on_a_marked_line_and_nowhere_else(path, form, tmp_path):
    text = form(path.read_text(encoding="utf-8"))
    found = reports(text, tmp_path)
    assert found <= expected(text)
    if form is without_main and name_of(path) in MISSED_WITHOUT_MAIN:
        assert not found, "it is found now: take it off the list"
    else:
        assert found


@pytest.mark.parametrize(("path", "form"), list(forms(GOOD)))
def test_a_good_file_is_clean(path, form, tmp_path):
    assert reports(form(path.read_text(encoding="utf-8")), tmp_path) == set()


def test_every_bad_file_has_a_twin_and_every_known_miss_a_file():
    assert BAD and all(path.with_name("good.py") in GOOD for path in BAD)
    assert set(map(name_of, BAD)) >= MISSED_WITHOUT_MAIN


def test_a_block_with_several_yields_is_reported_where_it_hands_over_a_value(tmp_path):
    text = """import torch

def rollouts(env, stream):
    with torch.cuda.stream(stream):
        while env.running:
            frames = env.rollout()
            if frames is None:
                yield
                continue
            yield frames
"""
    assert reports(text, tmp_path) == {(10, "STL106")}
