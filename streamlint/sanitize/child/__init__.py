"""Runs inside each Python process of the command: see `streamlint.attach` for what it may import."""
