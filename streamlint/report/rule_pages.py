"""Writes the rule pages from the rules' docstrings: `python -m streamlint.report.rule_pages docs/rules`."""

from __future__ import annotations

import argparse
from itertools import groupby
from pathlib import Path

from streamlint import catalog

_FAMILIES = {
    "STL1": "The current stream is left wrong",
    "STL2": "Two streams, or a stream and the host, race on data",
    "STL3": "Memory is reused while a stream still needs it",
    "STL4": "A call ignores the current stream",
    "STL5": "C++ and CUDA extensions",
    "STL6": "CUDA graphs",
    "STL7": "Lost overlap",
    "STL9": "The tool itself",
}
_NOTICE = "<!-- Generated from streamlint/rules/ by `python -m streamlint.report.rule_pages docs/rules`. -->\n"


def pages() -> dict[str, str]:
    """Markdown by file name."""
    index = [_NOTICE, "# Rules\n", "`streamlint --explain CODE` prints the same pages."]
    for family, rules in groupby(catalog.rules().values(), key=lambda rule: rule.code[:4]):
        index += [f"\n## {family}xx: {_FAMILIES[family]}\n", "| code | name | what is wrong |", "|---|---|---|"]
        for rule in rules:
            summary = rule.summary.replace("|", "\\|") + (" Off by default." * (rule.code in catalog.OPT_IN_CODES))
            index.append(f"| [{rule.code}]({rule.code}.md) | {rule.name} | {summary} |")
    rule_pages = {f"{code}.md": f"{_NOTICE}\n{catalog.explain(code)}" for code in catalog.codes()}
    return {"README.md": "\n".join(index) + "\n", **rule_pages}


def write_pages(folder: Path) -> None:
    current = pages()
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.glob("STL[0-9][0-9][0-9].md"):
        if old.name not in current:
            old.unlink()
    for name, text in current.items():
        (folder / name).write_text(text, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write the rule pages.")
    parser.add_argument("folder", type=Path)
    write_pages(parser.parse_args().folder)
