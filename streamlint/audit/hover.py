"""What a wait, an event's recording or a `record_stream` protects, for an editor."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from streamlint.audit.listing import Audit, ends_of, is_same_file, line_name
from streamlint.diagnostics import Account, HandOffRecord, Moment, Span
from streamlint.report.terminal import printable

_VERBS = {"guard": "Protects", "possible-guard": "May protect", "futile-guard": "Fails to protect"}
_MOST_HAND_OFFS = 8
_CODE_OR_PUNCTUATION = re.compile(r"(?<!`)`[^`]+`(?!`)|([\\`*_\[\]<>&!~|$@])")


class Use(NamedTuple):
    """A wait, and one tensor that it bears on."""

    wait: Moment
    account: Account
    remarks: tuple[str, ...] = ()


def waits_in(path: str, records: Iterable[HandOffRecord]) -> dict[Span, list[Use]]:
    waits: dict[Span, list[Use]] = {}
    for use in _uses(records):
        for place in (use.wait, use.wait.call):
            if place and is_same_file(place.path, path):
                waits.setdefault(place.span, []).append(use._replace(wait=replace(use.wait, path=path)))
    return waits


def _uses(records: Iterable[HandOffRecord]) -> Iterator[Use]:
    for record, own, _ in Audit(records, ()).items:
        remarks = own.notes if record.verdict == "ordered" else (f"{record.verdict}: {own.explanation}",)
        for account in (own, *own.siblings):
            waits = (moment for moment in account.moments if moment.role in _VERBS or moment.role == "event")
            yield from (Use(wait, account, remarks if account is own else ()) for wait in waits)


def describe(uses: list[Use], *, markdown: bool) -> str:
    effects = dict.fromkeys(use.wait.message for use in uses)
    entries = list(dict.fromkeys(_entry(*use) for use in uses))
    if len(entries) > _MOST_HAND_OFFS:
        entries[_MOST_HAND_OFFS:] = [f"{len(entries) - _MOST_HAND_OFFS} more, which `streamlint --audit` lists."]
    inert = _as_markdown if markdown else printable
    return "\n".join([inert(f"This {'; '.join(effects)}."), "", *(f"- {inert(entry)}" for entry in entries)])


def _entry(wait: Moment, account: Account, remarks: tuple[str, ...]) -> str:
    # An event serves as well as the wait for it does.
    role = next((each.role for each in (wait, *account.moments) if each.role in _VERBS), "possible-guard")
    ends = (
        moment.message if moment.is_presumed else f"{moment.message} ({line_name(moment.path, moment.span, wait.path)})"
        for moment in ends_of(account)
    )
    sentences = [f"{_VERBS[role]} {account.tensor}: {', then '.join(ends)}", *remarks]
    return " ".join(f"{sentence[:1].upper()}{sentence[1:]}." for sentence in sentences)


def _as_markdown(text: str) -> str:
    """Only code spans keep their meaning, so that no source text becomes a link, an image or a tag."""
    return _CODE_OR_PUNCTUATION.sub(lambda found: "\\" + found[1] if found[1] else found[0], printable(text))
