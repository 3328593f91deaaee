"""The text of the editor's hover."""

import re
from pathlib import Path

import pytest
from audit_samples import JOIN, JOINED, MARKED_UP, MIXED, UNVERIFIED

from streamlint.audit import hover
from streamlint.options import AnalysisOptions
from streamlint.project.modules import Project
from streamlint.python_checker import check_python


@pytest.fixture
def hovers(tmp_path):
    """By line."""

    def call(source, markdown=False):
        path = tmp_path / "train.py"
        path.write_text(source, encoding="utf-8")
        project = Project()
        with project.track():
            records = check_python(str(path), source.encode(), AnalysisOptions(audit=True), project).hand_offs
        waits = hover.waits_in(str(path), records)
        return {span.line: hover.describe(uses, markdown=markdown) for span, uses in waits.items()}

    return call


def test_the_manual_shows_the_real_text(hovers):
    page = (Path(__file__).parents[2] / "docs/editor.md").read_text()
    assert hovers(JOINED)[10] + "\n" == re.search(r"## Hover\n\n```text\n(.*?)```", page, re.S)[1]


def test_an_event_its_wait_and_record_stream_each_say_what_they_protect(hovers):
    found = hovers(MIXED)
    assert found[12].startswith("This records an event on `self.upload`.\n\n- Protects `batch`")
    assert found[13].startswith("This makes the caller's stream wait for `self.upload`.\n\n- Protects `batch`")
    assert "from reuse" in found[14] and "Protects `batch`: allocated on `self.upload` (line 11)" in found[14]


def test_each_record_stream_of_one_block_speaks_of_its_own_tensor(hovers):
    source = JOINED.replace("(losses)", "(losses, weights)").replace("losses.mean()", "losses @ weights")
    source = source.replace(JOIN, f"losses.record_stream(side)\n    weights.record_stream(side)\n    {JOIN}")
    found = hovers(source)
    assert "Protects `losses`" in found[10] and "Protects `weights`" in found[11]


def test_a_call_to_a_helper_that_waits_has_the_hover_of_the_wait(hovers):
    found = hovers(JOINED.replace(JOIN, "join()") + f"\n\ndef join():\n    {JOIN}\n")
    assert found[10] == found[15] and "Protects `total`" in found[10]


def test_it_promises_no_more_than_the_verdict(hovers):
    assert re.search("- May protect `total`.* Unverified: a call out of view", hovers(UNVERIFIED)[10])
    futile = hovers(JOINED.replace(JOIN, "side.wait_stream(side)"))[10]
    assert re.search("- Fails to protect `total`.* Faulty: STL206", futile)


def test_source_text_makes_no_markdown(hovers):
    text = "\n".join(hovers(MARKED_UP, markdown=True).values())
    outside_code = re.sub(r"\\.|(`+).+?\1", "", text)
    assert "img src=x" in text and not re.search(r"[<\[`]", outside_code)
