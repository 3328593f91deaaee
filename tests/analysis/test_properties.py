"""Layout and names change no finding, odd code crashes nothing, and long code hides no race."""

import ast
import codecs
import io
import random
import re
import tokenize
import warnings
from functools import cache

import pytest
from harmless_edits import Program, bystander, chatter, comments, methods, names, split
from odd_programs import odd_program
from rule_cases import BAD, GOOD, lint_project, name_of

from streamlint import lint_source
from streamlint.catalog import OPT_IN_CODES
from streamlint.options import AnalysisOptions
from streamlint.project import seeds
from streamlint.project.modules import Project
from streamlint.python_checker import check_python

CASES = {name_of(path): path for path in (*BAD, *GOOD)}


def lint(source, *, shortcuts=True):
    """With the rules that are off by default. An internal error is raised here, not turned into a finding."""
    data = source.encode() if isinstance(source, str) else source
    version = (1, 1) if b"# torch: 1." in data else None
    return check_python("program.py", data, AnalysisOptions(version, shortcuts=shortcuts), Project()).diagnostics


def faults(findings):
    return [finding for finding in findings if finding.code not in OPT_IN_CODES]


@cache
def case(name):
    text = CASES[name].read_text(encoding="utf-8")
    return text, lint(text)


def tokens(text):
    return list(tokenize.generate_tokens(io.StringIO(text).readline))


def reformatted(text, rng):
    """The same program in another layout, and the new number of each line."""
    strings = [token for token in tokens(text) if token.type == tokenize.STRING]
    in_string = {row for token in strings for row in range(token.start[0] + 1, token.end[0] + 1)}
    unit = rng.choice(["    ", "\t", "  "])
    lines, moved = [], {}
    for row, line in enumerate(text.splitlines(), 1):
        if row not in in_string:
            fillers = ["", "\f", "   ", "# side.wait_stream(main); torch.cuda.synchronize() \u2028 é"]
            lines += rng.choices(fillers, k=rng.choice([0, 0, 1, 2]))
            line = re.sub(r"^( {4})+", lambda match: unit * (len(match[0]) // 4), line)
            if row + 1 not in in_string and not line.endswith("\\"):
                line += rng.choice(["", "", "  ", "  # x.record_stream(side)"])
        lines.append(line)
        moved[row] = len(lines)
    ending = rng.choice(["\n", "\r\n", "\r"])
    data = (ending.join(lines) + rng.choice(["", ending])).encode()
    return rng.choice([b"", codecs.BOM_UTF8]) + data, moved


def said(findings, moved=None):
    def line(span):
        return moved[span.line] if moved else span.line

    return [
        (finding.code, line(finding.span), finding.message, [line(label.span) for label in finding.related])
        for finding in findings
    ]


@pytest.mark.parametrize("name", CASES)
def test_reformatting_changes_no_finding(name):
    text, findings = case(name)
    data, moved = reformatted(text, random.Random(name))
    assert said(lint(data)) == said(findings, moved)


def renamed(text, *hints):
    """Gives each variable a name that says nothing. Attributes, keywords and what is imported or defined stay."""
    nodes = list(ast.walk(ast.parse(text)))
    variables = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    variables |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    kept = {"self", "cls", *hints} | {node.arg for node in nodes if isinstance(node, ast.keyword)}
    kept |= {getattr(node, "asname", None) or getattr(node, "name", None) for node in nodes}
    kept |= {name for node in nodes if isinstance(node, (ast.Global, ast.Nonlocal)) for name in node.names}
    for body in (node.body for node in nodes if isinstance(node, ast.ClassDef)):
        fields = (
            node for statement in body if not isinstance(statement, ast.FunctionDef) for node in ast.walk(statement)
        )
        kept |= {node.id for node in fields if isinstance(node, ast.Name)}
    names = {name: f"v{number}" for number, name in enumerate(sorted(variables - kept))}
    lines = text.encode().splitlines(keepends=True)
    uses = [
        (node, node.id if isinstance(node, ast.Name) else node.arg)
        for node in nodes
        if isinstance(node, (ast.Name, ast.arg))
    ]
    for node, name in sorted(uses, key=lambda use: -use[0].col_offset):
        line, start = lines[node.lineno - 1], node.col_offset
        if name in names and line[start:].startswith(name.encode()):
            lines[node.lineno - 1] = line[:start] + names[name].encode() + line[start + len(name) :]
    return b"".join(lines).decode()


def places(findings):
    return [(finding.code, finding.span.line) for finding in findings]


# Parameters with no annotation and no caller, of which only the name says what they are.
ONLY_EVIDENCE = {
    "pairs/flat_grad_reduced_without_fork": ["wire_dtype"],
    "pairs/kv_block_index": ["gpu_cache", "block_table"],
    "safe/slot_of_a_list_filled_elsewhere.py": ["host_rows"],
}


@pytest.mark.parametrize("name", CASES)
def test_renaming_variables_changes_no_finding(name):
    text, findings = case(name)
    assert places(lint(renamed(text, *ONLY_EVIDENCE.get(name, ())))) == places(findings)


def test_renaming_renames():
    assert renamed("def f(side, *, out):\n    x = side.x\n    g(x, out=out)\n") == (
        "def f(v0, *, out):\n    v1 = v0.x\n    g(v1, out=out)\n"
    )


@pytest.mark.parametrize("name", [name for name in CASES if not name.endswith("/good.py")])
def test_unrelated_code_and_misleading_names_change_no_finding(name):
    """All edits at once; `evaluation/steady.py` tries each alone, and on the good twins too."""
    text, findings = case(name)
    program = Program.of(text)
    for edit in (names, chatter, bystander, methods, comments):
        program = edit(program)
    assert [(code, program.rows[row]) for code, row in places(faults(lint(program.text)))] == places(faults(findings))


@pytest.mark.parametrize("name", [name for name, path in CASES.items() if split(path.read_text(encoding="utf-8"))])
def test_moving_the_caller_to_another_file_changes_no_code(name, tmp_path):
    text, findings = case(name)
    (tmp_path / "kit").mkdir()
    for file, content in {**split(text), "pyproject.toml": ""}.items():
        (tmp_path / file).write_text(content, encoding="utf-8")
    moved = lint_project(tmp_path)
    assert sorted(finding.code for finding in moved) == sorted(finding.code for finding in faults(findings))


def lost_by_shortcuts(text, findings):
    """Without shortcuts every definition is run, not only those with a seed word."""
    complete = lint(text, shortcuts=False)
    return set(faults(complete)) ^ set(faults(findings)) or set(places(complete)) ^ set(places(findings))


@pytest.mark.parametrize("name", CASES)
def test_shortcuts_lose_nothing(name):
    assert not lost_by_shortcuts(*case(name))


@pytest.mark.parametrize(
    ("name", "word"), [("stl207", "async_op"), ("stl204", "non_blocking"), ("stl101", "setStream")]
)
def test_a_missing_seed_word_shows_as_a_loss(name, word, monkeypatch):
    text = CASES[name].read_text(encoding="utf-8")
    monkeypatch.setattr(seeds, "_PATTERN", seeds._PATTERN.replace(word, "no_such_word"))
    monkeypatch.setattr(seeds, "_BACKGROUND_WORDS", [w for w in seeds._BACKGROUND_WORDS if word.encode() not in w])
    assert {finding.code for finding in lost_by_shortcuts(text, lint(text))} == {name.upper()}


@pytest.mark.parametrize("seed", range(40))
def test_an_odd_program_is_analysed_alike_with_and_without_shortcuts(seed):
    source = odd_program(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SyntaxWarning)
        compile(source, "program.py", "exec")
    findings = lint(source)
    assert not {"STL901", "STL902"} & {finding.code for finding in findings}
    assert not lost_by_shortcuts(source, findings)


RACE = """\
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        total = x.sum()
    return total.item()
"""
START = 'def run(mode, flags):\n    x = torch.ones(8, device="cuda")\n'
LONG_CODE = {
    "600 elif": START
    + "    if mode == -1:\n        pass\n"
    + "".join(f"    elif mode == {n}:\n        x = x * {n}\n" for n in range(600)),
    "600 chained +": START + "    x = x" + " + x" * 600 + "\n",
    "300 if on flags": START + "".join(f"    if flags[{n}]:\n        x = x * {n}\n" for n in range(300)),
    "300 if on one number": START + "".join(f"    if mode > {n}:\n        x.add_({n})\n" for n in range(300)),
    "300 if with waits": START
    + "    other = torch.cuda.Stream()\n"
    + "".join(f"    if flags[{n}]:\n        other.wait_stream(torch.cuda.current_stream())\n" for n in range(300)),
    "300 early returns": START + "".join(f"    if flags[{n}]:\n        return {n}\n" for n in range(300)),
    "recursion": "def halve(x, n):\n    return halve(x / 2, n - 1) + halve(x, n - 2) if n else x\n"
    + START
    + "    x = halve(x, mode)\n",
    "mutual recursion with streams": (
        "def even(x, n):\n    torch.cuda.current_stream().synchronize()\n    return odd(x + 1, n - 1) if n else x\n"
        "def odd(x, n):\n    return even(x * 2, n - 1)\n" + START + "    x = even(x, mode)\n"
    ),
}


@pytest.mark.parametrize("name", LONG_CODE)
def test_a_race_after_long_code_is_found(name):
    source = "import torch\n" + LONG_CODE[name] + RACE
    assert places(faults(lint(source))) == [("STL202", source.count("\n"))]


def test_a_race_is_found_through_an_import_cycle(tmp_path):
    files = {
        "__init__.py": "from .reader import read\nfrom .writer import *\n",
        "writer.py": (
            "import torch\nfrom . import reader\nfrom .reader import LIMIT, read\n"
            "def write(x, side):\n    side.wait_stream(torch.cuda.current_stream())\n"
            "    with torch.cuda.stream(side):\n        return x.clamp(max=LIMIT), side.record_event()\n"
        ),
        "reader.py": (
            "import torch\nfrom . import *\nfrom .writer import LIMIT, write\n"
            "def read():\n    x, side = torch.ones(8, device='cuda'), torch.cuda.Stream()\n"
            "    y, done = write(x, side)\n    return y.sum().item()\n"
        ),
    }
    package = tmp_path / "package"
    package.mkdir()
    for name, text in files.items():
        (package / name).write_text(text)
    found = {name: places(lint_source(text, package / name)) for name, text in files.items()}
    assert found == {"__init__.py": [], "writer.py": [], "reader.py": [("STL202", 7)]}


ONCE_FATAL = {
    "a stream that was reached by no path": (
        "def produce(side):\n    with torch.cuda.stream(side):\n"
        "        with torch.cuda.stream(torch.device()):\n            pass\n"
    ),
}


@pytest.mark.parametrize("name", ONCE_FATAL)
def test_what_generated_programs_found_stays_mended(name):
    assert lint("import torch\n" + ONCE_FATAL[name]) == []
