"""Runs commands under the sanitizer, on the simulator or on a GPU."""

import os
import shlex
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch

SIMULATOR = str(Path(__file__).parents[1] / "simulator")
PYTHON = shlex.quote(sys.executable)
RUN_EACH = f"{PYTHON} {shlex.quote(str(Path(__file__).with_name('run_each.py')))}"
needs_gpu = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no CUDA device")]


def environment(device):
    variables = {"STREAMLINT_TRACEBACK": "1"}
    if device == "simulated":
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [SIMULATOR, os.environ.get("PYTHONPATH")]))
        variables["CUDA_VISIBLE_DEVICES"] = ""
    return mock.patch.dict(os.environ, variables)
