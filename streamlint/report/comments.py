"""Finds the comments of Python and C++ text, and which lines belong together.

`tokenize` will not do: it stops at a broken file, a notebook magic or syntax newer than the running interpreter, and
a comment has to work there too.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from dataclasses import dataclass
from typing import NamedTuple


class Comment(NamedTuple):
    """One line of a comment, with its opening mark if it has one."""

    line: int
    column: int
    text: str


@dataclass(frozen=True)
class Layout:
    comments: list[Comment]
    group_starts: list[int]
    """The lines that are not joined to the line above by a string or a backslash."""
    statement_starts: list[int]
    """Those of them that lie outside all brackets too."""
    line_count: int

    def group(self, line: int) -> range:
        """The lines that flake8 treats as one when it looks for a suppression."""
        return self._run(self.group_starts, line)

    def statement(self, line: int) -> range:
        return self._run(self.statement_starts, line)

    def _run(self, starts: list[int], line: int) -> range:
        after = bisect_right(starts, max(line, 1))
        return range(starts[after - 1], starts[after] if after < len(starts) else self.line_count + 1)


class _Recorder:
    def __init__(self, text: str) -> None:
        self._text = text
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        self._depth = 0
        self.layout = Layout([], [1], [1], len(self._line_starts))

    def comment(self, start: int, end: int) -> None:
        line = bisect_right(self._line_starts, start)
        column = start - self._line_starts[line - 1] + 1
        for number, text in enumerate(self._text[start:end].split("\n")):
            self.layout.comments.append(Comment(line + number, 1 if number else column, text))

    def punctuation(self, mark: str, end: int) -> None:
        if mark == "\n":
            line = bisect_right(self._line_starts, end)
            self.layout.group_starts.append(line)
            if not self._depth:
                self.layout.statement_starts.append(line)
        else:
            self._depth = self._depth + 1 if mark in "([{" else max(self._depth - 1, 0)


_PYTHON_TOKEN = re.compile(
    r"""(?P<comment>\#[^\n]*) | (?:(?<!\w)(?P<prefix>[ft]r?|r[ft]))?(?P<quote>'''|\"\"\"|'|\")
    | \\\n | (?P<mark>[\n()\[\]{}:])""",
    re.VERBOSE | re.IGNORECASE,
)
_STRING_TOKEN = re.compile(r"""\\[^{}]|['"{}\n]""")


@dataclass
class _Open:
    """A string, a replacement field in it, or that field's format specification."""

    kind: str
    quote: str
    formatted: bool = True
    brackets: int = 0


def scan_python(text: str) -> Layout:
    recorder = _Recorder(text)
    stack: list[_Open] = []
    offset = 0
    while True:
        in_code = not stack or stack[-1].kind == "field"
        match = (_PYTHON_TOKEN if in_code else _STRING_TOKEN).search(text, offset)
        if match is None:
            return recorder.layout
        offset = match.end()
        if not in_code:
            offset = _step_in_string(text, match, stack)
        elif match["comment"]:
            recorder.comment(*match.span())
        elif match["quote"]:
            stack.append(_Open("string", match["quote"], formatted=bool(match["prefix"])))
        elif stack and match["mark"]:
            _step_in_field(match["mark"], stack)
        elif match["mark"] and match["mark"] != ":":
            recorder.punctuation(match["mark"], offset)


def _step_in_string(text: str, match: re.Match[str], stack: list[_Open]) -> int:
    """Returns where to go on."""
    top, token = stack[-1], match[0]
    closed = text.startswith(top.quote, match.start())
    unterminated = token == "\n" and len(top.quote) == 1 and top.kind == "string"
    if closed or unterminated:
        while stack.pop().kind != "string":
            pass
        return match.start() + (len(top.quote) if closed else 0)
    if token == "{" and top.formatted:
        if top.kind == "string" and text.startswith("{", match.end()):
            return match.end() + 1
        stack.append(_Open("field", top.quote))
    elif token == "}" and top.kind == "specification":
        stack.pop()
    return match.end()


def _step_in_field(mark: str, stack: list[_Open]) -> None:
    field = stack[-1]
    if mark in "([{":
        field.brackets += 1
    elif mark in ")]}" and field.brackets:
        field.brackets -= 1
    elif mark == "}":
        stack.pop()
    elif mark == ":" and not field.brackets:
        field.kind = "specification"


_NATIVE_TOKEN = re.compile(
    r"""(?P<comment> //(?:\\\n|[^\n])* | /\*.*?(?:\*/|\Z) )
    | (?<!\w)(?:u8|[uUL])?R"(?P<delimiter>[^\s()\\]{0,16})\(.*?(?:\)(?P=delimiter)"|\Z)
    | (?<!\w)\d(?:'?\w|\.)*
    | "(?:\\.|[^"\\\n])*"?
    | '(?:\\.|[^'\\\n]){1,10}'
    | \\\n | (?P<mark>[\n()])""",
    re.VERBOSE | re.DOTALL,
)


def scan_native(text: str) -> Layout:
    recorder = _Recorder(text)
    for match in _NATIVE_TOKEN.finditer(text):
        if match["comment"]:
            recorder.comment(*match.span())
        elif match["mark"]:
            recorder.punctuation(match["mark"], match.end())
    return recorder.layout
