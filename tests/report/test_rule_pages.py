"""Every rule has a page, an example that does what it says, and fixtures."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from streamlint import Settings, catalog, lint_source
from streamlint.report.rule_pages import pages, write_pages

ROOT = Path(__file__).parents[2]
ANALYSIS_CODES = [code for code in catalog.codes() if code < "STL900"]


def diff_blocks(code):
    return re.findall(r"^```diff\n(.*?)^```", catalog.rule(code).page, re.MULTILINE | re.DOTALL)


def side_of(block, sign):
    return "".join(line[1:] + "\n" for line in block.splitlines() if line[:1] in ("", " ", sign))


def codes_in(program, path, code):
    version = re.match(r"# torch: (\S+)", program)
    settings = Settings(isolated=True, extend_select=["STL904", code], torch_version=version and version[1])
    return {finding.code for finding in lint_source(program, path, settings)}


@pytest.mark.parametrize("code", [code for code in catalog.codes() if diff_blocks(code)])
def test_the_example_is_reported_and_its_fix_is_clean(code, tmp_path):
    path = tmp_path / ("example.cu" if code.startswith("STL5") else "example.py")
    for block in diff_blocks(code):
        assert all(line[:1] in " +-" for line in block.splitlines())
        assert code in codes_in(side_of(block, "-"), path, code)
        assert codes_in(side_of(block, "+"), path, code) == set()


@pytest.mark.parametrize("code", catalog.codes())
def test_the_page_has_its_parts(code):
    rule = catalog.rule(code)
    assert re.fullmatch(r"STL\d{3}", code) and rule.summary.endswith(".")
    assert rule.page.startswith(f"{rule.summary}\n\n") and "\n## Why it matters\n" in rule.page
    assert diff_blocks(code) or code not in ANALYSIS_CODES


@pytest.mark.parametrize("code", ANALYSIS_CODES)
def test_the_rule_has_a_bad_fixture_and_a_fixed_twin(code):
    bad_files = list((ROOT / "fixtures" / code.lower()).glob("bad.*"))
    assert bad_files
    for bad in bad_files:
        good = bad.with_stem("good")
        assert code in codes_in(bad.read_text(encoding="utf-8"), bad, code)
        assert codes_in(good.read_text(encoding="utf-8"), good, code) == set()


def test_no_two_modules_share_a_code():
    assert len(list((ROOT / "streamlint" / "rules").glob("stl*.py"))) == len(catalog.codes())


def test_the_published_pages_are_up_to_date():
    published = {page.name: page.read_text(encoding="utf-8") for page in (ROOT / "docs" / "rules").iterdir()}
    assert published == pages(), "run: python -m streamlint.report.rule_pages docs/rules"


def test_writing_pages_removes_those_of_rules_that_are_gone(tmp_path):
    (tmp_path / "STL000.md").touch()
    write_pages(tmp_path)
    assert {page.name for page in tmp_path.iterdir()} == set(pages())


def test_listing_codes_parses_and_imports_no_rule():
    program = "import sys; from streamlint import catalog; catalog.codes(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"ast", "libcst", "streamlint.rules"} & set(loaded)
