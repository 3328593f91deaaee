"""Shows from the tokens alone that a reading has no finding, as most have none. Any doubt leads to the analysis."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, lru_cache

from streamlint.native import tables
from streamlint.native.chevrons import read_chevrons
from streamlint.native.outline import Function, Outline, Parameter
from streamlint.native.text import CLOSERS, OPENERS, Token, closing, split_at_commas, template_end

_NULLS = frozenset({"nullptr", "NULL", "{", "["})
_LASTING = frozenset({"static", "thread_local"})


def may_have_findings(outline: Outline) -> bool:
    """False if the file's code reaches no handle, switch or own stream, and plainly names a stream at each launch."""
    main = outline.reading.file
    own = [each for each in outline.functions if each.body is not None and outline.is_own(each)]
    for tokens, owner, _ in outline.declarations:
        if (tokens[0].use or tokens[0]).file is main:
            own.append(Function(tokens[0].respelled(""), owner, body=tokens))
    triage = _Triage(outline)
    return bool(own) and (triage.reaches_state(own) or any(map(triage.may_use_default, own)))


@lru_cache(maxsize=1 << 16)
def _has_state(word: str) -> bool:
    """True for the calls whose faults depend on what came before them."""
    name = tables.cuda_spelling(word)
    library = tables.role_of(name)
    return name == tables.STREAM_SETTER or bool(
        tables.STREAM_MAKER.fullmatch(name) or (library and library[1] == "work")
    )


@lru_cache(maxsize=1 << 16)
def _is_always_doubted(word: str) -> bool:
    name = tables.cuda_spelling(word)
    return name in ("thrust", "cudaMemset", tables.DEFAULT_STREAM_GETTER) or name in tables.DEFAULT_STREAM_NAMES


@lru_cache(maxsize=1 << 16)
def _stream_position(word: str) -> int | None:
    signature = tables.STREAM_ARGUMENTS.get(tables.cuda_spelling(word))
    return signature.position if signature else tables.ENGINE_STREAM_POSITIONS.get(word)


class _Triage:
    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self._plain_results: dict[str, bool] = {}

    def reaches_state(self, functions: list[Function]) -> bool:
        seen: set[str] = set()
        while functions:
            words = set[str]().union(*(each.words for each in functions)) - seen
            if any(map(_has_state, words)):
                return True
            seen |= words
            functions = [each for word in words for each in self.outline.definitions.get(word, ())]
        return False

    def _is_stream(self, parameter: Parameter) -> bool:
        return parameter.is_raw_stream or not self.outline.stream_types.isdisjoint(parameter.type_words)

    @cached_property
    def _takers(self) -> dict[str, list[Function]]:
        """The functions that have a stream parameter, by name."""
        takers: dict[str, list[Function]] = {}
        types = self.outline.stream_types
        for function in self.outline.functions:
            may_take = any(token.text in types or "tream" in token.text for token in function.parameter_tokens)
            if may_take and any(map(self._is_stream, function.parameters)):
                takers.setdefault(function.name.text, []).append(function)
        return takers

    @cached_property
    def _kept_names(self) -> set[str]:
        """At least the globals and members that may hold a stream."""
        holders = self.outline.stream_types | _NULLS | {"auto", "0"}
        declared = ([token.text for token in each.tokens] for each in self.outline.declarations)
        return {word for words in declared if not holders.isdisjoint(words) for word in words} - holders

    def may_use_default(self, function: Function) -> bool:
        if any(map(_is_always_doubted, function.words)):
            return True
        code = _Code(function)
        if self._may_run_operator(code):
            return True
        streams = list(self._streams(code))
        distinct = {tuple(token.text for token in stream): stream for stream in streams}
        return not all(self._is_plain(stream, code, frozenset()) for stream in distinct.values())

    def _may_run_operator(self, code: _Code) -> bool:
        operators, function = self.outline.operators, code.function
        names = operators.members | operators.types
        names |= {
            each.name.text for each in function.parameters if each.name and operators.is_operator(each.type_words)
        }
        if operators.is_operator(function.words):
            starts = (index for word in (*operators.types, "device") for index in code.find(word))
            names |= {code.texts[code.after_type(index)] for index in starts}
            if not tables.FACTORIES.isdisjoint(function.words):
                return True
        following = (
            code.texts[index + 1 : index + 3] for name in names for index in code.find(name) if name.isidentifier()
        )
        return any(first in ("(", "{") or second == "run" for first, second in following)

    def _streams(self, code: _Code) -> Iterator[list[Token]]:
        """Each expression that stands where a stream is expected; an empty one where it is missing or not found."""
        tokens, texts, words = code.tokens, code.texts, code.function.words
        for index in (*code.find("<<<"), *code.find("<<")):
            if chevrons := read_chevrons(tokens, index):
                yield chevrons[0][3] if len(chevrons[0]) > 3 else []
        for word in words:
            if word in tables.LAUNCH_CONFIG_TYPES:
                yield from (stream for index in code.find(word) for stream in code.configured_streams(index))
            elif word in tables.CUB_OVERLOADS:
                # Only a variable of a stream's type is sure not to be another overload's argument.
                for index in code.find(word):
                    last = (code.arguments(index + 2) or [[]])[-1]
                    yield last if len(last) == 1 and code.declares_stream(last[0].text, self.outline) else []
            elif (position := _stream_position(word)) is not None:
                for index in code.find(word):
                    arguments = code.arguments(index) or []
                    yield arguments[position] if arguments and position < len(arguments) else []
            elif word in self._takers:
                for index in code.find(word):
                    is_declaration = self._takers[word][0].is_constructor and texts[index + 1].isidentifier()
                    yield from self._passed_streams(word, code.arguments(index + is_declaration))

    def _passed_streams(self, name: str, arguments: list[list[Token]] | None) -> Iterator[list[Token]]:
        for taker in self._takers[name]:
            if arguments is None or len(arguments) > len(taker.parameters):
                yield from (
                    [[]] if taker.is_constructor or (arguments and "..." in taker.parameters[-1].type_words) else []
                )
                continue
            for position, parameter in enumerate(taker.parameters):
                words = parameter.type_words
                if self._is_stream(parameter):
                    is_written = not words.isdisjoint("*&") and words.isdisjoint(("const", "void"))
                    if position < len(arguments):
                        yield [] if is_written else arguments[position]
                    elif any(each.default for twin in self._takers[name] for each in twin.parameters):
                        yield []

    def _is_plain(self, expression: list[Token], code: _Code, asking: frozenset[str]) -> bool:
        """True if the expression cannot be a known default stream."""
        index = 0
        while index < len(expression):
            text = expression[index].text
            index += 1
            if text in _NULLS or text[0].isdigit() or _is_always_doubted(text):
                return False
            if not text.isidentifier():
                continue
            is_called = index < len(expression) and expression[index].text == "("
            if text in self.outline.stream_types or text in tables.CASTS or text in tables.STREAM_WRAPPERS:
                if is_called and closing(expression, index) == index + 1:
                    return False
            elif is_called:
                if not self._returns_plain(text) or code.assigns(text):
                    return False
                index = closing(expression, index)
            elif (
                _is_variable(expression, index - 1)
                and text not in asking
                and not self._holds_plain(text, code, asking | {text})
            ):
                return False
        return bool(expression)

    def _holds_plain(self, name: str, code: _Code, asking: frozenset[str]) -> bool:
        function = code.function
        parameter = next((each for each in function.parameters if each.name and each.name.text == name), None)
        if parameter and code.is_returning:
            return False
        # Callers are checked only for what they pass as a stream.
        is_unchecked = parameter and not self._is_stream(parameter)
        if is_unchecked and any(function.name.text in each.words for each in self.outline.functions):
            return False
        values = code.values_of(name)
        if parameter is None and not code.declares(name) and (values or name in self._kept_names):
            return False
        return all(self._is_plain(value, code, asking) for value in values)

    def _returns_plain(self, name: str) -> bool:
        if name not in self._plain_results:
            self._plain_results[name] = False
            codes = [_Code(each, is_returning=True) for each in self.outline.definitions.get(name, ())]
            self._plain_results[name] = all(
                self._is_plain(code.expression(index + 1), code, frozenset())
                for code in codes
                for index in code.find("return")
            )
        return self._plain_results[name]


def _is_variable(expression: list[Token], index: int) -> bool:
    """False for `a` and `b` in `a.b`: the analysis trusts no default stream in another object's field."""
    before, after = [token.text for token in expression[:index]], [token.text for token in expression[index + 1 :]]
    if before[-1:] in (["."], ["->"]):
        return before[-2:-1] == ["this"]
    return after[:1] not in (["."], ["->"]) or after[2:3] == ["("]


class _Code:
    """One function's tokens."""

    def __init__(self, function: Function, is_returning: bool = False) -> None:
        self.function = function
        self.is_returning = is_returning
        """Its result is asked for, so its parameters' values may be passed through."""
        end = function.name.respelled(";")
        self.tokens = [end, *function.initialisers, end, *(function.body or ()), end, end, end, end]
        self.texts = [token[0] for token in self.tokens]
        self._found: dict[str, list[int]] = {}

    def find(self, word: str) -> list[int]:
        if word not in self._found:
            found = self._found[word] = []
            for _ in range(self.texts.count(word) if word in self.function.words else 0):
                found.append(self.texts.index(word, found[-1] + 1 if found else 0))
        return self._found[word]

    def arguments(self, name: int) -> list[list[Token]] | None:
        """Of the call whose callee's name is at this index."""
        opening = name + 1
        if self.texts[opening] == "<":
            opening = (template_end(self.tokens, opening) or name) + 1
        if self.texts[opening] not in ("(", "{"):
            return None
        return split_at_commas(self.tokens[opening + 1 : closing(self.tokens, opening)], expressions=True)

    def after_type(self, index: int) -> int:
        """The index of what follows the type whose name goes on from here."""
        index += 1
        while index < len(self.texts) - 2 and (text := self.texts[index]) in ("::", "<", ">", "&", "*", "const"):
            end = template_end(self.tokens, index, limit=4000) if text == "<" else None
            index = (end or index) + 1 + (text == "::")
        return index

    def expression(self, start: int) -> list[Token]:
        depth, end = 0, start
        while end < len(self.texts) and depth >= 0 and (depth or self.texts[end] != ";"):
            depth += (self.texts[end] in OPENERS) - (self.texts[end] in CLOSERS)
            end += 1
        return self.tokens[start:end]

    def assigns(self, name: str) -> bool:
        return any(
            self.texts[index + 1] == "=" and self.texts[index - 1] not in (".", "->") for index in self.find(name)
        )

    def _is_declarator(self, index: int) -> bool:
        before = self.texts[index - 1]
        is_typed = (before.isidentifier() and before not in ("return", "else")) or before in ("&", "*", ">")
        return is_typed and self.texts[index + 1] in ("=", "{", "(", ",", ")", ";", ":")

    def declares(self, name: str) -> bool:
        return any(map(self._is_declarator, self.find(name)))

    def declares_stream(self, name: str, outline: Outline) -> bool:
        typed = [each.type_words for each in self.function.parameters if each.name and each.name.text == name]
        typed += [frozenset({self.texts[index - 1]}) for index in self.find(name) if self._is_declarator(index)]
        return bool(typed) and all(not outline.stream_types.isdisjoint(words) for words in typed)

    def values_of(self, name: str) -> list[list[Token]]:
        """What the function stores in a variable; an empty expression for what cannot be told."""
        values = []
        for index in self.find(name):
            if self.texts[index - 1] in (".", "->") and self.texts[index - 2] != "this":
                continue
            if self.texts[index + 1] == "=" and _LASTING.isdisjoint(self.texts[max(0, index - 8) : index]):
                values.append(self.expression(index + 2))
            elif self._is_declarator(index):
                values.append([])
        return values

    def configured_streams(self, type_index: int) -> Iterator[list[Token]]:
        """Of the launch configuration that is declared here, which must get a stream in the same block."""
        name, depth, is_set = self.texts[type_index + 1], 0, False
        for index in range(type_index + 2, len(self.texts) - 3):
            text = self.texts[index]
            depth += (text == "{") - (text == "}")
            if depth < 0 or (not is_set and text == "&" and self.texts[index + 1] == name):
                break
            if text == name and self.texts[index + 2] in tables.LAUNCH_CONFIG_STREAM_FIELDS:
                is_set |= not depth and self.texts[index - 1] in (";", "}")
                yield self.expression(index + 4) if self.texts[index + 3] == "=" else []
        if not is_set:
            yield []
