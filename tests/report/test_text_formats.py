import io
import re
from dataclasses import replace

import pytest
from report_samples import TRAIN, WAIT, finding, notebook, race, span_of

from streamlint.diagnostics import Confirmation, Diagnostic, Edit, Fix, Label, Span, Step
from streamlint.report import FORMATS, render, render_statistics, summary, use_color


def full(diagnostic, text, others=(), **options):
    return render([diagnostic], "full", contents={diagnostic.path: text.encode(), **dict(others)}, **options)


def excerpt(text, needle, *related):
    labels = tuple(Label("a.py", span_of(text, other), "there") for other in related)
    return full(Diagnostic("STL201", "m", "a.py", span_of(text, needle), "here", labels), text).splitlines()[2:-2]


def test_a_race_shows_both_ends_and_a_line_to_paste():
    assert full(race(), TRAIN).splitlines() == [
        "train.py:4:12: STL202 `total` may be read before `side` writes it",
        "  |",
        "2 |     with torch.cuda.stream(side):",
        "3 |         total = losses.sum()",
        "  |         ----- producer: written on `side`",
        "4 |     return total.item()",
        "  |            ^^^^^ consumer: read on the caller's stream",
        "  |",
        "note: `.item()` waits only for the current stream",
        "fix: wait for the producer before line 4",
        "  +     torch.cuda.current_stream().wait_stream(side)",
        "more: streamlint --explain STL202",
    ]


def fix_rows(fix, text=TRAIN):
    return full(replace(race(), fix=fix), text).partition("fix: mend it\n")[2].splitlines()[:-1]


def test_a_fix_that_replaces_shows_what_goes():
    edits = (Edit(Span(4, 12, 4, 17), "safe(total)"), Edit(Span(1, 1, 1, 1), "import safe\n"))
    assert fix_rows(Fix("mend it", "safe(total)", edits)) == [
        "  + import safe",
        "...",
        "4 -     return total.item()",
        "  +     return safe(total).item()",
    ]


def test_each_of_several_insertions_is_shown_under_its_line():
    edits = (Edit(Span(2, 1, 2, 1), "    save()\n"), Edit(Span(4, 1, 4, 1), "    restore()\n"))
    assert fix_rows(Fix("mend it", edits=edits)) == [
        *("1 | def step(losses, side):", "  +     save()", "..."),
        *("3 |         total = losses.sum()", "  +     restore()"),
    ]


def test_a_fix_with_no_edits_shows_its_lines_to_paste():
    assert fix_rows(Fix("mend it", "with a:\n    b")) == ["  +     with a:", "  +         b"]


def test_a_long_edit_shows_each_new_line_and_the_ends_of_what_it_indents():
    body = [f"    step_{number}()\n" for number in range(20)]
    edit = Edit(Span(5, 1, 25, 1), "    with a:\n" + "".join(f"    {line}" for line in body) + "    done()\n")
    assert fix_rows(Fix("mend it", "with a:", (edit,)), TRAIN + "".join(body)) == [
        *("   +     with a:", " 5 >         step_0()", " 6 >         step_1()", "..."),
        *("23 >         step_18()", "24 >         step_19()", "   +     done()"),
    ]


def test_ends_on_one_line_get_a_row_each():
    assert excerpt("left = right\n", "right", "left") == ["1 | left = right", "  | ---- there", "  |        ^^^^^ here"]


def test_ends_far_apart_are_shown_under_their_functions():
    filler = "    pass\n" * 5
    text = f"def preload():\n{filler}    batch = 1\n\ndef take():\n{filler}    use()\n"
    assert excerpt(text, "use", "batch") == [
        " 1 | def preload():",
        "...",
        " 6 |     pass",
        " 7 |     batch = 1",
        "   |     ----- there",
        " 8 |",
        " 9 | def take():",
        "...",
        "14 |     pass",
        "15 |     use()",
        "   |     ^^^ here",
    ]


def test_a_span_over_lines_is_underlined_on_each():
    assert excerpt("y = f(\n    x,\n) + 1\n", "f(\n    x,\n)") == [
        *("1 | y = f(", "  |     ^^"),
        *("2 |     x,", "  |     ^^"),
        *("3 | ) + 1", "  | ^ here"),
    ]


def test_a_long_span_shows_only_its_ends():
    call = "f(\n" + "    x,\n" * 6 + ")"
    assert excerpt(call + "\n", call) == ["1 | f(", "  | ^^", "...", "8 | )", "  | ^ here"]


@pytest.mark.parametrize(
    ("line", "shown", "indent"),
    [
        ("\tif a:\tb", "    if a:   b", 12),
        ("数据 = b", "数据 = b", 7),
        ("e\u0301 = b", "e\u0301 = b", 4),
        ("'\x1b', b", "'\\x1b', b", 8),
        ("'\u2028', b", "'\\u2028', b", 10),
        ("::f(b", "::f(b", 4),
    ],
)
def test_carets_line_up(line, shown, indent):
    assert excerpt(line + "\n", "b") == [f"1 | {shown}", f"  | {' ' * indent}^ here"]


def test_a_very_long_line_is_cut_around_each_label():
    rows = excerpt("first = [" + "0, " * 5000 + "last]\n", "last", "first")
    assert len(rows) == 4 and max(map(len, rows)) < 180
    assert (rows[0].index("first"), rows[2].index("last")) == (rows[1].index("-"), rows[3].index("^"))


def test_the_other_end_may_be_in_another_file():
    label = Label("lib.py", Span(1, 1, 1, 6), "producer")
    output = full(replace(race(), related=(label,)), TRAIN, {"lib.py": b"total = 1\n"})
    assert "  |\n --> lib.py:1:1\n  |\n1 | total = 1\n  | ----- producer\n" in output


def test_a_source_that_has_gone_still_gives_both_places(tmp_path):
    output = render([race(str(tmp_path / "gone.py"))], "full")
    assert "gone.py:4:12: STL202" in output and "gone.py:3:9: producer" in output


@pytest.mark.parametrize(
    "data",
    [
        TRAIN.replace("\n", "\r\n").encode(),
        TRAIN.replace("\n", "\r").encode(),
        TRAIN.encode("utf-8-sig"),
        TRAIN.rstrip().encode(),
    ],
)
def test_line_ends_and_bom_do_not_show(data):
    assert render([race()], "full", contents={"train.py": data}) == full(race(), TRAIN)


def test_notebook_positions_are_by_cell():
    output = render([race("n.ipynb", cell=3)], "full", contents={"n.ipynb": notebook("%time x = 1", TRAIN)})
    assert output.startswith("n.ipynb:cell 3:4:12: STL202")
    assert output.splitlines()[1:] == full(race(), TRAIN).splitlines()[1:]


def test_concise_is_one_sorted_line_each():
    assert render([finding(10), finding(9)], "concise") == "a.py:9:1: STL201 a race\na.py:10:1: STL201 a race\n"


def test_colour_adds_nothing_but_colour():
    coloured = full(race(), TRAIN, color=True)
    assert "\x1b[" in coloured and re.sub(r"\x1b\[[\d;]+m", "", coloured) == full(race(), TRAIN)


def test_colour_needs_a_terminal_and_no_objection(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", "")
    assert use_color(Terminal()) and not use_color(io.StringIO())
    monkeypatch.setenv("NO_COLOR", "1")
    assert not use_color(Terminal())


@pytest.mark.parametrize("output_format", FORMATS)
def test_text_stays_text(output_format):
    odd = "::error::a\n::warning::b\r\x1b[31m\x9b\x7f\u202e ##[error]c \udcff"
    path = odd + ".py"
    diagnostic = Diagnostic(
        "STL201",
        odd,
        path,
        Span(1, 1, 1, 2),
        label=odd,
        related=(Label(path, Span(2, 1, 2, 2), odd), Label(odd, Span(1, 1, 1, 1), odd)),
        notes=(odd,),
        fix=Fix(odd, odd),
        timeline=(Step("operation", odd, odd, 1),),
        confirmation=Confirmation("confirmed", odd),
    )
    contents = {path: odd.encode(errors="surrogateescape")}
    output = render([diagnostic], output_format, contents=contents, timeline=True)
    assert output.replace("\n", "").isprintable() and "##[" not in output
    commands = [line for line in output.splitlines() if line.lstrip().startswith("::")]
    assert len(commands) == (output_format == "github")


@pytest.mark.parametrize("output_format", FORMATS)
@pytest.mark.parametrize("verdict", ["confirmed", "not-reproduced", "could-not-run"])
def test_every_format_gives_the_verdict(output_format, verdict):
    output = render([finding(confirmation=Confirmation(verdict, "the detail"))], output_format)
    assert verdict in output and "the detail" in output and "safe" not in output


def test_timeline_draws_lanes_waits_and_the_missing_wait():
    steps = (
        Step("operation", "main", "x = load()", 8),
        Step("wait", "side", "side.wait_stream(main)", 9, awaited_lane="main"),
        Step("operation", "side", "y = x.cpu()", 11, racing=True),
        Step("missing-wait", "host", "side.synchronize()", 12, awaited_lane="side"),
        Step("operation", "host", "print(y)", 12, racing=True),
    )
    assert render([finding(timeline=steps)], "concise", timeline=True).splitlines()[1:-1] == [
        "timeline:",
        "  line  host    main    side",
        "     8  |       o       |   x = load()",
        "     9  |       +------>|   side.wait_stream(main)",
        "    11  |       |       X   y = x.cpu()",
        "        |<..............+   missing: side.synchronize()",
        "    12  X       |       |   print(y)",
    ]
    assert f"missing: {WAIT}\n" in render([finding(timeline=steps, fix=race().fix)], "full", timeline=True)
    assert "timeline" not in render([finding(timeline=steps)], "full")


def test_statistics_put_the_commonest_first():
    removable = finding(code="STL904", fix=race().fix)
    assert render_statistics([finding(code="STL902"), *[removable] * 10], "full") == (
        "10  STL904  unused-suppression (10 fixable)\n 1  STL902  syntax-error\n"
    )


def test_summary_counts_fixes_and_the_baseline():
    assert summary([]) == "Found no problems."
    assert summary([], baselined=3) == "Found no new problems (3 in the baseline)."
    assert (
        summary([race()], fixed=2) == "Found 3 problems (2 fixed, 1 left).\n1 can be fixed with `--fix --unsafe-fixes`."
    )


def test_summary_does_not_offer_a_fix_that_was_just_tried():
    assert "--unsafe-fixes" in summary([race()], fix=True)
    assert summary([race()], fix=True, unsafe=True).splitlines()[1].startswith("1 must be mended by hand")
