"""The two steps and the tokenizer of a model folder, in the test's own process."""

import random

import pytest
from sentencepiece import SentencePieceProcessor

from nmtflow.data.normalize import normalize
from nmtflow.data.words import count_words
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, read_lines, write_text
from nmtflow.tokenizers import MAX_SUBWORDS
from nmtflow.tokenizers.sentencepiece import MODEL, SentencePiece
from nmtflow.tokenizers.sentencepiece.steps import apply, learn

LIMITS = {"min_tokens": 1, "max_tokens": 100, "max_ratio": 9}
AWKWARD = [
    "「猫」は，１２３円です！？（本当）…",
    "It’s 10:30, “Yes,” she said. Tom's [A&B] &amp; <i> x|y",
    "<s> <unk> </s> <blank> <0x41> hommi@@ kul",
    "▁ a▁b ▅ ⁇ \ufffd",
    "İyi ﬁn ½ ｶﾀｶﾅ 🐈 𠮷",
    "แมวนอนอยู่บนโซฟา می\u200cخواهم",
]


def corpus(pairs, characters=300):
    """Chinese-looking lines without spaces, and Latin ones with about as many words."""
    chance = random.Random(1)
    han = [chr(0x4E00 + n) for n in range(characters)]
    words = ["".join(chance.choices("aeikmnost", k=chance.randint(2, 7))) for _ in range(400)]
    lengths = [chance.randint(12, 30) for _ in range(pairs)]
    return [
        ("".join(chance.choices(han, k=2 * n)) + "。", " ".join(chance.choices(words, k=n)) + ".")
        for n in lengths
    ]


def prepare(folder, train, test=None, size=800, algorithm="unigram", threads=1, **limits):
    texts, outputs = [], []
    for part, pairs in {"train": train, "dev": train[:5], "test": test or train[:5]}.items():
        for side in (0, 1):
            texts.append(folder / f"split/{part}.{side}")
            outputs.append(folder / f"{part}.{side}")
            write_text(texts[-1], "".join(f"{pair[side]}\n" for pair in pairs))
    limits, model = LIMITS | limits, folder / MODEL
    learn(texts[:2], size, algorithm, **limits, model=model)
    files = {name: folder / name for name in ("vocab", "config", "stats")}
    apply(model, size, texts, **limits, outputs=outputs, **files, threads=threads)
    # OpenNMT-py splits each line of the vocabulary at any white space.
    assert {len(line.split()) for line in read_lines(folder / "vocab")} == {2}
    return SentencePiece(folder, "zh")


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    return prepare(tmp_path_factory.mktemp("pieces"), corpus(200))


@pytest.mark.parametrize("algorithm", ["unigram", "bpe"])
def test_any_text_has_known_pieces_and_comes_back_as_written(tmp_path, algorithm):
    test = [(line, line) for line in ["", *AWKWARD]]
    tokenizer = prepare(tmp_path, corpus(200) + test[1:4], test, algorithm=algorithm)
    known = {line.split("\t")[0] for line in read_lines(tmp_path / "vocab")}
    assert not known & {"<unk>", "<s>", "</s>", "<blank>"}
    for (line, _), prepared in zip(test, read_lines(tmp_path / "test.0"), strict=True):
        segments = tokenizer.encode(line)
        assert " ".join(piece for each in segments for piece in each) == prepared
        assert known >= set(prepared.split())
        assert tokenizer.decode(segments, line) == line


def test_random_text_comes_back(tokenizer):
    chance = random.Random(1)
    alphabet = [*"".join(AWKWARD), *"一丁 \t\n", "<0x0A>"]
    for _ in range(300):
        line = normalize("".join(chance.choices(alphabet, k=chance.randint(0, 30))))
        assert tokenizer.decode(tokenizer.encode(line), line) == line


def test_the_stock_library_reads_the_model_and_the_text(tmp_path):
    pairs = corpus(200)
    prepare(tmp_path, pairs)
    stock = SentencePieceProcessor(str(tmp_path / MODEL))
    lines = [stock.decode(line.split()) for line in read_lines(tmp_path / "train.0")]
    assert lines == [source for source, _ in pairs]


def test_bytes_that_are_no_text_never_reach_the_output(tokenizer):
    written = ["▁a", "<0x0A>", "b", "<0xE7>", "<0x8C>", "▁", "<0x00>", "c"]
    assert tokenizer.decode([written], "source") == "a b c"


@pytest.mark.parametrize(
    ("part", "ending"),
    [
        ("一丁七万丈三上下。", "。"),
        ("Mene toisest, ennast.", "."),
        ("一丁七万，", "，"),
        ("omas", "s"),
    ],
)
def test_a_long_line_is_cut_at_the_best_place_and_loses_nothing(tokenizer, part, ending):
    line = (" " if part.isascii() else "").join([part] * 300)
    segments = tokenizer.encode(line)
    assert all(0 < len(each) <= MAX_SUBWORDS for each in segments)
    assert {tokenizer.join(each)[-1] for each in segments} == {ending}
    assert (len(segments) == 300) == (ending in "。.")
    assert tokenizer.decode(segments, line) == line


def test_one_endless_word_is_cut_too(tokenizer):
    segments = tokenizer.encode("q" * 1000)
    assert max(map(len, segments)) == MAX_SUBWORDS
    assert "".join(map(tokenizer.join, segments)) == "q" * 1000


def test_a_vocabulary_too_large_is_reduced_and_that_is_said(tmp_path, capsys):
    prepare(tmp_path, corpus(20), size=32_000)
    pieces = len(SentencePieceProcessor(str(tmp_path / MODEL)))
    assert pieces < 2000
    [warning] = read_json(tmp_path / "stats")["warnings"]
    assert f"reduced from 32,000 to {pieces:,} pieces" in warning
    assert warning in capsys.readouterr().err


def test_more_characters_than_pieces_are_spelt_in_bytes(tmp_path):
    pairs = corpus(200, characters=3000)
    tokenizer = prepare(tmp_path, pairs, size=500)
    assert len(SentencePieceProcessor(str(tmp_path / MODEL))) == 500
    assert read_json(tmp_path / "stats")["warnings"] == []
    assert tokenizer.decode(tokenizer.encode(pairs[0][0]), "") == pairs[0][0]


def test_no_file_depends_on_the_threads(tmp_path):
    for threads in (1, 3):
        prepare(tmp_path / str(threads), corpus(200), threads=threads)
    for name in (MODEL, "train.0", "train.1", "vocab", "stats"):
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "3" / name).read_bytes()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", 0),
        ("Two words.", 2),
        ("我们今天去北京", 4),
        ("iPhoneを買いました", 4),
        ("แมวนอนอยู่บนโซฟา", 4),
    ],
)
def test_words_are_counted_with_or_without_spaces(line, words):
    assert count_words(line) == words


def test_the_filter_drops_by_words_in_any_script_and_spares_test(tmp_path):
    long, uneven = ("猫" * 202, "cat " * 99 + "cat"), ("猫" * 40, "cat")
    prepare(tmp_path, [*corpus(50), long, uneven], test=[long, uneven])
    train = read_json(tmp_path / "stats")["train"]
    assert (train["kept"], train["dropped"]["too_long"], train["dropped"]["ratio"]) == (50, 1, 1)
    counts = [len(list(read_lines(tmp_path / name))) for name in ("train.0", "train.1", "test.0")]
    assert counts == [50, 50, 2]


def test_a_filter_that_leaves_nothing_says_why(tmp_path):
    with pytest.raises(UserError, match=r"left none of the 20 pairs .* filter.max_tokens \(2\)"):
        prepare(tmp_path, corpus(20), max_tokens=2)


@pytest.mark.parametrize("target", [b"a\n", b"a\nb\nc\n", b"a\n\xe9\n"])
def test_split_text_that_was_edited_is_refused(tmp_path, target):
    sides = [tmp_path / "source", tmp_path / "target"]
    sides[0].write_text("a\nb\n")
    sides[1].write_bytes(target)
    with pytest.raises(UserError, match="If they were edited"):
        learn(sides, 400, "unigram", **LIMITS, model=tmp_path / MODEL)


def test_text_that_is_full_of_the_librarys_own_marks_is_learnt_from(tmp_path):
    pairs = [(f"▅ {source}", f"▁{target}▅") for source, target in corpus(20)]
    tokenizer = prepare(tmp_path, pairs)
    assert tokenizer.decode(tokenizer.encode(pairs[0][1]), "") == pairs[0][1]


def test_a_damaged_model_is_refused(tmp_path):
    (tmp_path / MODEL).write_bytes(b"cut short")
    with pytest.raises(ValueError, match=MODEL):
        SentencePiece(tmp_path, "zh")
