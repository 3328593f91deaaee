"""Unpacks the sources of published releases, and prints their folders.

    python evaluation/releases.py RELEASE...

pip, or git for a repository, does the download. pip installs nothing, but runs the metadata step of a release that
has no wheel. The folders are kept in $RELEASES (default: ~/.cache/streamlint-releases).
"""

import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path

from script import EvaluationError, parser_for, run

LISTS = Path(__file__).resolve().with_name("lists")
SUFFIXES = {"python": (".py", ".ipynb"), "native": (".cu", ".cuh", ".cpp", ".cc", ".h", ".hpp")}
SUFFIXES["all"] = SUFFIXES["python"] + SUFFIXES["native"]
RELEASE_HELP = "NAME==VERSION, OWNER+REPO@COMMIT on GitHub, a list in evaluation/lists such as corpus, or a file"
# Wheels differ by platform, and the labels are for Linux on x86-64.
PLATFORMS = ("linux", "manylinux1", "manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, 40)))
PYTHONS = ("3.11", "3.12", "3.8", "3.7")


def named(names: Iterable[str]) -> list[str]:
    """The releases that arguments stand for; see RELEASE_HELP."""
    releases = []
    for name in names:
        if "==" in name or "@" in name:
            releases.append(name)
        elif file := next((path for path in (LISTS / f"{name}.txt", Path(name)) if path.is_file()), None):
            releases += file.read_text(encoding="utf-8").split()
        else:
            raise EvaluationError(f"`{name}` is not {RELEASE_HELP}")
    return list(dict.fromkeys(releases))


def unpack(release: str) -> Path:
    """The folder with the release's sources. It appears whole or not at all."""
    cache = Path(os.environ.get("RELEASES") or Path.home() / ".cache" / "streamlint-releases").resolve()
    folder = cache / release.replace("==", "-")
    if not folder.is_dir():
        print(f"downloading {release}", file=sys.stderr)
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as name:
            scratch = Path(name)
            if "@" in release:
                _from_repository(release, scratch).rename(folder)
            else:
                (_from_wheel(release, scratch) or _from_source_archive(release, scratch)).rename(folder)
    return folder


def _from_repository(release: str, scratch: Path) -> Path:
    """Only its Python files, as one project."""
    repository, commit = release.replace("+", "/", 1).split("@")
    tree = scratch / "sources"
    clone = ["git", "clone", "--quiet", "--no-checkout", "--filter=blob:none", f"https://github.com/{repository}", tree]
    for command in (clone, ["git", "-C", tree, "checkout", "--quiet", commit, "--", "*.py"]):
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise EvaluationError(f"could not download {release}: {done.stderr.strip()[-300:]}")
    return tree


def _download(release: str, scratch: Path, *options: str) -> str:
    """Returns what pip complained of."""
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--ignore-requires-python"]
    command, environment = [*pip, "--dest", str(scratch), *options, release], os.environ | {"TMPDIR": str(scratch)}
    return subprocess.run(command, capture_output=True, text=True, env=environment).stderr


def _from_wheel(release: str, scratch: Path) -> Path | None:
    platforms = [f"--platform={name}_x86_64" for name in PLATFORMS]
    for python in PYTHONS:
        _download(release, scratch, "--only-binary=:all:", f"--python-version={python}", *platforms)
        if wheel := next(scratch.glob("*.whl"), None):
            tree = scratch / "sources"
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(tree, [name for name in archive.namelist() if name.endswith(SUFFIXES["all"])])
            return tree
    return None


def _from_source_archive(release: str, scratch: Path) -> Path:
    # pip unpacks a source archive before it asks for its metadata, which often fails for want of torch.
    complaint = _download(release, scratch, "--no-binary=:all:", "--no-build-isolation", "--no-clean")
    unpacked = next((path for path in scratch.glob("pip-download-*/*") if path.is_dir()), None)
    if unpacked is None:
        raise EvaluationError(f"could not download {release}: {complaint.strip()[-300:]}")
    tree = scratch / "sources"
    for path in list(unpacked.rglob("*")):
        if path.name.endswith(SUFFIXES["all"]) and path.is_file() and not path.is_symlink():
            target = tree / path.relative_to(unpacked)
            target.parent.mkdir(parents=True, exist_ok=True)
            path.rename(target)
    return tree


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("releases", nargs="+", metavar="RELEASE", help=RELEASE_HELP)
    for release in named(parser.parse_args().releases):
        print(unpack(release))
    return 0


if __name__ == "__main__":
    run(main)
