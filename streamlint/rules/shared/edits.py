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


def remove(site: Site) -> Edits:
    """Deletes a call that is a statement of its own, and not the only one of its block. Its comment stays."""
    place, statement = own_lines(site), site.statement
    if place is None or not isinstance(statement, ir.ExprStmt) or statement.value is not site.node:
        return ()
    if len(syntax.siblings(site)) < 2:
        return ()
    start, end, indent = place
    comment = _comment_after(site.module, statement)
    return replace(site.module, start, end, f"{indent}{comment}\n" if comment else "")


def move(site: Site, target: Site, *, after: bool = False) -> Edits:
    """Moves a one-line statement, with its comment, to just before or after another."""
    if (place := own_lines(site)) is None or len(syntax.siblings(site)) < 2:
        return ()
    start, end, _ = place
    line = site.module.source.text[start:end].strip()
    insertion = insert_after(target, line) if after else insert_before(target, line)
    return () if "\n" in line else together(replace(site.module, start, end, ""), insertion)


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
