"""Every link in the manual, and every page that the code names, leads somewhere."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.glob("*.md")])
SOURCES = ["src/**/*.py", "src/**/*.html", "rules/*", "envs/*", "examples/*", "config.yaml"]
# A docstring of the config becomes a row of docs/config.md, so its links start from docs/ too.
NAMED_PAGE = re.compile(r"(?:\bdocs/|\]\()([\w-]+\.md(?:#[\w-]+)?)")


def blocks(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """Return the anchors that GitHub gives to the page's headings."""
    found = blocks(page)
    titles = [found[n + 1].content for n, block in enumerate(found) if block.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    parts = [part for block in blocks(page) for part in block.children or []]
    return [part.attrs[key] for part in parts for key in ("href", "src") if key in part.attrs]


def leads_somewhere(link, page):
    address = urlsplit(link)
    if address.scheme:
        return True
    target = page.parent / unquote(address.path) if address.path else page
    return target.exists() and (not address.fragment or address.fragment in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_of_a_page_leads_somewhere(page):
    assert [link for link in links(page) if not leads_somewhere(link, page)] == []


def test_every_page_that_the_code_names_exists():
    named = [
        (str(file.relative_to(ROOT)), link)
        for pattern in SOURCES
        for file in ROOT.glob(pattern)
        for link in NAMED_PAGE.findall(file.read_text(encoding="utf-8"))
    ]
    assert named
    assert [each for each in named if not leads_somewhere(each[1], DOCS / "config.md")] == []


def test_the_readme_links_to_every_page():
    linked = {ROOT / urlsplit(link).path for link in links(ROOT / "README.md")}
    assert set(DOCS.glob("*.md")) - linked == set()
