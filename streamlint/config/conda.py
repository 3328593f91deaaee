"""Reads the dependencies of a conda environment file."""

from __future__ import annotations

import re
from collections.abc import Iterator

import yaml

_TORCH = re.compile(r"\s*(?:\S+::)?(?:pytorch(?:-[cg]pu)?|torch)(?![\w.-])(.*)", re.IGNORECASE)
_VERSION_KEYWORD = re.compile(r"""\[.*\bversion\s*=\s*(?:["']([^"']*)|([^,\]]*))""")
# A build string follows the version after a space or a lone `=`.
_CLAUSE = r"[<>=!~]*\s*[\w.*+]+"
_VERSION = re.compile(rf"{_CLAUSE}(?:\s*[,|]\s*{_CLAUSE})*")
_PREFIX = re.compile(r"(?:==?)?(\d+(?:\.\d+)*)(?:\.?\*)?")


def dependencies(text: str) -> tuple[list[str], list[str]]:
    """The entries for conda, and the lines for pip."""
    try:
        document = yaml.load(text, yaml.BaseLoader)  # Builds only strings, lists and dicts.
    except (yaml.YAMLError, RecursionError):
        return [], []
    entries = _list_at(document, "dependencies")
    lines = [line for entry in entries for line in _list_at(entry, "pip")]
    return [each for each in entries if isinstance(each, str)], [each for each in lines if isinstance(each, str)]


def torch_specifiers(entry: str) -> Iterator[str]:
    """For a conda entry that names torch, each alternative in pip's spelling; empty if it allows any version."""
    if not (torch := _TORCH.match(entry)):
        return
    keyword = _VERSION_KEYWORD.search(torch[1])
    version = _VERSION.match(("".join(keyword.groups("")) if keyword else torch[1]).strip())
    for choice in "".join(version[0].split() if version else ()).split("|"):
        yield ",".join(f"=={pin[1]}.*" if (pin := _PREFIX.fullmatch(each)) else each for each in choice.split(","))


def _list_at(value: object, key: str) -> list[object]:
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, list) else []
