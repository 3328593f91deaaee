"""A suppression comment silences nothing.

## Why it matters
A comment that outlives its finding hides the next bug on that line. A misspelt code never silenced anything.

This rule is off by default: turn it on with `--extend-select STL904`. `--fix` removes the unused codes.

## Example
```diff
 import torch

-side = torch.cuda.Stream()  # streamlint: ignore[STL201]
+side = torch.cuda.Stream()
```

## What it leaves alone
- A bare `noqa` and the codes of other tools.
- Codes that are not selected in this run.
- Files that could not be checked in full.
"""
