"""Each corpus's pairs are counted through the length filter of every tokenizer."""

from pathlib import Path

import pytest
from data.support import own_sets, prepare, sentences, write_pairs
from text_steps import Steps

from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, read_lines
from nmtflow.tokenizers.moses_bpe.filter import filter_pairs
from nmtflow.tokenizers.sentencepiece import steps

LIMITS = {"min_tokens": 1, "max_tokens": 100, "max_ratio": 9}
SPLIT, STATS = Path("out/stats.json"), Path("filtered.json")
LONG = [(" ".join([source] * 30), " ".join([target] * 30)) for source, target in sentences(20, 5)]


def texts(folder, parts=("train", "dev", "test")):
    return [Path(folder, f"{part}.{code}") for part in parts for code in ("et", "en")]


def with_moses(**keys):
    sides = [list(read_lines(path)) for path in texts("out/split")]
    done = Steps(Path("moses")).tokenize(sides[:2], sides[2:4], sides[4:]).truecase()
    filter_pairs(done.both("ids"), done.keep, STATS, **LIMITS, **keys)


def with_sentencepiece(**keys):
    steps.learn(texts("out/split", ["train"]), 800, "bpe", **LIMITS, model=Path("model"))
    files = {"vocab": Path("vocab"), "config": Path("config"), "stats": STATS}
    given = Path("model"), 800, texts("out/split")
    steps.apply(*given, **LIMITS, outputs=texts("pieces"), **files, threads=1, **keys)


@pytest.fixture(params=[with_moses, with_sentencepiece])
def filtered(request, tmp_path, monkeypatch):
    def run(max_loss=0.5):
        request.param(max_loss=max_loss, split_stats=SPLIT)
        return read_json(STATS)["train"]

    monkeypatch.chdir(tmp_path)
    return run


def test_the_counts_add_up_and_a_corpus_that_repeats_another_is_no_loss(filtered):
    plain = sentences(100)
    uneven = ("Ei", "no " * 20)
    prepare([write_pairs("a", [*plain, uneven]), write_pairs("b", plain + LONG)], dev=3, test=3)
    train = filtered()
    assert train["corpora"] == {
        "a": {"read": 101, "dropped": {"ratio": 1}, "held_out": 6, "kept": 94},
        "b": {"read": 120, "dropped": {"duplicate": 100, "too_long": 20}, "held_out": 0, "kept": 0},
    }
    assert train["kept"] == 94


def test_losing_most_of_one_corpus_stops_the_job_unless_that_is_allowed(filtered):
    corpora = [write_pairs("a", sentences(100)), write_pairs("b", LONG + sentences(5, seed=1))]
    prepare(corpora, **own_sets())
    with pytest.raises(UserError, match=r"(?s)80% of b.*max_tokens.*max_loss"):
        filtered()
    assert filtered(max_loss=1)["corpora"]["b"]["kept"] == 5


def test_a_train_that_was_edited_is_counted_only_as_a_whole(filtered):
    prepare(write_pairs("a", sentences(100)))
    write_pairs("out/split/train", sentences(100) + LONG)
    train = filtered()
    assert train["kept"] == 100 and "corpora" not in train
