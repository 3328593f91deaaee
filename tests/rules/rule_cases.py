"""Loads the Python fixtures, and lints and fixes programs in this process."""

import re
from pathlib import Path

from streamlint import Settings, lint_source
from streamlint.fixing.loop import fix_source

FIXTURES = Path(__file__).parents[2] / "fixtures"
BAD = sorted(FIXTURES.rglob("bad.py"))
GOOD = sorted(set(FIXTURES.rglob("*.py")) - set(BAD))
MARKER = re.compile(r" *# expect: (STL\d+(?:, STL\d+)*)")


def name_of(path):
    return path.relative_to(FIXTURES).as_posix().removeprefix("cases/").removesuffix("/bad.py")


def expected(text):
    """Each (line, code) that is an acceptable report."""
    lines = enumerate(text.splitlines(), 1)
    return {(row, code) for row, line in lines for codes in MARKER.findall(line) for code in codes.split(", ")}


def unmarked(text):
    return MARKER.sub("", text)


def lint(text, path):
    version = re.match(r"# torch: (\S+)", text)
    return lint_source(text, path, Settings(isolated=True, torch_version=version[1] if version else None))


def fix(text, path):
    return fix_source(str(path), text.encode(), lambda data: lint(data.decode(), path), unsafe=True)
