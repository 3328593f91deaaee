"""A file could not be read, so it was not checked.

## Why it matters
A file that is skipped in silence looks clean. The message names the cause: missing permission, binary content, bytes
that do not match the declared encoding, or a notebook that is not valid JSON. The other files are still checked.

## What to do
Mend the file, or list it under `exclude` in `[tool.streamlint]`.
"""
