"""The `streamlint` command."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

EXIT_CLEAN, EXIT_FINDINGS, EXIT_ERROR, EXIT_INTERRUPTED = 0, 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command and returns its exit status."""
    try:
        return _run(list(sys.argv[1:] if argv is None else argv))
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED


def _run(argv: list[str]) -> int:
    from streamlint.config.settings import UsageError
    from streamlint.doors.cli.arguments import parse_arguments
    from streamlint.doors.cli.command import run_command
    from streamlint.doors.cli.console import complain

    try:
        return run_command(parse_arguments(argv))
    except SystemExit as stop:  # From argparse.
        return EXIT_ERROR if stop.code else EXIT_CLEAN
    except (UsageError, OSError) as error:
        complain(str(error))
    except Exception as error:
        import traceback

        traceback.print_exc()
        complain(f"internal error: {error!r}")
    return EXIT_ERROR
