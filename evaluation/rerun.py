"""Lints the pinned releases, and compares the findings with the recorded verdicts.

    python evaluation/rerun.py [--only python|native] [NAME | NAME==VERSION ...]

Prints the findings that came (they have no verdict) or went (they have one, and are no longer reported), then the
precision of each rule. Exits with 1 if any came or went. The sources are downloaded with pip, which installs nothing
but runs the metadata step of a release that has no wheel. They are kept in $RELEASES (default:
~/.cache/streamlint-releases).
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from pathlib import Path, PurePosixPath
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
SUFFIXES = {"python": (".py", ".ipynb"), "native": (".cu", ".cuh", ".cpp", ".cc", ".h", ".hpp")}
SUFFIXES["all"] = SUFFIXES["python"] + SUFFIXES["native"]
# Wheels differ by platform, and the verdicts are for Linux on x86-64.
PLATFORMS = ("linux", "manylinux1", "manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, 40)))
FILES_PER_COMMAND = 1000


class EvaluationError(Exception):
    pass


class Finding(NamedTuple):
    release: str
    path: str
    line: int
    code: str

    def __str__(self) -> str:
        return f"{self.release} {self.path}:{self.line} {self.code}"


def read_verdicts(folder: Path) -> dict[Finding, bool]:
    verdicts = {}
    for table in sorted(folder.glob("verdicts-*.tsv")):
        with table.open(encoding="utf-8", newline="") as lines:
            for number, row in enumerate(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE), 2):
                if row.get("verdict") not in ("true", "false") or not row["line"].isdigit():
                    raise EvaluationError(f"{table}:{number}: needs a line number and the verdict `true` or `false`")
                verdicts[Finding(row["release"], row["path"], int(row["line"]), row["code"])] = row["verdict"] == "true"
    return verdicts


def fetch(release: str, cache: Path) -> Path:
    """The folder with the release's sources. It appears whole or not at all."""
    folder = cache / release.replace("==", "-")
    if not folder.is_dir():
        print(f"downloading {release}", file=sys.stderr)
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            download_sources(release, Path(scratch)).rename(folder)
    return folder


def download_sources(release: str, scratch: Path) -> Path:
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--ignore-requires-python", release]
    pip += ["--dest", str(scratch)]
    for_linux = ["--only-binary=:all:", "--python-version=3.11", *(f"--platform={name}_x86_64" for name in PLATFORMS)]
    tree = scratch / "sources"
    subprocess.run([*pip, *for_linux], capture_output=True)
    if wheel := next(scratch.glob("*.whl"), None):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(tree, [name for name in archive.namelist() if name.endswith(SUFFIXES["all"])])
        return tree
    # pip unpacks a source archive before it asks for its metadata, which often fails for want of torch.
    from_source = ["--no-binary=:all:", "--no-build-isolation", "--no-clean"]
    done = subprocess.run(
        [*pip, *from_source], capture_output=True, text=True, env=os.environ | {"TMPDIR": str(scratch)}
    )
    unpacked = next((path for path in scratch.glob("pip-download-*/*") if path.is_dir()), None)
    if unpacked is None:
        raise EvaluationError(f"could not download {release}: {done.stderr.strip()[-300:]}")
    for path in unpacked.rglob("*"):
        if path.name.endswith(SUFFIXES["all"]) and path.is_file() and not path.is_symlink():
            target = tree / path.relative_to(unpacked)
            target.parent.mkdir(parents=True, exist_ok=True)
            path.rename(target)
    return tree


def lint(release: str, folder: Path, only: str) -> dict[Finding, str]:
    """Each finding with its message."""
    names = sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.name.endswith(SUFFIXES[only]))
    batches = [names[start : start + FILES_PER_COMMAND] for start in range(0, len(names), FILES_PER_COMMAND)]
    command = [sys.executable, "-P" if sys.version_info >= (3, 11) else "-I", "-m", "streamlint"]
    command += ["--no-cache", "--isolated", "--output-format=json", "--"]
    findings = {}
    for batch in batches:
        done = subprocess.run([*command, *batch], cwd=folder, capture_output=True, text=True)
        if done.returncode not in (0, 1) or not done.stdout.strip():
            raise EvaluationError(f"streamlint failed on {release}: {done.stderr.strip()[-300:]}")
        for report in json.loads(done.stdout):
            path = Path(os.path.relpath(folder.resolve() / report["filename"], folder.resolve())).as_posix()
            findings[Finding(release, path, report["location"]["row"], report["code"])] = report["message"]
    return findings


def compare(findings: dict[Finding, str], verdicts: dict[Finding, bool]) -> list[str]:
    came = [f"came: {each} {findings[each]}" for each in sorted(findings.keys() - verdicts.keys())]
    went = [f"went: {each} (was {str(verdicts[each]).lower()})" for each in sorted(verdicts.keys() - findings.keys())]
    return came + went


def precision_table(findings: dict[Finding, str], verdicts: dict[Finding, bool]) -> list[str]:
    counts = Counter((rule, verdicts.get(each)) for each in findings for rule in (each.code, "overall"))
    rows = [f"{'rule':<8}{'true':>6}{'false':>7}{'unread':>8}{'precision':>11}"]
    for rule in (*sorted({each.code for each in findings}), "overall"):
        true, false, unread = (counts[rule, verdict] for verdict in (True, False, None))
        share = f"{true / (true + false):.1%}" if true + false else "-"
        rows.append(f"{rule:<8}{true:>6}{false:>7}{unread:>8}{share:>11}")
    return rows


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("releases", nargs="*", metavar="RELEASE", help="default: all of releases.txt")
    parser.add_argument("--only", choices=["python", "native"], default="all", help="lint just these sources")
    parser.add_argument("--data", type=Path, default=HERE, help="the folder with releases.txt and verdicts-*.tsv")
    options = parser.parse_args(arguments)
    pinned = (options.data / "releases.txt").read_text(encoding="utf-8").split()
    by_name = {name: release for release in pinned for name in (release, release.partition("==")[0])}
    if unknown := [name for name in options.releases if name not in by_name]:
        parser.error(f"not in releases.txt: {', '.join(unknown)}")
    releases = list(dict.fromkeys(by_name[name] for name in options.releases or pinned))
    cache = Path(os.environ.get("RELEASES") or Path.home() / ".cache" / "streamlint-releases").resolve()
    try:
        verdicts = {
            finding: verdict
            for finding, verdict in read_verdicts(options.data).items()
            if finding.release in releases and PurePosixPath(finding.path).suffix in SUFFIXES[options.only]
        }
        findings: dict[Finding, str] = {}
        for release in releases:
            findings |= lint(release, fetch(release, cache), options.only)
    except EvaluationError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    changes = compare(findings, verdicts)
    print(*changes, *precision_table(findings, verdicts), sep="\n")
    return 1 if changes else 0


if __name__ == "__main__":
    sys.exit(main())
