"""Finds the functions and macros that no other file can name, and that their own file never reaches."""

from __future__ import annotations

from collections.abc import Callable

from streamlint.native import HEADER_SUFFIXES
from streamlint.native.outline import Function, Outline
from streamlint.native.text import Token

MAX_DEAD_CALLERS = 16


class Reachability:
    def __init__(self, outline: Outline, is_included: Callable[[], bool]) -> None:
        """`is_included` tells whether another file includes this one."""
        self._outline = outline
        self._file = outline.reading.file
        self._is_included = is_included
        self.skipped: set[int] = set()
        """The offsets of the file's tokens that the interpreter passed over as dead code."""

    def is_unreachable(self, function: Function) -> bool:
        return self._is_never_named(function, frozenset()) and not self._pastes_names() and not self._is_included()

    def _is_never_named(self, function: Function, callees: frozenset[Function]) -> bool:
        name, file = function.name, self._file
        is_private = function.is_internal and not function.owner and name.file is file and name.use is None
        if len(callees) > MAX_DEAD_CALLERS:
            return False
        if not is_private or file.path.endswith(HEADER_SUFFIXES) or name.text == "operator":
            return False
        if any(name.text in header.text for header in self._outline.reading.headers):
            return False
        if any(name.text in macro.words for macro in file.sections.macros.values() if macro.head != name.text):
            return False
        return all(
            self._is_dead(token, callees | {function})
            for definition in file.sections.definitions
            if name.text in definition.words
            for token in file.tokens(definition.start, definition.end)
            if token.text == name.text
        )

    def _is_dead(self, mention: Token, callees: frozenset[Function]) -> bool:
        offset = mention.start
        if offset in self.skipped or any(start <= offset < end for start, end in self._file.sections.dead):
            return True
        for function in self._outline.functions:
            if function.name == mention:
                return True
            if function.name.file is self._file and function.name.use is None and function.body:
                last = function.body[-1].use or function.body[-1]
                if function.name.start <= offset <= last.start:
                    return function in callees or self._is_never_named(function, callees)
        return False

    def _pastes_names(self) -> bool:
        """True if a macro may put a name together, which no search can find."""
        sections = [file.sections for file in (self._file, *self._outline.reading.headers)]
        used = sections[0].words.union(*(macro.words for macro in sections[0].macros.values()))
        return any(macro.head in used and "##" in macro.code for each in sections for macro in each.macros.values())
