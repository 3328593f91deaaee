"""STL904: suppression comments that suppress nothing, and the edits that remove them."""

from __future__ import annotations

import re
from collections.abc import Collection

from streamlint import catalog
from streamlint.diagnostics import Diagnostic, Edit, Fix, Span
from streamlint.report.directives import Directive, Directives

CODE = "STL904"


def report_unused(path: str, directives: Directives, checked: Collection[str]) -> list[Diagnostic]:
    findings = []
    for directive in directives.all:
        finding = _finding(path, directive, checked)
        if finding is None or directive.codes and directive.names(CODE):
            continue
        # A comment that covers every rule would otherwise hide itself.
        if all(other is directive for other in directives.covering(finding)):
            findings.append(finding)
    return findings


def _finding(path: str, directive: Directive, checked: Collection[str]) -> Diagnostic | None:
    codes = directive.codes
    if codes is None:
        if directive.is_noqa or not _is_unused("STL", directive, checked):
            return None
        unused, message = [], "this comment suppresses nothing"
    else:
        ours = [code for code in codes if code.upper().startswith("STL") or not directive.is_noqa]
        unused = [code for code in dict.fromkeys(ours) if _is_unused(code, directive, checked)]
        if codes and not unused:
            return None
        message = "unused suppression: " + (", ".join(map(_describe, unused)) or "it names no code")
    kept = [code for code in codes or () if code not in unused]
    if kept and directive.codes_extent:
        edit = Edit(_span(directive, *directive.codes_extent), ", ".join(kept))
        fix = Fix(f"remove {', '.join(unused)} from the comment", edits=(edit,), safe=True)
    else:
        fix = Fix("remove the comment", edits=_removal(directive), safe=True)
    if not all(map(_rules_under, unused)):
        # Probably a slip: the author should correct it rather than lose the comment.
        fix = Fix("correct the code, or remove it")
    return Diagnostic(CODE, message, path, _span(directive, *directive.extent), label="suppresses nothing", fix=fix)


def _rules_under(prefix: str) -> list[str]:
    return [code for code in catalog.codes() if code.startswith(prefix)]


def _is_unused(prefix: str, directive: Directive, checked: Collection[str]) -> bool:
    if any(code.startswith(prefix) for code in directive.suppressed):
        return False
    return all(code in checked for code in _rules_under(prefix))


def _describe(code: str) -> str:
    return f"`{code}`" if _rules_under(code) else f"`{code}` (no such rule)"


def _span(directive: Directive, start: int, end: int) -> Span:
    line, column, _ = directive.comment
    return Span(line, column + start, line, column + end, directive.cell)


def _removal(directive: Directive) -> tuple[Edit, ...]:
    """Removes a directive with its reason, and leaves other remarks in the same comment alone."""
    comment, (start, end) = directive.comment, directive.extent
    line = directive.part.line(comment.line)
    if directive.part.native and not comment.text.startswith("//"):
        if start or not comment.text.endswith("*/"):
            return ()
        end = len(comment.text)
    elif directive.part.native and comment.text.endswith("\\"):
        return ()
    else:
        following = re.compile(r"(?<=\s)//\s" if directive.part.native else r"#(?!\d)").search(comment.text, end)
        end = following.start() if following else len(comment.text)
    before, after = line[: comment.column - 1 + start], line[comment.column - 1 + end :]
    if after.strip():
        # In C++ a comment parts the tokens around it.
        return (Edit(_span(directive, start, end), " " if before[-1:].strip() and after[0].strip() else ""),)
    if before.strip():
        start -= len(before) - len(before.rstrip())
        return () if before.rstrip().endswith("\\") else (Edit(_span(directive, start, end + len(after)), ""),)
    joined_to_line_above = directive.part.layout.group(comment.line).start != comment.line
    if joined_to_line_above or comment.line == directive.part.layout.line_count:
        return (Edit(Span(comment.line, 1, comment.line, len(line) + 1, directive.cell), ""),)
    return (Edit(Span(comment.line, 1, comment.line + 1, 1, directive.cell), ""),)
