"""Turns an IPython cell into Python with the same lines, in which all real code keeps its column."""

from __future__ import annotations

import re
import symtable
import warnings

from streamlint.source.literals import prefix_before, scan_string
from streamlint.source.text import SourceError

# Cell magics that run their body as Python in the kernel.
_PYTHON_CELL_MAGICS = frozenset({"time", "timeit", "capture", "prun", "debug", "memit", "px", "ipytest"})
_CELL_MAGIC = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]*%%(\w*).*")
_ESCAPED = re.compile(r"[%!?/,;]|[\w.*\[\]]+\?\??[ \t]*(?:#.*)?$")
_ASSIGNED = re.compile(r"[\w.,*()\[\] \t'\"]+=[ \t]*(?=!|%\w)")
_TIMED = re.compile(r"%(?:time|timeit|prun|memit)(?:[ \t]+(?:-[nrp][ \t]*\d+|--?[a-z][-\w]*))*[ \t]+")
_AUTOMAGIC = re.compile(
    r"(?:pip|conda|mamba|uv|cd|ls|ll|cat|cp|mv|rm|mkdir|rmdir|env|set_env|run|load|load_ext|reload_ext|autoreload"
    r"|matplotlib|pylab|time|timeit|history|who|whos|reset|store)[ \t]+(?![ \t=(\[#]|[-+*/|&]=)"
)
_INDENT = re.compile(r"[ \t\f]*")
_MAGIC_LINE = re.compile(r"(?:.*\\\n)*.*")
_STRUCTURE = re.compile(r"""[][(){}"'\n]|#.*|\\\n""")
_UNKNOWN_VALUE = "get_ipython()"
_FIRST_PROMPT = re.compile(r"[ \t]*(?:>>>|In \[\d+\]:)(?: |$)")
_PROMPT = re.compile(r"[ \t]*(?:>>>|\.{3}|In \[\d+\]:|\.{3,}:)(?: |$)")
_HIDES_LINE_RESULT = re.compile(r"[ \t]*%(?:timeit|prun|memit)\b")
_HIDES_CELL_RESULT = re.compile(r"^[ \t]*%%(?:timeit|prun|debug|memit|ipytest)\b", re.MULTILINE)


def without_prompts(lines: list[str]) -> list[str]:
    """Takes `>>> ` and `In [1]: ` off a pasted session. A prompt inside a string, such as a doctest, starts none."""
    for number, line in enumerate(lines):
        if _FIRST_PROMPT.match(line):
            if _is_python("\n".join(lines[:number])):
                return [each[_end_of(_PROMPT, each, 0) :] for each in lines]
            break
    return lines


def shows_result(cell: str, last_line: str) -> bool:
    """False if a magic drops the value of the cell's last expression, which starts on `last_line`."""
    return not (_HIDES_CELL_RESULT.search(cell) or _HIDES_LINE_RESULT.match(last_line))


def to_python(cell: str) -> str:
    """Magics, shell commands and help requests become `pass`; a cell in another language becomes empty lines."""
    parts = []
    position = 0
    while cell_magic := _CELL_MAGIC.match(cell, position):
        if cell_magic[1] not in _PYTHON_CELL_MAGICS:
            return "\n" * cell.count("\n")
        parts.append(cell[position : cell_magic.start(1) - len("%%")])
        position = cell_magic.end()
    while position < len(cell):
        start = _end_of(_INDENT, cell, position)
        end = _end_of(_MAGIC_LINE, cell, start)
        replacement = _replacement(cell[start:end])
        if replacement is None:
            end = _logical_line_end(cell, start)
            replacement = cell[start:end]
        missing_lines = cell.count("\n", start, end) - replacement.count("\n")
        parts += [cell[position:start], replacement, "\n" * missing_lines, cell[end : end + 1]]
        position = end + 1
    return "".join(parts)


def _replacement(line: str) -> str | None:
    """Python for an unindented line that only IPython understands; None for any other line."""
    assigned = _ASSIGNED.match(line)
    target = assigned[0] if assigned else ""
    if timed := _TIMED.match(line, len(target)):
        kept = (target or "pass;").ljust(timed.end()) + line[timed.end() :]
        if _is_python(kept):
            return kept
    if target and _is_python(target + _UNKNOWN_VALUE):
        return target + _UNKNOWN_VALUE
    if _ESCAPED.match(line) or (_AUTOMAGIC.match(line) and _cannot_start_python(line)):
        return "pass"
    return None


def _cannot_start_python(line: str) -> bool:
    return not _is_python(line) and line.count("(") + line.count("[") == line.count(")") + line.count("]")


def _is_python(code: str) -> bool:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            symtable.symtable(code, "<cell>", "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def _logical_line_end(cell: str, position: int) -> int:
    depth = 0
    while found := _STRUCTURE.search(cell, position):
        mark, position = found[0], found.end()
        if mark == "\n" and depth <= 0:
            return found.start()
        if mark in ("'", '"'):
            try:
                position = scan_string(cell, found.start(), prefix_before(cell, found.start()), [])
            except SourceError:
                break  # The syntax check will report it, at its place in the notebook.
        elif mark in ("(", "[", "{"):
            depth += 1
        elif mark in (")", "]", "}"):
            depth -= 1
    return len(cell)


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start
