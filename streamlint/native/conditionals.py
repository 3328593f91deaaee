"""`#if` groups, and which of their branches one reading of a file takes.

The build flags are unknown, so a file is read once per consistent set of guesses, until every branch that launches
work has been seen.
"""

from __future__ import annotations

import re
from collections.abc import Container
from dataclasses import dataclass, field
from typing import NamedTuple

from streamlint.native import search
from streamlint.native.text import LimitError, SourceFile, Token, logical_lines

MAX_NESTING = 100
_KNOWN = {"0": False, "false": False, "1": True, "true": True, "__cplusplus": True, "__CUDA_ARCH__": False}
_FOLLOWS_TORCH = re.compile(r"getCurrent\w+|SetStream")
_ALWAYS_FALSE = re.compile(r"(?:0|false)&&[^|]*|[^|]*&&(?:0|false)")

Guesses = dict[str, bool]


class Directive(NamedTuple):
    name: str
    tokens: list[Token]


@dataclass(eq=False)
class Branch:
    test: str = "1"
    holds_if: bool = True
    asks_if_defined: bool = False
    start: int = 0
    does_work: bool = False
    follows_torch: bool = False
    items: list[list[Token] | Directive | Group] = field(default_factory=list)


@dataclass
class Group:
    branches: list[Branch]


def read_branches(file: SourceFile) -> Branch:
    """The whole file as one branch."""
    root = Branch()
    open_groups = [Group([root])]

    def close(end: int) -> None:
        branch = open_groups[-1].branches[-1]
        branch.does_work = search.does_work(file.text, branch.start, end)
        branch.follows_torch = _FOLLOWS_TORCH.search(file.text, branch.start, end) is not None

    for line in logical_lines(file):
        items = open_groups[-1].branches[-1].items
        if line[0].text != "#":
            if items and isinstance(items[-1], list):
                items[-1] += line
            else:
                items.append(line)
            continue
        name = line[1].text if len(line) > 1 else ""
        if name in ("if", "ifdef", "ifndef"):
            if len(open_groups) > MAX_NESTING:
                raise LimitError(f"its #if groups are nested more than {MAX_NESTING} deep")
            open_groups.append(Group([_branch(name, line)]))
            items.append(open_groups[-1])
        elif name in ("elif", "elifdef", "elifndef", "else", "endif") and len(open_groups) > 1:
            close(line[0].start)
            if name == "endif":
                open_groups.pop()
            else:
                open_groups[-1].branches.append(_branch(name, line))
        elif len(line) > 2:
            items.append(Directive(name, line[2:]))
    return root


def _branch(directive: str, line: list[Token]) -> Branch:
    if directive == "else":
        return Branch(start=line[-1].end)
    words = [token.text for token in line[2:] if token.text not in "()"]
    asks_if_defined = directive.endswith("def") or "defined" in words
    words = [word for word in words if word != "defined"]
    negated = directive.endswith("ndef")
    if len(words) == 2 and words[0] == "!":
        words, negated = words[1:], True
    test = "".join(words)
    return Branch("0" if _ALWAYS_FALSE.fullmatch(test[:200]) else test, not negated, asks_if_defined, line[-1].end)


class Chooser:
    """Picks the branches of one reading, and notes the guesses that would lead to those it passed over."""

    def __init__(self, guesses: Guesses, seen: set[Branch]) -> None:
        self.guesses = dict(guesses)
        self.seen = seen
        self.next_guesses: Guesses = {}

    def choose(self, group: Group, defined: Container[str], path: Guesses | None) -> tuple[Branch | None, Guesses]:
        """`path` holds the guesses that led to the group; it is None in a header, which is read just one way."""
        options: list[tuple[Branch, Guesses]] = []
        passed: Guesses = {}
        for branch in group.branches:
            known = True if branch.asks_if_defined and branch.test in defined else _KNOWN.get(branch.test)
            if known is None:
                options.append((branch, {**passed, branch.test: branch.holds_if}))
                passed[branch.test] = not branch.holds_if
            elif known == branch.holds_if:
                options.append((branch, passed))
                break
        if len(options) < 2:
            # A lone branch may be compiled, so what it launches counts and what it binds is not missing.
            return options[0][0] if options else None, path or {}
        possible = [option for option in options if _agree(option[1], self.guesses)] or options
        chosen, needs = max(possible, key=lambda option: (option[0].follows_torch, -sum(option[1].values())))
        self.guesses.update(needs)
        if path is not None:
            self.seen.add(chosen)
            for branch, other in options:
                if branch.does_work and branch not in self.seen and _agree(path | other, self.next_guesses):
                    self.next_guesses.update(path | other)
        return chosen, (path or {}) | needs


def _agree(some: Guesses, others: Guesses) -> bool:
    return all(others.get(test, truth) == truth for test, truth in some.items())
