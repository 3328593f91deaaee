"""Text edits on whole statements. Each returns nothing where the layout of the code leaves no safe place."""

from __future__ import annotations

import re

from streamlint.analysis.domain.frames import Site
from streamlint.diagnostics import Edit
from streamlint.project.modules import Module
from streamlint.rules.shared import syntax
from streamlint.rules.shared.naming import Expression
from streamlint.source import ir

Edits = tuple[Edit, ...]


def line_start(module: Module, offset: int) -> int:
    return module.source.text.rfind("\n", 0, offset) + 1


def line_end(module: Module, offset: int) -> int:
    """Just past the line break."""
    return module.source.text.find("\n", offset) + 1 or len(module.source.text)


def indentation(site: Site) -> str | None:
    """None if the site's statement does not start its line."""
    if site.statement is None or not site.statement.end:
        return None
    start = site.statement.start
    before = site.module.source.text[line_start(site.module, start) : start]
    return None if before.strip() else before


def _comment_after(module: Module, statement: ir.Stmt) -> str | None:
    """Empty if there is none, and None if another statement follows on the line."""
    rest = module.source.text[statement.end : line_end(module, statement.end)].strip()
    return rest if rest[:1] in ("", "#") else None


def own_lines(site: Site) -> tuple[int, int, str] | None:
    """The range and the indentation of the lines of the site's statement, if it has them to itself."""
    module, statement, indent = site.module, site.statement, indentation(site)
    if statement is None or indent is None or _comment_after(module, statement) is None:
        return None
    return line_start(module, statement.start), line_end(module, statement.end), indent


def indent_unit(module: Module) -> str:
    match = re.search(r"(?m)^(?:async def|def|class|if|for|while|with|try)\b.*:\n+([ \t]+)\S", module.source.text)
    return match[1] if match else "    "


def together(*parts: Edits) -> Edits:
    """All of the edits, or none if one could not be made."""
    return sum(parts, ()) if all(parts) else ()


def replace(module: Module, start: int, end: int, text: str) -> Edits:
    return (Edit(module.source.span(start, end), text),)


def replace_node(site: Site, node: ir.Node, text: str) -> Edits:
    return replace(site.module, node.start, node.end, text)


def indented(indent: str, lines: str) -> str:
    return "".join(f"{indent}{line}\n" for line in lines.split("\n"))


def guarded(site: Site, line: str, *used: Expression) -> str:
    """The line, under a check of the values in it that may be None."""
    return under(site, line, [f"{expression.text} is not None" for expression in used if expression.may_be_none])


def under(site: Site, lines: str, checks: list[str]) -> str:
    if not checks:
        return lines
    return f"if {' and '.join(dict.fromkeys(checks))}:\n{indented(indent_unit(site.module), lines).rstrip()}"


def insert_before(site: Site, lines: str) -> Edits:
    indent = indentation(site)
    if indent is None or site.statement is None:
        return ()
    start = _above_comments(site.module, line_start(site.module, site.statement.start), indent)
    return replace(site.module, start, start, indented(indent, lines))


def _above_comments(module: Module, start: int, indent: str) -> int:
    """A comment stays with the statement that it is about."""
    while indent and start:
        above = line_start(module, start - 1)
        if not module.source.text.startswith(f"{indent}#", above) or module.mask[above:start].strip():
            break
        start = above
    return start


def insert_after(site: Site, lines: str) -> Edits:
    if (place := own_lines(site)) is None:
        return ()
    _, end, indent = place
    separator = "" if site.module.source.text[end - 1] == "\n" else "\n"
    return replace(site.module, end, end, separator + indented(indent, lines))


def _with_comments(site: Site) -> tuple[int, int, str] | None:
    """The lines of the statement, and the comments above it if they can be about nothing else."""
    if (place := own_lines(site)) is None or len(syntax.siblings(site)) < 2:
        return None
    start, end, indent = place
    next_line = site.module.source.text[end : line_end(site.module, end)].strip()
    stands_alone = not syntax.following(site) or next_line[:1] in ("", "#")
    return _above_comments(site.module, start, indent) if stands_alone else start, end, indent


def remove(site: Site, *, in_favour_of: Edits) -> Edits:
    """Deletes a call that is a statement of its own. Its comments go to the one insertion that takes its place."""
    place, statement = _with_comments(site), site.statement
    if place is None or not isinstance(statement, ir.ExprStmt) or statement.value is not site.node:
        return ()
    if len(in_favour_of) != 1:
        return ()
    (start, end, _), (new,) = place, in_favour_of
    above = site.module.source.text[start : line_start(site.module, statement.start)].splitlines()
    comments, beside = [line.strip() for line in above], _comment_after(site.module, statement)
    if beside and site.span.line < site.span.end_line:
        # The call was wrapped for being too long.
        comments, beside = [*comments, beside], ""
    indent = new.text[: len(new.text) - len(new.text.lstrip(" \t"))]
    text = "".join(f"{indent}{line}\n" for line in comments) + f"{new.text.rstrip()}  {beside}".rstrip() + "\n"
    return (Edit(new.span, text), *replace(site.module, start, end, ""))


def move(site: Site, target: Site, *, after: bool = False) -> Edits:
    """Moves a one-line statement, with its comments, to just before or after another."""
    if (place := _with_comments(site)) is None or site.statement is None:
        return ()
    start, end, _ = place
    text = site.module.source.text
    if "\n" in text[site.statement.start : site.statement.end]:
        return ()
    lines = "\n".join(line.strip() for line in text[start:end].splitlines())
    insertion = insert_after(target, lines) if after else insert_before(target, lines)
    return together(replace(site.module, start, end, ""), insertion)


def nested(module: Module, start: int, end: int) -> str | None:
    """Whole lines, one level deeper. None if they hold a string that indenting would change."""
    text = module.source.text[start:end]
    if '"""' in text or "'''" in text or "\\\n" in text:
        return None
    unit = indent_unit(module)
    lines = text.removesuffix("\n").split("\n")
    return "".join(f"{unit}{line}\n" if line.strip() else "\n" for line in lines)


def wrap(site: Site, header: str, footer: str = "") -> Edits:
    """Puts the site's statement one level deeper, under a header that ends in a colon."""
    if (place := own_lines(site)) is None:
        return ()
    start, end, indent = place
    if (body := nested(site.module, start, end)) is None:
        return ()
    closing = indented(indent, footer) if footer else ""
    return replace(site.module, start, end, indented(indent, header) + body + closing)
