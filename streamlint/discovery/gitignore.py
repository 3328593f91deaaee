"""Applies `.gitignore` files to a walk."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from streamlint.config.patterns import ancestors, is_inside
from streamlint.discovery.brackets import with_plain_brackets

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# pathspec lets a pattern match everything below a folder that it names. The walk asks about each entry itself, as git
# does, so patterns and paths both end in a mark that no folder's name can hold.
_END = "\0"
# Git matches bytes, so `?` is not enough for an accented letter.
_BYTE_FOR_BYTE = "latin-1"


class IgnoreFile:
    """The patterns of one file, which hold below `folder`."""

    def __init__(self, folder: str, lines: list[str]) -> None:
        self._prefix_length = len(os.path.join(folder, ""))
        # A pattern can only match a path that holds its longest literal piece. Testing that first is much quicker
        # than hundreds of regular expressions a file, and often saves importing pathspec.
        self._for_files: list[tuple[str, str]] = []
        self._for_folders: list[tuple[str, str]] = []
        for line in lines:
            line = re.sub(r"(?<!\\) +$", "", line)
            if line.strip("!/") and not line.startswith("#") and not line.endswith("\\"):
                pattern = re.sub(r"(^|[/!])\*\*$", r"\1**/*", line.removesuffix("/"))
                self._for_folders.append((_longest_literal(pattern), pattern))
                if not line.endswith("/"):
                    self._for_files.append(self._for_folders[-1])
        self._specs: dict[tuple[str, ...], GitIgnoreSpec] = {}

    def verdict(self, path: str, is_folder: bool) -> bool | None:
        """True if ignored, False if taken back by a `!` pattern, None if no pattern matches."""
        relative = path[self._prefix_length :].replace(os.sep, "/")
        if not relative.isascii():
            relative = os.fsencode(relative).decode(_BYTE_FOR_BYTE)
        patterns = self._for_folders if is_folder else self._for_files
        lines = tuple([line for literal, line in patterns if literal in relative])
        if not lines:
            return None
        if lines not in self._specs:
            self._specs[lines] = _compile(lines)
        return self._specs[lines].check_file(relative + _END).include


def is_ignored(rules: list[IgnoreFile], path: str, is_folder: bool) -> bool:
    for file in reversed(rules):
        if (verdict := file.verdict(path, is_folder)) is not None:
            return verdict
    return False


def rules_in(folder: str, inherited: list[IgnoreFile]) -> list[IgnoreFile]:
    """The rules that hold in a folder, outermost first. A repository does not inherit any."""
    rules, names = list(inherited), [".gitignore"]
    if os.path.lexists(os.path.join(folder, ".git")):
        rules, names = [], [os.path.join(".git", "info", "exclude"), ".gitignore"]
    for name in names:
        if os.path.isfile(path := os.path.join(folder, name)):
            try:
                with open(path, encoding=_BYTE_FOR_BYTE) as file:
                    rules.append(IgnoreFile(folder, file.read().removeprefix("\xef\xbb\xbf").split("\n")))
            except OSError:
                continue
    return rules


def inherited_rules(root: str, cwd: str) -> list[IgnoreFile]:
    """The rules from above `root`: up to its repository's top or, outside any, to the current folder."""
    above = list(ancestors(root))
    top = next((folder for folder in above if os.path.lexists(os.path.join(folder, ".git"))), cwd)
    rules: list[IgnoreFile] = []
    for folder in reversed(above):
        if folder == top or is_inside(folder, top):
            rules = rules_in(folder, rules)
    # Naming an ignored folder asks for it to be linted.
    return [file for file in rules if not file.verdict(root, is_folder=True)]


def _longest_literal(line: str) -> str:
    return max(re.split(r"\[.*\]|\\.|[*?/\s!]", line), key=len)


def _compile(lines: tuple[str, ...]) -> GitIgnoreSpec:
    from pathspec import GitIgnoreSpec

    def is_valid(line: str) -> bool:
        try:
            GitIgnoreSpec.from_lines([line])
        except (ValueError, re.error):
            return False  # Git skips such a line too.
        return True

    return GitIgnoreSpec.from_lines([line for line in map(_for_pathspec, lines) if line and is_valid(line)])


def _for_pathspec(line: str) -> str | None:
    negation, pattern = ("!", line[1:]) if line.startswith("!") else ("", line)
    plain = with_plain_brackets(pattern)
    if plain is None:
        return None
    anchor = "/" if "/" in pattern and "/" not in plain else ""  # Even a slash between brackets anchors.
    return negation + anchor + plain + _END
