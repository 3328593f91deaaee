"""One notebook cell as the Python that the kernel runs, and the way between places in the two."""

from __future__ import annotations

import ast
import re
import warnings

from streamlint.diagnostics import Edit, Span
from streamlint.source.guard import file_excess
from streamlint.source.layout import Layout
from streamlint.source.limits import MAX_FILE_BYTES
from streamlint.source.magics import shows_result, to_python, without_prompts
from streamlint.source.syntax import check_syntax
from streamlint.source.text import Source, SourceError, error_at

Position = tuple[int, int]

_INDENTED_START = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]+[^\s#]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_DISPLAY = "print("
# These return no tensor, and rules and fixes know them as statements of their own.
_NEVER_SHOW_A_TENSOR = re.compile(
    r"print|display|stream|StreamContext|set_stream|_cuda_setStream|synchronize|wait(?:_stream|_event)?"
    r"|record(?:_stream|_event)?"
)


class Cell:
    """Must be made on the deep stack."""

    def __init__(self, number: int, written: str) -> None:
        self.number = number
        self._written = Source("", written)
        self._line_count = written.count("\n") + 1
        self._displayed: tuple[Position, Position] | None = None
        """The start and end of the last expression, before it is put in a call."""
        self.error: SourceError | None = None
        """Why the cell is left out, with its place in the cell."""
        lines = written.split("\n")
        bare_lines = without_prompts(lines)
        self._prompt_widths = [len(line) - len(bare) for line, bare in zip(lines, bare_lines, strict=True)]
        code = self._translate(bare_lines)
        if self.error and any(self._prompt_widths):  # A pasted session has its output between the prompts.
            code = self._translate([line * bool(n) for line, n in zip(bare_lines, self._prompt_widths, strict=True)])
        # The empty line keeps what is inserted after the last statement out of the next cell.
        self.code = code + "\n"

    def locate(self, span: Span) -> Span:
        """A span of `code` as a span of the cell."""
        start, end = self._written_place(span.line, span.column), self._written_place(span.end_line, span.end_column)
        return Span(*start, *end, self.number)

    def span_in_code(self, span: Span) -> Span:
        """The reverse of `locate`. The displayed expression gives the call around it."""
        start, end = (
            (line, max(column - self._prompt_width(line), 1))
            for line, column in ((span.line, span.column), (span.end_line, span.end_column))
        )
        if (start, end) == self._displayed and not self._displays_a_call:
            end = self._after_wrapping(end)
            end = end[0], end[1] + len(")")
        else:
            start, end = self._after_wrapping(start), self._after_wrapping(end)
        return Span(start[0] + self._header_lines, start[1], end[0] + self._header_lines, end[1])

    def locate_edit(self, edit: Edit) -> Edit | None:
        """None if the edit would put the translation in the place of a magic or a prompt, or leave the cell."""
        span, text = edit.span, edit.text
        first, last = span.line - self._header_lines, span.end_line - self._header_lines
        if first < 1 or last > self._line_count + 1:
            return None
        whole_lines = span.column == span.end_column == 1
        place = Span(first, 1, last, 1, self.number) if whole_lines else self.locate(span)
        replaced = _text_of(Source("", self.code), span)
        if self._displayed and (place.line, place.column) <= self._displayed[0] < (place.end_line, place.end_column):
            replaced, text = self.unwrapped(replaced), self.unwrapped(text)
        is_verbatim = replaced.removesuffix("\n") == _text_of(self._written, place).removesuffix("\n")
        return Edit(place, text) if is_verbatim else None

    def unwrapped(self, text: str) -> str:
        """A copy of code that ends with the displayed expression, perhaps indented anew, without the call around it."""
        if self._displayed is None:
            return text
        words = r"\s+".join(map(re.escape, self._expression.split()))
        return re.sub(rf"(?s)\A(.*){re.escape(_DISPLAY)}({words})\)", r"\1\2", text)

    def displays_on(self, line: int) -> bool:
        return self._displayed is not None and self._displayed[0][0] == line

    def _translate(self, lines: list[str]) -> str:
        cell = "\n".join(lines)
        code = _SURROGATE.sub("\ufffd", to_python(cell)) + "\n"
        # IPython allows a cell that is indented as a whole.
        header = "if True:\n" if _INDENTED_START.match(code) else ""
        self._header_lines = header.count("\n")
        try:
            _check(header + code)
        except SourceError as error:
            self.error = SourceError(error.cause, self.locate(error.span), error.kind)
            return "\n" * (header + code).count("\n")
        self.error = None
        if found := _last_expression(code):
            start, end, self._displays_a_call = found
            span = Source("", code).span(start, end)
            if shows_result(cell, lines[span.line - 1]):
                self._displayed = (span.line, span.column), (span.end_line, span.end_column)
                self._expression = code[start:end]
                code = f"{code[:start]}{_DISPLAY}{self._expression}){code[end:]}"
        return header + code

    def _prompt_width(self, line: int) -> int:
        return self._prompt_widths[line - 1] if line <= self._line_count else 0

    def _written_place(self, line: int, column: int) -> Position:
        line -= self._header_lines
        if line > self._line_count:
            return self._line_count, len(self._written.line(self._line_count)) + 1
        line, column = self._before_wrapping((line, column)) if line > 0 else (1, 1)
        return line, min(column + self._prompt_width(line), len(self._written.line(line)) + 1)

    def _before_wrapping(self, place: Position) -> Position:
        line, column = place
        if self._displayed:
            start, end = self._displayed
            if line == start[0] and column > start[1]:
                column = max(column - len(_DISPLAY), start[1])
            if line == end[0] and column > end[1]:
                column -= len(")")
        return line, column

    def _after_wrapping(self, place: Position) -> Position:
        line, column = place
        if self._displayed:
            start, end = self._displayed
            if line == end[0] and place > end:
                column += len(")")
            if line == start[0] and place >= start:
                column += len(_DISPLAY)
        return line, column


def _text_of(source: Source, span: Span) -> str:
    return source.text[source.offset(span.line, span.column) : source.offset(span.end_line, span.end_column)]


def _check(code: str) -> None:
    if "\0" in code:
        raise error_at(code, code.index("\0"), "it holds a NUL character", "unreadable")
    if len(code) > MAX_FILE_BYTES:
        raise SourceError(f"it is larger than {MAX_FILE_BYTES:,} bytes", None, "limit")
    if excess := file_excess(code):
        raise SourceError(excess, None, "limit")
    check_syntax(code)


def _last_expression(code: str) -> tuple[int, int, bool] | None:
    """The range of the expression that ends valid code, if it may show a tensor, and whether it is a call."""
    statements = list(Layout(code).statements(0, len(code)))
    if not statements or code[statements[-1][1] - 1] == ";":
        return None
    start, end, _ = statements[-1]
    try:  # Only this statement, since the others may be newer than this interpreter.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            last = ast.parse(code[start:end]).body[-1]
    except (SyntaxError, RecursionError, MemoryError):
        return None
    if not isinstance(last, ast.Expr) or isinstance(last.value, ast.Constant | ast.Yield | ast.YieldFrom):
        return None
    callee = last.value.func if isinstance(last.value, ast.Call) else None
    if _NEVER_SHOW_A_TENSOR.fullmatch(getattr(callee, "attr", getattr(callee, "id", ""))):
        return None
    statement = Source("", code[start:end])
    column = len(statement.line(last.lineno).encode()[: last.col_offset].decode()) + 1
    return start + statement.offset(last.lineno, column), end, callee is not None
