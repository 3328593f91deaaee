import json
import random
import re

import pytest

from streamlint.diagnostics import Edit, Span
from streamlint.project.modules import Project
from streamlint.source.magics import to_python
from streamlint.source.notebook import read_notebook
from streamlint.source.text import Source, SourceError


def code(source, **metadata):
    return {"cell_type": "code", "metadata": metadata, "outputs": [], "source": source.splitlines(keepends=True)}


def markdown(source):
    return {"cell_type": "markdown", "metadata": {}, "source": [source]}


def notebook(*cells, language="python", **dump):
    root = {"cells": cells, "metadata": {"kernelspec": {"language": language}}, "nbformat": 4}
    return json.dumps(root, **{"indent": 1, "ensure_ascii": False, **dump}).encode()


@pytest.mark.parametrize(
    ("cell", "python"),
    [
        ("%matplotlib inline\nx = 1", "pass\nx = 1"),
        ("!echo don't (\nx = 1", "pass\nx = 1"),
        ("!pip install \\\n  torch\nx = 1", "pass\n\nx = 1"),
        ("if x:\n    !ls\ny", "if x:\n    pass\ny"),
        ("a, b = !ls", "a, b = get_ipython()"),
        ("t = %env HOME", "t = get_ipython()"),
        ("torch.cuda?\n??x\nnp.*load*?", "pass\npass\npass"),
        ("%time y = f(x)", "pass; y = f(x)"),
        ("%timeit -n 10 -r3 f(x)", "pass;             f(x)"),
        ("y = %time f(x)", "y =       f(x)"),
        ("%time for i in x: f(i)", "pass"),
        ("%%time\nx = 1", "\nx = 1"),
        ("# why\n%%capture out\n%%timeit -n1\nx = 1", "# why\n\n\nx = 1"),
        ("%%bash\nls 'a\nx = 1", "\n\n"),
        ("%%writefile a.py\nx = 1", "\n"),
        ("pip install torch\ncd ..\nls -la /tmp/", "pass\npass\npass"),
    ],
)
def test_magics_become_python_in_place(cell, python):
    assert to_python(cell) == python


@pytest.mark.parametrize(
    "cell",
    [
        "x = (a\n% b)",
        "x = a \\\n % b",
        "x = (a\n!= b)",
        's = """\n!ls\n%%bash\n"""',
        "x = 1  # really?",
        "time = 3\nrun (1)\nenv [0] = 1\ncat += 1\nls , a = (\n1, 2)",
        "f('a=!b')",
    ],
)
def test_python_that_looks_like_magic_is_kept(cell):
    assert to_python(cell) == cell


def test_positions_count_every_cell_from_one():
    book = read_notebook(notebook(markdown("# Title"), code("a = 1\nb = 2\n"), code(""), code("%%time\n\nc = a")))
    module = Project().load("book.ipynb", book.text.encode())
    spans = [book.locate(module.source.span(each.start, each.end)) for each in module.body.statements()]
    assert spans == [Span(1, 1, 1, 6, 2), Span(2, 1, 2, 6, 2), Span(3, 1, 3, 6, 4)]
    assert book.cell_text(4) == "%%time\n\nc = a"


@pytest.mark.parametrize(
    "cell",
    [
        "await f()\nasync with a: pass\n[x async for x in y]\nlast = 1",
        "from __future__ import annotations\nlast = 1",
        "  if a:\n    b\n  last = 1",
        "# coding: nonsense\nlast = 1",
        "s = '\ud800'\r\nlast = 1",
    ],
)
@pytest.mark.parametrize("before", [[], [code("def f():\n    pass")]])
def test_cells_that_ipython_runs_are_accepted(cell, before):
    book = read_notebook(notebook(*before, code(cell), ensure_ascii=True))
    module = Project().load("book.ipynb", book.text.encode())
    assert module.body.binding("last")
    span = book.locate(module.source.span(*[module.source.text.index("last")] * 2))
    assert book.cell_text(span.cell).split("\n")[span.line - 1][span.column - 1 :] == "last = 1"


@pytest.mark.parametrize(
    ("cell", "python"),
    [
        ("x", "print(x)"),
        ("a = 1\nf(a,\n  b)  # why\n\n# done", "a = 1\nprint(f(a,\n  b))  # why\n\n# done"),
        ("é = 1; (é), b", "é = 1; print((é), b)"),
        ("%time x.sum()", "pass; print(x.sum())"),
        ("%%time\nx", "print(x)"),
        ("  a = 1\n  a", "if True:\n  a = 1\n  print(a)"),
        ("type T = int\nx", "type T = int\nprint(x)"),
        ("x;", "x;"),
        ("x ;  # quiet", "x ;  # quiet"),
        ("x\ny = 1", "x\ny = 1"),
        ("x\n!ls", "x\npass"),
        ("if a: x", "if a: x"),
        ("for a in b:\n    a", "for a in b:\n    a"),
        ("%timeit x", "pass;   x"),
        ("%%timeit\nx", "x"),
        ("side.synchronize()", "side.synchronize()"),
    ],
)
def test_only_the_last_bare_expression_is_displayed(cell, python):
    assert read_notebook(notebook(code(cell))).text.strip() == python


@pytest.mark.parametrize(
    ("cell", "python"),
    [
        (">>> for a in b:\n...     c = a\n...\n>>> d = 1", "for a in b:\n    c = a\n\nd = 1"),
        ("# pasted\n    >>> a = 1\nb = 2", "# pasted\na = 1\nb = 2"),
        ("In [9]: if a:\n   ...:     b = 1\nIn [10]: %ls", "if a:\n    b = 1\npass"),
        (">>> s = Stream()\n>>> s\n<Stream device=cuda:0>", "s = Stream()\nprint(s)"),
        ('def f():\n    """\n    >>> f()\n    """\n    ...', 'def f():\n    """\n    >>> f()\n    """\n    ...'),
    ],
)
def test_prompts_are_taken_off(cell, python):
    book = read_notebook(notebook(code(cell)))
    assert (book.text.strip(), book.errors) == (python, [])


@pytest.mark.parametrize(
    "cell", ["aa = bb\ncc + dd  # ee", ">>> aa = 1; bb(cc,\n...    dd).ee", "  aa = 1\n  bb", "%time aa(bb)", "aa"]
)
def test_every_name_is_found_at_its_place_in_the_cell_and_back(cell):
    book = read_notebook(notebook(code("first"), code(cell), code("last")))
    source, lines = Source("", book.text), cell.split("\n")
    names = list(re.finditer(r"\b([a-e])\1\b", book.text))
    assert names
    for name in names:
        span = book.locate(source.span(*name.span()))
        assert (span.cell, lines[span.line - 1][span.column - 1 : span.end_column - 1]) == (2, name[0])
        back = book.span_in_text(span)
        assert source.line(back.line)[back.column - 1 : back.end_column - 1] in (name[0], f"print({name[0]})")


@pytest.mark.parametrize(
    ("cell", "old", "new", "edited"),
    [
        ("f(x)  # why", "print(f(x))  # why\n", "with s:\n  print(f(x))  # why\n", "with s:\n  f(x)  # why\n"),
        ("f(x,\n  y)", "print(f(x,\n  y))\n", "with s:\n print(f(x,\n   y))\n", "with s:\n f(x,\n   y)\n"),
        ("f(x, y)", "y", "z", "f(x, z)"),
        (">>> a = 1\n>>> f(x)", "f(x)", "g(x)", ">>> a = 1\n>>> g(x)"),
        (">>> a = 1", "a = 1\n", "with s:\n  a = 1\n", None),
        ("a = 1\n!ls", "a = 1\npass\n", "with s:\n  a = 1\n  pass\n", None),
        ("a = 1", "a = 1\n\nlast = 1\n", "with s:\n  a = 1\n\n  last = 1\n", None),
    ],
)
def test_an_edit_never_writes_the_translation_into_a_cell(cell, old, new, edited):
    book = read_notebook(notebook(code(cell), code("last = 1")))
    start = book.text.index(old)
    edit = book.locate_edit(Edit(Source("", book.text).span(start, start + len(old)), new))
    assert (edit and read_notebook(book.with_edits([edit])).cell_text(1)) == edited


def test_other_languages_give_no_text():
    assert read_notebook(notebook(code("x <- 1"), language="R")).text == ""
    assert read_notebook(notebook(code("SELECT 1", vscode={"languageId": "sql"}), code("x=1"))).text.strip() == "x=1"
    assert read_notebook(b"").text == ""


@pytest.mark.parametrize("dump", [{}, {"indent": None}, {"indent": "\t"}, {"ensure_ascii": True}])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_edits_change_nothing_else(dump, line_end):
    def build(first, second):
        cells = markdown('"source": é'), code(first.replace("\n", line_end)), code(second.replace("\n", line_end))
        return b"\xef\xbb\xbf" + notebook(*cells, **dump) + b"\n"

    book = read_notebook(build("é = 1\nb = é", "!ls\nc()"))
    edits = [Edit(Span(2, 1, 2, 2, 3), "d"), Edit(Span(2, 1, 2, 1, 2), "wait(é)\n"), Edit(Span(3, 1, 3, 1, 3), "e()")]
    assert book.with_edits(edits) == build("é = 1\nwait(é)\nb = é", "!ls\nd()\ne()")
    assert book.with_edits([]) == build("é = 1\nb = é", "!ls\nc()")


def test_a_source_given_as_one_string_stays_one():
    book = read_notebook(b'{"cells": [{"source": "a\\nb", "cell_type": "code"}]}')
    edited = book.with_edits([Edit(Span(2, 1, 2, 1, 1), "w\n")])
    assert edited == b'{"cells": [{"source": "a\\nw\\nb", "cell_type": "code"}]}'


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{"cells": [\n<<<<<<< HEAD', "not valid JSON"),
        (b"\xff\xfe{", "UTF-8"),
        (b"[]", '"cells"'),
        (b'{"worksheets": []}', "format 3"),
    ],
)
def test_damage_is_named(data, cause):
    with pytest.raises(SourceError, match=cause) as raised:
        read_notebook(data)
    assert raised.value.kind == "unreadable"


def test_random_cells_keep_their_lines_and_can_be_edited():
    pieces = [
        "%",
        "%%",
        "time ",
        "!",
        "?",
        "x",
        " = ",
        "\n",
        "\r",
        "\\",
        "'",
        '"""',
        "f'{",
        "(",
        ")",
        "#",
        " ",
        "\ud800",
        ">>> ",
        "... ",
        ";",
        ",",
        "é",
    ]
    generator = random.Random(0)
    for _ in range(500):
        source = "".join(generator.choices(pieces, k=generator.randrange(12)))
        book = read_notebook(notebook(code(source), ensure_ascii=True))
        assert to_python(book.cell_text(1)).count("\n") == book.cell_text(1).count("\n"), source
        Project().load("book.ipynb", book.text.encode())
        edited = read_notebook(book.with_edits([Edit(Span(1, 1, 1, 1, 1), "w()\n")]))
        assert edited.cell_text(1) == "w()\n" + book.cell_text(1), source
