import errno
import random
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from data.support import (
    PAIRS,
    in_every_format,
    of_pairs,
    own_sets,
    prepare,
    refusal,
    sentences,
    write,
    write_pairs,
)

from nmtflow.data import lines
from nmtflow.data.block import Block
from nmtflow.data.clean import pairs, shuffle

NO_CLEANING = {"drop_duplicates": False, "drop_held_out": False, "drop_copies": False}


def test_the_sets_are_a_seeded_shuffle_of_the_corpus():
    corpus = sentences(500)
    sets, _ = prepare(write_pairs("c", corpus), dev=30, test=50)
    assert [len(sets[name]) for name in ("train", "dev", "test")] == [420, 30, 50]
    assert sorted(sets["train"] + sets["dev"] + sets["test"]) == sorted(corpus)
    places = [corpus.index(pair) for pair in sets["train"]]
    assert 200 < sum(places[:210]) / 210 < 300
    assert prepare("c", dev=30, test=50)[0] == sets
    assert prepare("c", dev=30, test=50, seed=2)[0]["test"] != sets["test"]


@pytest.mark.parametrize("clean", [{}, NO_CLEANING])
def test_neither_threads_nor_buckets_change_a_byte(monkeypatch, clean):
    corpus = sentences(12_000)
    corpora = [write_pairs("a", corpus + corpus[:3000]), write_pairs("b", corpus[::-2])]
    expected = prepare(corpora, clean=clean)
    monkeypatch.setattr(shuffle, "BUCKET_BYTES", 100_000)
    again = prepare(corpora, threads=3, clean=clean)
    assert again == expected and str(again[1]) == str(expected[1])
    left = sorted(path.name for path in Path("out/work").rglob("*"))
    assert left == [
        "contents",
        "corpus",
        "dev.json",
        "digest",
        "held_out",
        "origins",
        "pairs",
        "repeats",
        "test.json",
    ]


def saved_in_every_way(corpus):
    """The files of each format, and those of markup also without their line breaks."""
    for files in in_every_format(corpus).values():
        yield files
        if all(text.startswith("<") for text in files.values()):
            yield {name: text.replace("\n", "") for name, text in files.items()}
    yield from ({name: content} for name, content in of_pairs(corpus).items())


@pytest.mark.parametrize("seed", range(2))
def test_every_format_gives_the_same_split(seed):
    """`prepare` checks that the counts add up."""
    rng, clean = random.Random(seed), [{}, NO_CLEANING][seed % 2]
    corpus = [*sentences(rng.randint(60, 150), seed), *PAIRS]
    corpus += [(source.upper(), f"{target} Again.") for source, target in rng.sample(corpus, 30)]
    corpus += [*rng.sample(corpus, 20), *[("The same.", "The same.")] * 2]
    rng.shuffle(corpus)
    splits = []
    for number, files in enumerate(saved_in_every_way(corpus)):
        for name, content in files.items():
            write(f"{number}/{name}", content)
        sets, stats = prepare(str(number), dev=10, test=20, seed=seed, clean=clean)
        [counts] = stats["corpora"].values()
        assert (counts["read"], counts["mended"]) == (len(corpus), {}), list(files)
        assert sum(a == b for a, b in pairwise(sets["train"])) < 6
        # Pairs that are kept twice are told apart by their lines, which then decide their order.
        sets["train"] = sorted(sets["train"]) if clean else sets["train"]
        splits.append((sets, counts["dropped"]))
        assert splits[-1] == splits[0], list(files)
    assert len(splits) == 22
    assert splits[0][1].keys() == (set() if clean else {"copy", "duplicate", "in_dev_or_test"})


def test_ids_follow_the_lines_and_never_repeat():
    def batch(corpus, numbers):
        text = lines.from_strings(["x"] * len(numbers))
        block = replace(Block.of_lines(1, text, text), line=np.array(numbers, np.int64))
        return pairs.of_block(corpus, block)

    batches = [batch(0, [2, 5, 5]), batch(0, []), batch(0, [5, 1, 20]), batch(1, [1, 1])]
    ids = [each["id"].to_pylist() for each in pairs.with_ids(batches)]
    assert ids == [[2, 5, 6], [], [7, 8, 20], [2**40 + 1, 2**40 + 2]]


def test_cleaning_is_counted_by_corpus_and_reason():
    corpus = sentences(20)
    dirt = [("", "x"), ("y", "\xa0"), ("OK", "OK"), corpus[0], corpus[0], (corpus[1][0], "other")]
    corpora = [write_pairs("a", corpus), write_pairs("b", dirt)]
    own = own_sets()
    sets, stats = prepare(corpora, **own)
    assert sorted(sets["train"]) == sorted([*corpus, dirt[-1]])
    assert stats["corpora"]["a"]["dropped"] == {}
    assert stats["corpora"]["b"]["dropped"] == {"copy": 1, "duplicate": 2, "empty": 2}
    assert stats["corpora"]["b"]["examples"]["copy"] == [
        {"line": 3, "source": "OK", "target": "OK"}
    ]
    (warning,) = stats["warnings"]
    assert warning.startswith("b: most of it was dropped")
    sets, _ = prepare(corpora, clean=NO_CLEANING, **own)
    assert Counter(sets["train"]) == Counter(corpus + dirt[2:])


def test_duplicates_that_are_kept_are_scattered():
    sets, _ = prepare(write_pairs("c", sentences(200) * 2), clean=NO_CLEANING)
    assert len(sets["train"]) == 396
    assert sum(a == b for a, b in zip(sets["train"], sets["train"][1:], strict=False)) < 6


@pytest.mark.parametrize("key", ["dev", "test", "extra_tests"])
def test_no_leak_from_a_set_of_ones_own(key):
    own = [("Õun kukkus puu otsast.", "The apple fell down."), ("Jah, see on.", "Yes, it is.")]
    leaks = [
        ("õun kukkus puu otsast.", "Another translation."),
        ("Teine tõlge.", "THE APPLE FELL DOWN."),
        ("The apple fell down.", "On the other side."),
        ("jah, see on.", "YES, IT IS."),
    ]
    fine = [("Jah, see on.", "Three words may recur."), ("Õun kukkus puu otsast maha.", "Longer.")]
    write_pairs("own", own)
    keys = {key: {"more": "own"} if key == "extra_tests" else "own"}
    corpora = [
        write_pairs("c", sentences(9)),
        {"path": write_pairs("d", leaks + fine), "hold_out": False},
    ]
    sets, stats = prepare(corpora, **keys)
    assert set(sets["train"]) & {*leaks, *fine} == set(fine)
    assert stats["corpora"]["d"]["dropped"] == {"in_dev_or_test": 4}
    sets, _ = prepare(corpora, clean={"drop_held_out": False}, **keys)
    assert set(leaks) < set(sets["train"])


@pytest.mark.parametrize("clean", [{}, {"drop_duplicates": False}])
def test_no_leak_from_drawn_sets(clean):
    corpus = sentences(300)
    corpus += corpus + [(source.lower(), f"Other {n}") for n, (source, _) in enumerate(corpus)]
    sets, _ = prepare(write_pairs("c", corpus), dev=40, test=60, clean=clean)
    train, dev, test = ({text.lower() for pair in sets[n] for text in pair} for n in sets)
    assert not train & (dev | test) and not dev & test
    assert (len(set(sets["dev"])), len(set(sets["test"]))) == (40, 60)


def test_drawn_sets_stay_as_they_are():
    corpus = sentences(9000)
    write_pairs("a", corpus[:6000])
    write_pairs("b", corpus[4000:])
    noisy = {"path": write_pairs("noisy", corpus[::2] + sentences(500, seed=1)), "hold_out": False}

    def drawn(corpora, **keys):
        sets, _ = prepare(corpora, **{"dev": 50, "test": 70, **keys})
        return sets["dev"], sets["test"]

    dev, test = drawn(["a", "b"])
    assert drawn(["b", "a"]) == drawn([noisy, "b", "a"]) == (dev, test)
    assert drawn(["a", "b"], dev=10)[1] == test
    assert drawn(["a", "b"], source="en", target="et")[1] == [pair[::-1] for pair in test]


def test_own_sets_keep_every_line_in_place():
    own = [("b", "B"), ("", "no source"), ("", ""), ("same", "same"), ("b", "B"), ("last", "")]
    write_pairs("own", own)
    keys = {"dev": "own", "test": "own", "extra_tests": {"x": "own"}}
    sets, _ = prepare(write_pairs("c", sentences(9)), clean={"drop_held_out": False}, **keys)
    assert sets["dev"] == sets["test"] == sets["x"] == own


def test_holding_out_too_much():
    write_pairs("c", sentences(25) * 2)
    message = refusal("c", prepare, dev=10, test=20)
    assert "`dev` asks for 10 and `test` asks for 20" in message and "only 25" in message
    assert "hold_out: false" in refusal([{"path": "c", "hold_out": False}], prepare)
    assert "no pair is left to train on" in refusal("c", prepare, **own_sets() | {"test": "c"})
    assert not list(Path("out").glob("split/*"))


def test_wrong_language():
    estonian = "Eile õhtul käisime sõpradega kinos ja pärast seda läksime koju sööma."
    english = "Yesterday evening we went to the cinema with friends and then went home to eat."
    german = "Gestern Abend sind wir mit Freunden ins Kino und danach nach Hause gegangen."
    right = [(estonian, english), ("Jah.", "Yes."), ("12:30", "12.30")]
    write_pairs("c", [*right, (german, english), (estonian, german), (english, english + "!")])
    own = own_sets()
    assert len(prepare("c", **own)[0]["train"]) == 6
    sets, stats = prepare("c", clean={"drop_wrong_language": True}, **own)
    assert sorted(sets["train"]) == sorted(right)
    assert stats["corpora"]["c"]["dropped"] == {"wrong_language": 3}


def test_a_language_that_the_identifier_lacks_is_left_alone():
    write_pairs(
        "c", [(f"Tere hummogust, kallis sõbõr {n}", f"{n}") for n in range(9)], ("vro", "en")
    )
    sets, stats = prepare("c", source="vro", clean={"drop_wrong_language": True})
    assert len(sets["train"]) == 5
    assert "`vro` side of all corpora unchecked" in stats["warnings"][-1]


def test_a_full_disk_leaves_nothing_behind(monkeypatch):
    def full(self, dealt):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shuffle.Buckets, "_add", full)
    with pytest.raises(OSError, match="No space"):
        prepare(write_pairs("c", sentences(9)), threads=2)
    assert sorted(p.name for p in Path("out").rglob("*") if p.is_file()) == ["contents", "pairs"]


def test_a_duplicate_of_a_drawn_pair_is_a_duplicate():
    sets, stats = prepare(write_pairs("c", sentences(9) * 2), clean={"drop_held_out": False})
    assert stats["corpora"]["c"]["dropped"] == {"duplicate": 9}
    assert not set(sets["train"]) & set(sets["test"])
