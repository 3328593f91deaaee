"""Whether the memory of a process under `--sanitize` grows with the length of its run. Needs a GPU and Linux.

    python evaluation/sanitize/growth.py

Each training step uploads its batch on a side stream, and the host never waits, so no access is known to be over.
"""

import os
import re
import sys
from pathlib import Path

from measuring import describe, python, under_streamlint

SHORT_RUN = 200


def train() -> None:
    import torch

    model = torch.nn.Sequential(*[torch.nn.Linear(512, 512) for _ in range(20)]).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    main, side, batch = torch.cuda.current_stream(), torch.cuda.Stream(), torch.zeros(64, 512, pin_memory=True)
    for step in range(1, 10 * SHORT_RUN + 1):
        with torch.cuda.stream(side):
            uploaded = batch.cuda(non_blocking=True)
        main.wait_stream(side)
        uploaded.record_stream(main)
        optimizer.zero_grad()
        model(uploaded).sum().backward()
        optimizer.step()
        if step in (SHORT_RUN, 10 * SHORT_RUN):
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            print(f"resident after {step} steps: {pages * os.sysconf('SC_PAGE_SIZE') / 2**20:.1f} MiB")


def main() -> None:
    script = Path(__file__).resolve()
    watched = under_streamlint(python(script, "train"), script, script.parent)
    print(*re.findall(r"resident after .*", watched.log), sep="\n")
    if watched.failed or watched.observed:
        sys.exit("\n".join([*map(describe, watched.observed), watched.log]))


if __name__ == "__main__":
    train() if sys.argv[1:] else main()
