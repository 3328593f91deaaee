"""Looks in the files around one for the sign that it serves torch, or that its handles are bound there."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

from streamlint.native import tables
from streamlint.native.files import Files
from streamlint.native.limits import LimitError
from streamlint.native.outline import Function, Outline
from streamlint.native.preprocess import readings
from streamlint.native.text import Place, SourceFile, Token

MAX_HOPS = 3
MAX_FILES_READ = 40


class Callers:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._outlines: dict[SourceFile, dict[str, Outline | None]] = {}
        self._bindings: dict[tuple[str, str], Place | None] = {}

    @cached_property
    def _neighbours(self) -> list[SourceFile]:
        return list(self._files.neighbours())

    @cached_property
    def _torch_users(self) -> set[SourceFile]:
        """At least the neighbours that use torch, by themselves or through each other."""
        users = wave = {file for file in self._neighbours if file.may_use_torch}
        while wave:
            names = {os.path.basename(file.path) for file in wave}
            wave = {file for file in self._neighbours if not names.isdisjoint(file.included_basenames)} - users
            users = users | wave
        return users

    def binding(self, function: Function, hops: int = MAX_HOPS) -> Place | None:
        """A call in a file that uses torch, which leads to `function`."""
        key = function.owner, function.name.text
        if key not in self._bindings and self._torch_users:
            self._bindings[key] = None
            mentions = self._mentions(function, [file for file in self._neighbours if file in self._torch_users])
            found = next((Place(token, token) for outline, _, token in mentions if outline.reading.uses_torch), None)
            if found is None and hops > 1:
                between = [file for file in self._neighbours if self._may_lead_on(file, function.name.text)]
                callers = (caller for _, caller, _ in self._mentions(function, between))
                found = next(filter(None, (self.binding(each, hops - 1) for each in callers)), None)
            self._bindings[key] = found
        return self._bindings.get(key)

    def declared_binding(self, function: Function) -> Place | None:
        """The same for a program's function: a call, after a prototype, in a file that uses torch."""
        mentions = self._mentions(function, [file for file in self._neighbours if file in self._torch_users])
        for outline, _, token in mentions:
            prototypes = outline.prototypes.get(token.text, ())
            is_declared = function.name.file in outline.reading.headers or any(
                each.owner == function.owner and len(each.parameters) == len(function.parameters) for each in prototypes
            )
            if is_declared and outline.reading.uses_torch:
                return Place(token, token)
        return None

    @staticmethod
    def _may_lead_on(file: SourceFile, name: str) -> bool:
        """True if the file is no program, and has a function that calls `name` and that others can call."""
        if name not in file.text or "main" in file.sections.by_name:
            return False
        if any(name in macro.words for macro in file.sections.macros.values()):
            return True
        return any(name in each.words and not each.is_macro_use for each in file.sections.definitions)

    def may_bind(self, library: tables.Library) -> bool:
        """True if a file that includes the main one binds a handle of this library."""
        bind = re.compile(rf"{library.prefix[2:]}{library.bind}")
        main = self._files.main
        return any(bind.search(file.text) and main in self._files.headers(file) for file in self._neighbours)

    @cached_property
    def is_included(self) -> bool:
        """True if a file around the main one includes a file of its name."""
        name = os.path.basename(self._files.main.path)
        return any(name in file.included_basenames for file in self._neighbours)

    def _mentions(self, function: Function, files: list[SourceFile]) -> Iterator[tuple[Outline, Function, Token]]:
        name, home = function.name.text, function.name.file
        for file in files:
            if file is home or name not in file.text or (function.owner and not self._names(file, function.owner)):
                continue
            if name not in file.sections.words and all(
                name not in each.words for each in file.sections.macros.values()
            ):
                continue
            if function.is_internal and home not in self._files.headers(file):
                continue
            outline = self._outline(file, name)
            if outline is None or any(each.name.file is not home for each in self._namesakes(outline, function)):
                continue
            # Inside a class that has a method of that name, the call means the method.
            hiders = {each.owner for each in outline.functions if each.name.text == name} - {"", function.owner}
            for caller in outline.functions:
                if caller.name.file is file and name in caller.words and caller.owner not in hiders & outline.classes:
                    for before, token in pairwise([caller.name, *(caller.body or ())]):
                        if token.text == name and (function.owner or before.text not in (".", "->")):
                            yield outline, caller, token.use or token
                            break

    def _names(self, file: SourceFile, word: str) -> bool:
        return any(word in each.text and word in each.sections.words for each in (file, *self._files.headers(file)))

    @staticmethod
    def _namesakes(outline: Outline, function: Function) -> list[Function]:
        """The file's own functions that a call of that name would mean instead."""
        return [
            each
            for each in outline.definitions.get(function.name.text, ())
            if each.owner == function.owner and len(each.parameters) == len(function.parameters)
        ]

    def _outline(self, file: SourceFile, name: str) -> Outline | None:
        """With the functions that mention `name`."""
        if file not in self._outlines and len(self._outlines) >= MAX_FILES_READ:
            return None
        outlines = self._outlines.setdefault(file, {})
        if name not in outlines:
            try:
                outlines[name] = Outline(next(readings(file, self._files, frozenset({name}))))
            except (LimitError, RecursionError):
                # That file's own lint reports it.
                outlines[name] = None
        return outlines[name]
