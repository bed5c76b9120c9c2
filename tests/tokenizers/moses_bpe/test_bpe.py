import random
from collections import Counter

import pytest
import text_reference as reference
import yaml
from text_steps import Steps

from nmtflow.runtime import files
from nmtflow.tokenizers.moses_bpe import strings, tokenize


def prepared(folder, train, merges, test=None, **options):
    return Steps(folder, **options).tokenize(train, test, test).truecase().filter().bpe(merges)


def assert_equals_subword_nmt(steps, merges):
    source, target = steps.text("filtered")
    codes = reference.codes(source + target, merges)
    assert (steps.folder / "codes").read_bytes() == codes.encode()
    for stage, part in [("filtered", "train"), ("filtered", "dev"), ("truecased", "test")]:
        expected = [reference.segmented(lines, codes) for lines in steps.text(stage, part)]
        assert steps.read(f"bpe/{part}") == expected


@pytest.mark.parametrize(("seed", "shards", "threads"), [(1, 1, 1), (2, 3, 2)])
def test_equals_subword_nmt(tmp_path, monkeypatch, seed, shards, threads):
    monkeypatch.setattr(tokenize, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(strings, "SLICE", 50)
    lines = [reference.random_lines(10 * seed + side, 300) for side in range(4)]
    steps = prepared(tmp_path, lines[:2], 300, lines[2:], shards=shards, threads=threads)
    assert_equals_subword_nmt(steps, 300)


@pytest.mark.parametrize("seed", range(20))
def test_ties_and_repeats_equal_subword_nmt(tmp_path, seed):
    rng = random.Random(seed)
    letters = rng.choice(["a", "ab", "aaab", "abc", "a0-õ", "zõя한"])

    def lines():
        words = ["".join(rng.choices(letters, k=rng.randint(1, 14))) for _ in range(150)]
        return [" ".join(rng.choices(words, k=3)) for _ in range(60)]

    merges = rng.choice([40, 400, 40_000])
    steps = prepared(tmp_path, (lines(), lines()), merges, (lines(), lines()))
    assert_equals_subword_nmt(steps, merges)


def test_says_when_fewer_merges_were_learnt(tmp_path, capsys):
    prepared(tmp_path, (["abc"], ["abc"]), 32_000)
    assert "Learnt 2 of the 32,000 BPE merges" in capsys.readouterr().err


def test_a_corpus_without_any_pair_of_letters(tmp_path):
    with pytest.raises(ValueError, match="empty"):
        reference.codes(["a b"], 10)
    steps = prepared(tmp_path, (["a b"], ["c"]), 10, (["ab"], ["c"]))
    assert (tmp_path / "codes").read_text() == "#version: 0.2\n"
    assert steps.read("bpe/test") == [["a@@ b"], ["c"]]


def test_test_keeps_empty_and_huge_lines_and_dev_loses_them(tmp_path):
    rng = random.Random(1)
    words = ["".join(rng.choices("abcdefgh", k=6)) for _ in range(2000)]
    huge = ["".join(rng.choices(words, k=100_000)), " ".join(rng.choices(words, k=200_000))]
    test = ["", huge[0], "", "", huge[1], "abc", ""]
    steps = prepared(tmp_path, (words, words), 500, (test, ["a"] * len(test)))
    assert [line.replace("@@ ", "") for line in steps.read("bpe/test")[0]] == test
    assert steps.read("bpe/dev")[1] == ["a"]


def test_the_vocabulary_counts_train_alone(tmp_path):
    train = [reference.random_lines(seed, 200) for seed in (1, 2)]
    train[0][0], train[1][0] = "<s> <unk>", "<blank> </s>"
    steps = prepared(tmp_path, train, 100, (["жж"], ["щ"]))
    counts = Counter(" ".join(line for side in steps.read("bpe/train") for line in side).split())
    ranked = sorted(counts, key=lambda subword: (-counts[subword], subword))
    assert list(files.read_lines(tmp_path / "vocab")) == [f"{s}\t{counts[s]}" for s in ranked]
    assert not {"<s>", "</s>", "<unk>", "<blank>", "щ"} & set(counts)

    config = yaml.safe_load((tmp_path / "onmt.yaml").read_bytes())
    assert config.pop("src_vocab_size") == config.pop("tgt_vocab_size") >= len(counts) + 4
    paths = {
        name: dict(zip(["path_src", "path_tgt"], map(str, steps.both(part)), strict=True))
        for name, part in [("corpus_1", "bpe/train"), ("valid", "bpe/dev")]
    }
    assert config == {"data": paths, "src_vocab": str(tmp_path / "vocab"), "share_vocab": True}
