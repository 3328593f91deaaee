"""Hand-made findings, so that rendering and fixing are tested apart from the rules."""

import json

from streamlint.diagnostics import Diagnostic, Edit, Fix, Label, Span

TRAIN = """\
def step(losses, side):
    with torch.cuda.stream(side):
        total = losses.sum()
    return total.item()
"""
WAIT = "torch.cuda.current_stream().wait_stream(side)"


def span_of(text, needle, cell=None):
    start = text.index(needle)
    before, through = text[:start].split("\n"), text[: start + len(needle)].split("\n")
    return Span(len(before), len(before[-1]) + 1, len(through), len(through[-1]) + 1, cell)


def finding(line=1, code="STL201", path="a.py", cell=None, message="a race", **fields):
    return Diagnostic(code, message, path, Span(line, 1, line, 2, cell), **fields)


def race(path="train.py", cell=None):
    return Diagnostic(
        "STL202",
        "`total` may be read before `side` writes it",
        path,
        Span(4, 12, 4, 17, cell),
        label="consumer: read on the caller's stream",
        related=(Label(path, Span(3, 9, 3, 14, cell), "producer: written on `side`", "producer"),),
        notes=("`.item()` waits only for the current stream",),
        fix=Fix("wait for the producer before line 4", WAIT, (Edit(Span(4, 1, 4, 1, cell), f"    {WAIT}\n"),)),
    )


def notebook(*sources):
    """A markdown cell, then one code cell for each source."""
    cells = [{"cell_type": "markdown", "metadata": {}, "source": ["# noqa"]}]
    for source in sources:
        lines = source.splitlines(keepends=True)
        cells.append({"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": [], "source": lines})
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}, indent=1).encode()
