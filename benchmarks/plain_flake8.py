"""flake8 with only its own plugins, although streamlint's is installed beside it."""

import sys

from flake8.main.cli import main
from flake8.plugins import finder

BUNDLED = ("flake8", "mccabe", "pycodestyle", "pyflakes")

_find_plugins = finder.find_plugins
finder.find_plugins = lambda *given: [plugin for plugin in _find_plugins(*given) if plugin.package in BUNDLED]

if __name__ == "__main__":
    sys.exit(main())
