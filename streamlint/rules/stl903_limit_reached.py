"""A file is too large or too deeply nested to be checked in full.

## Why it matters
The analysis works under limits on size, nesting, time and memory, so that no file can hang a run. The message names the
limit that was reached. Stream bugs in that file may have gone unreported.

## What to do
Move the stream code into a smaller file or function. List generated files under `exclude` in `[tool.streamlint]`.
"""

from collections.abc import Iterator

from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Diagnostic


def check(findings: Findings) -> Iterator[Diagnostic]:
    source = findings.module.source
    for _, node, _ in findings.abandoned:
        name, start = (node.name, node.name_start) if node else ("", 0)
        message = f"`{name or '<module>'}` is not analysed: it has too many interdependent conditions"
        yield Diagnostic("STL903", message, source.path, source.span(start, start + len(name)))
