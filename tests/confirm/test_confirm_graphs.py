"""STL601-603: each bug is confirmed with the wrong value or CUDA's refusal, and its fixed form is not."""

import sys

import pytest
from confirm_support import DEVICES, confirm, environment, finding, needs_gpu, write

TEMPLATE = """
    import torch
    def main():
        static = torch.ones(4, device="cuda")
        graph, kept = torch.cuda.CUDAGraph(), []
        with torch.cuda.graph(graph):
            doubled = static * 2
            {captured}
        {rest}
    if __name__ == "__main__":
        main()
    """
REPLAY = "graph.replay(); return doubled.clone()"
STEPS = "for step in (3, 4): static.fill_(step); graph.replay(); kept.append({})\n        return {}"
# The code, the two ends, what the detail says, then (captured, rest) with the bug and with the fix.
PROGRAMS = {
    "input_rebound": (
        ("STL601", "static * 2", "static = st"), "expected [10, 10, 10, ...], observed [2, 2, 2, ...]",
        ("", f"static = static + 4\n        {REPLAY}"), ("", f"static = static.add_(4)\n        {REPLAY}"),
    ),
    "output_rebound": (
        ("STL601", "static * 2", "doubled = do"), "expected [2, 2, 2, ...], observed [7, 7, 7, ...]",
        ("", f"doubled = doubled.new_full((4,), 7)\n        {REPLAY}"),
        ("", f"doubled = doubled.fill_(7)\n        {REPLAY}"),
    ),
    "intermediate_rebound": (
        ("STL601", "doubled + 1", "doubled = do"), "expected [2, 2, 2, ...], observed [7, 7, 7, ...]",
        ("final = doubled + 1", f"doubled = doubled.new_full((4,), 7)\n        {REPLAY}"),
        ("final = doubled + 1", f"doubled = doubled.fill_(7)\n        {REPLAY}"),
    ),
    "output_kept": (
        ("STL602", "static * 2", "torch.stack(kept)"), "expected [6, 6, 6, ...], observed [8, 8, 8, ...]",
        ("", STEPS.format("doubled", "torch.stack(kept)")), ("", STEPS.format("doubled.clone()", "torch.stack(kept)")),
    ),
    "output_kept_and_returned": (
        ("STL602", "static * 2", "return kept"), "expected [6, 6, 6, ...], observed [8, 8, 8, ...]",
        ("", STEPS.format("doubled.sum() * 0); kept.append(doubled", "kept")),
        ("", STEPS.format("doubled + 0", "kept")),
    ),
    "never_replayed": (
        ("STL602", "static * 2", "doubled.clone()"), "expected [2, 2, 2, ...], observed [0, 0, 0, ...]",
        ("", "return doubled.clone()"), ("", "graph.replay()\n        return doubled.clone()"),
    ),
    "host_waits": (
        ("STL603", "float(peak)"), "CUDA rejected the capture",
        ("peak = doubled.max(); float(peak)", REPLAY), ("peak = 2; float(peak)", REPLAY),
    ),
}  # fmt: skip
GPU_ONLY = {
    "input_freed": (
        ("STL601", "static * 2", "del static"), "expected [2, 2, 2, ...], observed [0, 0, 0, ...]",
        ("", f"del static\n        {REPLAY}"), ("", f"kept.append(static)\n        del static\n        {REPLAY}"),
    ),
    "pageable_copy": (
        ("STL603", 'torch.tensor([1.0], device=where)'), "CUDA rejected the capture",
        ("where = 'cuda'; torch.tensor([1.0], device=where)", REPLAY),
        ("where = 'cpu'; torch.tensor([1.0], device=where)", REPLAY),
    ),
}  # fmt: skip
CASES = [
    *(("simulated", name) for name in PROGRAMS),
    *(pytest.param("gpu", name, marks=needs_gpu) for name in PROGRAMS | GPU_ONLY),
]


def graph_finding(folder, name, fixed):
    (code, *ends), _, *forms = (PROGRAMS | GPU_ONLY)[name]
    captured, rest = forms[fixed]
    path = write(folder / f"{name}_{int(fixed)}.py", TEMPLATE.format(captured=captured, rest=rest))
    return finding(path, code, "main", *ends)


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    cache = {}

    def on(device):
        if device not in cache:
            folder, names = tmp_path_factory.mktemp(device), PROGRAMS | GPU_ONLY if device == "gpu" else PROGRAMS
            findings = {(name, fixed): graph_finding(folder, name, fixed) for name in names for fixed in (False, True)}
            with environment(device):
                cache[device] = confirm(findings, repro_dir=str(folder / "saved"))
        return cache[device]

    return on


@pytest.mark.parametrize(("device", "name"), CASES)
def test_the_bug_is_confirmed(verdicts, device, name):
    confirmation = verdicts(device)[name, False]
    assert confirmation.verdict == "confirmed", confirmation.detail
    assert (PROGRAMS | GPU_ONLY)[name][1] in confirmation.detail


@pytest.mark.parametrize(("device", "name"), CASES)
def test_the_fixed_program_is_not(verdicts, device, name):
    assert verdicts(device)[name, True].verdict == "not-reproduced", verdicts(device)[name, True].detail


@pytest.mark.parametrize("device", DEVICES)
def test_a_refused_capture_is_saved_as_a_script(verdicts, device):
    assert "Saved as" in verdicts(device)["host_waits", False].detail


def test_the_users_command_can_be_the_caller(tmp_path):
    rebound = graph_finding(tmp_path, "input_rebound", fixed=False)
    with environment("simulated"):
        confirmation = confirm({0: rebound}, command=f"{sys.executable} {rebound.path}")[0]
    assert confirmation.verdict == "confirmed" and confirmation.detail.endswith("Ran the command.")
