"""Imports the user's project: piecemeal, where a module runs only the statements behind the names taken from it, or
for real, where a package needs its own set-up.
"""

from __future__ import annotations
import __future__

import ast
import builtins
import functools
import importlib.abc
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from .job import Job, NotImportable, one_line
from .places import parse, real_path
from .slicing import IMPORTS, Outline, Statement

LINTED_FROM = Path.cwd()
INSTALLED = {"site-packages", "dist-packages"}


@functools.cache
def _compiled(node: ast.stmt, path: str, flags: int) -> CodeType:
    code: CodeType = compile(ast.Module([node], []), path, "exec", flags, dont_inherit=True)
    return code


class Piecemeal(ModuleType):
    def __getattr__(self, name: str) -> Any:
        source: Source | None = vars(self).get("__source__")
        if source and (source.outline.binds(name) or not name.startswith("__")):
            source.provide([name])
        if name in vars(self):
            return vars(self)[name]
        if source and source.outline.binds("__getattr__") and not name.startswith("__"):
            source.provide(["__getattr__"])
            return vars(self)["__getattr__"](name)
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")


class Source:
    """The state of one piecemeal module."""

    def __init__(self, project: Project, module: ModuleType, path: str, has_run: bool = False) -> None:
        self._has_run = has_run
        self.project, self.namespace, self.path = project, vars(module), path
        self.outline = project.outline(path)
        self.ran: list[ast.stmt] = []
        self._started: set[Statement] = set()
        self._sought: set[str] = set()
        lazy = any(getattr(s.node, "module", "") == "__future__" for s in self.outline.statements)
        self._flags = __future__.annotations.compiler_flag * lazy
        self.namespace["__source__"] = self

    def provide(self, names: Iterable[str]) -> None:
        names = list(names)
        self.run(self.outline.providing(names))
        self._take_from_stars(names)

    def run(self, statements: list[Statement]) -> None:
        for statement in statements:
            if statement not in self._started:
                self._started.add(statement)
                self._take_from_stars(statement.uses)
                self._execute(statement.node)

    def _execute(self, node: ast.stmt) -> bool:
        code = _compiled(node, self.path, self._flags)
        try:
            if not self._has_run:
                exec(code, self.namespace)
        except Exception as error:
            if not isinstance(node, IMPORTS):
                raise
            # The flagged path may never use it. If it does, the NameError is explained with this.
            self.project.failed_imports[node.names[0].asname or node.names[0].name.partition(".")[0]] = error
            return False
        self.ran.append(node)
        if self is not self.project.subject:
            self.project.ran.append((self, node))
        return True

    def _take_from_stars(self, names: Iterable[str]) -> None:
        stars = [s.node for s in self.outline.statements if "*" in s.binds and isinstance(s.node, ast.ImportFrom)]
        for name in set(names) - self._sought if stars else ():
            self._sought.add(name)
            if not self.outline.binds(name) and not hasattr(builtins, name):
                for star in reversed(stars):
                    explicit = ast.copy_location(ast.ImportFrom(star.module, [ast.alias(name)], star.level), star)
                    if self._execute(ast.fix_missing_locations(explicit)):
                        break


class Project(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, job: Job) -> None:
        self._job = job
        self._outlines: dict[str, Outline] = {}
        self.failed_imports: dict[str, Exception] = {}
        self.ran: list[tuple[Source, ast.stmt]] = []
        """What has run of the other modules, in order."""
        self.subject: Source | None = None
        root, self._parts = _locate(Path(job.path), self.outline(job.path))
        self._folder = root / self._parts[0]
        self._roots = [folder for folder in (root, LINTED_FROM) if not INSTALLED & set(folder.parts)]
        sys.path[:] = [str(root), *sys.path, str(LINTED_FROM)]
        self._imported: ModuleType | None = None
        if job.imports_for_real:
            self._import_for_real()
            return
        sys.meta_path.insert(0, self)
        if self._parts[0] in sys.modules or self._parts[0] in sys.stdlib_module_names:
            self._parts[0] = "_flagged_" + self._parts[0]  # Such as a copy of torch's own sources.
            if len(self._parts) > 1:
                self._make(self._parts[0], str(self._folder / "__init__.py"))

    def _import_for_real(self) -> None:
        """A module that is a script stays piecemeal, in its real package."""
        job, name = self._job, ".".join(self._parts)
        statements = self.outline(job.path).statements
        lines = [end.line for end in (job.first, job.second, *job.callers) if end and end.path == job.path]
        is_script = any(not s.is_declaration and any(map(s.holds, lines)) for s in statements)
        is_script |= any(statement.trains and not statement.in_main_guard for statement in statements)
        try:
            module = importlib.import_module(name.rpartition(".")[0] if is_script else name)
        except (Exception, SystemExit) as error:
            raise NotImportable(f"Importing `{name}` for real raised {one_line(error)}.") from error
        if not is_script and real_path(module.__file__ or "") != job.path:
            raise NotImportable(f"Importing `{name}` for real finds another copy of it.")
        self._imported = None if is_script else module

    def outline(self, path: str) -> Outline:
        if path not in self._outlines:
            self._outlines[path] = Outline(parse(self._job, path))
        return self._outlines[path]

    def owns(self, filename: str) -> bool:
        return real_path(filename) in self._outlines

    def fresh_subject(self) -> Source:
        """The flagged module, with none of its statements run yet, unless it was imported for real."""
        if self._imported:
            self.subject = Source(self, self._imported, self._job.path, has_run=True)
            return self.subject
        self.subject = self._make(".".join(self._parts), self._job.path)
        return self.subject

    def _make(self, name: str, path: str) -> Source:
        folders = [os.path.dirname(path)] if os.path.basename(path) == "__init__.py" else None
        spec = importlib.util.spec_from_file_location(name, path, loader=self, submodule_search_locations=folders)
        assert spec
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        return Source(self, module, real_path(path))

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name.partition(".")[0] in (*sys.stdlib_module_names, "torch"):
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if not (spec and spec.origin and spec.origin.endswith(".py")):
            return None
        origin = Path(real_path(spec.origin))
        outside = INSTALLED & set(origin.parts) or not any(map(origin.is_relative_to, self._roots))
        if outside and not origin.is_relative_to(self._folder):
            return None
        spec.loader = self
        return spec

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return Piecemeal(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        Source(self, module, real_path(vars(module)["__file__"]))


def _locate(path: Path, outline: Outline) -> tuple[Path, list[str]]:
    """The folder to import from, and the parts of the module's name."""
    parts, root = [path.stem.replace(".", "_")] * (path.stem != "__init__"), path.parent
    imports = [s.node for s in outline.statements if isinstance(s.node, IMPORTS)]
    depth = max((getattr(node, "level", 0) for node in imports), default=0)
    tops = {(getattr(node, "module", None) or node.names[0].name).partition(".")[0] for node in imports}
    while root.parent != root:
        is_namespace = len(parts) > 1 and root.name in tops and not (root / root.name).exists()
        if not ((root / "__init__.py").exists() or len(parts) <= depth or is_namespace):
            break
        parts.insert(0, root.name)
        root = root.parent
    return root, parts
