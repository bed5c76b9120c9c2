"""Corpora by name, with the real catalogues. The files are small ones in the published layouts."""

import hashlib
from contextlib import ExitStack
from pathlib import Path
from xml.sax.saxutils import escape

import pytest
from data.support import (
    PACKERS,
    PAIRS,
    as_tsv,
    config,
    prepare,
    read,
    read_stats,
    refusal,
    segs,
    sentences,
    side,
    tarred,
    tmx_of,
    unit,
    write_pairs,
    zipped,
)
from publishers import EUROPARL, WMT18, as_wmt18, serving

from nmtflow.config.corpus import TrainingEntry
from nmtflow.data.clean import monolingual
from nmtflow.data.corpora import Corpora
from nmtflow.data.fetch import mtdata
from nmtflow.data.fetch.download import fetch_missing
from nmtflow.data.fetch.find import find_corpora, find_monolingual
from nmtflow.data.names import Languages
from nmtflow.runtime.files import read_lines

GZ = PACKERS["gz"]
TURNED = [pair[::-1] for pair in PAIRS]


@pytest.fixture
def publish(tmp_path, monkeypatch):
    with ExitStack() as stack:

        def start(files):
            variables, asked = stack.enter_context(serving(files, tmp_path))
            for name, value in variables.items():
                monkeypatch.setenv(name, value)
            return asked

        yield start


def fetch(corpora, **keys):
    fetch_missing(find_corpora(config(corpora, **keys)))


def url_of(name, which=None):
    return mtdata.look_up(name, Languages("et", "en"), which).urls[0]


def ted_talks(corpus):
    """A column for each of 60 languages, of which Estonian's is the 46th."""
    rows = [("en", "et"), *corpus, ("Untranslated.", "__NULL__")]
    return as_tsv(["talk", en, *["x"] * 44, et, "x"] for en, et in rows)


LAYOUTS = {
    "Statmt-europarl-10-est-eng": GZ(
        as_tsv((*p, *"xyz"[:n]) for n, p in enumerate(PAIRS)).encode()
    ),
    "Facebook-wikimatrix-1-eng-est": GZ(as_tsv(("1.05", *pair) for pair in TURNED).encode()),
    "OPUS-kde4-v2-eng-est": zipped(
        {
            "K.en-et.en": side(PAIRS, 1),
            "K.en-et.et": side(PAIRS, 0),
            "K.en-et.ids": "1",
            "README": "",
        }
    ),
    "Statmt-europarl-7-est-eng": GZ(
        tarred({f"europarl-v7.et-en.{code}": side(PAIRS, n) for n, code in enumerate(["et", "en"])})
    ),
    "Tilde-ema-2016-eng-est": zipped(
        {"E.tmx": tmx_of("".join(unit(en=escape(t), et=escape(s)) for s, t in PAIRS)), "x.txt": ""}
    ),
    "Neulab-tedtalks_train-1-eng-est": GZ(
        tarred({"all_talks_train.tsv": ted_talks(TURNED), "all_talks_test.tsv": "other"})
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_gives_its_pairs_in_either_direction(publish, name):
    asked = publish({url_of(name): LAYOUTS[name]})
    for _ in range(2):
        fetch(f"mtdata:{name}")
    assert read(f"mtdata:{name}") == PAIRS and list(read_stats()["corpora"]) == [name]
    assert read(f"mtdata:{name}", source="en", target="et") == TURNED
    [recorded] = Path("results/downloads").glob("*/.sha256")
    assert len(asked) == 1 and recorded.read_text() == hashlib.sha256(LAYOUTS[name]).hexdigest()


@pytest.mark.parametrize("name", ["Leipzig-news-2020_300k-est", *list(LAYOUTS)[:3]])
def test_text_for_a_model_to_translate(publish, name):
    numbered = as_tsv((str(n), s) for n, (s, _) in enumerate(PAIRS))
    leipzig = GZ(tarred({"est/est-sentences.txt": numbered, "est/est-words.txt": "1\ta\n"}))
    publish({url_of(name, 0): LAYOUTS.get(name, leipzig)})
    entry = TrainingEntry.model_validate({"forward_translate": f"mtdata:{name}", "with": "m"})
    fetch_missing(Corpora(train=(found := find_monolingual(entry, config("c")))))
    monolingual.read(found, ["et", "en"], 0, "made", Path("text"), Path("stats"))
    assert sorted(read_lines(Path("text"))) == sorted(s for s, _ in PAIRS)


@pytest.mark.parametrize(
    ("name", "code", "stem", "pack"),
    [
        ("ELRC-latvian_financial_mt_test_set_test-1-eng-lav", "lv", "lv_en_finance_test", zipped),
        ("ELRC-norwegian_financial_mt_test_set_dev-1-eng-nor", "no", "no_en_finance_dev", zipped),
        ("Statmt-dcep_wmt17-1-swe-eng", "lv", "dcep/dcep", lambda files: GZ(tarred(files))),
    ],
)
def test_the_files_endings_overrule_the_catalogue(publish, name, code, stem, pack):
    [url] = mtdata.look_up(name, Languages(code, "en"), None).urls
    publish({url: pack({f"{stem}.{code}": side(PAIRS, 0), f"{stem}.en": side(PAIRS, 1)})})
    fetch(f"mtdata:{name}", source=code)
    assert read(f"mtdata:{name}", source=code) == PAIRS
    assert read(f"mtdata:{name}", source="en", target=code) == TURNED


def test_files_that_the_catalogue_knows_to_be_misnamed_keep_its_order():
    listing = mtdata.look_up("ParIce-eea_train-20.05-eng-isl", Languages("en", "is"), None)
    assert listing.languages == ["eng", "isl"] and listing.members[0].endswith("_is.csv")


def test_a_corpus_is_refused_for_a_language_that_only_its_id_has():
    name = "Statmt-books_wmt17-1-swe-eng"
    assert "is in `lv` and `eng`" in refusal(f"mtdata:{name}", fetch, source="sv")
    assert name not in [each.name for each in mtdata.listings(Languages("sv", "en"))]


def pinned(name, content):
    return {"path": f"sacrebleu:{name}", "sha256": hashlib.sha256(content).hexdigest()}


def test_a_test_set_must_have_the_listed_checksum_or_the_users(publish):
    asked = publish({WMT18: (content := as_wmt18(PAIRS[:2]))})
    corpus = write_pairs("c", sentences(9))
    message = refusal(corpus, fetch, test="sacrebleu:wmt18")
    assert "that sacreBLEU lists" in message and hashlib.sha256(content).hexdigest() in message
    for _ in range(2):
        fetch(corpus, test=pinned("wmt18", content))
    assert prepare(corpus, test=pinned("wmt18", content))[0]["test"] == PAIRS[:2]
    assert asked == [WMT18] * 2


def test_a_test_set_has_the_references_that_sacrebleu_uses(publish):
    def document(more, corpus):
        references = "".join(
            f'<ref lang="en" translator="{name}">'
            f"<p>{segs([(f'{name} {t}',) for _, t in corpus], 0)}</p></ref>"
            for name in "CBA"
        )
        source = f'<src lang="cs"><p>{segs(corpus, 0)}</p></src>'
        return f'<doc id="d" origlang="cs" {more}>{source}{references}</doc>'

    xml = f"<dataset>{document('', PAIRS)}{document('testsuite=' + repr('x'), TURNED)}</dataset>"
    content = GZ(tarred({"test/newstest2021.cs-en.xml": xml, "test/other.xml": ""}))
    publish({"https://data.statmt.org/wmt21/translation-task/test.tgz": content})
    keys = {"source": "cs", "test": pinned("wmt21/AB", content)}
    fetch(corpus := write_pairs("c", sentences(9), ("cs", "en")), **keys)
    assert [s for s, _ in prepare(corpus, **keys)[0]["test"]] == [s for s, _ in PAIRS]
    found = [list(read_lines(path)) for path in sorted(Path("out/split").glob("test.en*"))]
    assert found == [[f"{name} {t}" for _, t in PAIRS] for name in "AB"]
    assert read([keys["test"]], source="cs") == [(s, f"A {t}") for s, t in PAIRS]


def test_a_download_without_the_listed_files(publish):
    wrong = GZ(tarred({"a": "a", "b": "b"}))
    publish({WMT18: wrong, url_of(name := "Statmt-europarl-7-est-eng"): wrong})
    assert "sacreBLEU cannot read wmt18" in refusal([pinned("wmt18", wrong)], fetch)
    fetch(f"mtdata:{name}")
    assert "0 files like `europarl-v7.et-en.et`" in refusal(f"mtdata:{name}")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("mtdata:Statmt-europarl-8-eng-est", "\n  mtdata:Statmt-europarl-7-est-eng"),
        ("mtdata:tatoeba", "are:\n  mtdata:OPUS-tatoeba-"),
        ("mtdata:OPUS-kde4-v2-deu-eng", "is in `deu` and `eng`, where `et` and `en` must be"),
        ("mtdata:Leipzig-news-2020_300k-est", "is in `est`, where"),
        ("mtdata:", "The nearest names"),
        ("sacrebleu:wmt2018", "are:\n  sacrebleu:wmt18\n"),
        ("sacrebleu:wmt19/dev", "has only lt-en"),
    ],
)
def test_a_wrong_name_gets_the_nearest_with_no_network(publish, name, words):
    asked = publish({EUROPARL: b""})
    assert words in refusal(name, fetch) and not asked


def test_a_name_may_have_its_languages_in_either_order():
    [corpus] = find_corpora(config("mtdata:statmt-europarl-10-eng-est")).train
    assert (corpus.name, corpus.files[0].url) == ("Statmt-europarl-10-est-eng", EUROPARL)
