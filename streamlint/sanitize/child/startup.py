"""The way in. A process that never imports torch pays for little more than this file."""

from __future__ import annotations

import json
import os

from ...attach.imports import after_import
from .journal import Journal
from .lines import Lines


def start(folder: str) -> None:
    journal = Journal(folder)
    try:
        with open(os.path.join(folder, "lines.json"), encoding="utf-8") as file:
            lines = Lines(journal, json.load(file))
    except OSError:  # This process has outlived the run.
        return
    journal.write("python")
    lines.watch()

    def attach(torch: object) -> None:
        try:
            from .hooks.install import install

            install(journal, lines)
        except Exception as error:
            journal.write("unusable", text=f"attaching to torch raised {error!r}")
            journal.error()

    after_import("torch", attach)
