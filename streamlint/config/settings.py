"""What a caller or a configuration file can ask for, and the checks on it."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Mapping

from streamlint.options import WRAPPER_ROLES

ALL_RULES = "ALL"


class UsageError(Exception):
    """A path, flag or configuration value is wrong. The message names it."""


class Settings:
    """The equivalent of the command's flags. What is left unset comes from each file's nearest pyproject.toml.

    `select`, `exclude` and `per_file_ignores` replace the configured value; the other lists add to it. `config` names
    one file to use in place of the nearest ones, and `isolated` uses none. An empty `baseline` means no baseline.
    A wrong value raises UsageError.
    """

    def __init__(
        self,
        *,
        select: Iterable[str] | None = None,
        extend_select: Iterable[str] = (),
        ignore: Iterable[str] = (),
        exclude: Iterable[str] | None = None,
        extend_exclude: Iterable[str] = (),
        per_file_ignores: Mapping[str, Iterable[str]] | None = None,
        torch_version: str | None = None,
        wrappers: Mapping[str, Iterable[str]] | None = None,
        baseline: str | os.PathLike[str] | None = None,
        config: str | os.PathLike[str] | None = None,
        isolated: bool = False,
    ) -> None:
        if isolated and config is not None:
            raise UsageError("`config` and `isolated` cannot be used together")
        self._select = None if select is None else _selectors(select, "select")
        self._extend_select = _selectors(extend_select, "extend-select")
        self._ignore = _selectors(ignore, "ignore")
        self._exclude = None if exclude is None else string_list(exclude, "exclude")
        self._extend_exclude = string_list(extend_exclude, "extend-exclude")
        self._per_file_ignores = None if per_file_ignores is None else _per_file_ignores(per_file_ignores)
        self._torch_version = None if torch_version is None else _torch_version(torch_version)
        self._wrappers = {} if wrappers is None else _wrappers(wrappers)
        self._baseline = None if baseline is None else _baseline(baseline)
        self._config = None if config is None else os.fspath(config)
        self._isolated = isolated
        self._audit = False


def unknown(what: str, name: str, valid: Collection[str]) -> UsageError:
    """The error for a misspelt name, with the nearest valid one."""
    from difflib import SequenceMatcher

    def likeness(other: str) -> tuple[float, int]:
        given, candidate = name.lower(), other.lower()
        return SequenceMatcher(None, given, candidate).ratio(), len(os.path.commonprefix([given, candidate]))

    return UsageError(f"unknown {what} `{name}`; the nearest valid one is `{max(valid, key=likeness)}`")


def string_list(value: object, key: str) -> tuple[str, ...]:
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
        items = tuple(value)
        if all(isinstance(item, str) for item in items):
            return items
    raise UsageError(f"`{key}` must be a list of strings, not {value!r}")


def _table(value: object, key: str) -> Mapping[str, object]:
    if not isinstance(value, Mapping):
        raise UsageError(f"`{key}` must be a table, not {value!r}")
    return value


def _selectors(value: object, key: str) -> tuple[str, ...]:
    selectors = string_list(value, key)
    if selectors:
        from streamlint.catalog import codes

        known = codes()
        for selector in selectors:
            is_prefix = selector.startswith("STL") and any(code.startswith(selector) for code in known)
            if not is_prefix and selector != ALL_RULES:
                families = [*sorted({code[:4] for code in known}), "STL", ALL_RULES]
                raise unknown(
                    "rule code", selector, families if len(selector) <= 4 and not selector.isdigit() else known
                )
    return selectors


def _per_file_ignores(value: object) -> dict[str, tuple[str, ...]]:
    table = _table(value, "per-file-ignores")
    return {pattern: _selectors(codes, f"per-file-ignores.{pattern}") for pattern, codes in table.items()}


def _torch_version(value: object) -> tuple[int, ...]:
    if not isinstance(value, str):
        raise UsageError(f'`torch-version` must be a string such as "2.10", not {value!r}')
    match = re.fullmatch(r"v?(\d{1,4}(?:\.\d{1,4}){0,2})(?:(?:a|b|rc|\.post|\.dev)\d+)*(?:\+[\w.]+)?", value.strip())
    if not match:
        raise UsageError(f"the torch version must look like 2.10 or 1.1.0, not `{value}`")
    return tuple(map(int, match[1].split(".")))


def _baseline(value: object) -> str:
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(path, str) or "\0" in path:
        raise UsageError(f"`baseline` must be the path of a file, not {value!r}")
    return path


def _wrappers(value: object) -> dict[str, str]:
    """Maps each dotted name to its role."""
    roles: dict[str, str] = {}
    for role, names in _table(value, "wrappers").items():
        if role not in WRAPPER_ROLES:
            raise unknown("wrapper role", role, WRAPPER_ROLES)
        for name in string_list(names, f"wrappers.{role}"):
            if not all(part.isidentifier() for part in name.split(".")):
                raise UsageError(f"`wrappers.{role}` takes dotted names such as `mylib.cuda.on_stream`, not `{name}`")
            if roles.setdefault(name, role) != role:
                raise UsageError(f"the wrapper `{name}` has two roles, `{roles[name]}` and `{role}`")
    return roles
