import random
import sys
import unicodedata

import pytest
import regex

from nmtflow.data import lines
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


def test_letter_case_never_changes_a_caseless_hash():
    texts = [f"a{c}" for c in EVERY_CHARACTER if c.swapcase() != c] + ["ΟΔΟΣ Straße"]
    expected = lines.caseless_hashes(lines.from_strings(texts)).tolist()
    for change in (str.upper, str.lower, str.casefold):
        assert lines.caseless_hashes(lines.from_strings(map(change, texts))).tolist() == expected


def test_caseless_hashes_know_turkish_and_keep_accents():
    upper, lower, other = lines.caseless_hashes(
        lines.from_strings(["İYİ IŞIK", "iyi ışık", "iyi isik"])
    )
    assert upper == lower != other
