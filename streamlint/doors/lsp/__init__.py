"""The language server behind `streamlint --lsp`."""

from __future__ import annotations

import sys
from collections.abc import Callable

from streamlint.diagnostics import Diagnostic, HandOffRecord

Inspection = tuple[list[Diagnostic], list[HandOffRecord]]
Inspect = Callable[[str, bytes], Inspection]
"""From an absolute path and unsaved content to what the command would report for them, and their hand-offs."""


def serve(inspect: Inspect) -> int:
    """Speaks the protocol on standard input and output until the editor leaves. Returns the exit status."""
    try:
        from streamlint.doors.lsp.server import Server
    except ImportError as error:
        if (error.name or "").partition(".")[0] not in ("pygls", "lsprotocol"):
            raise
        print("streamlint: error: --lsp needs pygls 2 or newer: pip install 'streamlint[lsp]'", file=sys.stderr)
        return 2
    return Server(inspect).run()
