"""report.html in headless Chromium."""

import json
import re
import subprocess
from contextlib import chdir
from statistics import mean, stdev

import pytest
import yaml
from sacrebleu import corpus_bleu

from nmtflow.config.load import load
from nmtflow.plan.project import Project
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


def test_a_mend_is_counted_and_shown_before_and_after(open_page, marked_up):
    page = open_page(1)
    assert "We mended pairs: 1 with a terminal's colour codes." in page.inner_text(".methods")
    before, after = page.locator("details:has-text('Mended in') .text").all_text_contents()
    assert after.startswith(marked_up.markup) and before == f"\x1b[1m{after}"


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
    rows = {row.locator("th .name").inner_text(): row for row in rows}
    seeded = ["grid-merges8000", "grid-merges16000"]
    assert {*rows} == {"baseline", "same", "good", "bad", *seeded, marked_up.outside}

    def on_test(name):
        return json.loads((marked_up.results / "models" / name / "scores.json").read_text())["test"]

    for name in ("baseline", "same", "good", "bad"):
        shown = "{bleu:.1f} ±\xa0{bleu_ci:.1f}".format(**on_test(name))
        assert shown in rows[name].inner_text()
    for name in seeded:
        runs = [on_test(f"{name}-seed{seed}")["ter"] for seed in (1, 2, 3)]
        assert f"{mean(runs):.1f} sd\xa0{stdev(runs):.1f}" in rows[name].inner_text()
    verdicts = [rows[name].locator(".verdict").inner_text() for name in ("same", "good", "bad")]
    assert verdicts == ["The same output", "Better\nwith one seed", "Worse\nwith one seed"]
    assert rows[seeded[0]].locator(".change").all_inner_texts() == ["bpe.merges: 8000"]
    assert "good is the best of 6 on dev" in page.inner_text("header")


def test_what_copying_the_source_scores_is_shown_and_a_worse_model_is_tagged(open_page, marked_up):
    split = marked_up.results / "data/split"
    copy = corpus_bleu([*read_lines(split / "test.ar")], [[*read_lines(split / "test.en")]]).score
    page = open_page()
    assert f"Copying the source of test scores {copy:.1f} BLEU" in page.inner_text("#scores")
    rows = page.locator(".scores").first.locator("tbody tr", has_text="no better than the source")
    assert rows.locator("th .name").all_inner_texts() == ["bad"]


def test_the_parts_of_a_set_are_scored_as_sacrebleu_scores_them(open_page, marked_up):
    names = ("data/split/test.ar", "models/bad/test.hyp", "data/split/test.en")
    lines = list(zip(*(read_lines(marked_up.results / name) for name in names), strict=True))
    table = open_page().locator(".breakdown").first
    *scores, ratio = table.locator("tr", has_text="bad").locator("td").all_inner_texts()
    headings = table.locator("thead .name").all_inner_texts()
    assert len(headings) == len(scores) > 1
    for heading, shown in zip(headings, scores, strict=True):
        ends = list(map(int, re.findall(r"\d+", heading)))
        _, own, references = zip(
            *(e for e in lines if ends[0] <= len(e[0].split()) <= ends[-1]), strict=True
        )
        assert shown == f"{corpus_bleu(own, [references]).score:.1f}"
    _, own, references = zip(*lines, strict=True)
    assert ratio == f"{corpus_bleu(own, [references]).ratio:.2f}"


def test_the_methods_cite_what_the_bibtex_has(open_page):
    page = open_page()
    text = " ".join(page.locator(".methods").all_inner_texts())
    assert "1,200 parameters" in text and "with the seeds 1, 2 and 3" in text
    cited = set(re.findall(r"\(([^()]+, \d{4}[ab]?)\)", text))
    assert "Snover et al., 2006" in cited and not any("Kudo" in each for each in cited)
    assert len(cited) == page.text_content("#bibtex").count("\n  year = ")


def test_a_curve_can_be_hidden(open_page):
    page = open_page()
    lines = page.locator("figure").first.locator(".line:visible")
    assert lines.count() == 9  # `same` shares the baseline's training.
    page.get_by_label("bad").uncheck()
    assert lines.count() == 8


def test_an_example_shows_one_line_of_every_file(open_page, marked_up):
    example = open_page().locator("#translations .example").first
    labels = example.locator("dt").all_inner_texts()
    texts = example.locator(".text").all_text_contents()
    number = int(labels[0].rpartition(" ")[2]) - 1
    shown = {
        marked_up.results / f"data/split/test.{side}": text
        for side, text in zip(("ar", "en"), texts, strict=False)
    }
    folders = {
        run.name: run.folder for each in marked_up.directions[0].systems for run in each.runs
    }
    for names, text in zip(labels[2:], texts[2:], strict=True):
        shown |= {marked_up.folder / folders[name] / "test.hyp": text for name in names.split(", ")}
    assert len(shown) == 7
    assert shown == {path: list(read_lines(path))[number] for path in shown}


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
        return {name: each.digests for name, each in Project(config, "").experiments.items()}

    shown = yaml.safe_load(open_page().text_content("#config"))
    with chdir(marked_up.folder):
        assert models(shown) == models(marked_up.config)
    assert load(shown).systems == load(marked_up.config).systems
    assert load(shown).metrics == marked_up.config["metrics"]
