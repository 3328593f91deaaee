"""Reads import statements straight from the mask. They are the commonest statements asked for, and need no parser."""

from __future__ import annotations

import re

from streamlint.source import ir
from streamlint.source.layout import NAME, NAME_END, identifier

_DOTTED = rf"{NAME}(?: *\. *{NAME})*"
_ALIAS = rf"{_DOTTED}(?: +as +{NAME})?"
_MEMBER = rf"{NAME}(?:\s+as\s+{NAME})?"
_IMPORT = re.compile(
    rf"(?:lazy +)?(?:from{NAME_END}([ .]*)(?:({_DOTTED}) +)?import{NAME_END} *"
    rf"(\*|{_ALIAS}(?: *, *{_ALIAS})*|\(\s*{_MEMBER}(?:\s*,\s*{_MEMBER})*\s*(?:,\s*)?\))"
    rf"|import +({_ALIAS}(?: *, *{_ALIAS})*))"
)
_PLAIN_MEMBER = re.compile(rf"({NAME}|\*)(?:\s+as\s+({NAME}))?")
_PLAIN_ALIAS = re.compile(rf"({_DOTTED})(?: +as +({NAME}))?")


def read_import(mask: str, start: int) -> ir.Import | None:
    """The import statement at `start`, if there is one."""
    statement = _IMPORT.match(mask, start)
    if statement is None:
        return None
    dots, package, members, modules = statement.groups("")
    names = []
    if members:
        package, level = identifier(package.replace(" ", "")), dots.count(".")
        for member, alias in _PLAIN_MEMBER.findall(identifier(members)):
            names.append(ir.Imported(alias or member, package, member, level))
    else:
        for dotted, alias in _PLAIN_ALIAS.findall(identifier(modules)):
            module = dotted.replace(" ", "") if alias else dotted.partition(".")[0].rstrip()
            names.append(ir.Imported(alias or module, module, None, 0))
    return ir.Import(start, statement.end(), names)
