"""streamlint failed on a file, so it was not checked.

## Why it matters
This is a bug in streamlint, not in your code. The other files are still checked, and the exit status is 2. Neither a
comment nor a baseline hides it.

## What to do
Please report it, with the message and the file if you can share it. Until it is mended, list the file under `exclude`
in `[tool.streamlint]`.
"""
