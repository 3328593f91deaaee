import pickle
import signal
import subprocess
import sys

import pytest
from frontend_oracle import dump, outline

from streamlint.diagnostics import Span
from streamlint.project.modules import Project
from streamlint.source import limits
from streamlint.source.stack import run_with_deep_stack
from streamlint.source.text import Source, SourceError, decode, encoding_of

CLEAN = "#\n#\ndef f(é):\n    if é:\n        g('é')\n"


def load(data):
    return Project().load("input.py", data if isinstance(data, bytes) else data.encode())


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.rstrip().encode(),
        CLEAN.replace("    ", "\t").encode(),
        CLEAN.replace("def", "\fdef").encode(),
        CLEAN.replace("#", "# -*- coding: latin-1-unix -*-", 1).encode("latin-1"),
        CLEAN.replace("#\n#", "#!/bin/python\r\n# vim: fileencoding=cp850").encode("cp850"),
        CLEAN.replace("#\n#", "#\n#\n# coding: cp850").encode(),
        CLEAN.encode().replace(b"#", b"# \xe9\xff", 1),
        CLEAN.replace("#", "# \u2028\x85\x1c\v", 1).encode(),
    ],
)
def test_every_form_lowers_like_the_clean_one(data):
    assert dump(load(data).body.statements(), positions=False) == dump(outline(CLEAN).statements(), positions=False)


def test_invalid_bytes_in_a_comment_survive_a_round_trip():
    data = b"\xef\xbb\xbfx = 1  # \xe9\n"
    assert decode(data).encode(encoding_of(data), "surrogateescape") == data


def test_spans_count_characters_and_only_newlines():
    source = Source("a.py", "é\f\u2028x\n\n😀y")
    assert source.span(3, 8) == Span(1, 4, 3, 3)
    assert [source.offset(*place) for place in [(1, 4), (3, 2), (1, 99), (9, 1)]] == [3, 7, 4, 8]
    assert [source.line(number) for number in (2, 3, 4)] == ["", "😀y", ""]


@pytest.mark.parametrize(
    ("data", "kind", "cause", "line"),
    [
        (b"\x7fELF\0\0", "unreadable", "binary", 1),
        ("x = 1".encode("utf-16"), "unreadable", "UTF-16", 1),
        (b"# coding: nonsense\n", "unreadable", "nonsense", 1),
        (b"# coding: hex\n", "unreadable", "hex", 1),
        (b"# coding: ascii\nx = '\xe9'", "unreadable", "ascii", 1),
        (b"x = 1\ny = '\xe9'", "unreadable", "0xe9", 2),
        (b"def f():\n    a\n    b c\n", "syntax", "invalid syntax", 3),
        (b"x = 1\ny = (\n", "syntax", "never closed", 2),
        (b"x = 1\ny = 'a\n", "syntax", "unterminated", 2),
        (b"x = 1\nprint 'a'\n", "syntax", "print", 2),
        (b"if a:\n\tb\n        c\n", "syntax", "tabs", 3),
        (b"if a:\n    b\n  c\n", "syntax", "unindent", 3),
        (b"x = 1\ny = '\\N{nonsense}'\n", "syntax", "unicode", 2),
        (b"x = t'{a}'\n\nb c\n", "syntax", "invalid syntax", 3),
        (b"x = 1\n<<<<<<< HEAD\n", "syntax", "invalid syntax", 2),
        (b"x = " + b"[" * 300 + b"]" * 300, "limit", "nested", 1),
        pytest.param(b"#" * (limits.MAX_FILE_BYTES + 1), "limit", "larger", 1, id="bytes"),
        pytest.param(b"1," * limits.MAX_FILE_TOKENS, "limit", "tokens", 1, id="tokens"),
        pytest.param(b"a\n" * 200_000, "limit", "tokens", 1, id="lines"),
        pytest.param(b"f'" + b"{a}" * 20_000 + b"'", "limit", "fields", 1, id="fields"),
    ],
)
def test_bad_input_names_its_cause_and_place(data, kind, cause, line):
    with pytest.raises(SourceError, match=cause) as raised:
        load(data)
    assert (raised.value.kind, raised.value.span.line) == (kind, line)
    assert pickle.loads(pickle.dumps(raised.value)).span == raised.value.span


@pytest.mark.parametrize(
    ("text", "field", "length"),
    [
        ("if a: b\n" + "elif a: b\n" * 600, "branches", 601),
        ("a" + " + a" * 600, "rest", 600),
        ("a" + " and a" * 7_500, "values", 7_501),
        ("'a' " * 5_000, "value", 5_000),
        ("a" + ".f(b)" * 300, "args", 1),
        ("[" * 150 + "]" * 150, "items", 1),
    ],
    ids=["elif", "plus", "and", "strings", "calls", "lists"],
)
def test_generated_code_is_lowered(text, field, length):
    (statement,) = load(text).body.statements()
    assert len(getattr(getattr(statement, "value", statement), field)) == length


@pytest.mark.parametrize(
    "text",
    [
        "a" + " and a" * 20_000,
        "a" + ".b" * 20_000,
        "-" * 20_000 + "a",
        "lambda a, b: " * 20_000 + "a",
        "(" * 9 + "a" + (" + a" * 5_000 + ")") * 9,
        "if a: b\n" + "elif a: b\n" * 20_000,
        "(" * 5_000 + ")" * 5_000,
        "".join(" " * depth + "if a:\n" for depth in range(200)) + " " * 200 + "b",
        "".join(" " * depth + "if a:\n" for depth in range(200)) + " " * 200 + "def f(): pass",
        "[" + "a," * 150_000 + "]",
        "f'{" * 300 + "a" + "}'" * 300,
    ],
    ids=lambda text: text[:12],
)
def test_code_past_a_limit_never_reaches_libcst(text):
    with pytest.raises(SourceError) as raised:
        outline(text).statements()
    assert raised.value.kind == "limit"


def test_deep_stack_allows_deep_recursion_and_restores_the_limit():
    def depth(left):
        return left and 1 + depth(left - 1)

    limit = sys.getrecursionlimit()
    assert run_with_deep_stack(lambda: run_with_deep_stack(lambda: depth(30_000))) == 30_000
    with pytest.raises(RecursionError):
        run_with_deep_stack(lambda: depth(-1))
    assert sys.getrecursionlimit() == limit


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_interrupts_work_on_the_deep_stack():
    script = """
import signal
from streamlint.source.stack import run_with_deep_stack
signal.signal(signal.SIGINT, signal.default_int_handler)
def spin():
    print(flush=True)
    while True: pass
try:
    run_with_deep_stack(spin)
except KeyboardInterrupt:
    raise SystemExit(130)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            child.send_signal(signal.SIGINT)
            assert child.wait(timeout=30) == 130
        finally:
            child.kill()
