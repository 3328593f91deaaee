import pytest

from streamlint.doors.cli import main


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Each test runs in an empty folder of its own."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    for name in ("FORCE_COLOR", "STREAMLINT_NO_SHORTCUTS", "STREAMLINT_TRACEBACK"):
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture
def cli(capfd):
    """Calls the command in this process, and gives (status, stdout, stderr)."""

    def call(*arguments):
        return main(list(arguments)), *capfd.readouterr()

    return call
