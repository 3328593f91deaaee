"""Where a project begins and ends, and which Python files it has."""

from __future__ import annotations

import os
from collections import deque

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

INIT = "__init__.py"
BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
INSTALL_FOLDERS = ("site-packages", "dist-packages")
ENVIRONMENT_MARKERS = frozenset({"pyvenv.cfg", "conda-meta"})
SKIPPED_FOLDERS = frozenset(
    ".bzr .direnv .eggs .git .hg .ipynb_checkpoints .mypy_cache .nox .pixi .pytest_cache .ruff_cache "  # noqa: SIM905
    ".streamlint_cache .svn .tox .venv __pycache__ __pypackages__ node_modules site-packages venv".split()
)
MAX_FILES = 12_000
MAX_FOLDERS = 6_000


def python_files(root: str, is_marked: bool) -> Iterator[os.DirEntry[str]]:
    """The shallowest first, up to the bounds. With nothing to mark the root, only packages belong to it."""
    pending = deque([(root, is_marked)])
    files = folders = 0
    while pending and files < MAX_FILES and folders < MAX_FOLDERS:
        folder, is_inside = pending.popleft()
        folders += 1
        if folder != root and not is_inside and not os.path.exists(os.path.join(folder, INIT)):
            continue
        try:
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError:
            continue
        if folder != root and _is_another_project(entries):
            continue
        for name, entry in sorted(entries.items()):
            if entry.is_dir(follow_symlinks=False):
                if name not in SKIPPED_FOLDERS and not name.startswith(".") and (folder, name) != (root, "build"):
                    pending.append((entry.path, is_inside or INIT in entries))
            elif name.endswith(".py"):
                files += 1
                yield entry


def _is_another_project(entries: dict[str, os.DirEntry[str]]) -> bool:
    has_build_file = INIT not in entries and any(name in entries for name in BUILD_FILES)
    return has_build_file or ".git" in entries or not ENVIRONMENT_MARKERS.isdisjoint(entries)
