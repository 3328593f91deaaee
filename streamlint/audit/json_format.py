"""The audit for scripts."""

from __future__ import annotations

from streamlint.audit.listing import Audit, Item
from streamlint.report.json_format import dump, place


def render_json(audit: Audit) -> str:
    return dump([_hand_off(item) for item in audit.items])


def _hand_off(item: Item) -> dict[str, object]:
    record, account, finding = item.record, item.account, item.account.finding
    return {
        "filename": record.path,
        **place(record.span),
        "kind": record.kind,
        "verdict": record.verdict,
        "reason": record.reason or None,
        "message": account.message,
        "explanation": account.explanation,
        "scope": account.scope,
        "stream": account.stream,
        "related": [
            {
                "message": moment.message,
                "role": moment.role,
                "stream": moment.lane,
                "presumed": moment.is_presumed,
                "filename": moment.path,
                **place(moment.span),
            }
            for moment in account.moments
        ],
        "also": item.also,
        "notes": item.notes,
        "finding": finding and {"code": finding.code, "filename": finding.path, **place(finding.span)},
    }
