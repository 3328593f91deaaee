"""Picks the parts of a file and its headers that can bear on a finding in the file."""

from __future__ import annotations

from collections.abc import Iterable

from streamlint.native import search, tables
from streamlint.native.sections import Definition, TextRange
from streamlint.native.text import SourceFile

_TAKES_CALLABLE = frozenset({"template", "function", "function_ref", "auto"})
_ALWAYS_READ = frozenset({"main"})


def excerpt(main: SourceFile, headers: list[SourceFile], about: frozenset[str]) -> dict[SourceFile, list[TextRange]]:
    """The ranges to lex, in order; none if the file has nothing to do with streams.

    Definitions are matched by name alone. Those that touch streams or name one of `about` are kept whole, as are
    their users in the main file. Of the other functions that these name, only the signature is kept.
    """
    index = _Index([main, *headers])
    own = [*main.sections.definitions, *main.sections.macros.values()]
    reached = index.reach(own)
    relevant = index.users([each for each in reached if each.tells or not about.isdisjoint(each.words)], reached)
    whole = [each for each in own if each in relevant]
    if not whole:
        return {}
    named = index.reach(whole, through=relevant)
    if keepers := _keepers(named, headers):
        everywhere = [each for header in headers if header.concerns_streams for each in header.sections.definitions]
        everywhere += [each for header in headers for each in header.sections.macros.values()]
        whole += index.users([each for each in everywhere if not keepers.isdisjoint(each.words)], everywhere)
        reached = index.reach(whole)
        relevant |= index.users([each for each in reached if each.tells], reached)
        named = index.reach(whole, through=relevant)
    named.update(each for name in _ALWAYS_READ for each in main.sections.by_name.get(name, ()))
    words = frozenset().union(*(each.words for each in named if each in relevant))
    ranges = {}
    for file in index.files:
        sections = file.sections
        kept = [each for each in sections.definitions if each in named]
        if kept or (file.concerns_streams and not words.isdisjoint(sections.scope_words - search.KEYWORDS)):
            parts = (each.ranges(each in relevant or _may_call_back(each)) for each in kept)
            ranges[file] = sorted([*sections.frames, *(part for pair in parts for part in pair)])
    return {main: [], **ranges}


def _may_call_back(definition: Definition) -> bool:
    return "(" not in definition.head or any(word in definition.head for word in _TAKES_CALLABLE)


def _keepers(named: set[Definition], headers: list[SourceFile]) -> set[str]:
    """The words that mark header code which matters uncalled, since it may set a handle or stream for later."""
    words = frozenset().union(*(each.words for each in named if each.tells))
    keepers: set[str] = set()
    if any(map(tables.changes_later_calls, words)):
        offered = (header.sections.words for header in headers if header.concerns_streams)
        keepers.update(word for each in offered for word in each if tables.changes_later_calls(word))
    for each in named:
        if not (each.blocks or each.is_macro) and not tables.CURRENT_STREAM_GETTERS.isdisjoint(each.words):
            keepers |= each.names - tables.CURRENT_STREAM_GETTERS if "(" not in each.head.split("=")[0] else set()
    return keepers


class _Index:
    def __init__(self, files: list[SourceFile]) -> None:
        self.files = files
        # A header that knows nothing of streams matters only for its macros.
        self._tables = [
            file.sections.by_name if file.concerns_streams or file is files[0] else file.sections.macros_by_name
            for file in files
        ]

    def reach(self, seeds: Iterable[Definition], through: set[Definition] | None = None) -> set[Definition]:
        """The seeds and all that they name, directly or by way of macros and the definitions in `through`."""
        reached = wave = set(seeds)
        seen: set[str] = set()
        while wave:
            leading = wave if through is None else (each for each in wave if each.is_macro or each in through)
            words = set[str]().union(*(each.words for each in leading)) - seen
            seen |= words
            wave = {each for table in self._tables for word in table.keys() & words for each in table[word]} - reached
            reached = reached | wave
        return reached

    @staticmethod
    def users(seeds: list[Definition], among: Iterable[Definition]) -> set[Definition]:
        """The seeds and all that name them, directly or not."""
        found, wave = set(seeds), seeds
        rest = [each for each in among if each not in found]
        while wave:
            names = set[str]().union(*(each.names for each in wave if not each.is_device_code))
            wave = [each for each in rest if not names.isdisjoint(each.words)]
            found.update(wave)
            rest = [each for each in rest if each not in found]
        return found
