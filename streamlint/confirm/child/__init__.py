"""The experiments. This package runs in the user's interpreter, where streamlint may not be installed.

It is loaded by path under another name, so it uses relative imports, torch and the standard library only.
"""
