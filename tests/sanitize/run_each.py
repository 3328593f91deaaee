"""Runs each script of a folder in a process of its own, and imports torch only once."""

import atexit
import os
import runpy
import sys
import traceback
from pathlib import Path

import torch._dynamo  # noqa: F401

running = 0
for script in sorted(Path(sys.argv[1]).glob("*.py")):
    if running >= min(8, os.cpu_count() or 1):
        os.wait()
        running -= 1
    running += 1
    if os.fork() == 0:
        try:
            kept = runpy.run_path(str(script))
            atexit._run_exitfuncs()
        except BaseException:
            script.with_suffix(".error").write_text(traceback.format_exc())
        os._exit(0)
for _ in range(running):
    os.wait()
