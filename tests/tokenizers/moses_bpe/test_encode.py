import io
import random

import pytest
import text_reference as reference
from sacremoses import MosesTruecaser
from subword_nmt.apply_bpe import BPE

from nmtflow.runtime.errors import UserError
from nmtflow.tokenizers.moses_bpe import OPENERS, SENTENCE_ENDS
from nmtflow.tokenizers.moses_bpe.encode import Encoder

NO_MERGES = "#version: 0.2\n"


def encoder(folder, model, codes, language="en"):
    (folder / "model").write_text(model, encoding="utf-8")
    (folder / "codes").write_text(codes, encoding="utf-8")
    return Encoder(language, folder / "model", folder / "codes")


@pytest.mark.parametrize("language", ["en", "fr", "et"])
def test_equals_the_libraries(tmp_path, language):
    lines = reference.random_lines(1, 900, language)
    tokens = reference.tokenized(lines, language)
    reference.train_truecaser(tokens[:300], tmp_path / "model")
    cased = reference.truecased(tokens, tmp_path / "model")
    codes = reference.codes(cased[:300], 150)
    (tmp_path / "codes").write_text(codes, encoding="utf-8")
    ours = Encoder(language, tmp_path / "model", tmp_path / "codes")
    assert [" ".join(ours.encode(line)) for line in lines] == reference.segmented(cased, codes)


def test_sentences_start_where_sacremoses_says():
    theirs = MosesTruecaser()
    assert (theirs.SENT_END, theirs.DELAYED_SENT_START) == (
        SENTENCE_ENDS,
        OPENERS,
    )


@pytest.mark.parametrize("seed", range(5))
def test_long_words_equal_subword_nmt(tmp_path, seed):
    rng = random.Random(seed)
    words = ["".join(rng.choices("aaabbõ", k=rng.randint(1, 12))) for _ in range(400)]
    codes = reference.codes(words, 200)
    line = " ".join(["".join(rng.choices(words, k=200)), "ab", "a" * 777, "z" + "ab" * 400])
    assert (
        encoder(tmp_path, "", codes).encode(line) == BPE(io.StringIO(codes)).segment(line).split()
    )


def test_codes_without_merges_give_characters(tmp_path):
    with pytest.raises(SystemExit):
        BPE(io.StringIO(NO_MERGES))
    assert encoder(tmp_path, "", NO_MERGES).encode("Hi.") == ["H@@", "i", "."]


def test_loads_more_entries_than_sacremoses_would(tmp_path):
    entries = MosesTruecaser.MAX_MODEL_ENTRIES + 1
    model = "".join(f"W{number} (1/1)\n" for number in range(entries))
    subwords = encoder(tmp_path, model, NO_MERGES).encode(f"w0 w{entries - 1} w{entries}")
    assert " ".join(subwords).replace("@@ ", "") == f"W0 W{entries - 1} w{entries}"


def test_words_whose_checksums_collide_stay_apart(tmp_path):
    ours = encoder(tmp_path, "Plumless (1/1)\n", NO_MERGES)
    assert " ".join(ours.encode("plumless buckeroo")).replace("@@ ", "") == "Plumless buckeroo"


def test_damaged_codes_are_refused(tmp_path):
    with pytest.raises(UserError, match="codes is not a file of BPE codes"):
        encoder(tmp_path, "", NO_MERGES + "a\n")
