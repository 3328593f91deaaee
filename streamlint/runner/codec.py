"""Diagnostics to and from JSON values, for the cache."""

from __future__ import annotations

from dataclasses import fields, is_dataclass
from typing import Any

from streamlint import diagnostics

_RECORDS = {name: value for name, value in vars(diagnostics).items() if isinstance(value, type) and is_dataclass(value)}


def encode(value: object) -> Any:
    if is_dataclass(value):
        return {type(value).__name__: [encode(getattr(value, field.name)) for field in fields(value)]}
    if isinstance(value, tuple | list):
        return [encode(item) for item in value]
    return value


def decode(encoded: list[Any]) -> list[Any]:
    return list(_decode(encoded))


def _decode(value: Any) -> Any:
    if isinstance(value, dict):
        ((name, values),) = value.items()
        return _RECORDS[name](*map(_decode, values))
    return tuple(map(_decode, value)) if isinstance(value, list) else value
