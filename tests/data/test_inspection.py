import random

import pytest
from data.support import (
    PROSE,
    corpus_stats,
    prepare,
    read,
    read_stats,
    refusal,
    sentences,
    write,
    write_pairs,
)


def warnings(corpus, source="et"):
    read(write_pairs("news", corpus, (source, "en")), source=source)
    found = read_stats()["warnings"]
    assert all(warning.startswith("news: ") for warning in found)
    return found


def test_good_corpora_get_none():
    assert warnings(PROSE) == []
    corpus = sentences(5000)
    assert warnings(corpus) == []
    assert not corpus_stats()["doubted"]
    assert warnings(sorted(corpus, key=lambda pair: len(pair[0]))) == []


def test_noise_is_no_drift():
    corpus, other = sentences(5000), sentences(5000, seed=1)
    rng = random.Random(1)
    noisy = [(a[0], rng.choice([a, b])[1]) for a, b in zip(corpus, other, strict=True)]
    (warning,) = warnings(noisy)
    assert "about 50% of its pairs look mismatched" in warning
    assert corpus_stats()["doubted"]
    gone = set(noisy) - set(read("news"))
    assert len(gone) == corpus_stats()["dropped"]["misaligned"] > 500
    assert len(gone & set(corpus)) < 5
    assert read([{"path": "news", "trust": True}]) == noisy


def assert_refused_unless_trusted(corpus, *facts):
    message = refusal(write_pairs("news", corpus))
    assert all(fact in message for fact in ("news", "trust: true", *facts))
    assert read([{"path": "news", "trust": True}]) == corpus
    assert corpus_stats()["doubted"]
    return message


@pytest.mark.parametrize("size", [120, 3000])
def test_a_side_that_was_sorted_by_itself(size):
    sources, targets = zip(*sentences(size), strict=True)
    assert_refused_unless_trusted(list(zip(sources, sorted(targets), strict=True)), "look aligned")


def slipped(corpus, at, lost, side, until=None):
    """One side lacks `lost` lines at `at`, and has as many strange ones before `until`."""
    sides = [list(each) for each in zip(*corpus, strict=True)]
    until = until or len(corpus)
    sides[side][until:until] = [pair[side] for pair in sentences(lost, seed=1)]
    del sides[side][at : at + lost]
    return list(zip(*sides, strict=True))


@pytest.mark.parametrize(
    ("size", "at", "lost"), [(200, 100, 1), (3000, 1234, 1), (3000, 0, 1), (3000, 900, 400)]
)
@pytest.mark.parametrize("slipping", [0, 1])
def test_a_corpus_that_mostly_drifts_is_refused(size, at, lost, slipping):
    shift = f"{lost} line{'s' * (lost > 1)} {['below', 'above'][slipping]}"
    message = assert_refused_unless_trusted(slipped(sentences(size), at, lost, slipping), shift)
    line = int(message.partition("from about line ")[2].partition(":")[0].replace(",", ""))
    assert abs(line - at) <= 10


@pytest.mark.parametrize("stretches", [[(4000, 5000)], [(300, 600), (2000, 2150), (3333, 4000)]])
def test_stretches_that_drift_are_left_out(stretches):
    good = corpus = sentences(5000)
    for at, until in stretches:
        corpus = slipped(corpus, at, 1, 1, until)
    corpus[10] = ("", "An empty side does not move the stretch.")
    others = sentences(50, seed=2)
    kept = read([write_pairs("before", others), write_pairs("news", corpus)])
    assert kept[:50] == others and set(kept[50:]) <= set(good)
    stats, bad = read_stats()["corpora"]["news"], sum(until - at for at, until in stretches)
    assert bad <= stats["dropped"]["misaligned"] <= bad + 130 * len(stretches)
    assert stats["kept"] == len(kept) - 50 and len(stats["examples"]["misaligned"]) == 3
    assert not stats["doubted"]
    assert len(read([{"path": "news", "trust": True}])) == 4999
    assert corpus_stats()["doubted"]


def test_a_stretch_with_one_side_sorted_is_left_out():
    good, part = sentences(4000), sentences(1500, seed=1)
    sources, targets = zip(*part, strict=True)
    kept = read(write_pairs("news", [*good, *zip(sorted(sources), targets, strict=True)]))
    assert kept == good[: len(kept)] and len(kept) > 3900


def test_an_own_set_that_drifts_is_refused_since_it_may_lose_no_line():
    write_pairs("mine", slipped(sentences(1000, seed=3), 800, 1, 1))
    assert "trust: true" in refusal(write_pairs("c", sentences(9)), prepare, test="mine")
    assert len(prepare("c", test={"path": "mine", "trust": True})[0]["test"]) == 1000


@pytest.mark.parametrize(
    ("damage", "fact"),
    [
        (lambda n, text: text.replace("ä", "?"), "lost letters"),
        (lambda n, text: text.replace("ä", "\ufffd"), "lost letters"),
        (lambda n, text: str(n), "only numbers or ids"),
        ("{}. {}".format, "a number or an id at the start"),
        ("utt_00{} {}".format, "a number or an id at the start"),
        ("<s>{1}</s>".format, "tags around its lines"),
        (lambda n, text: f"Gestern sind wir mit {n} Freunden ins Kino gegangen.", "`de`"),
        (lambda n, text: f"Yesterday we went to the cinema with {n} friends.", "reads as `en`"),
    ],
)
def test_a_side_that_cannot_be_mended_is_refused(damage, fact):
    corpus = [(damage(n, source), target) for n, (source, target) in enumerate(PROSE * 8)]
    assert_refused_unless_trusted(corpus, "news.et", fact)


def test_untranslated_pairs_are_no_side_in_the_wrong_language():
    copies = [(f"Please open the file number {n} and read it.",) * 2 for n in range(90)]
    assert warnings([*PROSE, *copies]) == []


def test_pairs_with_lost_letters_are_left_out():
    clean = [*PROSE, ('Märk "\ufffd" on asendus.', 'The sign "\ufffd" is a replacement.')]
    assert (
        read(write_pairs("news", [*clean, ("\ufffdun on punane.", "The apple is red.")])) == clean
    )
    assert corpus_stats()["dropped"] == {"lost_letters": 1}


def test_columns_are_known_by_their_languages():
    corpus = [(et[n:], en[n:]) for n in range(8) for et, en in PROSE]
    rows = [
        f"{en}\t{et}\tThis sentence was written by the user number {n}\n"
        for n, (et, en) in enumerate(corpus)
    ]
    stripped = [(et.strip(), en.strip()) for et, en in corpus]
    assert read(write("c.tsv", "".join(rows))) == stripped
    rows = [f"{n}\t{et}\t{en}\t0.5\n" for n, (et, en) in enumerate(corpus)]
    assert read(write("c.tsv", "index\toriginal\ttranslation\tmean\n" + "".join(rows))) == stripped
    two_english = [f"{et}\t{en}\t{en.upper()}\n" for et, en in corpus]
    assert "`columns`" in refusal(write("c.tsv", "".join(two_english)))


@pytest.mark.parametrize(
    ("language", "words"),
    [("zh", "我们 昨天 晚上 和 朋友 去 看 电影"), ("th", "เมื่อคืน เรา ไป ดู หนัง กับ เพื่อน")],
)
def test_a_language_without_spaces(language, words):
    (warning,) = warnings([(words.replace(" ", ""), PROSE[0][1])] * 3, language)
    assert "without spaces" in warning
    assert warnings([(words, PROSE[0][1])] * 3, language) == []
