"""Finds CUDA stream bugs in PyTorch code without running it.

The names in `__all__` are the public API. They load on first use, so that the command starts quickly.
"""

__version__ = "0.1.0"
__all__ = [
    "Diagnostic",
    "Edit",
    "Fix",
    "Label",
    "Settings",
    "Span",
    "UsageError",
    "__version__",
    "lint_paths",
    "lint_source",
]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from streamlint.config.settings import Settings, UsageError
    from streamlint.diagnostics import Diagnostic, Edit, Fix, Label, Span
    from streamlint.doors.api import lint_paths, lint_source
else:
    _HOMES = {
        **dict.fromkeys(("lint_paths", "lint_source"), "streamlint.doors.api"),
        **dict.fromkeys(("Settings", "UsageError"), "streamlint.config.settings"),
        **dict.fromkeys(("Diagnostic", "Edit", "Fix", "Label", "Span"), "streamlint.diagnostics"),
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'streamlint' has no attribute {name!r}")
        return getattr(__import__(_HOMES[name], fromlist=[name]), name)

    def __dir__() -> list[str]:
        return sorted(__all__)
