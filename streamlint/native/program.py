"""Which functions of a file matter to the analysis, and which one a call means."""

from __future__ import annotations

from collections import defaultdict

from streamlint.native import tables
from streamlint.native.limits import LimitError
from streamlint.native.outline import Declaration, Function, Outline
from streamlint.native.reachability import Reachability
from streamlint.native.run import is_number_type
from streamlint.native.search import is_telling
from streamlint.native.syntax import Piece
from streamlint.native.text import Token, split_at_commas
from streamlint.native.values import Call, Stream

MAX_STEPS = 3_000_000


class Program:
    def __init__(self, outline: Outline, reachability: Reachability) -> None:
        self.outline = outline
        self.reachability = reachability
        self._pieces: dict[Function | int, Piece] = {}
        self._steps = 0
        bodies = [function for function in outline.functions if function.body is not None]
        self.declarations = [each for each in outline.declarations if self._tells(each.tokens)]
        self.relevant = self._relevant(bodies)
        self.functions = [function for function in bodies if function in self.relevant]
        self.entry_points = self._entry_points()
        self.called: set[str] = set()
        self.exported: set[str] = set()
        """Functions that are named without being called, as bindings do."""
        self.thread_targets: set[str] = set()
        for function in bodies:
            self._note_mentions(function.name.text, function.body or [])
        for declaration in outline.declarations:
            self._note_mentions("", declaration.tokens)

    def step(self, count: int = 1) -> None:
        self._steps += count
        if self._steps > MAX_STEPS:
            raise LimitError(f"its analysis takes more than {MAX_STEPS:,} steps")

    def body(self, function: Function) -> Piece:
        if function not in self._pieces:
            self._pieces[function] = Piece([*_as_assignments(function), *(function.body or ())], function.name)
        return self._pieces[function]

    def statement(self, tokens: list[Token]) -> Piece:
        if id(tokens) not in self._pieces:
            self._pieces[id(tokens)] = Piece([*tokens, tokens[-1].respelled(";")], tokens[0])
        return self._pieces[id(tokens)]

    def candidates(self, call: Call, caller: Function, receiver_type: frozenset[str], defined: bool) -> list[Function]:
        """The definitions, or else the prototypes, that the call may mean. Empty if it cannot be told."""
        if not tables.FOREIGN_NAMESPACES.isdisjoint(call.scope[:1]):
            return []
        table = self.outline.definitions if defined else self.outline.prototypes
        found = [each for each in table.get(call.name, ()) if not each.is_destructor and self._fits(each, call)]
        if call.receiver:
            found = [each for each in found if each.owner]
            is_self = call.receiver.place.text == "this"
            # A wrapper often forwards to a member's method of the same name.
            others = [each for each in found if is_self or each.owner != caller.owner]
            found = [each for each in found if each.owner in receiver_type] or others
        else:
            owner = call.scope[-1] if call.scope else caller.owner
            own = [each for each in found if each.owner in (owner, call.name)]
            found = own or [each for each in found if each.owner not in self.outline.classes] or found
        found = [each for each in found if len(each.parameters) == len(call.arguments)] or found
        return found if len({each.owner for each in found}) == 1 else []

    def default_of(self, function: Function, position: int) -> list[Token]:
        """A default argument stands in the prototype, if there is one."""
        for twin in (function, *self.outline.prototypes.get(function.name.text, ())):
            if len(twin.parameters) == len(function.parameters) and twin.parameters[position].default:
                return twin.parameters[position].default
        return []

    def restores_on_exit(self, type_words: frozenset[str]) -> bool:
        """True for a hand-written stream guard."""
        return any(
            function.is_destructor and sets_stream(function.words)
            for word in type_words
            for function in self.outline.definitions.get(word, ())
        )

    def may_restore(self, constructor: Function, is_saved: bool) -> bool:
        """True if something may undo the constructor's switch. `is_saved`: a member holds the caller's stream."""
        outline, owner = self.outline, constructor.owner
        members = (token.text for each in outline.declarations if each.owner == owner for token in each.tokens)
        setters = [each for each in outline.functions if sets_stream(each.words) and not each.is_constructor]
        if any(map(tables.STREAM_GUARD.fullmatch, members)) or self.restores_on_exit(frozenset({owner})):
            return True
        destructors = [each for each in outline.functions if each.owner == owner and each.is_destructor]
        is_all_in_view = owner in outline.classes and (
            not destructors or any(each.body is not None for each in destructors)
        )
        called = frozenset().union(*(each.words for each in destructors))
        return any(each.name.text in called for each in setters) or (is_saved and (bool(setters) or not is_all_in_view))

    def _fits(self, function: Function, call: Call) -> bool:
        given, count = len(call.arguments), len(function.parameters)
        for parameter, argument in zip(function.parameters, call.arguments, strict=False):
            takes_stream = not self.outline.stream_types.isdisjoint(parameter.type_words)
            if isinstance(argument.value, Stream) and not takes_stream and is_number_type(parameter.type_words):
                return False
        if any("..." in parameter.type_words for parameter in function.parameters):
            return True
        return given == count or (given < count and bool(self.default_of(function, given)))

    def _tells(self, tokens: list[Token]) -> bool:
        return any(is_telling(token.text) or token.text in self.outline.stream_types for token in tokens)

    def _relevant(self, bodies: list[Function]) -> set[Function]:
        """Those that touch streams or handles, and their callers."""
        users: dict[str, list[Function]] = defaultdict(list)
        for function in bodies:
            for word in function.words | {token.text for token in function.parameter_tokens}:
                users[word].append(function)
        queue = [word for word in users if is_telling(word) or word in self.outline.stream_types]
        queue += [name for declaration in self.declarations for name in _declared_names(declaration)]
        for name, prototypes in self.outline.prototypes.items():
            queue += [name] if any(self._tells(each.parameter_tokens) for each in prototypes) else []
        relevant = {function for function in users.get("<<", ()) if _has_spaced_launch(function.body or [])}
        relevant |= {function for function in bodies if function.returns_stream}
        relevant |= {function for function in bodies if self.outline.operators.is_operator(function.words)}
        queue += [*self.outline.operators.types, *self.outline.operators.members]
        queue += [function.name.text for function in relevant]
        for word in queue:
            for function in users.pop(word, ()):
                relevant.add(function)
                queue.append(function.name.text)
        return relevant

    def _entry_points(self) -> list[Function]:
        """A header's function has no finding here, so it runs by itself only if it may leave something for later."""
        chosen = set(filter(self.outline.is_own, self.functions))
        words = frozenset[str]().union(*(each.words for each in self.functions))
        names = {word for word in words if tables.changes_later_calls(word) or word in tables.CURRENT_STREAM_GETTERS}
        rest = [each for each in self.functions if each not in chosen]
        while wave := [each for each in rest if not names.isdisjoint(each.words)]:
            chosen.update(wave)
            names = {each.name.text for each in wave}
            rest = [each for each in rest if each not in chosen]
        return [each for each in self.functions if each in chosen]

    def _note_mentions(self, own_name: str, tokens: list[Token]) -> None:
        starts_thread = False
        for index, token in enumerate(tokens):
            text = token.text
            starts_thread = text != ";" and (starts_thread or text in tables.THREAD_STARTERS)
            if text in self.outline.definitions and text != own_name:
                is_named_only = index + 1 < len(tokens) and tokens[index + 1].text in (",", ")")
                is_named_only |= index > 0 and tokens[index - 1].text == "&"
                (self.exported if is_named_only else self.called).add(text)
                if starts_thread:
                    self.thread_targets.add(text)


def sets_stream(words: frozenset[str] | list[str]) -> bool:
    return any(word.startswith("setCurrent") and tables.cuda_spelling(word) == tables.STREAM_SETTER for word in words)


def _has_spaced_launch(tokens: list[Token]) -> bool:
    return any(token.text == "<<" and tokens[index + 1].text == "<" for index, token in enumerate(tokens[:-1]))


def _declared_names(declaration: Declaration) -> list[str]:
    tokens = declaration.tokens
    following = [*(token.text for token in tokens[1:]), ";"]
    return [token.text for token, after in zip(tokens, following, strict=True) if token.is_name and after in "=;[{,"]


def _as_assignments(function: Function) -> list[Token]:
    """`: a(x), b{y}` as `this->a = {x}; this->b = {y};`."""
    tokens: list[Token] = []
    for part in split_at_commas(function.initialisers):
        if len(part) > 2 and part[1].text in "({":
            name, opening, end = part[0], part[1], part[-1]
            tokens += [name.respelled("this"), name.respelled("->"), name, name.respelled("="), opening.respelled("{")]
            tokens += [*part[2:-1], end.respelled("}"), end.respelled(";")]
    return tokens
