"""Runs at the start of each Python process of the user's command, which has this folder on PYTHONPATH."""

import importlib.machinery
import importlib.util
import os
import runpy
import sys

_here = os.path.dirname(os.path.realpath(__file__))
sys.path[:] = [folder for folder in sys.path if os.path.realpath(folder) != _here]

# This file hides the environment's own sitecustomize, if there is one.
_hidden = importlib.machinery.PathFinder.find_spec("sitecustomize")
try:
    if _hidden and _hidden.loader:
        _hidden.loader.exec_module(importlib.util.module_from_spec(_hidden))
finally:
    _boot = runpy.run_path(os.path.join(_here, "boot.py"))
    if "STREAMLINT_ATTACH" in os.environ and tuple(sys.version_info) >= _boot["OLDEST_PYTHON"]:
        _boot["start"](*os.environ["STREAMLINT_ATTACH"].split(":", 1))
