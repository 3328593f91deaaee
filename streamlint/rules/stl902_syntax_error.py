"""A file or notebook cell that mentions streams could not be parsed, so it was not checked.

## Why it matters
The file may hold a stream bug that nobody would hear of. Files that never mention streams are not parsed, so their
syntax errors are left to other tools. In a notebook each broken cell is reported, and the others are checked.

## Example
```diff
 import torch

-side = torch.cuda.Stream(
+side = torch.cuda.Stream()
```

## What to do
Mend the syntax. List templates and Python 2 sources under `exclude` in `[tool.streamlint]`.
"""
