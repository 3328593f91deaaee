"""Lints one C++ or CUDA file. Nothing heavy is imported for a file that cannot have a finding."""

from __future__ import annotations

from streamlint.native import may_matter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from streamlint.diagnostics import Diagnostic


def check_native(
    path: str, data: bytes, read: Callable[[str], bytes | None], list_folder: Callable[[str], list[str]]
) -> list[Diagnostic]:
    """Other files are reached only through `read` and `list_folder`, which give None and [] for what is not there."""
    if not may_matter(path, data):
        return []
    from streamlint.diagnostics import Diagnostic, Span
    from streamlint.native.limits import LimitError
    from streamlint.native.scan import scan
    from streamlint.rules import stl501_launch_on_default_stream, stl502_handle_not_bound
    from streamlint.rules import stl503_stream_set_without_guard as stl503
    from streamlint.rules import stl504_own_stream_not_ordered as stl504

    try:
        findings = scan(path, data, read, list_folder)
    except (LimitError, RecursionError) as error:
        cause = str(error) if isinstance(error, LimitError) else "its code is nested too deeply"
        return [Diagnostic("STL903", f"this file was not analysed: {cause}", path, Span(1, 1, 1, 1))]
    rules = (stl501_launch_on_default_stream, stl502_handle_not_bound, stl503, stl504)
    return sorted((each for rule in rules for each in rule.check(findings)), key=lambda each: each.sort_key)
