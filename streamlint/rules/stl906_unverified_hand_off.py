"""A hand-off could be shown neither ordered nor faulty. Off by default.

## Why it matters
A clean run says only that no fault was shown. With this rule on, it also says that every place where memory passes
between two streams, or between a stream and the host, was shown to be ordered. Each report gives the reason, and what
would settle it. Review it, then suppress it or keep it in the baseline. Turn it on with `--extend-select STL906`.
"""

from collections.abc import Iterator

from streamlint.analysis.driver import Findings
from streamlint.diagnostics import Diagnostic, Fix
from streamlint.rules.shared import records, wording
from streamlint.rules.shared.wording import Words


def check(findings: Findings) -> Iterator[Diagnostic]:
    for hand_off in findings.hand_offs:
        if (reason := hand_off.reason) is not None:
            hazard, record = hand_off.hazard, records.record_of(findings, hand_off)
            words = Words(findings, hazard, hazard.place)
            guard = hazard.order.guard
            maybe = [wording.label(guard.site, "may order it")] if guard and guard.site.node.end else []
            yield Diagnostic(
                "STL906",
                f"{records.route_of(hazard, words)}, and {reason.why}",
                record.path,
                record.span,
                label=f"unverified {hazard.kind}: {reason.slug}",
                related=(*records.ends_of(hazard, words), *maybe),
                fix=Fix(reason.remedy),
            )
