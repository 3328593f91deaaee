"""Small programs with known findings, and ways to run the command."""

import json
import os
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
COMMAND = [sys.executable, "-m", "streamlint"]

RAW_SETTER = "import torch\n\n\ndef switch(stream):\n    torch._C._cuda_setStream(stream._cdata)\n"  # STL101, line 5
RACE = """\
import torch


def summed(losses):
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        total = losses.sum()
    return total.item()
"""  # STL202, line 9
OLD_TORCH_RANDOM = """\
import torch

side = torch.cuda.Stream()
with torch.cuda.stream(side):
    noise = torch.randn(8, device="cuda")
torch.cuda.synchronize()
"""  # STL401 on torch 1.1
KERNEL = """\
#include <torch/extension.h>

__global__ void fill(float* data) { data[threadIdx.x] = 1; }

void launch(at::Tensor tensor) {
  fill<<<1, 32>>>(tensor.data_ptr<float>());
}
"""  # STL501, line 6
UNPARSABLE = "import torch\nwith torch.cuda.stream(side:\n"  # STL902


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def notebook(*cells):
    return json.dumps(
        {
            "cells": [
                {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None, "source": source}
                for source in cells
            ],
            "metadata": {"language_info": {"name": "python"}},
            "nbformat": 4,
            "nbformat_minor": 4,
        }
    )


def run(*arguments, command=COMMAND, stdin="", variables=None):
    environment = {**os.environ, **(variables or {})}
    return subprocess.run(
        [*command, *map(str, arguments)], input=stdin, capture_output=True, text=True, env=environment, timeout=600
    )


def places(diagnostics):
    return [(Path(found.path).as_posix(), found.span.line, found.code) for found in diagnostics]


def json_places(text):
    return [(os.path.relpath(found["filename"]), found["location"]["row"], found["code"]) for found in json.loads(text)]
