"""The page's structure and geometry, with no browser."""

import re
from xml.etree import ElementTree

import pytest
from audit_samples import MARKED_UP, MIXED, PAYLOAD

from streamlint.audit.drawing import ROW_HEIGHT


@pytest.fixture
def page(audit):
    def call(source, **keywords):
        html = audit(source, "--output-format", "html", **keywords)[1]
        assert html.isascii()
        return ElementTree.fromstring(re.sub(r"(<(?:meta|input)[^>]*)>", r"\1/>", html.partition("\n")[2]))

    return call


def having(parent, *classes):
    return [each for each in parent.iter() if set(classes) <= set(each.get("class", "").split())]


def text_of(element):
    return "".join(element.itertext())


def test_each_class_has_its_streams_as_lanes(page):
    sections = page(MIXED).findall(".//section")
    assert [section.find("h2/code").text for section in sections] == ["Loader", "Meter"]
    lanes = [[text_of(lane) for lane in having(section, "lane")][-2:] for section in sections]
    assert lanes == [["caller's stream", "self.upload"], ["caller's stream", "self.side"]]


def test_ends_and_arrows_lie_on_their_lane_and_beside_their_line(page):
    section = page(MIXED).find(".//section")
    lanes = {int(re.match(r"M(\d+)", lane[0].get("d"))[1]): text_of(lane) for lane in having(section, "lane")}
    [rows] = having(section, "rows")

    def at(x, y):
        return lanes[int(x)], int(rows[int(y) // ROW_HEIGHT - len(lanes)][0].text)

    [join] = having(section, "link", "join", "ordered")
    ends = [at(dot.get("cx"), dot.get("cy")) for dot in join.iter("circle")]
    assert ends == [("self.upload", 11), ("caller's stream", 15)]
    [arrow] = having(section, "mark", "guard", join.get("href")[1:])
    tail, head = re.findall(r"M(\d+) (\d+)", arrow.get("d"))
    assert (at(*tail), at(*head)) == (("self.upload", 13), ("caller's stream", 13))


def test_every_link_opens_a_panel_with_the_source_of_both_ends(page):
    html = page(MIXED)
    panels = {f"#{panel.get('id')}": panel for panel in html.iter("article")}
    for kind in ("link", "entry"):
        assert sorted(link.get("href") for link in having(html, kind)) == sorted(panels)
    assert {row.get("href") for row in having(html, "row")} <= set(panels)
    [race] = having(html, "link", "faulty", "join")
    panel = panels[race.get("href")]
    assert [mark.text for mark in panel.iter("mark")] == ['torch.ones(8, device="cuda").sum()', "total.item()"]
    assert "STL202" in text_of(panel) and "wait_stream(self.side)" in text_of(panel)


def test_source_and_file_names_stay_text_and_nothing_is_loaded(page):
    html = page(MARKED_UP, name="<img src=y>&.py")
    assert not {"img", "script", "link", "iframe"} & {each.tag for each in html.iter()}
    assert all(each.get("href", "#").startswith("#") and "src" not in each.attrib for each in html.iter())
    assert not re.search(r"url\(|@import", html.find("head/style").text)
    assert PAYLOAD.partition("\x1b")[0] + r"\x1b[31m\u202e" in text_of(html) and "<img src=y>&.py" in text_of(html)


def test_a_page_with_no_hand_off_says_so_and_keeps_other_findings(page):
    text = text_of(page("import torch\nwith torch.cuda.stream(side:\n").find("body"))
    assert "No hand-off" in text and "STL902" in text
