from pathlib import Path

import pytest

from streamlint.doors.cli import main


@pytest.fixture
def audit(tmp_path, monkeypatch, capfd):
    """Audits some source as a file of an empty folder, and gives (status, stdout, stderr)."""

    def call(source, *flags, name="train.py"):
        Path(name).write_text(source, encoding="utf-8")
        return main(["--audit", *flags, name]), *capfd.readouterr()

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    return call
