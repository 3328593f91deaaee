"""Every rule's code, name, summary and page, taken from `streamlint/rules/` without importing it."""

from __future__ import annotations

import os

OPT_IN_CODES = frozenset({"STL701", "STL904", "STL906"})
"""Rules that are off until they are asked for."""

_RULES_FOLDER = os.path.join(os.path.dirname(__file__), "rules")
_rules: dict[str, Rule] = {}


class Rule:
    """The file name `stl202_some_name.py` gives code and name; the docstring is read when first asked for."""

    def __init__(self, file_name: str) -> None:
        number, _, name = file_name.removesuffix(".py").partition("_")
        self.code = number.upper()
        self.name = name.replace("_", "-")
        self._file_name = file_name
        self._page: str | None = None

    @property
    def page(self) -> str:
        """Markdown, starting with the summary."""
        if self._page is None:
            import ast

            with open(os.path.join(_RULES_FOLDER, self._file_name), "rb") as file:
                self._page = ast.get_docstring(ast.parse(file.read())) or self.name
        return self._page

    @property
    def summary(self) -> str:
        return self.page.partition("\n")[0]


def rules() -> dict[str, Rule]:
    """All rules by code, in order."""
    if not _rules:
        for file_name in sorted(os.listdir(_RULES_FOLDER)):
            if file_name.startswith("stl") and file_name.endswith(".py"):
                found = Rule(file_name)
                _rules[found.code] = found
    return _rules


def codes() -> tuple[str, ...]:
    return tuple(rules())


def rule(code: str) -> Rule:
    """Raises KeyError for an unknown code."""
    return rules()[code]


def explain(code: str) -> str:
    """A rule's page under its title."""
    found = rule(code)
    return f"# {found.code}: {found.name}\n\n{found.page}\n"
