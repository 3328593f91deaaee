"""Says in words which tensors need `record_stream`, and where, if no edit can reach them all."""

from __future__ import annotations

from collections.abc import Iterator

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Reuse
from streamlint.analysis.domain.trace import Access, Place, Via
from streamlint.analysis.domain.values import Mapping, Sequence, Symbol, Value
from streamlint.analysis.driver import Findings
from streamlint.rules.shared import naming, operands, placing, syntax
from streamlint.rules.shared.wording import Words, listed, quoted
from streamlint.source import ir

_MAX_DEPTH = 4
_MAX_NAMES = 8


def for_lent(findings: Findings, reuse: Reuse, words: Words, uses: list[Access]) -> str:
    """`uses` are those of the caller's tensors that the stream block borrows."""
    use, user = reuse.use, words.definite(reuse.use.stream)
    is_named_in_block = reuse.block is not None and operands.operand(use, words.focus) is not None
    if not is_named_in_block and (tensor := operands.operand(use)):
        # The function that uses the tensor has its own name for it, and may have none for the stream.
        stream = f"the current stream, which is {user} there" if placing.runs_on_current(use) else user
        line = placing.line_of(findings, use.site)
        return f"before {line}, call `record_stream` on {quoted(tensor.text)} with {stream}"
    texts = [words.tensor_text(each) for each in uses]
    names = list(dict.fromkeys(quoted(text) for text in texts[:_MAX_NAMES] if text))
    if names and (not all(texts) or len(texts) > _MAX_NAMES):
        names.append("the other tensors that it borrows")
    place = _in_block(findings, reuse) if reuse.block else f"before {placing.line_of(findings, words.focus)}"
    return f"call `record_stream` with {user} on {listed(names) or words.tensor(use)}, {place}"


def _in_block(findings: Findings, reuse: Reuse) -> str:
    return f"in the stream block at {placing.line_of(findings, reuse.place)}"


def for_taken(findings: Findings, reuse: Reuse, words: Words) -> str:
    start, leaving = f"call `record_stream` with {words.definite(reuse.use.stream)} on", exit_of(reuse)
    if leaving is None:
        others = f" and whatever else is allocated {_in_block(findings, reuse)} and used after it" * bool(reuse.block)
        return f"{start} {words.tensor(reuse.use)}{others}, before {placing.line_of(findings, reuse.use.site)}"
    fields = list(dict.fromkeys(each for _, value in leaving.frame.results for each in _fields(reuse, value)))
    named = f" ({listed([quoted(each) for each in fields[:_MAX_NAMES]])})" * bool(fields)
    lines = listed([placing.line_of(findings, each) for each in syntax.same_statements(leaving)])
    verb = "returned" if isinstance(leaving.statement, ir.Return) else "yielded"
    return f"{start} each device tensor in {quoted(leaving.text)}{named}, before it is {verb} at {lines}"


def exit_of(reuse: Reuse) -> Site | None:
    """The value in which the tensor leaves the function with the stream block, for a user out of view."""
    if reuse.use.via is not Via.CALLER or reuse.use.stream.is_side:
        return None
    frame = reuse.place.frame
    for site in (reuse.use.site, *(site for _, site in frame.returns)):
        statement = site.statement
        value = statement.value if isinstance(statement, (ir.Return, ir.ExprStmt)) else None
        if isinstance(value, ir.Yield):
            value = value.value
        elif not isinstance(statement, ir.Return) or site.node.start < reuse.place.node.start:
            continue
        if value is not None and site.frame is frame:
            return syntax.at(site, value)
    return None


def _fields(reuse: Reuse, value: Value, name: str = "", depth: int = 0) -> Iterator[str]:
    """The attributes and keys, at any depth, under which the value holds what the stream block allocated."""
    for option in naming.options_of(value) if depth < _MAX_DEPTH else ():
        held = option.storage if isinstance(option, Symbol) and option.cls is None else None
        if name and held and held.origin.block is reuse.block and held.is_tensor and held.place is not Place.HOST:
            yield name
        elif isinstance(option, Sequence):
            yield from (each for _, part in option.entries for each in _fields(reuse, part, name, depth + 1))
        elif isinstance(option, Mapping) or (isinstance(option, Symbol) and option.cls is not None):
            parts = ((key, part) for key, part in option.cells.items() if isinstance(key, str))
            yield from (each for key, part in parts for each in _fields(reuse, part, key, depth + 1))
