import random
import sys
import unicodedata

import pytest
import regex

from nmtflow.data import lines, words
from nmtflow.data.normalize import normalize

EVERY_CHARACTER = [
    c
    for c in map(chr, range(sys.maxunicode + 1))
    if unicodedata.category(c) not in ("Cs", "Cn", "Co")
]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        *[(f"red{c}car", "red car") for c in "\t\r\u2028\u2029\x85\v\f\x1c\xa0\u2009\u202f\u3000"],
        *[(f"re{c}d", "red") for c in "\0\x07\x1b\x7f\x9f\u200b\ufeff\xad\u200f"],
        ("  a \0  b \u200b", "a b"),
        ("o\u0303un", "õun"),
        ("o\0\u0303un", "õun"),
        ("می\u200cخواهم क्\u200dष", "می\u200cخواهم क्\u200dष"),
        ("menu\uffe8home <s> <unk>", "menu│home <s> <unk>"),
        ("½ ﬁ ²", "½ ﬁ ²"),
    ],
)
def test_normalize(line, expected):
    assert normalize(line) == expected


def test_no_control_and_no_other_space_is_left():
    text = normalize("x".join(EVERY_CHARACTER))
    assert set(regex.findall(r"[\s\p{Cc}\uffe8]", text)) == {" "}
    assert text.split() == text.split(" ")
    assert normalize(text) == text


def test_blocks_are_normalised_like_single_lines():
    rng = random.Random(1)
    odd = "ab  \t\0\x7f\xa0o\u0303\u1100\u1161\u11a8가\u0b47\u0b3e\u212b\U0001d15e\uffe8"
    texts = [f"a{c}b" for c in EVERY_CHARACTER if c != "\n"]
    texts += [
        unicodedata.normalize("NFD", c)
        for c in EVERY_CHARACTER
        if unicodedata.decomposition(c) or "가" <= c <= "각"
    ]
    texts += ["".join(rng.choices(odd, k=rng.randint(0, 5))) for _ in range(20_000)]
    block = lines.from_strings(["cut off", " first", *texts])[1:]
    assert lines.to_strings(lines.normalized(block)) == ["first", *map(normalize, texts)]


def test_letter_case_never_changes_the_letters():
    texts = [f"a{c}" for c in EVERY_CHARACTER if c.swapcase() != c] + ["ΟΔΟΣ Straße"]
    for change in (str.upper, str.lower, str.casefold):
        assert [words.letters(change(text)) for text in texts] == list(map(words.letters, texts))


@pytest.mark.parametrize(
    ("one", "same", "other"),
    [
        ("It's 5 o'clock.", "“ it &apos;s 5 o’ _clock ”", "It's 6 o'clock."),
        ("İYİ IŞIK", "iyi ışık", "iyi isik"),
        ("Õun", "o\u0303un", "Oun"),
        ("वह काम है।", "वह काम है", "वह कम है।"),
        ("他有３本书。", "他 有 3 本 书", "他有4本书。"),
        ("ฉันกิน ข้าว", "ฉันกินข้าว", "ฉันกินขาว"),
        ("Save ❤\ufe0f", "~Save™", "Saves"),
        (". . .", "...", "?"),
        ("&notes", "notes", "es"),
    ],
)
def test_the_same_sentence_has_the_same_letters_and_digits(one, same, other):
    assert words.letters(one) == words.letters(same) != words.letters(other)


def test_the_letters_of_many_lines_are_those_of_each():
    rng = random.Random(0)
    odd = [*"aZ5 .&;ßİ\u0307ﬁ½…语🎉", "&amp;", "&Auml;", "&#10;", "&#x303;"]
    texts = ["".join(rng.choices(odd, k=rng.randint(0, 5))) for _ in range(5000)]
    texts += ["".join(EVERY_CHARACTER[n : n + 50]) for n in range(0, len(EVERY_CHARACTER), 50)]
    texts = list(map(normalize, texts))
    found = lines.letters(lines.from_strings(["cut off", *texts])[1:])
    assert lines.to_strings(found) == list(map(words.letters, texts))
    assert not len(lines.letters(lines.from_strings([])))


def test_punctuation_does_not_make_a_short_sentence_distinctive():
    assert not words.is_distinctive("&quot; Thank you , sir . &quot;")
    assert words.is_distinctive("Thank you, dear sir")
    assert words.is_distinctive("我今天没有时间去商店")
