"""Applies the edits that findings carry."""

from streamlint.fixing.files import FixError, unified_diff, write_fixed
from streamlint.fixing.loop import FixResult, as_advice, fix_source, has_fix
from streamlint.fixing.review import Linted

__all__ = ["FixError", "FixResult", "Linted", "as_advice", "fix_source", "has_fix", "unified_diff", "write_fixed"]
