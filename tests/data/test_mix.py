"""The `mix` step on a real split, with its arguments passed as a job gets them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from data.support import config, in_every_format, prepare, sentences, write, write_pairs

from nmtflow.config.mixing import Weight
from nmtflow.data.fetch.find import find_corpora
from nmtflow.runtime.files import read_json
from nmtflow.runtime.runner import as_words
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
