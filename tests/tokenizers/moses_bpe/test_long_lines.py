import random

from nmtflow.tokenizers.moses_bpe import MAX_SUBWORDS, segments


def test_pieces_lose_nothing_and_end_at_the_best_place():
    chance = random.Random(1)
    for kinds in (["a", "b@@", ",", "."], ["a", "b@@", ","], ["a", "b@@"], ["b@@"]):
        subwords = chance.choices(kinds, k=1500)
        *full, last = segments(subwords)
        assert [subword for segment in [*full, last] for subword in segment] == subwords
        assert all(0 < len(segment) <= MAX_SUBWORDS for segment in [*full, last])
        assert {segment[-1] for segment in full} == (set(kinds[2:]) or {kinds[0]})


def test_a_long_line_goes_sentence_by_sentence_and_a_short_one_whole():
    sentences = [["ask", "Mr@@", ".", "Tamm", "."], ["(", "why", "?", "!", ")"], ["好", "。"]]
    line = [subword for sentence in sentences for subword in sentence]
    assert segments(line) == [line]
    assert segments(line * 20) == sentences * 20
