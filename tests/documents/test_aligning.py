"""From a folder of documents to a corpus. Only the last test has a real encoder."""

import random
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from projects import BRIEF_TRAINING, MINUTE_MODEL

from nmtflow.config.corpus import Clean
from nmtflow.config.load import load
from nmtflow.data.ancestry import Ancestry
from nmtflow.data.block import DropReason
from nmtflow.data.clean.concatenate import concatenate
from nmtflow.data.clean.held_rows import PairText, hold_out
from nmtflow.data.clean.split import split
from nmtflow.data.corpora import Corpora, Corpus, Source
from nmtflow.data.fetch.find import find_documents
from nmtflow.data.names import Languages
from nmtflow.model import aligned
from nmtflow.model.sentence_aligner import Sentence, align, word_vectors
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, read_lines, write_text

LANGUAGES = Languages("et", "en")
MEANINGS = np.random.default_rng(1).normal(size=(1000, 64)).astype(np.float32)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Encoder:
    """Takes `a12` and `b12` for one word in two languages."""

    def __init__(self, *folders):
        pass

    def encode(self, sentences, kept):
        states = (MEANINGS[[0, *(int(w[1:]) for w in s[:-1].split()), 0]] for s in sentences)
        return [(each.sum(0) / np.linalg.norm(each.sum(0)), kept(each)) for each in states]


def said(meaning, letter):
    return " ".join(f"{letter}{n:03}" for n in meaning) + "."


def meanings(count, seed=0):
    draw = random.Random(seed)
    return [draw.sample(range(1, 1000), draw.randint(5, 12)) for _ in range(count)]


def sentences(some, letter):
    return aligned.embedded(Encoder(), [[(said(each, letter), None) for each in some]])[0]


def found(names, languages=LANGUAGES, **entry):
    for name in names:
        write_text(Path("docs", name), "Text.")
    corpora = [(entry or {"path": "docs"}) | {"align": True}]
    config = load({**languages._asdict(), "corpora": corpora})
    pairs = find_documents(config.corpora[0], config)
    return [tuple(str(file.path.relative_to("docs")) for file in pair.files) for pair in pairs]


def test_documents_are_paired_by_their_names():
    pairs = [
        ("a.et.docx", "a.en.docx"),
        ("et/x/b.html", "en/x/b.html"),
        ("et/y/b.et.html", "en/y/b.en.html"),
        ("C_ET.srt", "c-en.vtt"),
        ("d (eesti).md", "d (English).md.gz"),
        ("e.md", "e.en.md"),
        ("f.et", "f.en-GB"),
        ("et_001.txt", "en_001.txt"),
        ("et_002.txt", "en_002.txt"),
        ("et-en/pain-et-vin.est.txt", "et-en/pain-et-vin.eng.txt"),
    ]
    others = ["a.fi.docx", "a.docx", "g.et.md", "h.md", "i.et.pdf", "i.en.pdf", "e.en-US.md"]
    assert {*found([*(name for pair in pairs for name in pair), *others])} == {*pairs}
    assert found([], path="docs/f") == found([], path="docs/f.et") == [("f.et", "f.en-GB")]
    assert found([], source="docs/h.md", target="docs/e.md") == [("h.md", "e.md")]
    assert found([], source="docs/et/x", target="docs/en/x") == [pairs[1]]
    assert found(["j_pt_BR.md", "j_pt_PT.md"], Languages("pt-BR", "pt-PT"), path="docs/j*")
    with pytest.raises(UserError, match=r"no document with its translation, only .*i\.en\.pdf"):
        found([], path="docs/i.*")


@pytest.mark.parametrize("count", [30, 900])  # The longer one is searched from coarse to fine.
def test_links_of_several_sentences_and_gaps_of_any_length(count):
    sides, expected, draw = ([], []), [], random.Random(2)
    shapes = draw.choices([(1, 1), (1, 2), (3, 1), (1, 0), (0, 1)], [16, 1, 1, 1, 1], k=count)
    shapes[count // 3 : count // 3] = [(0, 1)] * (count // 4)
    for seed, shape in enumerate(shapes):
        parts = meanings(max(shape), seed)
        own = [parts if n == len(parts) else [sum(parts, [])] * n for n in shape]  # noqa: RUF017
        expected.append(tuple(range(len(s), len(s) + n) for s, n in zip(sides, shape, strict=True)))
        for side, new in zip(sides, own, strict=True):
            side += new
    links = [link[:2] for link in align(*map(sentences, sides, "AB"))]
    for side in (0, 1):
        assert [n for link in links for n in link[side]] == list(range(len(sides[side])))
    right = {*filter(all, expected)}
    assert len(right & {*links}) >= 0.97 * len(right)


def test_times_tell_like_subtitles_apart_in_spite_of_an_offset_and_a_drift():
    lines = meanings(60)
    lines[30:34] = [lines[30]] * 4
    one, other = (
        [x._replace(seconds=(pace * 3 * n + late, pace * (3 * n + 2) + late)) for n, x in own]
        for own, pace, late in [
            (enumerate(sentences(lines, "A")), 1, 0),
            (enumerate(sentences(lines, "B")), 25 / 24, 40),
        ]
    )
    for lacking in range(30, 34):
        links = align(one, other[:lacking] + other[lacking + 1 :])
        assert [link.sources[0] for link in links if not link.targets] == [lacking]


def test_what_is_doubtful_is_left_out_unless_it_is_trusted():
    def reasons(one, other, trust=False):
        both = [sentences(one, "A"), sentences(other, "B")]
        return [each[3] for each in aligned.records(both, LANGUAGES, trust)]

    lines, others = meanings(40), meanings(40, seed=1)
    replaced = [*lines[:20], [lines[20][0], *others[0] * 2][: len(lines[20])], *lines[21:]]
    assert [each for each in reasons(lines, replaced) if each] == [DropReason.DOUBTFUL]
    assert not any(reasons(lines, replaced, trust=True))
    assert {*reasons(lines, others)} == {DropReason.UNRELATED_DOCUMENTS}
    assert reasons(lines[:2], []) == [DropReason.UNPAIRED] * 2
    text = "This document was never translated, and so it is still in the English of its author."
    english = [Sentence(text, MEANINGS[0], word_vectors(MEANINGS[:9]))]
    assert next(aligned.records([english] * 2, LANGUAGES, False))[3] == DropReason.WRONG_LANGUAGE


def corpus_of(sizes, shards, monkeypatch):
    """Aligns documents of so many sentences. Returns the corpus, and each source's document."""
    monkeypatch.setattr(aligned, "SentenceEncoder", Encoder)
    documents, origins = [], {}
    for number, size in enumerate(sizes):
        paths = [Path(f"{number}.{code}") for code in LANGUAGES]
        for path, letter in zip(paths, "AB", strict=True):
            write_text(path, "\n".join(said(each, letter) for each in meanings(size, number)))
        documents.append(Corpus(name=str(number), files=[Source(path=path) for path in paths]))
        origins |= dict.fromkeys(read_lines(paths[0]), number)
    links = [Path(f"links/{n}") for n in range(shards)]
    for shard, path in enumerate(links, 1):
        aligned.align(documents, [*LANGUAGES], Path(), shard, shards, path)
    sides = [Path(f"aligned/pairs.{code}") for code in LANGUAGES]
    aligned.join(
        links, [each.name for each in documents], "docs", sides, Path("aligned/stats.json")
    )
    files = [Source(path=side, made="digest") for side in sides]
    return Corpus(name="docs", files=files, align=True, trust=True), origins


def sets_of(corpus, folder, **more):
    made = Path(folder, "work/pairs"), Path(folder, "work/contents")
    concatenate([corpus], *LANGUAGES, *made)
    counts, stats = {"dev": 25, "test": 25}, Path(folder, "stats.json")
    split(*made, Corpora(), *LANGUAGES, counts, 1, Clean(), stats, **more)
    return [list(read_lines(Path(folder, f"split/{n}.et"))) for n in ("train", "dev", "test")]


def test_dev_and_test_take_whole_documents_from_every_experiment(monkeypatch):
    corpus, origins = corpus_of([20] * 15 + [400], 3, monkeypatch)
    assert list(read_lines(corpus.files[0].path)) == list(origins)  # Whatever the shards are.
    sets = sets_of(corpus, "top")
    train, dev, test = ({origins[line] for line in own} for own in sets)
    assert (len(dev), len(test), len(train | dev | test), len(train)) == (2, 2, 16, 12)
    assert 15 in train  # It is too large to spare.
    assert read_json(Path("top/stats.json"))["corpora"]["docs"]["dropped"] == {
        "held_out_document": 30
    }
    drawn = [Path(f"top/split/{n}.{code}") for n, code in product(("dev", "test"), LANGUAGES)]
    assert sets_of(corpus, "own", drawn_before=drawn, stats_before=Path("top/stats.json")) == sets


def test_no_other_pair_of_languages_trains_on_a_held_out_document(monkeypatch):
    documents, origins = corpus_of([20] * 15, 1, monkeypatch)
    estonian, finnish = documents.files[0].path, Path("lines/pairs.fi")
    write_text(finnish, estonian.read_text().replace("A", "C"))
    files = [Source(path=estonian, made="digest"), Source(path=finnish, made="digest")]
    texts = []
    for corpus, target, counts in [
        (documents, "en", {"dev": 5, "test": 5}),
        (Corpus(name="lines", files=files, trust=True), "fi", {}),
    ]:
        made = {name: Path(target, "work", name) for name in ("concatenated", "contents")}
        concatenate([corpus], "et", target, *made.values())
        corpora = Corpora(train=[corpus])
        texts.append(PairText(languages=("et", target), corpora=corpora, counts=counts, **made))
    hold_out(texts, [], Ancestry(), Ancestry(), 1, Clean(), rows := Path("rows"))
    for each in texts:
        given = each.concatenated, each.contents, Corpora(), *each.languages, each.counts
        split(*given, 1, Clean(), Path(each.languages.target, "stats.json"), held_rows=[rows])
    bilingual, other = (
        {origins[line] for line in read_lines(Path(code, "split/train.et"))}
        for code in ("en", "fi")
    )
    assert len(bilingual) == 13
    assert other == bilingual


def test_a_single_document_gives_passages(monkeypatch):
    corpus, origins = corpus_of([500], 1, monkeypatch)
    places = {line: n // 50 for n, line in enumerate(origins)}
    train, dev, test = ({places[line] for line in own} for own in sets_of(corpus, "top"))
    assert (len(train), len(dev), len(test), len(train | dev | test)) == (8, 1, 1, 10)


def test_one_run_goes_from_documents_to_a_model_and_a_report(project, trainer):
    et, en = (list(read_lines(project.folder / f"demo/corpus.{code}")) for code in LANGUAGES)
    news = "The central bank raised its <interest> rates again on Thursday."
    for n in range(8):
        own = slice(20 * n, 20 * n + 20)
        write_text(project.folder / f"docs/et/{n}.html", "<p>" + " ".join(et[own]))
        text = [*en[own], news] if n else [news.replace("Thursday", x) for x in "ABCDEFGH"]
        write_text(project.folder / f"docs/en/{n}.txt", "\n".join(text))
    project.configure(corpora=[{"path": "docs", "align": True}], dev=500, check=False)
    assert "give only about 1" in project.fails("nmtflow", "plan")
    project.configure(dev=5, test=5, train=BRIEF_TRAINING | {"options": MINUTE_MODEL})
    project.run("--cores", "1")
    pairs = {
        *zip(
            *(read_lines(project.results / f"aligned/docs/pairs.{x}") for x in LANGUAGES),
            strict=True,
        )
    }
    assert len(pairs & {*zip(et, en, strict=True)}) > max(110, 0.95 * len(pairs))
    report = (project.results / "report.html").read_text()
    assert all(x in report for x in ("8 documents gave", "no translations of", "&lt;interest&gt;"))
    assert not project.would_run()
    write_text(project.folder / "docs/en/1.txt", "Another text.")
    assert {"align", "split", "train"} <= project.would_run()
