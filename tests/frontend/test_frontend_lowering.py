import random
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from frontend_fuzzing import accepted_by_cpython, damaged, random_program
from frontend_oracle import difference_from_cpython, dump, outline

import streamlint.source
from streamlint.project.modules import Project
from streamlint.source import ir, parsing
from streamlint.source.text import SourceError

AWKWARD = [
    "(x): int = 1",
    "if a: (x): int = 1; ((y)): int",
    "(().m): s",
    "if lambda: (x): (y): int",
    "a = 1\n\\\n\nb = 2",
    "if a:\n    b\n\\\n    c\n    \\\n  d",
    "if a:\n\tb\n\f\n  \f\tc\n\fd",
    "try: a\nexcept E \\\n: b\ny = 1",
    "if(lambda:i):f",
    "assert(lambda:t)",
    "f'{(n:=1)}'",
    "x = 1if a else-1or b",
    "ﬁ = a·b.℘\nimport ﬁ.ﬁ as ﬂ",
    "'a'\n'b'\nx = ('c'  # (\n  'd')",
    "class A: x = 1; y = 2",
    "x = (a\n@b)\n@c\n\n# d\ndef f(\na): pass",
    "def f():\n    x = '''\ndef g(): pass'''\n  # odd\n    return [\n1]",
    "from . import(a as b,\n c,); import d . e",
]


@pytest.mark.parametrize("text", AWKWARD)
def test_awkward_forms_agree_with_cpython(text):
    assert difference_from_cpython(text) is None


@pytest.mark.parametrize("name", ["expressions.py", "notebook.py", "outline.py"])
def test_real_files_agree_with_cpython(name):
    assert difference_from_cpython(Path(streamlint.source.__file__).with_name(name).read_text("utf-8")) is None


def test_random_programs_agree_with_cpython():
    programs = [text for seed in range(400) if accepted_by_cpython(text := random_program(random.Random(seed)))]
    assert len(programs) > 100
    for text in programs:
        assert difference_from_cpython(text) is None, text


def test_damaged_programs_raise_only_source_errors():
    lowered = 0
    for seed in range(400):
        generator = random.Random(seed)
        with suppress(SourceError):
            block = outline(damaged(generator, random_program(generator)))
            block.binding("a")
            dump(block.statements())
            lowered += 1
    assert 0 < lowered < 400


@pytest.mark.parametrize(
    ("newer", "older"),
    [
        ("def f[T: (int, str) = int, *Ts](a: T): pass", "def f(a: T): pass"),
        ("class A[T](B): x = 1", "class A(B): x = 1"),
        ("type X[T] = list[T]; y = 1", "pass; y = 1"),
        ('f"{d["#"]} {f"{a:{w}}"}"', "f'''{d[\"#\"]} {f\"{a:{w}}\"}'''"),
        ("f'{a  # }'\n + b}'", "f'{a + b}'"),
        ("t'{a!r}'", "f'{a}'"),
        ("try: a\nexcept* E as e: b", "try: a\nexcept E as e: b"),
        ("try: a\nexcept E, F: b", "try: a\nexcept (E, F): b"),
        ("a[*b]", "a[(*b,)]"),
    ],
)
def test_newer_syntax_lowers_on_every_interpreter(newer, older):
    module = Project().load("new.py", newer.encode())
    assert dump(module.body.statements(), positions=False) == dump(outline(older).statements(), positions=False)


def test_fields_of_f_strings_have_their_positions():
    text = "x = f'''é{a.b!r\n:>{w + 1}}\n{ f(c) = }''' 'z'"
    (statement,) = outline(text).statements()
    assert [text[each.start : each.end] for each in statement.value.values] == ["a.b", "w + 1", "f(c)"]


def test_definitions_have_their_positions():
    text = "if a:\n    @b\n    async def f(): pass  # c\n\nelse:\n    class G:\n        x = 1\n"
    found = [(text[each.start : each.end], text[each.name_start]) for each in outline(text).definitions()]
    assert found == [("@b\n    async def f(): pass", "f"), ("class G:\n        x = 1", "G")]


MODULE = """\
import os
side = make(main, flag=1)
main = side.other
try:
    import fast
    def helper(): return inner
except ImportError:
    fast = None
def f():
    side = 1
"""


@pytest.fixture
def parsed(monkeypatch):
    seen = []
    parse = parsing._parse
    monkeypatch.setattr(parsing, "_parse", lambda code: seen.append(code) or parse(code))
    return seen


def test_binding_parses_only_what_can_bind_the_name(parsed):
    block = outline(MODULE)
    assert [type(each) for each in block.binding("os") + block.binding("f")] == [ir.Import, ir.FunctionDef]
    assert block.binding("flag") == block.binding("make") == block.binding("inner") == []
    assert parsed == []
    assert len(block.binding("side")) == 1
    assert parsed == ["side = make(main, flag=1)"]


def test_definitions_stay_unparsed_and_keep_their_identity(parsed):
    block = outline(MODULE)
    helper, function = block.definitions()
    assert block.binding("helper")[0].body[1] is helper
    assert block.statements()[-1] is function
    assert not any("def" in code for code in parsed)
    assert function.code() is function.code()
    assert "fast = None" in block.loose_code()
    assert "inner" not in block.loose_code()


def test_heavy_modules_are_imported_only_when_needed():
    script = """
import sys
before = set(sys.modules)
from streamlint.project.modules import Project
project = Project()
assert not {"libcst", "dataclasses", "typing", "hashlib"} & (set(sys.modules) - before)
assert project.load("a.py", b"import a\\ndef f(): pass").body.binding("a")
assert "libcst" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == ""
