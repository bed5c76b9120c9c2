"""The `mix` step on a real split, with its arguments passed as a job gets them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from data.support import config, in_every_format, own_sets, prepare, sentences, write, write_pairs

from nmtflow.config.mixing import Weight
from nmtflow.data.clean import shuffle
from nmtflow.data.fetch.find import find_corpora
from nmtflow.runtime.files import read_json
from nmtflow.runtime.runner import as_words
from nmtflow.train.mix import mix
from nmtflow.train.mixture import LABEL, labels_of


def test_each_pair_of_a_memory_on_one_line_keeps_its_corpus():
    plain, memory = sentences(100), sentences(100, seed=1)
    tmx = write("m.tmx", in_every_format(memory)["tmx"]["c.tmx"].replace("\n", ""))
    corpora = [write_pairs("p", plain), tmx]
    sets, stats = prepare(corpora, dev=10, test=10)
    assert all(each["held_out"] for each in stats["corpora"].values())
    settings, mixture = config(corpora), Path("mixture.json")
    arguments = {
        "corpora": find_corpora(settings).train,
        "entries": [0, 1],
        "names": ["p", "-m"],
        "weights": [Weight(), Weight(repeat=3)],
        "languages": ["et", "en"],
        "origins": "out/work/corpus/origins",
        "texts": ["out/split/train.et", "out/split/train.en"],
        "keep": [],
        "limits": settings.filter,
        "mixture": mixture,
    }
    job = [sys.executable, "-m", "nmtflow.runtime.runner", "train.mix:mix", "--log", "log"]
    subprocess.run([*job, *as_words(arguments)], check=True)
    labels = np.fromfile(labels_of(mixture), LABEL).tolist()
    assert labels == [2 if pair in memory else 1 for pair in sets["train"]]
    listed = read_json(mixture)["corpora"][1]
    assert (listed["name"], listed["pairs"]) == ("-m", stats["corpora"]["m"]["kept"])
    assert listed["repeat"] == 3


@pytest.mark.parametrize(
    ("weights", "owner"),
    [
        ([Weight(), Weight(repeat=2), Weight(repeat=10)], 3),
        ([Weight(), Weight(repeat=10), Weight(repeat=2)], 2),
        ([Weight(), Weight(), Weight(share=0.5)], 3),
        ([Weight(max_pairs=3000), Weight(), Weight(repeat=0.5)], 2),
        ([Weight(repeat=3), Weight(repeat=3), Weight(repeat=2)], 1),
    ],
)
def test_a_pair_of_several_corpora_has_the_greatest_of_their_weights(monkeypatch, weights, owner):
    monkeypatch.setattr(shuffle, "BUCKET_BYTES", 100_000)
    general = sentences(3500)
    terms = general[::100]
    corpora = [write_pairs(n, c) for n, c in {"a": general, "b": terms * 2, "c": terms}.items()]
    sets, _ = prepare(corpora, **own_sets())
    settings, mixture = config(corpora), Path("mixture.json")
    texts = [Path("out/split/train.et"), Path("out/split/train.en")]
    given = find_corpora(settings).train, [0, 1, 2], corpora, weights, ["et", "en"]
    mix(*given, Path("out/work/corpus/origins"), texts, [], settings.filter, mixture)
    labels = dict(zip(sets["train"], np.fromfile(labels_of(mixture), LABEL).tolist(), strict=True))
    assert {labels.pop(pair) for pair in terms} == {owner} and max(labels.values()) == 1
