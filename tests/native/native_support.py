"""Lints C++ text, and checks it against its own `// expect: CODE` marks."""

import os
import re
from pathlib import Path

from streamlint.native.text import decode
from streamlint.native_checker import check_native

TORCH = "#include <ATen/cuda/CUDAContext.h>\n"
TOPICS = ("launches", "handles", "switches", "forks", "unreachable")
MARK = re.compile(r"(?://|/\*) expect: (STL\d+(?:, STL\d+)*)")


def lint(source, name="example.cu"):
    data = source if isinstance(source, bytes) else source.encode()
    return check_native(name, data, lambda path: None, lambda path: [])


def lint_on_disk(path):
    def read(name):
        return Path(name).read_bytes() if os.path.isfile(name) else None

    return check_native(
        str(path), path.read_bytes(), read, lambda name: os.listdir(name) if os.path.isdir(name) else []
    )


def marks(source):
    lines = enumerate(source.splitlines(), 1)
    return [(number, code) for number, line in lines for codes in MARK.findall(line) for code in codes.split(", ")]


def places(diagnostics):
    return [(each.span.line, each.code) for each in diagnostics]


def fixed(source, diagnostics):
    text = decode(source.encode())
    starts = [0, *(match.end() for match in re.finditer("\n", text))]
    edits = dict.fromkeys(edit for each in diagnostics for edit in each.fix.edits)
    for edit in reversed(sorted(edits, key=lambda edit: edit.span)):  # noqa: C413 - equal spans keep their order
        span = edit.span
        start, end = starts[span.line - 1] + span.column - 1, starts[span.end_line - 1] + span.end_column - 1
        text = text[:start] + edit.text + text[end:]
    return text


def read_cases(name):
    """The programs of a file in `cases/`, each under a `//// title` line."""
    parts = re.split(r"^//// (.*)\n", (Path(__file__).parent / "cases" / name).read_text(), flags=re.MULTILINE)
    return {
        title: body if "// no torch" in body else TORCH + body
        for title, body in zip(parts[1::2], parts[2::2], strict=True)
    }
