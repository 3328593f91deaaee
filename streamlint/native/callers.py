"""Looks in the files around one for the sign that it serves torch, or that its handles are bound there."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property

from streamlint.native import tables
from streamlint.native.files import Files
from streamlint.native.outline import Function, Outline
from streamlint.native.preprocess import readings
from streamlint.native.text import LimitError, Place, SourceFile, Token

MAX_HOPS = 3
MAX_FILES_READ = 40


class Callers:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._outlines: dict[SourceFile, Outline | None] = {}
        self._bindings: dict[tuple[str, str], Place | None] = {}

    @cached_property
    def _neighbours(self) -> list[SourceFile]:
        return list(self._files.neighbours())

    def binding(self, function: Function, hops: int = MAX_HOPS) -> Place | None:
        """A call in a file that uses torch, which leads to `function`."""
        key = function.owner, function.name.text
        if key not in self._bindings:
            self._bindings[key] = None
            between = []
            for outline, caller, mention in self._mentions(function):
                if outline.reading.uses_torch:
                    self._bindings[key] = Place(mention, mention)
                    break
                between += [caller] if hops > 1 else []
            else:
                self._bindings[key] = next(filter(None, (self.binding(each, hops - 1) for each in between)), None)
        return self._bindings[key]

    def may_bind(self, library: tables.Library) -> bool:
        """True if a file that includes the main one binds a handle of this library."""
        bind = re.compile(rf"{library.prefix[2:]}{library.bind}")
        main = self._files.main
        return any(bind.search(file.text) and main in self._files.headers(file) for file in self._neighbours)

    def _mentions(self, function: Function) -> Iterator[tuple[Outline, Function, Token]]:
        name, home = function.name.text, function.name.file
        for file in self._neighbours:
            if file is home or name not in file.text or not re.search(rf"\b{re.escape(name)}\b", file.text):
                continue
            if function.is_internal and home not in self._files.headers(file):
                continue
            outline = self._outline(file)
            if outline is None or any(each.name.file is not home for each in self._namesakes(outline, function)):
                continue
            if function.owner and function.owner not in outline.reading.words:
                continue
            for caller in outline.functions:
                if caller.name.file is file and name in caller.words:
                    for token in caller.body or ():
                        if token.text == name:
                            yield outline, caller, token.use or token
                            break

    @staticmethod
    def _namesakes(outline: Outline, function: Function) -> list[Function]:
        """The file's own functions that a call of that name would mean instead."""
        return [
            each
            for each in outline.definitions.get(function.name.text, ())
            if each.owner == function.owner and len(each.parameters) == len(function.parameters)
        ]

    def _outline(self, file: SourceFile) -> Outline | None:
        if file not in self._outlines and len(self._outlines) < MAX_FILES_READ:
            try:
                self._outlines[file] = Outline(next(readings(file, self._files)))
            except (LimitError, RecursionError):
                # That file's own lint reports it.
                self._outlines[file] = None
        return self._outlines.get(file)
