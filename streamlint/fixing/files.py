"""Writes a fixed file, or shows how it differs."""

from __future__ import annotations

import difflib
import io
import os

from streamlint.atomic import write_atomically
from streamlint.report.document import language_of, source_encoding
from streamlint.report.terminal import Palette, printable, printable_source

_LINE_STYLES = {"+": "added", "-": "removed", "@": "frame"}


class FixError(Exception):
    """A fixed file was not written. The message names the file and the cause."""


def write_fixed(path: str, original: bytes, fixed: bytes) -> None:
    if fixed == original:
        return
    try:
        with open(path, "rb") as file:
            if file.read() != original:
                raise FixError(printable(f"cannot fix {path}: it changed while it was being checked"))
        write_atomically(path, fixed)
    except OSError as error:
        raise FixError(printable(f"cannot fix {path}: {error.strerror or error}")) from error


def unified_diff(path: str, before: bytes, after: bytes, *, terminal: bool = False, color: bool = False) -> bytes:
    """A patch with the file's exact bytes; for a terminal, the same as printable UTF-8."""
    name = _patch_name(path)
    lines = difflib.diff_bytes(difflib.unified_diff, _lines(before), _lines(after), name, name)
    patch = b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)
    if not terminal:
        return patch
    encoding = source_encoding(before) if language_of(path) == "python" else "utf-8"
    palette, shown = Palette(color), []
    for number, line in enumerate(_lines(patch)):
        text = line.decode(encoding if number > 1 else "utf-8", "surrogateescape").rstrip("\r\n")
        style = "strong" if number < 2 else _LINE_STYLES.get(text[:1])
        text = text[:1] + printable_source(text[1:]).rstrip()
        shown.append((palette.paint(style, text) if style else text) + "\n")
    return "".join(shown).encode()


def _lines(data: bytes) -> list[bytes]:
    """Like `patch`, this knows no line end but LF."""
    return io.BytesIO(data).readlines()


def _patch_name(path: str) -> bytes:
    name = os.fsencode(path.replace(os.sep, "/"))
    if printable(path) == path and b'"' not in name:
        return name + b"\t" if b" " in name else name
    quoted = (bytes([byte]) if 32 <= byte < 127 and byte not in b'"\\#' else b"\\%03o" % byte for byte in name)
    return b'"' + b"".join(quoted) + b'"'
