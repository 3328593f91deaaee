"""`#if` groups, and which of their branches one reading of a file takes.

The build flags are unknown, so a file is read once per consistent set of guesses, until every branch that launches
work has been seen.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from streamlint.native import search
from streamlint.native.limits import LimitError
from streamlint.native.sections import Directive, Sections, code_of

MAX_NESTING = 100
LITERAL_TRUTH = {"0": False, "false": False, "1": True, "true": True}
_KNOWN = LITERAL_TRUTH | {"__cplusplus": True, "__CUDA_ARCH__": False}
_TEST_WORD = re.compile(r"\w+|[^\s()\\]")
_BLANK = re.compile(r"(?:\s|//[^\n]*\n|/\*(?:[^*]|\*(?!/))*\*/)*")
_FOLLOWS_TORCH = re.compile(r"getCurrent\w+|SetStream")
_ALWAYS_FALSE = re.compile(r"(?:0|false)&&[^|]*|[^|]*&&(?:0|false)")

Guesses = dict[str, bool]


class Code(NamedTuple):
    """The text between two directives."""

    start: int
    end: int


@dataclass(eq=False)
class Branch:
    text: str
    """Of the whole file."""
    test: str = "1"
    holds_if: bool = True
    asks_if_defined: bool = False
    start: int = 0
    end: int = 0
    items: list[Code | Directive | Group] = field(default_factory=list)

    @cached_property
    def does_work(self) -> bool:
        return search.does_work(self.text[self.start : self.end])

    @cached_property
    def follows_torch(self) -> bool:
        return _FOLLOWS_TORCH.search(self.text, self.start, self.end) is not None

    @cached_property
    def is_include_guard(self) -> bool:
        """False for `#ifndef FLAG` around defaults, which a build may override."""
        first = self.items[0] if self.items else None
        if not (isinstance(first, Directive) and first.name == "define" and first.subject == self.test):
            return False
        return any(not isinstance(item, Directive) or item.name != "define" for item in self.items)


@dataclass
class Group:
    branches: list[Branch]


def read_branches(sections: Sections) -> Branch:
    """The whole file as one branch."""
    text = sections.text
    root = Branch(text, end=len(text))
    open_groups = [Group([root])]
    position = 0

    def add_code(end: int) -> None:
        if not _BLANK.fullmatch(text, position, end):
            open_groups[-1].branches[-1].items.append(Code(position, end))

    for directive in sections.directives:
        add_code(directive.start)
        name, position, branch = directive.name, directive.end, open_groups[-1].branches[-1]
        if name in ("if", "ifdef", "ifndef"):
            if len(open_groups) > MAX_NESTING:
                raise LimitError(f"its #if groups are nested more than {MAX_NESTING} deep")
            open_groups.append(Group([_branch(text, directive)]))
            branch.items.append(open_groups[-1])
        elif name in ("elif", "elifdef", "elifndef", "else", "endif") and len(open_groups) > 1:
            branch.end = directive.start
            if name == "endif":
                open_groups.pop()
            else:
                open_groups[-1].branches.append(_branch(text, directive))
        elif name in ("define", "undef", "include", "pragma"):
            branch.items.append(directive)
    add_code(len(text))
    return root


def _branch(text: str, directive: Directive) -> Branch:
    if directive.name == "else":
        return Branch(text, start=directive.end, end=len(text))
    words = _TEST_WORD.findall(code_of(text[directive.subject_start : directive.end]))
    asks_if_defined = directive.name.endswith("def") or "defined" in words
    words = [word for word in words if word != "defined"]
    negated = directive.name.endswith("ndef")
    if len(words) == 2 and words[0] == "!":
        words, negated = words[1:], True
    test = "".join(words)
    test = "0" if _ALWAYS_FALSE.fullmatch(test[:200]) else test
    return Branch(text, test, not negated, asks_if_defined, directive.end, len(text))


class Choice(NamedTuple):
    branch: Branch
    path: Guesses
    is_guess: bool


class Chooser:
    """Picks the branches of one reading, and notes the guesses that would lead to those it passed over."""

    def __init__(self, guesses: Guesses, seen: set[Branch]) -> None:
        self.guesses = dict(guesses)
        self.seen = seen
        self.next_guesses: Guesses = {}

    def choose(self, group: Group, defined: Mapping[str, bool | None], path: Guesses | None) -> Choice | None:
        """`defined` holds the macros, each with its truth if no build flag can change that.

        `path` holds the guesses that led to the group; it is None in a header, which is read just one way.
        """
        options: list[tuple[Branch, Guesses]] = []
        passed: Guesses = {}
        for branch in group.branches:
            known = _KNOWN.get(branch.test)
            if branch.test in defined:
                known = True if branch.asks_if_defined else defined[branch.test]
            if known is None:
                options.append((branch, {**passed, branch.test: branch.holds_if}))
                passed[branch.test] = not branch.holds_if
            elif known == branch.holds_if:
                options.append((branch, passed))
                break
        if len(options) < 2:
            # A lone branch may be compiled, so what it launches counts and what it binds is not missing.
            return Choice(options[0][0], path or {}, bool(options[0][1])) if options else None
        possible = [option for option in options if _agree(option[1], self.guesses)] or options
        chosen, needs = max(possible, key=lambda option: (option[0].follows_torch, -sum(option[1].values())))
        self.guesses.update(needs)
        if path is not None:
            self.seen.add(chosen)
            for branch, other in options:
                if branch not in self.seen and branch.does_work and _agree(path | other, self.next_guesses):
                    self.next_guesses.update(path | other)
        return Choice(chosen, (path or {}) | needs, is_guess=True)


def _agree(some: Guesses, others: Guesses) -> bool:
    return all(others.get(test, truth) == truth for test, truth in some.items())
