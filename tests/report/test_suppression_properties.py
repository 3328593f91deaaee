"""Random sources, with flake8 and Python's tokenizer as the oracles."""

import argparse
import ast
import io
import os
import random
import tokenize

import pytest
from flake8.processor import FileProcessor
from flake8.violation import Violation
from report_samples import finding

from streamlint import catalog
from streamlint.fixing import fix_source
from streamlint.report import render
from streamlint.report.comments import scan_python
from streamlint.report.suppression import apply_suppressions

ROUNDS = int(os.environ.get("STREAMLINT_FUZZ_ROUNDS", "300"))
WORDS = [
    "# noqa",
    "# noqa: ",
    "# NoQA:",
    "#noqa",
    "STL201",
    "STL2",
    "STL901",
    "E501",
    "stl201",
    "STL",
    ",",
    " ",
    ":",
    "é",
]
OWN_WORDS = ["# streamlint: ignore", "# streamlint: noqa", "-file", "[STL901]", "[STL901, STL902]", "[", "]"]
VALUES = [
    *("a", "'#'", '"\'"', "'\\''", "r'\\\\'", "'a\\\nb'", "'''a\n# b\n'''", '"""\\""""', "b'#'", "a if'{'else a"),
    *("f'{a:#x}#'", "f'{{#'", "f\"{a['#']!r:{a}}\"", "rf'\\{a}'", "f'\\N{EM DASH}#'"),
    *("f'''\n{a}#\n'''", "a + \\\n a", "{a: a}", "f'{(lambda: 1)}'"),
]
DEBRIS = ["\n", "\r", "\\", "'", '"', '"""', "f'", "{", "}", "(", ")", "//", "/*", "*/", 'R"(', "\t", "\f", "\x1b", "a"]


def random_program(rng, words):
    def comment():
        return rng.choice(["", "  #" + "".join(rng.choices(words, k=rng.randint(1, 5))), "  " + words[0]])

    shapes = ["x = {0}{2}\n", "f({0},{2}\n  {1}){3}\n", "if {0}:{2}\n{3}\n    {1}\n", "{2}\n"]
    parts = (rng.choice(shapes).format(*rng.choices(VALUES, k=2), comment(), comment()) for _ in range(5))
    return "".join(parts)


def test_comments_are_where_the_tokenizer_finds_them():
    rng = random.Random(1)
    for _ in range(ROUNDS):
        text = random_program(rng, WORDS)
        tokens = tokenize.generate_tokens(io.StringIO(text).readline)
        expected = [(t.start[0], t.start[1] + 1, t.string) for t in tokens if t.type == tokenize.COMMENT]
        assert scan_python(text).comments == expected, text


def test_noqa_means_what_it_means_to_flake8():
    rng = random.Random(2)
    options = argparse.Namespace(hang_closing=False, indent_size=4, max_line_length=79, max_doc_length=None, verbose=0)
    for _ in range(ROUNDS):
        text = random_program(rng, WORDS)
        lines = text.splitlines(keepends=True)
        processor = FileProcessor("a.py", options, lines)
        findings = [finding(number) for number in range(1, len(lines) + 1)]
        violations = [
            Violation("STL201", "a.py", f.span.line, 1, "", processor.noqa_line_for(f.span.line)) for f in findings
        ]
        expected = [f for f, v in zip(findings, violations, strict=True) if not v.is_inline_ignored(False)]
        assert apply_suppressions("a.py", text.encode(), findings) == expected, text


def test_removing_unused_comments_keeps_the_program():
    def lint(data):
        return apply_suppressions("a.py", data, [], checked=catalog.codes())

    rng, changed = random.Random(3), 0
    for _ in range(ROUNDS // 3):
        data = random_program(rng, ["# noqa: STL901", *WORDS, *OWN_WORDS]).encode()
        fixed = fix_source("a.py", data, lint, unsafe=False).data
        changed += fixed != data
        assert ast.dump(ast.parse(fixed)) == ast.dump(ast.parse(data)), data
        assert fix_source("a.py", fixed, lint, unsafe=False).data == fixed, data
    assert changed


@pytest.mark.parametrize("path", ["a.py", "a.cu", "a.ipynb"])
def test_debris_is_read_and_shown_as_text(path):
    rng = random.Random(4)
    words = [*DEBRIS, *WORDS, *OWN_WORDS, "// noqa: STL901", "/* streamlint: ignore"]
    for _ in range(ROUNDS):
        data = "".join(rng.choices(words, k=rng.randint(1, 25))).encode() + rng.choice([b"", b"\xff", b"\0"])
        kept = apply_suppressions(path, data, [finding(rng.randint(1, 4), path=path)], checked=catalog.codes())
        assert render(kept, "full", contents={path: data}).replace("\n", "").isprintable(), data
