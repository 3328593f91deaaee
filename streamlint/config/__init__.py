"""Turns flags, `[tool.streamlint]` tables and declared requirements into the settings of each file."""
