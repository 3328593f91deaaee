"""Loads a part of streamlint by path, without putting streamlint's own environment on `sys.path`.

As a script, `boot.py MODULE FOLDER` calls that module's `start(FOLDER)`.
"""

import importlib
import importlib.machinery
import importlib.util
import os
import sys

ALIAS = "_streamlint_attached"
OLDEST_PYTHON = (3, 10)


def start(module: str, folder: str) -> None:
    root = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    feature = module.partition(".")[0]
    # These two packages stay empty: their `__init__.py` belongs to the linter's side.
    for name, path in ((ALIAS, root), (f"{ALIAS}.{feature}", os.path.join(root, feature))):
        spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [path]
        sys.modules.setdefault(name, importlib.util.module_from_spec(spec))
    importlib.import_module(f"{ALIAS}.{module}").start(folder)


if __name__ == "__main__":
    if tuple(sys.version_info) < OLDEST_PYTHON:
        sys.exit("experiments need Python 3.10 or later")
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [os.path.abspath(folder) for folder in sys.path if os.path.realpath(folder) != here]
    start(*sys.argv[1:])
