"""Gets code into the user's own Python processes, for `--confirm` and `--sanitize`.

streamlint may not be installed there. So this package and the `child` packages are loaded by path under another name,
and use relative imports, torch and the standard library only.
"""

from __future__ import annotations

import os

HOOK = os.path.join(os.path.dirname(os.path.abspath(__file__)), "hook")
BOOT = os.path.join(HOOK, "boot.py")


def environment(module: str, folder: str) -> dict[str, str]:
    """An environment in which each Python process first calls `start(folder)` of this module of streamlint's."""
    return {
        **os.environ,
        "STREAMLINT_ATTACH": f"{module}:{os.path.abspath(folder)}",
        "PYTHONPATH": os.pathsep.join(filter(None, [HOOK, os.environ.get("PYTHONPATH")])),
    }
