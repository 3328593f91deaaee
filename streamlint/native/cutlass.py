"""Tells which types and members are CUTLASS's device-level operators. Its headers are never read."""

from __future__ import annotations

from collections.abc import Iterator, Set

from streamlint.native.preprocess import Reading
from streamlint.native.text import Token, template_end

_DEVICE_NAMESPACE = frozenset({"cutlass", "device"})
_DECLARATOR_ENDS = (";", "=", "{")


class Operators:
    def __init__(self, reading: Reading, classes: set[str], declarations: list[list[Token]]) -> None:
        self.types: set[str] = set()
        """Aliases of an operator, and template parameters that are used as one."""
        self.members: set[str] = set()
        """And the variables that are asked whether they `can_implement` a problem."""
        if not any(name.startswith("cutlass/") for name in reading.includes) and not reading.mentions("cutlass"):
            return
        tokens = reading.tokens
        for index, token in enumerate(tokens):
            if token.text == "Arguments" and index > 1 and tokens[index - 1].text == "::":
                self.types.add(tokens[index - 2].text)
            elif token.text == "can_implement" and index > 1 and tokens[index - 2].is_name:
                (self.types if tokens[index - 1].text == "::" else self.members).add(tokens[index - 2].text)
        self.types = {name for name in self.types if name.isidentifier()}
        for name, target in _aliases(tokens):
            if self.is_operator(frozenset(target)) and ("device" in target[-2:-1] or target[-1] in self.types):
                self.types.add(name)
            elif target[-1] in classes:
                self.types.discard(name)
        self.types -= classes
        for declaration in declarations:
            words = [token.text for token in declaration]
            end = next((index for index, word in enumerate(words) if word in _DECLARATOR_ENDS), len(words))
            if end > 1 and self.is_operator(frozenset(words[: end - 1])):
                self.members.add(words[end - 1])

    def is_operator(self, type_words: Set[str]) -> bool:
        """The functions under `cutlass::reference` take no stream."""
        is_spelled_out = type_words >= _DEVICE_NAMESPACE and "reference" not in type_words
        return is_spelled_out or not self.types.isdisjoint(type_words)


def _aliases(tokens: list[Token]) -> Iterator[tuple[str, list[str]]]:
    """Each `using` and `typedef`, with the parts of its target's name outside template arguments."""
    for start in [index for index, token in enumerate(tokens) if token.text in ("using", "typedef")]:
        names, index = [], start + 1
        while index < len(tokens) and tokens[index].text != ";":
            if tokens[index].text == "<":
                index = template_end(tokens, index, limit=4000) or index
            elif tokens[index].is_name:
                names.append(tokens[index].text)
            index += 1
        if len(names) > 1:
            yield (names[0], names[1:]) if tokens[start].text == "using" else (names[-1], names[:-1])
