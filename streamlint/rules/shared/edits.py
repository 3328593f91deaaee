"""Text edits on whole statements. Each returns nothing where the layout of the code leaves no safe place."""

from __future__ import annotations

import re

from streamlint.analysis.frames import Site
from streamlint.diagnostics import Edit
from streamlint.frontend import ir
from streamlint.frontend.project import Module

Edits = tuple[Edit, ...]


def line_start(module: Module, offset: int) -> int:
    return module.source.text.rfind("\n", 0, offset) + 1


def line_end(module: Module, offset: int) -> int:
    """Just past the line break."""
    return module.source.text.find("\n", offset) + 1 or len(module.source.text)


def indentation(module: Module, statement: ir.Node | None) -> str | None:
    """None if the statement does not start its line."""
    if statement is None:
        return None
    before = module.source.text[line_start(module, statement.start) : statement.start]
    return None if before.strip() else before


def indent_unit(module: Module) -> str:
    match = re.search(r":\n([ \t]+)\S", module.source.text)
    return match[1] if match else "    "


def replace(module: Module, start: int, end: int, text: str) -> Edits:
    return (Edit(module.source.span(start, end), text),)


def _indented(indent: str, lines: str) -> str:
    return "".join(f"{indent}{line}\n" for line in lines.split("\n"))


def insert_before(site: Site, lines: str) -> Edits:
    indent = indentation(site.module, site.statement)
    if indent is None or site.statement is None:
        return ()
    start = line_start(site.module, site.statement.start)
    return replace(site.module, start, start, _indented(indent, lines))


def insert_after(site: Site, lines: str) -> Edits:
    indent = indentation(site.module, site.statement)
    if indent is None or site.statement is None:
        return ()
    end = line_end(site.module, site.statement.end)
    return replace(site.module, end, end, "\n" * (site.module.source.text[end - 1] != "\n") + _indented(indent, lines))


def siblings(site: Site) -> list[ir.Stmt]:
    """The block of statements that the site's statement is in."""
    function = site.frame.function
    pending = [function.code.body if function else site.module.body.statements()]
    while pending:
        block = pending.pop()
        if site.statement in block:
            return block
        for node in block:
            pending += [
                getattr(node, name, []) for name in ("body", "orelse", "finalbody") if not isinstance(node, ir.ClassDef)
            ]
            pending += [body for _, body in getattr(node, "branches", ())]
            pending += [part.body for part in (*getattr(node, "handlers", ()), *getattr(node, "cases", ()))]
    return []


def remove(site: Site) -> Edits:
    """Deletes an expression statement that has its lines to itself and is not alone in its block."""
    statement, module = site.statement, site.module
    if not isinstance(statement, ir.ExprStmt) or indentation(module, statement) is None or len(siblings(site)) < 2:
        return ()
    end = line_end(module, statement.end)
    if module.source.text[statement.end : end].strip():
        return ()
    return replace(module, line_start(module, statement.start), end, "")


def nested(module: Module, start: int, end: int) -> str | None:
    """Whole lines, one level deeper. None if they hold a string that indenting would change."""
    text = module.source.text[start:end]
    if '"""' in text or "'''" in text or "\\\n" in text:
        return None
    unit = indent_unit(module)
    lines = text.removesuffix("\n").split("\n")
    return "".join(f"{unit}{line}\n" if line.strip() else "\n" for line in lines)


def wrap(site: Site, header: str) -> Edits:
    """Puts the site's statement under a `with` header."""
    module, statement = site.module, site.statement
    indent = indentation(module, statement)
    if indent is None or statement is None:
        return ()
    start, end = line_start(module, statement.start), line_end(module, statement.end)
    body = nested(module, start, end)
    return () if body is None else replace(module, start, end, f"{indent}{header}\n{body}")


def device_module(site: Site, like: Site | None = None) -> str | None:
    """How the file spells `torch.cuda`. `like` is a call on some device module, whose spelling wins in its function."""
    if like is not None and like.frame.function is site.frame.function and like.module is site.module:
        func = like.node.func if isinstance(like.node, ir.Call) else None
        if isinstance(func, ir.Attr) and func.name in ("stream", "set_stream"):
            return Site(like.frame, func.value, None).text
    text = site.module.source.text
    if re.search(r"(?m)^import torch(\.[\w.]+)?\s*(#.*)?$", text):
        return "torch.cuda"
    if match := re.search(r"(?m)^import torch as (\w+)", text):
        return f"{match[1]}.cuda"
    if match := re.search(r"(?m)^(?:import torch\.cuda as (\w+)|from torch import .*\bcuda\b(?: as (\w+))?)", text):
        return match[1] or match[2] or "cuda"
    return None
