"""Loads the experiments by path, without putting streamlint's own environment on `sys.path`."""

import importlib
import importlib.util
import os
import sys
from types import ModuleType

PACKAGE = "_streamlint_experiments"


def load(name: str) -> ModuleType:
    if PACKAGE not in sys.modules:
        folder = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
        spec = importlib.util.spec_from_file_location(PACKAGE, os.path.join(folder, "__init__.py"))
        assert spec
        sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"{PACKAGE}.{name}")


if __name__ == "__main__":
    if tuple(sys.version_info) < (3, 10):
        sys.exit("experiments need Python 3.10 or later")
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [os.path.abspath(folder) for folder in sys.path if os.path.realpath(folder) != here]
    load("server").serve(sys.argv[1])
