import subprocess
import sys
from pathlib import Path

import pytest
from data.support import (
    PACKERS,
    PAIRS,
    as_tsv,
    config,
    read,
    read_stats,
    refusal,
    sentences,
    write,
    write_pairs,
    zipped,
)

from nmtflow.data.fetch.find import find_corpora, passed_over


def find(corpora, **keys):
    found = find_corpora(config(corpora, **keys))
    return {corpus.name: [str(file.path) for file in corpus.files] for corpus in found.train}


@pytest.mark.parametrize(
    "written",
    [
        "raw",
        "raw/",
        "raw/news",
        "raw/n*",
        "raw/*.et",
        "r?w",
        "**/news.*",
        "raw/news.en",
        "raw/NEWS",
    ],
)
def test_ways_to_name_a_pair(written):
    write_pairs("raw/news", PAIRS)
    for clutter in (
        ".DS_Store",
        "._news.et",
        "README",
        "README.en",
        "notes.txt",
        "news.de",
        "news.xml",
    ):
        write(f"raw/{clutter}", "x")
    assert find(written) == {"news": ["raw/news.et", "raw/news.en"]}


def test_a_prefix_is_a_whole_name_and_no_glob():
    for prefix in ("news[1]", "news[1].tok", "news1"):
        write_pairs(prefix, PAIRS)
    assert list(find("news[1]")) == ["news[1]"]


def test_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_pairs("news", PAIRS)
    assert find("~/news")["news"][0] == f"{tmp_path}/news.et"


@pytest.mark.parametrize("code", ["est", "ET", "et-EE"])
def test_other_codes_of_a_language(code):
    assert read(write_pairs("a", PAIRS), source=code) == PAIRS
    assert read(write_pairs("b", PAIRS, (code, "en.txt"))) == PAIRS


@pytest.mark.parametrize(
    ("names", "written", "fault"),
    [
        (["raw/news.et.gz"], "raw", "raw/news.en.gz is missing"),
        (["raw/news.et", "raw/news.et.gz", "raw/news.en"], "raw", "both the `et` side"),
        (["raw/news.fi", "raw/news.de"], "raw", "raw holds no corpus, only news.de, news.fi"),
        (["raw/news.tsv"], "raw/nevs.tsv", "Did you mean raw/news.tsv?"),
        (["a"], {"source": "a", "target": "b"}, "matches b"),
        (["a"], {"source": "a", "target": "./a"}, "both sides"),
        (["a", "b/c"], {"source": "a", "target": "b"}, "b is not a regular file"),
    ],
)
def test_what_names_show_is_refused_at_once(names, written, fault):
    for name in names:
        write(name, "x\n")
    assert fault in refusal([written], find)


def test_a_broken_link_is_not_passed_over():
    write_pairs("raw/a", PAIRS)
    Path("raw/b.tsv").symlink_to("gone")
    assert "raw/b.tsv" in refusal("raw", find)


def test_a_spreadsheet():
    write("c.ods", zipped({"META-INF/manifest.xml": "", "content.xml": ""}))
    assert "Export it as xlsx or CSV" in refusal("c.ods", find)


def test_a_folder_leaves_out_what_is_named_by_itself():
    for name in ("train", "noisy", "test"):
        write_pairs(f"raw/{name}", PAIRS)
    found = find_corpora(config(["raw", {"path": "raw/noisy", "hold_out": False}], test="raw/test"))
    assert [(c.name, c.hold_out) for c in found.train] == [("train", True), ("noisy", False)]


def test_every_corpus_has_a_name_of_its_own():
    write("both.zip", zipped({"x.tsv": as_tsv(PAIRS), "y.tsv": as_tsv(PAIRS)}))
    read([write_pairs("a/news", PAIRS), write_pairs("b/news", PAIRS), "b/news", "both.zip"])
    assert list(read_stats()["corpora"]) == ["a/news", "b/news", "b/news (2)", "both/x", "both/y"]


@pytest.mark.parametrize("packing", PACKERS)
def test_text_bytes(packing):
    text = as_tsv(sentences(2000)).encode()
    found = find_corpora(config(write(f"c.tsv.{packing}", PACKERS[packing](text))))
    if packing == "bz2":  # It does not record the size.
        assert len(text) <= found.text_bytes() < 3 * len(text)
    else:
        assert found.text_bytes() == len(text)


@pytest.mark.parametrize(
    ("entry", "fault"),
    [
        ({"path": "a", "columns": [0, 1]}, "numbers from 1"),
        ({"path": "a", "columns": [1, 1]}, "two columns"),
        ({"path": "sacrebleu:wmt18", "columns": [1, 2]}, "a whole corpus"),
        ({"mtdata": "OPUS-x-1-eng-est"}, "`mtdata:OPUS-x-1-eng-est`, with no space"),
        ({"path": "a", "repair": "untokenize"}, "detokenize"),
        ({"path": "a", "encoding": "klingon"}, "not a known encoding"),
        ({"path": "a", "encoding": "hex"}, "not a known encoding"),
        ({"path": "a", "sha256": "a" * 64}, "pins downloads"),
        ({"path": "http://127.0.0.1/a", "sha256": "abc"}, "64 hexadecimal"),
        ({"path": "s3://bucket/a"}, "http://"),
    ],
)
def test_bad_keys(entry, fault):
    assert fault in refusal([entry], config)


def test_finding_imports_nothing_heavy():
    code = "import sys, nmtflow.data.fetch.find, nmtflow.data.fetch.download; print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"numpy", "pyarrow", "requests"} & set(modules.stdout.split())


def test_a_name_that_is_not_utf8():
    write_pairs("raw/caf\udce9", PAIRS)
    assert "is not UTF-8.\nRename the file." in refusal("raw", find)


def test_subfolders_are_read_but_not_results_or_hidden_ones():
    for name in ("a", "news/2024/b", ".git/c", "results/d", "old/data/split/test"):
        write_pairs(f"raw/{name}", PAIRS)
    write("raw/old/data/stats.json", "{}")
    write("raw/news/monolingual.en", "Text.\n")
    Path("raw/news/loop").symlink_to("..")
    settings = config("raw", output="raw/results")
    found = find_corpora(settings)
    assert [corpus.name for corpus in found.train] == ["a", "b"]
    assert ["news/monolingual.en." in said for said in passed_over(settings, found)] == [True]


@pytest.mark.parametrize("written", ["raw", "raw/news", "raw/news.en"])
@pytest.mark.parametrize("source", ["Estonian", "ee"])
def test_a_language_by_its_name_or_its_country_gets_its_code(source, written):
    write_pairs("raw/news", PAIRS)
    assert "`source: et`" in refusal(written, find, source=source)
