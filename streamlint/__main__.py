"""`python -m streamlint`."""

import os
import sys

if __name__ == "__main__":
    # `-m` puts the current folder first, where the linted project's `select.py` or `ast.py` would be imported.
    if sys.path and sys.path[0] in ("", os.getcwd()):
        del sys.path[0]

    from streamlint.doors.cli import main

    sys.exit(main())
