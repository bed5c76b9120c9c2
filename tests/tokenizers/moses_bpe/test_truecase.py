import random
from itertools import product

import pytest
import text_reference as reference
from sacremoses import MosesTruecaser
from text_steps import Steps

from nmtflow.runtime.errors import UserError
from nmtflow.tokenizers.moses_bpe import tokenize, truecase


def assert_equals_sacremoses(steps, train, test):
    steps.tokenize((train, train[::-1]), test=(test, test)).truecase()
    for side, model in enumerate(steps.both("model")):
        theirs = steps.folder / "theirs"
        reference.train_truecaser(steps.text("tokenized")[side], theirs)
        assert model.read_bytes() == theirs.read_bytes()
        for part in ("train", "test"):
            expected = reference.truecased(steps.text("tokenized", part)[side], theirs)
            assert steps.text("truecased", part)[side] == expected


@pytest.mark.parametrize(("seed", "shards", "threads"), [(1, 1, 1), (2, 3, 1), (3, 2, 2)])
def test_equals_sacremoses(tmp_path, monkeypatch, seed, shards, threads):
    monkeypatch.setattr(tokenize, "BLOCK_BYTES", 2000)
    lines = reference.random_lines(seed, 600)
    steps = Steps(tmp_path, shards=shards, threads=threads)
    assert_equals_sacremoses(steps, lines[:400], lines[400:])


def test_every_run_of_marks_before_a_word(tmp_path):
    runs = [run for size in range(5) for run in product(["!", '"', "5", "w"], repeat=size)]
    lines = [line for n, run in enumerate(runs) for line in ([*run, f"W{n}"], ["x", f"w{n}", *run])]
    lines = [" ".join(line) for line in lines]
    assert_equals_sacremoses(Steps(tmp_path), lines, [line.upper() for line in lines])


@pytest.mark.parametrize("seed", range(3))
def test_ties_between_forms(tmp_path, seed):
    rng = random.Random(seed)
    forms = [f"{''.join(f)}{n}" for f in product("aA", "σςΣ", "İi") for n in range(12)]
    lines = [" ".join(rng.choices(forms, k=3)) for _ in range(120)]
    assert_equals_sacremoses(Steps(tmp_path, shards=3), lines[:80], lines[80:])


def test_a_corpus_without_case_has_an_empty_model(tmp_path):
    assert_equals_sacremoses(Steps(tmp_path), ["हिंदी 5", "Alone"], ["Some Words"])
    assert (tmp_path / "model.src").read_bytes() == b""


def test_a_damaged_model_is_refused(tmp_path):
    steps = Steps(tmp_path).tokenize((["a b"], ["c d"])).truecase()
    (tmp_path / "model.tgt").write_text("d (1/1) D\n")
    with pytest.raises(UserError, match=r"model\.tgt is not a truecase model"):
        truecase.truecase(*steps.tokenized(), steps.both("model"), steps.both("ids"), 1)


def test_the_letters_with_case_are_those_of_sacremoses():
    assert set(truecase.cased_letters()) == set(MosesTruecaser().SKIP_LETTERS_REGEX.pattern)
