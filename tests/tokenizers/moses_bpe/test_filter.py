import random

import pytest
from text_steps import Steps

from nmtflow.runtime import files
from nmtflow.runtime.errors import UserError
from nmtflow.tokenizers.moses_bpe import tokenize


def words(count):
    return " ".join(["w"] * count)


def filtered(folder, pairs, dev=None, **limits):
    sides = [list(zip(*part, strict=True)) for part in (pairs, dev or pairs)]
    return Steps(folder).tokenize(*sides).truecase().filter(**limits)


def test_limits_are_inclusive_and_each_drop_has_one_reason(tmp_path):
    kept = [(words(2), words(5)), (words(6), words(6)), ("õ" * 1000 + " a", "b c")]
    dropped = [
        ("", words(9)),
        (words(7), words(1)),
        (words(1), words(2)),
        (words(6), words(2)),
        ("a b", "c " + "õ" * 1001),
    ]
    limits = {"min_tokens": 2, "max_tokens": 6, "max_ratio": 2.5}
    steps = filtered(tmp_path, dropped + kept, kept, **limits)
    assert list(zip(*steps.text("filtered"), strict=True)) == kept
    reasons = ["empty", "too_long", "too_short", "ratio", "long_word"]
    assert files.read_json(tmp_path / "stats.json") == {
        "format": 1,
        "train": {"read": 8, "kept": 3, "dropped": dict.fromkeys(reasons, 1)},
        "dev": {"read": 3, "kept": 3, "dropped": dict.fromkeys(reasons, 0)},
    }


@pytest.mark.parametrize("seed", range(3))
def test_sides_stay_aligned_when_their_blocks_differ(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(tokenize, "BLOCK_BYTES", 700)
    rng = random.Random(seed)

    def line(word):
        return " ".join(rng.choices([word, "x" * 1001], [60, 1], k=rng.randrange(8)))

    def is_good(pair):
        shorter, longer = sorted(len(side.split()) for side in pair)
        return shorter >= 1 and longer <= min(6, 3 * shorter) and "x" not in "".join(pair)

    pairs = [(line(f"s{n}"), line(f"target{n}")) for n in range(300)]
    steps = filtered(tmp_path, pairs, max_tokens=6, max_ratio=3)
    for part in ("train", "dev"):
        assert list(zip(*steps.text("filtered", part), strict=True)) == list(filter(is_good, pairs))


@pytest.mark.parametrize("part", ["train", "dev"])
def test_nothing_left_is_an_error(tmp_path, part):
    good, bad = [("a", "b")], [(words(3), "b")]
    with pytest.raises(
        UserError, match=rf"none of the 1 pairs of {part}: 1 over filter.max_tokens"
    ):
        filtered(tmp_path, *((bad, good) if part == "train" else (good, bad)), max_tokens=2)
    assert not (tmp_path / "keep").exists()
    assert not (tmp_path / "stats.json").exists()


def test_an_empty_train_is_an_error(tmp_path):
    with pytest.raises(UserError, match="train: there were none"):
        Steps(tmp_path).tokenize(([], [])).truecase().filter()


def test_sides_of_different_lengths_are_an_error(tmp_path):
    with pytest.raises(UserError, match="train has 2 source lines but 1 target lines"):
        Steps(tmp_path).tokenize((["a", "b"], ["c"])).truecase().filter()
