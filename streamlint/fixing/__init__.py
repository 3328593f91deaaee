"""Applies the edits that findings carry."""

from streamlint.fixing.files import FixError, unified_diff, write_fixed
from streamlint.fixing.loop import FixResult, fix_source, has_fix

__all__ = ["FixError", "FixResult", "fix_source", "has_fix", "unified_diff", "write_fixed"]
