"""The ways in: the command, the flake8 plugin, the language server and the Python API."""
