"""Reads the `[tool.streamlint]` table."""

from __future__ import annotations

import os
import sys
from typing import Any

from streamlint.config.settings import Settings, UsageError, string_list, unknown

KEYS = (
    "select",
    "extend-select",
    "ignore",
    "extend-ignore",
    "exclude",
    "extend-exclude",
    "per-file-ignores",
    "torch-version",
    "wrappers",
    "baseline",
)


def parse_toml(data: bytes) -> dict[str, Any]:
    """Raises ValueError for anything that is not TOML."""
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def read_pyproject(path: str) -> Settings | None:
    """The settings in a pyproject.toml; None if there is no such file, or it has no table for streamlint."""
    if not os.path.isfile(path):
        return None
    data = _read(path)
    if b"streamlint" not in data:
        return None
    table = _own_table(_parse(path, data))
    return None if table is None else _settings(path, table)


def read_named_config(path: str) -> Settings:
    """The settings in the file given to `--config`. Outside a pyproject.toml the keys may stand at the top."""
    document = _parse(path, _read(path))
    table = _own_table(document)
    if table is None:
        table = {} if os.path.basename(path) == "pyproject.toml" else document
    return _settings(path, table)


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise UsageError(f"{path}: cannot read the configuration: {error.strerror}") from None


def _parse(path: str, data: bytes) -> dict[str, Any]:
    try:
        return parse_toml(data)
    except ValueError as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None


def _own_table(document: dict[str, Any]) -> object:
    tools = document.get("tool")
    return tools.get("streamlint") if isinstance(tools, dict) else None


def _settings(path: str, table: object) -> Settings:
    try:
        if not isinstance(table, dict):
            raise UsageError("`tool.streamlint` must be a table")
        for key in table:
            if key not in KEYS:
                raise unknown("key", key, KEYS)
        values = {key.replace("-", "_"): value for key, value in table.items()}
        extra = string_list(values.pop("extend_ignore", ()), "extend-ignore")
        values["ignore"] = string_list(values.get("ignore", ()), "ignore") + extra
        return Settings(**values)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
