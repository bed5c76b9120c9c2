import random

import pytest
from data.support import prepare, read, read_stats, sentences, write_pairs

PROSE = [
    (
        "Eile õhtul käisime sõpradega kinos, aga film oli igav.",
        "Last night we went to the cinema, but the film was dull.",
    ),
    (
        "Ilm on täna väga ilus ja päike paistab terve päeva.",
        "The weather is very nice today and the sun shines all day.",
    ),
    (
        "Ta ütles, et jõuab homme hommikul rongiga linna.",
        "She said that she would get to town by train in the morning.",
    ),
]


def warnings(corpus, source="et"):
    read(write_pairs("news", corpus, (source, "en")), source=source)
    found = read_stats()["warnings"]
    assert all(warning.startswith("news: ") for warning in found)
    return found


def test_good_corpora_get_none():
    assert warnings(PROSE) == []
    corpus = sentences(5000)
    assert warnings(corpus) == []
    assert warnings(sorted(corpus, key=lambda pair: len(pair[0]))) == []


def test_noise_is_no_drift():
    corpus, other = sentences(5000), sentences(5000, seed=1)
    rng = random.Random(1)
    noisy = [(a[0], rng.choice([a, b])[1]) for a, b in zip(corpus, other, strict=True)]
    (warning,) = warnings(noisy)
    assert "about 50% of its pairs look mismatched" in warning


def test_a_side_that_was_sorted_by_itself():
    sources, targets = zip(*sentences(3000), strict=True)
    (warning,) = warnings(list(zip(sources, sorted(targets), strict=True)))
    assert "do not look aligned" in warning


def test_swapped_sides(capsys):
    (warning,) = warnings([pair[::-1] for pair in PROSE])
    assert "swapped" in warning
    assert f"warning: {warning}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("size", "at", "lost"), [(200, 100, 1), (3000, 1234, 1), (3000, 0, 1), (3000, 900, 400)]
)
@pytest.mark.parametrize("slipping", [0, 1])
def test_drift(size, at, lost, slipping):
    sides = [list(side) for side in zip(*sentences(size), strict=True)]
    del sides[slipping][at : at + lost]
    sides[slipping] += [pair[slipping] for pair in sentences(lost, seed=1)]
    (warning,) = warnings(list(zip(*sides, strict=True)))
    line = int(warning.partition("from about line ")[2].partition(":")[0].replace(",", ""))
    assert abs(line - at) <= 10
    assert f"{lost} line{'s' * (lost > 1)} {['below', 'above'][slipping]}" in warning


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda text: text.replace(",", " ,").replace(".", " ."), "already tokenized"),
        (lambda text: text.replace(" the ", " Tom&apos;s "), "escaped"),
        (lambda text: '"' + text.replace(" the ", ' ""the"" ') + '"', "doubled quotes"),
        (lambda text: text.replace(" the ", " th@@ e "), "subwords"),
        (lambda text: text.replace(" ", " ▁"), "subwords"),
    ],
)
def test_text_that_is_already_prepared(change, fault):
    (warning,) = warnings([(source, change(target)) for source, target in PROSE])
    assert fault in warning and "news.en" in warning


@pytest.mark.parametrize(
    ("language", "words"),
    [("zh", "我们 昨天 晚上 和 朋友 去 看 电影"), ("th", "เมื่อคืน เรา ไป ดู หนัง กับ เพื่อน")],
)
def test_a_language_without_spaces(language, words):
    (warning,) = warnings([(words.replace(" ", ""), PROSE[0][1])] * 3, language)
    assert "without spaces" in warning
    assert warnings([(words, PROSE[0][1])] * 3, language) == []


def test_own_sets_are_looked_at_too():
    write_pairs("mine", [pair[::-1] for pair in PROSE])
    _, stats = prepare(write_pairs("c", sentences(9)), test="mine")
    (warning,) = stats["warnings"]
    assert warning.startswith("mine: the sides look swapped")
