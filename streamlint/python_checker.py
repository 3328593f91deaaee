"""Analyses one Python file. Its findings may also lie in the files that call into it."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, NamedTuple

from streamlint.project.seeds import may_have_seeds

if TYPE_CHECKING:
    from streamlint.analysis.driver import Findings
    from streamlint.diagnostics import Diagnostic, HandOffRecord
    from streamlint.options import AnalysisOptions
    from streamlint.project.modules import Project

_ERROR_CODES = {"unreadable": "STL901", "syntax": "STL902", "limit": "STL903"}
_ERROR_WORDS = {"unreadable": "cannot be read", "syntax": "cannot be parsed", "limit": "is not analysed"}


class Checked(NamedTuple):
    diagnostics: list[Diagnostic]
    hand_offs: list[HandOffRecord]


def check_python(
    path: str, data: bytes, options: AnalysisOptions, project: Project, *, is_indexed: bool = True
) -> Checked:
    """Code that is not in the project's index, such as a notebook's, is found by no callee, so it is all run."""
    has_seeds = may_have_seeds(data, options.wrapper_names)
    runs_everything = not options.shortcuts or (not is_indexed and _imports_seeds(path, data, options, project))
    if not has_seeds and not runs_everything:
        return Checked([], [])

    from streamlint.diagnostics import Diagnostic
    from streamlint.source.stack import run_with_deep_stack
    from streamlint.source.text import SourceError

    try:
        return run_with_deep_stack(lambda: _check(path, data, options, project, runs_everything))
    except SourceError as error:
        # Code with no streams in it is left to other tools, however broken.
        message = f"the file {_ERROR_WORDS[error.kind]}: {error.cause}"
        return Checked([Diagnostic(_ERROR_CODES[error.kind], message, path, error.span)] if has_seeds else [], [])


def _imports_seeds(path: str, data: bytes, options: AnalysisOptions, project: Project) -> bool:
    from streamlint.project.neighbours import Neighbours

    return bool(Neighbours(project.disk, options.wrapper_names).of(os.path.abspath(path), data))


def _check(path: str, data: bytes, options: AnalysisOptions, project: Project, runs_everything: bool) -> Checked:
    from streamlint.analysis.driver import analyse
    from streamlint.rules.shared.records import record_of

    by_file = analyse(project.load(path, data), project, options, runs_everything=runs_everything)
    diagnostics = [diagnostic for findings in by_file for diagnostic in _apply_rules(findings)]
    if options.audit:
        from streamlint.rules.shared.audit.accounts import audited

        return Checked(diagnostics, [each for findings in by_file for each in audited(findings, _apply_rules)])
    return Checked(diagnostics, [record_of(findings, each) for findings in by_file for each in findings.hand_offs])


def _apply_rules(findings: Findings) -> list[Diagnostic]:
    """A rule runs because its module exists, and has a `check` for Python."""
    from importlib import import_module
    from pkgutil import iter_modules

    from streamlint import rules

    if not (findings.hazards or findings.hand_offs or findings.needless or findings.abandoned):
        return []
    names = (rule.name for rule in iter_modules(rules.__path__) if not rule.name.startswith(rules.NATIVE_PREFIX))
    checks = (getattr(import_module(f"{rules.__name__}.{name}"), "check", None) for name in names)
    return [diagnostic for check in checks if check is not None for diagnostic in check(findings)]
