"""Which rules are on. As in ruff, later layers override earlier ones, and within a layer the longer prefix wins."""

from __future__ import annotations

from typing import NamedTuple

from streamlint.config.settings import ALL_RULES

UNUSED_SUPPRESSION = "STL904"
INTERNAL_ERROR = "STL905"
UNVERIFIED = "STL906"
# Only their full code, or ALL, turns these on.
OFF_BY_DEFAULT = ("STL701", UNUSED_SUPPRESSION, UNVERIFIED)
# These say that a file was not fully checked, so choosing other rules does not hide them.
INCOMPLETE_CHECK = ("STL901", "STL902", "STL903")


class Layer(NamedTuple):
    select: tuple[str, ...] | None = None
    extend_select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()


class Selection(NamedTuple):
    layers: tuple[Layer, ...] = ()

    def enables(self, code: str) -> bool:
        if code == INTERNAL_ERROR:
            return True
        enabled = code not in OFF_BY_DEFAULT
        for layer in self.layers:
            if layer.select is not None:
                enabled = code in INCOMPLETE_CHECK
            chosen = (layer.select or ()) + layer.extend_select
            if code in OFF_BY_DEFAULT:
                chosen = tuple(selector for selector in chosen if selector in (code, ALL_RULES))
            selected, ignored = _specificity(chosen, code), _specificity(layer.ignore, code)
            if selected or ignored:
                enabled = selected > ignored
        return enabled


def _specificity(selectors: tuple[str, ...], code: str) -> int:
    """0 if no selector names the code."""
    return max((1 if s == ALL_RULES else len(s) for s in selectors if s == ALL_RULES or code.startswith(s)), default=0)
