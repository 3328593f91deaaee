"""Finds the torch requirements that a project declares, without running any of its files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from itertools import product

from streamlint.config.patterns import ancestors
from streamlint.config.toml_file import parse_toml

PROJECT_MARKERS = frozenset({"pyproject.toml", "setup.py", "setup.cfg", ".git", ".hg"})
ANY_VERSION = ""

_REQUIREMENT = re.compile(r"\s*torch\s*(?:\[[^\]]*\]\s*)?(?:$|(?=[<>=!~(;@\\]|--)\(?([^;)\\]*))", re.I)
_WHEEL = re.compile(r"(?:^|[/\s])torch-(\d+(?:\.\d+)+)\S*\.whl")
_INCLUDE = re.compile(r"""\s*(?:-r|--requirement|(?P<limits>-c|--constraint))[\s=]*(?P<file>".+"|'.+'|\S+)""")
_CONDA_FILES = ("environment.yml", "environment.yaml")


def declared_torch_version(folder: str, known: dict[str, tuple[int, ...] | None]) -> tuple[int, ...] | None:
    """The newest release that the nearest declaration allows; None if that is a current one. `known` memoises.

    The search stops at the project's root. Where several files there name torch, the most permissive one counts.
    """
    passed, version = [], None
    for candidate in (folder, *ancestors(folder)):
        if candidate in known:
            version = known[candidate]
            break
        passed.append(candidate)
        names = _list(candidate)
        if specifiers := list(_specifiers(candidate, names)):
            if all(re.search(r"<|==|~|\^|^\s*=?\d", specifier) for specifier in specifiers):
                from streamlint.config.torch_releases import newest_allowed

                version = newest_allowed(specifiers)
            break
        if PROJECT_MARKERS.intersection(names):
            break
    known.update(dict.fromkeys(passed, version))
    return version


def _specifiers(folder: str, names: list[str]) -> Iterator[str]:
    for name in names:
        path = os.path.join(folder, name)
        if name.lower().endswith((".txt", ".in")) and "requirements" in name.lower():
            yield from _from_requirements(_read(path), folder)
        elif name == "requirements":
            for child in _list(path):
                if child.lower().endswith((".txt", ".in")):
                    yield from _from_requirements(_read(os.path.join(path, child)), path)
        elif name in _CONDA_FILES:
            yield from _from_conda(_read(path), folder)
        elif name in _READERS and "torch" in (text := _read(path)):
            yield from _READERS[name](text)


def _from_requirement(line: str) -> Iterator[str]:
    if wheel := _WHEEL.search(line):
        yield "==" + wheel[1]
    elif match := _REQUIREMENT.match(line):
        specifier = (match[1] or "").partition("--")[0].strip()
        yield ANY_VERSION if specifier.startswith("@") else specifier


def _logical_lines(text: str) -> list[str]:
    """Without comments, and with continued lines joined."""
    lines = (re.sub(r"(^|\s)#.*", "", line) for line in text.splitlines())
    return "\n".join([*lines, ""]).replace("\\\n", "").splitlines()


def _from_lines(text: str) -> Iterator[str]:
    for line in _logical_lines(text):
        yield from _from_requirement(line)


def _from_requirements(text: str, folder: str) -> Iterator[str]:
    """Follows `-r` and `-c`. A constraint narrows a requirement, and holds too where another package brings torch."""
    required: list[str] = []
    constraints: list[str] = []
    seen = set()
    pending = [(text, folder, required)]
    while pending:
        text, folder, found = pending.pop()
        found += _from_lines(text)
        for include in filter(None, map(_INCLUDE.match, _logical_lines(text))):
            path = os.path.join(folder, include["file"].strip("\"'"))
            target = constraints if include["limits"] else found
            if os.path.isfile(path) and (key := (os.path.realpath(path), target is constraints)) not in seen:
                seen.add(key)
                pending.append((_read(path), os.path.dirname(path), target))
    if required or constraints:
        for pair in product(required or [ANY_VERSION], constraints or [ANY_VERSION]):
            yield ",".join(filter(None, pair))


def _from_toml(text: str) -> Iterator[str]:
    """PEP 621 and dependency groups; Poetry's and Pipenv's tables."""
    try:
        document = parse_toml(text.encode())
    except ValueError:
        return
    lists = [
        _at(document, "project", "dependencies"),
        *_members(_at(document, "project", "optional-dependencies")),
        *_members(_at(document, "dependency-groups")),
    ]
    for requirements in lists:
        for requirement in _members(requirements):
            if isinstance(requirement, str):
                yield from _from_requirement(requirement)
    poetry = _at(document, "tool", "poetry")
    groups = [poetry, *_members(_at(poetry, "group"))]
    for table in [_at(document, "packages"), *(_at(group, "dependencies") for group in groups)]:
        declared = _at(table, "torch")
        for choice in declared if isinstance(declared, list) else [declared]:
            version = choice.get("version", ANY_VERSION) if isinstance(choice, dict) else choice
            if isinstance(version, str):
                yield from re.split(r"\|\|?", version)


def _from_setup_cfg(text: str) -> Iterator[str]:
    import configparser

    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_file(text.splitlines())
    except configparser.Error:
        return
    yield from _from_lines(parser.get("options", "install_requires", fallback=""))
    if parser.has_section("options.extras_require"):
        yield from _from_lines("\n".join(parser["options.extras_require"].values()))


def _from_setup_py(text: str) -> Iterator[str]:
    """String literals in `install_requires` and `extras_require`, and in the variables that feed them."""
    import ast
    import warnings

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    named: list[tuple[str, ast.AST]] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.keyword):
            named.append((node.arg or "", node.value))
        elif isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            named += [(target.id, node.value) for target in targets if isinstance(target, ast.Name)]
        elif isinstance(node, ast.Dict):
            pairs = zip(node.keys, node.values, strict=True)
            named += [(str(key.value), value) for key, value in pairs if isinstance(key, ast.Constant)]
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            receiver = node.func.value
            if isinstance(receiver, ast.Name) and node.func.attr in ("append", "extend"):
                named += [(receiver.id, argument) for argument in node.args]
    wanted = {"install_requires", "extras_require"}
    visited: set[str] = set()
    while wanted - visited:
        current = (wanted - visited).pop()
        visited.add(current)
        for part in (part for name, value in named if name == current for part in ast.walk(value)):
            if isinstance(part, ast.Name):
                wanted.add(part.id)
            elif isinstance(part, ast.Constant) and isinstance(part.value, str):
                yield from _from_lines(part.value)


def _from_conda(text: str, folder: str) -> Iterator[str]:
    if "torch" in text.lower() or "pip" in text:
        from streamlint.config import conda

        entries, pip_lines = conda.dependencies(text)
        for entry in entries:
            yield from conda.torch_specifiers(entry)
        yield from _from_requirements("\n".join(pip_lines), folder)


_READERS = {
    "pyproject.toml": _from_toml,
    "Pipfile": _from_toml,
    "setup.cfg": _from_setup_cfg,
    "setup.py": _from_setup_py,
}


def _at(value: object, *keys: str) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _members(value: object) -> list[object]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else []


def _list(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _read(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, "rb") as file:
            data = file.read()
    except OSError:
        return ""
    # PowerShell's `pip freeze > requirements.txt` writes UTF-16.
    return data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig", "replace")
