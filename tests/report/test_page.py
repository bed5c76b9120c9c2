"""report.html in headless Chromium."""

import json
import subprocess

import pytest
import yaml

from nmtflow.config.load import load
from nmtflow.runtime.files import read_lines


@pytest.fixture(scope="module")
def open_page(browser, marked_up):
    # The page's own policy is off, so that it cannot hide a lapse in escaping.
    page = browser.new_context(bypass_csp=True, offline=True).new_page()
    page.asked = []
    page.on("request", lambda request: page.asked.append(request.url))

    def open_page(models=12, width=1100, scheme="light"):
        page.asked.clear()
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        page.goto(marked_up.pages[models].as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        return page

    return open_page


@pytest.mark.parametrize("models", [1, 12])
def test_text_stays_text_and_nothing_is_fetched(open_page, marked_up, models):
    page = open_page(models)
    assert page.asked == [page.url]
    assert page.title().startswith("Arabic to English")
    assert page.locator("script, img, [onerror]").count() == 0
    for section in ("#translations", "#data", "#training"):
        assert marked_up.markup in page.inner_text(section)
    for section in ("#data", "#warnings"):
        assert marked_up.corpus in page.inner_text(section)


def test_each_line_runs_in_its_own_direction(open_page):
    found = open_page().eval_on_selector_all(
        ".text", "all => all.map(e => [e.textContent, e.lang, getComputedStyle(e).direction])"
    )
    kinds = set()
    for text, language, direction in found:
        arabic = any("\u0600" <= letter <= "\u06ff" for letter in text)
        assert direction == ("rtl" if arabic else "ltr")
        kinds.add((language, direction, text.startswith("<script>")))
    assert kinds >= {("ar", "rtl", True), ("ar", "rtl", False), ("ar", "ltr", True)}
    assert set(open_page(1).locator(".warning bdi").all_inner_texts()) == {"أخبار"}
    assert ("en", "ltr", False) in kinds and ("en", "rtl", False) not in kinds


@pytest.mark.parametrize("models", [1, 12])
def test_it_fits_a_phone(open_page, models):
    page = open_page(models, width=360)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_it_follows_the_colour_scheme(open_page):
    def brightness(scheme):
        style = "['backgroundColor', 'color'].map(key => getComputedStyle(document.body)[key])"
        colours = open_page(1, scheme=scheme).evaluate(style)
        return [sum(map(int, colour[4:-1].split(","))) / 765 for colour in colours]

    assert [round(each) for each in brightness("light") + brightness("dark")] == [1, 0, 0, 1]


def test_scores_stand_side_by_side_with_a_verdict(open_page, marked_up):
    page = open_page()
    rows = page.locator(".scores").first.locator("tbody tr").all()
    rows = {row.locator(".name").inner_text(): row for row in rows}
    assert len(rows) == 10
    for name, row in rows.items():
        test = json.loads((marked_up.results / "models" / name / "scores.json").read_text())["test"]
        assert f"{test['bleu']:.1f} ±\xa0{test['bleu_ci']:.1f}" in row.inner_text()
    verdicts = [rows[name].locator(".verdict").inner_text() for name in ("same", "good", "bad")]
    assert verdicts == ["The same scores", "Better", "Worse"]
    assert rows["grid-merges8000-seed2"].locator(".change").all_inner_texts() == [
        "bpe.merges: 8000",
        "train.seed: 2",
    ]
    assert "good scores highest of 10" in page.inner_text("header")


def test_a_curve_can_be_hidden(open_page):
    page = open_page()
    lines = page.locator("figure").first.locator(".line:visible")
    assert lines.count() == 9  # `same` shares the baseline's training.
    page.get_by_label("bad").uncheck()
    assert lines.count() == 8


def test_an_example_shows_one_line_of_every_file(open_page, marked_up):
    example = open_page().locator(".example").first
    labels = example.locator("dt").all_inner_texts()
    texts = example.locator(".text").all_text_contents()
    number = int(labels[0].rpartition(" ")[2]) - 1
    shown = {
        f"data/split/test.{side}": text for side, text in zip(("ar", "en"), texts, strict=False)
    }
    for names, text in zip(labels[2:], texts[2:], strict=True):
        shown |= {f"models/{name}/test.hyp": text for name in names.split(", ")}
    assert len(shown) == 12
    assert shown == {path: list(read_lines(marked_up.results / path))[number] for path in shown}


def test_each_job_shows_what_it_asked_and_used(open_page, marked_up):
    usage = json.loads((marked_up.results / "usage/split.json").read_text())
    row = open_page(1).locator(".resources tr", has_text="split").inner_text()
    assert f"{usage['peak_mb']:,.0f} MB of {usage['asked']['mem_mb']:,} MB" in row


def test_the_checksums_are_sha256sums(open_page, marked_up):
    files = [f"raw/{marked_up.corpus}.{language}" for language in ("ar", "en")]
    printed = subprocess.check_output(["sha256sum", *files], cwd=marked_up.folder, text=True)
    assert open_page().text_content("#checksums") == printed


def test_its_config_makes_the_same_models(open_page, marked_up):
    def models(config):
        return {name: each.config.model_dump() for name, each in load(config).runs().items()}

    assert models(yaml.safe_load(open_page().text_content("#config"))) == models(marked_up.config)
