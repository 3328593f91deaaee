"""Measures `--confirm` on pairs of buggy and fixed programs. Needs a GPU.

    python evaluation/confirm_cases.py [--no-main] [--control] FOLDER

FOLDER holds, at any depth, pairs of bad.py and good.py. It prints the verdict and time of each finding in a bad.py.
With --control, the negative control, each finding is moved to the same code in good.py and run there instead; the
exit status is then 1 if any is confirmed.
"""

from __future__ import annotations

import argparse
import ast
import collections
import difflib
import itertools
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from streamlint import lint_paths
from streamlint.confirm import ConfirmOptions, confirm_all
from streamlint.diagnostics import Diagnostic, Site, Span


def without_main(text: str) -> str:
    lines = text.splitlines()
    for node in ast.parse(text).body:
        if isinstance(node, ast.FunctionDef) and node.name == "main":
            first = min(part.lineno for part in (node, *node.decorator_list))
            lines[first - 1 : node.end_lineno] = [""] * (node.end_lineno - first + 1)
    return "\n".join(lines) + "\n"


def span_of(node: ast.AST) -> Span:
    return Span(node.lineno, node.col_offset + 1, node.end_lineno, node.end_col_offset + 1)


class Twin:
    """Finds in the fixed file what a span of the bad file points at."""

    def __init__(self, bad: Path, good: Path) -> None:
        self.path = str(good)
        texts = [path.read_text() for path in (bad, good)]
        self.bad, self.good = ([node for node in ast.walk(ast.parse(t)) if hasattr(node, "lineno")] for t in texts)
        code = ([line.partition("#")[0].strip() for line in text.splitlines()] for text in texts)
        self.lines = {
            line + 1: min(new + line - old, max(new, new_end - 1)) + 1
            for _, old, old_end, new, new_end in difflib.SequenceMatcher(None, *code, autojunk=False).get_opcodes()
            for line in range(old, old_end)
        }

    def span(self, span: Span) -> Span:
        """The nearest code that reads the same; if the fix rewrote it, what is most like it on that line."""
        line = self.lines[span.line]
        nodes = [node for node in self.bad if (node.lineno, node.col_offset + 1) == (span.line, span.column)]
        nodes = [node for node in nodes if span_of(node) == span][-1:] or nodes[:1]
        text = ast.unparse(nodes[0]) if nodes else ""
        peers = [node for node in self.good if not nodes or type(node) is type(nodes[0])]
        same = [node for node in peers if ast.unparse(node) == text]
        best = min(
            same or peers,
            key=lambda node: (
                abs(node.lineno - line),
                -difflib.SequenceMatcher(None, text, ast.unparse(node)).ratio(),
                abs(node.col_offset + 1 - span.column),
            ),
        )
        return span_of(best)

    def site(self, site: Site) -> Site:
        callers = tuple((self.path, self.span(span)) for _, span in site.callers)
        return replace(site, path=self.path, span=self.span(site.span), callers=callers)

    def finding(self, finding: Diagnostic) -> Diagnostic:
        evidence = finding.evidence
        second = evidence.second and self.site(evidence.second)
        evidence = replace(evidence, first=self.site(evidence.first), second=second)
        return replace(finding, path=self.path, span=self.span(finding.span), evidence=evidence)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--no-main", action="store_true", help="drop main(), so that every input is made up")
    parser.add_argument("--control", action="store_true", help="force the experiments on the fixed twins")
    options = parser.parse_args()
    originals = sorted(options.folder.rglob("bad.py"))
    if options.no_main:  # The others would only repeat a run without the flag.
        originals = [path for path in originals if "def main(" in path.read_text()]
    stamps = []
    with tempfile.TemporaryDirectory() as work:
        twins = {}
        for original in originals:
            bad, good = (Path(work, f"{original.parent.name}_{name}") for name in ("bad.py", "good.py"))
            for copy, source in ((bad, original), (good, original.with_name("good.py"))):
                copy.write_text(without_main(source.read_text()) if options.no_main else source.read_text())
            twins[bad.name] = Twin(bad, good)
        findings = [finding for finding in lint_paths(Path(work).glob("*_bad.py")) if finding.evidence]
        if options.control:
            findings = [twins[Path(finding.path).name].finding(finding) for finding in findings]
        results = confirm_all(findings, ConfirmOptions(), lambda *_: stamps.append(time.perf_counter()))
    seconds = [end - start for start, end in itertools.pairwise(stamps)]
    for result, taken in zip(results, seconds, strict=True):
        verdict, detail = result.confirmation.verdict, result.confirmation.detail
        print(f"{verdict} {Path(result.path).stem} {result.code} ({taken:.1f} s): {detail}")
    verdicts = collections.Counter(result.confirmation.verdict for result in results)
    counts = ", ".join(f"{name} {verdicts[name]}" for name in ("confirmed", "not-reproduced", "could-not-run"))
    print(f"{counts}; median {statistics.median(seconds or [0]):.1f} s")
    return int(options.control and (verdicts["confirmed"] > 0 or not verdicts["not-reproduced"]))


if __name__ == "__main__":
    sys.exit(main())
