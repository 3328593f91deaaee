"""Lints one Python file."""

from __future__ import annotations

from streamlint import borrowed, prefilter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from streamlint.diagnostics import Diagnostic
    from streamlint.options import AnalysisOptions
    from streamlint.project.modules import Project

_ERROR_CODES = {"unreadable": "STL901", "syntax": "STL902", "limit": "STL903"}
_ERROR_WORDS = {"unreadable": "cannot be read", "syntax": "cannot be parsed", "limit": "is not analysed"}


def check_python(path: str, data: bytes, options: AnalysisOptions, project: Project) -> list[Diagnostic]:
    mentions_streams = prefilter.mentions_streams(data, options)
    helpers = borrowed.Helpers(project.locate, project.read).imported_by(
        path, borrowed.imports_of_caller(data), options
    )
    if not mentions_streams and not helpers and options.shortcuts:
        return []

    from streamlint.diagnostics import Diagnostic
    from streamlint.source.stack import run_with_deep_stack
    from streamlint.source.text import SourceError

    try:
        return run_with_deep_stack(lambda: _check(path, data, options, project, helpers))
    except SourceError as error:
        # Code with no streams in it is left to other tools, however broken.
        message = f"the file {_ERROR_WORDS[error.kind]}: {error.cause}"
        return [Diagnostic(_ERROR_CODES[error.kind], message, path, error.span)] if mentions_streams else []


def _check(path: str, data: bytes, options: AnalysisOptions, project: Project, helpers: set[str]) -> list[Diagnostic]:
    from importlib import import_module
    from pkgutil import iter_modules

    from streamlint import rules
    from streamlint.analysis.driver import analyse
    from streamlint.diagnostics import Diagnostic

    module = project.load(path, data)
    findings = analyse(module, project, options, helpers)
    diagnostics = []
    for point in findings.abandoned:
        start = getattr(point.node, "name_start", 0)
        span = module.source.span(start, start + len(getattr(point.node, "name", "")))
        message = f"`{point.name}` is not analysed: it has too many interdependent conditions"
        diagnostics.append(Diagnostic("STL903", message, path, span))
    if findings.hazards:
        for rule in iter_modules(rules.__path__):
            if "stl1" <= rule.name < "stl5":
                diagnostics += import_module(f"{rules.__name__}.{rule.name}").check(findings)
    unique = {(diagnostic.code, diagnostic.span): diagnostic for diagnostic in reversed(diagnostics)}
    return sorted(unique.values(), key=lambda diagnostic: diagnostic.sort_key)
