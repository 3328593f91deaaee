"""Loads the labelled cases, and lints each as a project of its own, with a neutral name and no labels."""

import ast
import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from linting import lint

CASES = Path(__file__).resolve().parents[1] / "fixtures" / "cases"
LABEL = re.compile(r"[ \t]*(?:#|//|/\*) expect: (STL\d+(?:, STL\d+)*)(?: ?\*/)?")
TORCH = re.compile(r"# torch: (\S+)")
SUFFIXES = {"python": (".py",), "native": (".cu", ".cpp"), "all": (".py", ".cu", ".cpp")}

Place = tuple[str, int, str]
"""A file within the case, a line and a code."""


@dataclass
class Case:
    path: Path
    files: dict[str, str]
    """Text by relative name, labels included."""
    reports: list[Place] = field(default_factory=list)

    @property
    def labels(self) -> set[Place]:
        return {
            (name, row, code)
            for name, text in self.files.items()
            for row, line in enumerate(text.splitlines(), 1)
            for codes in LABEL.findall(line)
            for code in codes.split(", ")
        }


def load(folders: list[Path], only: str) -> list[Case]:
    """A case is one file, or a small project: a folder named bad or good, or a folder directly under safe."""
    cases: dict[Path, Case] = {}
    for path in sorted(path for folder in folders for path in folder.rglob("*") if path.suffix in SUFFIXES[only]):
        home = next((up for up in path.parents if up.name in ("bad", "good") or up.parent.name == "safe"), path)
        name = f"module{path.suffix}" if home == path else path.relative_to(home).as_posix()
        cases.setdefault(home, Case(home, {})).files[name] = path.read_text(encoding="utf-8")
    return list(cases.values())


def lint_all(cases: list[Case]) -> None:
    """Fills in their reports."""
    by_version: dict[str, list[str]] = {}
    with tempfile.TemporaryDirectory() as work:
        for number, case in enumerate(cases):
            for name, text in {**case.files, "pyproject.toml": ""}.items():
                file = Path(work, str(number), name)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(TORCH.sub("", LABEL.sub("", text)), encoding="utf-8")
            version = next((match[1] for text in case.files.values() if (match := TORCH.match(text))), "")
            by_version.setdefault(version, []).append(str(number))
        for version, names in by_version.items():
            for report in lint(Path(work), *names, *[f"--torch-version={version}"] * bool(version)):
                folder, _, name = report.path.partition("/")
                cases[int(folder)].reports.append((name, report.line, report.code))


def without_main(text: str) -> str:
    """Blanks main() out, as library code comes with no driver. One that holds every label is the bug, and stays."""
    lines = text.splitlines(keepends=True)
    for node in ast.parse(text).body:
        if isinstance(node, ast.FunctionDef) and node.name == "main":
            start = min(part.lineno for part in (node, *node.decorator_list)) - 1
            lines[start : node.end_lineno] = ["\n"] * (node.end_lineno - start)
    rest = "".join(lines)
    return text if LABEL.search(text) and not LABEL.search(rest) else rest


def aliased(text: str) -> str:
    """Spells torch as `th`."""
    if not re.search(r"(?m)^import torch$", text):
        return text
    lines = re.sub(r"(?m)^import torch$", "import torch as th", text).splitlines(keepends=True)
    use = re.compile(r"(?<![\w.\"'])torch\b(?!:)")
    return "".join(line if re.match(r"\s*(import|from) ", line) else use.sub("th", line) for line in lines)
