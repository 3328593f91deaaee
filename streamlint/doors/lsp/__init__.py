"""The language server behind `streamlint --lsp`."""

from __future__ import annotations

import sys
from collections.abc import Callable

from streamlint.diagnostics import Diagnostic

Lint = Callable[[str, bytes], list[Diagnostic]]
"""From an absolute path and unsaved content to what the command would report for them."""


def serve(lint: Lint) -> int:
    """Speaks the protocol on standard input and output until the editor leaves. Returns the exit status."""
    try:
        from streamlint.doors.lsp.server import Server
    except ImportError as error:
        if (error.name or "").partition(".")[0] not in ("pygls", "lsprotocol"):
            raise
        print("streamlint: error: --lsp needs pygls 2 or newer: pip install 'streamlint[lsp]'", file=sys.stderr)
        return 2
    return Server(lint).run()
