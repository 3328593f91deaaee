"""What `--sanitize` costs a training step in time. Needs an idle GPU, torchvision and transformers.

    python evaluation/sanitize/cost.py

Three processes load at once and then take turns: a plain one, one under `--sanitize`, one under torch's sanitizer.
"""

import fcntl
import json
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measuring import describe, python, run, under_streamlint

WARM_UP = 3
PATIENCE_SECONDS = 120
STEPS = {"plain": 30, "streamlint": 30, "torch": 3}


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


def wait_for_all(watcher: str, stage: str) -> None:
    Path(f"{watcher}.{stage}").touch()
    deadline = time.monotonic() + PATIENCE_SECONDS
    while len(list(Path().glob(f"*.{stage}"))) < len(STEPS):
        if time.monotonic() > deadline:
            sys.exit(f"another process was never {stage}")
        time.sleep(0.1)


def take_turn(watcher: str) -> None:
    steps = training_steps()
    for step in steps.values():
        median_milliseconds(step, WARM_UP)
    wait_for_all(watcher, "ready")
    with open("turn", "w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        figures = {name: median_milliseconds(step, STEPS[watcher]) for name, step in steps.items()}
    print("figures:", json.dumps(figures))
    wait_for_all(watcher, "done")  # A process that ends holds up the driver.


def main() -> None:
    script = Path(__file__).resolve()
    with tempfile.TemporaryDirectory() as work, ThreadPoolExecutor() as pool:
        plain = pool.submit(run, python(script, "plain"), Path(work))
        theirs = pool.submit(run, python(script, "torch"), Path(work), TORCH_CUDA_SANITIZER="1")
        watched = under_streamlint(python(script, "streamlint"), script, Path(work))
    logs = plain.result().stdout, watched.log, theirs.result().stdout
    base, ours, torchs = (json.loads("".join(re.findall(r"figures: (.*)", log)) or "{}") for log in logs)
    if watched.failed or watched.observed or not (base and ours and torchs):
        sys.exit(
            "\n".join([*map(describe, watched.observed), watched.log, plain.result().stderr, theirs.result().stderr])
        )
    for name, time_taken in base.items():
        ratios = f"--sanitize {ours[name] / time_taken:.2f}, torch's sanitizer {torchs[name] / time_taken:.1f}"
        print(f"{name}: plain {time_taken:.1f} ms; times that: {ratios}")


if __name__ == "__main__":
    take_turn(sys.argv[1]) if sys.argv[1:] else main()
