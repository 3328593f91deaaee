"""What `--sanitize` costs in time and memory. Needs an idle GPU, torchvision and transformers.

    python evaluation/sanitize/cost.py

Three processes load at once and then take turns: a plain one, one under `--sanitize`, one under torch's sanitizer.
"""

import fcntl
import json
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measuring import python, run, under_streamlint

WARM_UP = 3
STEPS = {"plain": 20, "streamlint": 20, "torch": 3}
SHORT_RUN = 200


def training_steps() -> dict[str, Callable[[], None]]:
    import torch
    import torchvision
    import transformers

    def step_of(model: torch.nn.Module, loss: Callable[[], torch.Tensor]) -> Callable[[], None]:
        optimizer = torch.optim.AdamW(model.parameters())

        def step() -> None:
            optimizer.zero_grad()
            loss().backward()
            optimizer.step()

        return step

    linear = torch.nn.Sequential(*[torch.nn.Linear(512, 512) for _ in range(20)]).cuda()
    resnet, gpt = torchvision.models.resnet50().cuda(), transformers.GPT2LMHeadModel(transformers.GPT2Config()).cuda()
    rows, images = torch.randn(64, 512, device="cuda"), torch.randn(64, 3, 224, 224, device="cuda")
    tokens = torch.randint(0, 5000, (8, 512), device="cuda")
    return {
        "20 linear layers": step_of(linear, lambda: linear(rows).sum()),
        "ResNet-50": step_of(resnet, lambda: resnet(images).sum()),
        "GPT-2": step_of(gpt, lambda: gpt(tokens, labels=tokens).loss),
    }


def median_milliseconds(step: Callable[[], None], count: int) -> float:
    import torch

    times = []
    for _ in range(count):
        torch.cuda.synchronize()
        start = time.perf_counter()
        step()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def megabytes_after(step: Callable[[], None], count: int) -> float:
    """Each step also uploads a batch on a side stream, and the host never waits, so nothing is known to be over."""
    import torch

    main, side, batch = torch.cuda.current_stream(), torch.cuda.Stream(), torch.zeros(64, 512, pin_memory=True)
    for _ in range(count):
        with torch.cuda.stream(side):
            uploaded = batch.cuda(non_blocking=True)
        main.wait_stream(side)
        uploaded.record_stream(main)
        uploaded.sum()
        step()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def take_turn(watcher: str) -> None:
    steps = training_steps()
    for step in steps.values():
        median_milliseconds(step, WARM_UP)
    Path(f"{watcher}.ready").touch()
    deadline = time.monotonic() + 120
    while len(list(Path().glob("*.ready"))) < len(STEPS) and time.monotonic() < deadline:
        time.sleep(0.1)
    with open("turn", "w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        figures = {name: median_milliseconds(step, STEPS[watcher]) for name, step in steps.items()}
        if watcher == "streamlint":
            for total, count in ((SHORT_RUN, SHORT_RUN), (10 * SHORT_RUN, 9 * SHORT_RUN)):
                figures[f"MiB after {total} steps"] = megabytes_after(steps["20 linear layers"], count)
    print("figures:", json.dumps(figures))


def main() -> None:
    script = Path(__file__).resolve()
    with tempfile.TemporaryDirectory() as work, ThreadPoolExecutor() as pool:
        plain = pool.submit(run, python(script, "plain"), Path(work))
        theirs = pool.submit(run, python(script, "torch"), Path(work), TORCH_CUDA_SANITIZER="1")
        watched = under_streamlint(python(script, "streamlint"), script, Path(work))
    logs = plain.result().stdout, watched.log, theirs.result().stdout
    base, ours, torchs = (json.loads("".join(re.findall(r"figures: (.*)", log)) or "{}") for log in logs)
    for name, value in ours.items():
        if name in base:
            ratios = f"--sanitize {value / base[name]:.2f}, torch's sanitizer {torchs.get(name, 0) / base[name]:.1f}"
            print(f"{name}: plain {base[name]:.1f} ms; times that: {ratios}")
        else:
            print(f"{name}: {value:.1f}")
    if watched.failed or watched.observed:
        sys.exit(f"{watched.observed}\n{watched.log}")


if __name__ == "__main__":
    take_turn(sys.argv[1]) if sys.argv[1:] else main()
