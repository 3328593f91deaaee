"""The page in Chromium. Skipped unless it is on the PATH and playwright is installed."""

import shutil
from contextlib import ExitStack

import pytest
from audit_samples import MARKED_UP, MIXED

sync_api = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")


@pytest.fixture
def visit(audit, tmp_path):
    """Gives the open page, and the requests, dialogs and console messages that it has caused."""

    def call(source):
        audit(source, "--output-format", "html", "--output-file", "audit.html")
        # Started after the audit, whose workers must not be forked from a process with a browser's pipes.
        playwright = stack.enter_context(sync_api.sync_playwright())
        browser = stack.enter_context(playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE))
        page, events = browser.new_page(), []
        page.on("request", lambda request: events.append(request.url))
        for name in ("dialog", "console"):
            page.on(name, lambda event: events.append(event))
        page.goto((tmp_path / "audit.html").as_uri())
        return page, events

    with ExitStack() as stack:
        yield call


def test_a_click_shows_both_ends_and_the_boxes_filter(visit):
    page, _ = visit(MIXED)
    shown = page.locator("article:visible")
    assert shown.count() == 0
    colours = {
        page.locator(f".link.{verdict}").first.evaluate("link => getComputedStyle(link).stroke")
        for verdict in ("ordered", "faulty", "unverified")
    }
    assert len(colours) == 3

    page.locator(".link.faulty.join circle").last.click()
    assert shown.locator("mark").all_inner_texts() == ['torch.ones(8, device="cuda").sum()', "total.item()"]

    row = page.locator(".row", has_text="wait_event(ready)")
    row.click()
    assert shown.locator("h2 b").all_inner_texts() == ["ordered join"]
    arrow, line = page.locator(".mark.guard").first.bounding_box(), row.bounding_box()
    assert line["y"] < arrow["y"] < arrow["y"] + arrow["height"] < line["y"] + line["height"]
    opacity = "link => getComputedStyle(link).opacity"
    assert [page.locator(f".link.join.{name}").evaluate(opacity) for name in ("ordered", "faulty")] == ["1", "0.3"]

    shown.get_by_text("close").click()
    page.locator("#ordered").uncheck()
    assert shown.count() == page.locator("main .ordered.entry:visible, .link.ordered:visible").count() == 0
    assert page.locator(".entry.faulty").first.is_visible()


def test_source_stays_text_and_nothing_else_is_requested(visit):
    page, events = visit(MARKED_UP)
    page.locator(".entry", has_text="join").click()
    assert "<script>alert(2)</script>" in page.locator("article:visible").inner_text()
    assert page.locator("img, script").count() == 0
    assert events == [page.url.partition("#")[0]]
