import subprocess
import sys

import pytest
from report_samples import finding, notebook

from streamlint import catalog
from streamlint.fixing import fix_source
from streamlint.report.suppression import apply_suppressions


def suppressed_lines(text, path="a.py", code="STL201", **options):
    findings = [finding(line, code, path) for line in range(1, text.count("\n") + 1)]
    kept = apply_suppressions(path, text.encode(), findings, **options)
    return [each.span.line for each in findings if each not in kept]


def unused(text, findings=(), path="a.py", checked=None):
    kept = apply_suppressions(path, text.encode(), findings, checked=checked or catalog.codes())
    return [each for each in kept if each.code == "STL904"]


@pytest.mark.parametrize(
    ("comment", "works"),
    [
        ("# noqa", True),
        ("# NOQA:STL201", True),
        ("# noqa: E501, STL201 on purpose", True),
        ("# noqa: E501 STL201", True),
        ("# noqa: STL2", True),
        ("# type: ignore  # noqa: STL201", True),
        ("# noqa: STL202", False),
        ("# noqa: STL2011", False),
        ("# noqa: S101", False),
        ("# noqa: stl201", False),
        ("# noqa: E501  # noqa: STL201", False),
        ("#noqa", False),
        ("# streamlint: ignore[STL201] the caller waits", True),
        ("#streamlint:ignore [STL101, STL2]", True),
        ("# noqa: E501  # streamlint: ignore[STL201]", True),
        ("# streamlint: ignore", True),
        ("# streamlint: ignore[STL202]", False),
        ("# streamlint: ignore[]", False),
        ("# streamlint: ignore[STL202", False),
        ("# streamlint: ignore STL202", False),
        ("# streamlint: ignored this once", False),
    ],
)
def test_comment_beside_code(comment, works):
    assert suppressed_lines(f"a\nb  {comment}\nc\n") == [2] * works


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ('f("""\ntext\n""")  # noqa\nb\n', [1, 2, 3]),
        ("a = \\\n    b  # noqa\nc\n", [1, 2]),
        ("f(\n    a,\n)  # noqa\n", [3]),
        ("# noqa\na\n", [1]),
        ("a  # ends in \\\nb  # noqa\n", [2]),
        ('a = "# noqa"\nb = """\n# streamlint: ignore-file\n"""\n', []),
        ("""a = f"{b["# noqa"]}"\nc = f"{d:#x} # noqa"  # noqa: E1\n""", []),
        ("a = 'unterminated\nb  # noqa\n", [2]),
        ("a\n\f\nb = '\u2028'  # noqa\n", [3]),
        ("a\r\nb  # noqa: STL201\r\n", [2]),
        ("# streamlint: ignore[STL201] a long\n# reason\nf(\n    a,\n)\nb\n", [3, 4, 5]),
        ("f(\n    # streamlint: ignore[STL201]\n    a,\n    b,\n)\n", [3]),
        ("# streamlint: ignore[STL201]\nif a:\n    b\n", [2]),
        ("a\n# streamlint: ignore-file[STL201] generated\nb\n", [1, 2, 3]),
        ("# streamlint: ignore-file\na\n", [1, 2]),
        ("# streamlint: ignore-file[STL202]\na\n", []),
        ("# streamlint: noqa: STL201\na\n", [1, 2]),
        ("# streamlint: noqa: STL202\na\n", []),
        ("a  # streamlint: noqa\nb\n", [1]),
    ],
)
def test_which_python_lines_are_covered(text, lines):
    assert suppressed_lines(text) == lines


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("a; // noqa: STL501\nb; //noqa\nc; // noqa: STL502\nd; // noqaish\n", [1, 2]),
        ("a(/* noqa: STL501 */ b);\nc; /* streamlint: ignore[STL501] why */\n", [1, 2]),
        ('a("// noqa");\nb(R"x(\n// noqa\n)x");\n# noqa\n', []),
        ("a('\"', 1'000); // noqa\n", [1]),
        ("#define A \\\n  b; /* noqa */ \\\n  c;\nd;\n", [1, 2, 3]),
        ("// streamlint: ignore[STL501]\nk<<<a,\n  b>>>(c);\n", [2]),
        ("a;\n/* streamlint: ignore-file[STL5] */\n", [1, 2]),
    ],
)
def test_which_native_lines_are_covered(text, lines):
    assert suppressed_lines(text, "a.cu", "STL501") == lines


def test_notebook_comments_hold_in_their_cell_or_the_whole_file():
    data = notebook("!echo it's\na  # noqa", "b\nc", "# streamlint: ignore-file[STL301]")
    findings = [finding(2, cell=2), finding(2, cell=3), finding(1, "STL301", cell=2)]
    assert apply_suppressions("n.ipynb", data, findings) == [findings[1]]


def test_flake8_is_left_its_own_comments():
    assert suppressed_lines("a  # noqa\nb  # streamlint: ignore[STL201]\n", noqa="leave") == [2]


def test_an_internal_error_cannot_be_suppressed():
    assert suppressed_lines("# streamlint: ignore-file\n", code="STL905") == []


def test_a_file_with_no_findings_is_not_even_decoded():
    program = (
        "import sys; from streamlint.report.suppression import apply_suppressions as apply;"
        "print(apply('a.py', b'a  # noqa: STL201', []), 'streamlint.report.document' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[] False"


def test_only_the_unused_code_is_reported():
    [found] = unused("a  # noqa: E501, STL901, STL201\n", [finding(1)])
    assert (found.message, found.span.column) == ("unused suppression: `STL901`", 4)


@pytest.mark.parametrize(
    "text", ["a  # noqa\n", "a  # noqa: E501, S101\n", "a  # noqa: STL901, STL904\n", "a = '# noqa: STL901'\n"]
)
def test_what_is_never_reported_as_unused(text):
    assert unused(text) == []


def test_codes_that_were_not_looked_for_are_not_unused():
    text = "a  # noqa: STL901\nb  # noqa: STL5\nc  # streamlint: ignore\n"
    assert len(unused(text)) == 3
    assert unused(text, checked={"STL902", "STL904"}) == []
    assert unused(text, [finding(4, "STL902")]) == []


def test_a_misspelt_code_is_named_and_not_removed():
    [found] = unused("a  # streamlint: ignore[SLT201] why\n")
    assert "`SLT201` (no such rule)" in found.message and not found.fix.edits


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("a.py", "a  # noqa: STL901\n", "a\n"),
        ("a.py", "a  # noqa: E501,STL901 why\n", "a  # noqa: E501 why\n"),
        ("a.py", "a  # type: ignore  # streamlint: ignore[STL901] see #12\n", "a  # type: ignore\n"),
        ("a.py", "a  # streamlint: ignore[STL901] why  # pragma: no cover\n", "a  # pragma: no cover\n"),
        ("a.py", "if a:\n    # streamlint: ignore-file[STL901]\n    b\n", "if a:\n    b\n"),
        ("a.py", "a\n# streamlint: ignore[STL901]", "a\n"),
        ("a.cu", "int/* noqa: STL901 */a; // noqa: STL901 see https://a.b\n", "int a;\n"),
        ("a.cu", "a; /* noqa: STL901\n */\n", "a; /* noqa: STL901\n */\n"),
    ],
)
def test_fixing_removes_only_the_unused_part(path, before, after):
    result = fix_source(path, before.encode(), lambda data: unused(data.decode(), path=path), unsafe=False)
    assert result.data.decode() == after
