"""A file is too large or too deeply nested to be checked in full.

## Why it matters
The analysis works under limits on size, nesting, time and memory, so that no file can hang a run. The message names the
limit that was reached. Stream bugs in that file may have gone unreported.

## What to do
Move the stream code into a smaller file or function. List generated files under `exclude` in `[tool.streamlint]`.
"""
