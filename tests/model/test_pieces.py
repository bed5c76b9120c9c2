import random

from nmtflow.tokenizers.moses_bpe.long_lines import MAX_SUBWORDS, pieces


def test_pieces_lose_nothing_and_end_at_the_best_place():
    chance = random.Random(1)
    for kinds in (["a", "b@@", ",", "."], ["a", "b@@", ","], ["a", "b@@"], ["b@@"]):
        subwords = chance.choices(kinds, k=1500)
        *full, last = pieces(subwords)
        assert [subword for piece in [*full, last] for subword in piece] == subwords
        assert all(0 < len(piece) <= MAX_SUBWORDS for piece in [*full, last])
        assert {piece[-1] for piece in full} == (set(kinds[2:]) or {kinds[0]})


def test_a_long_line_goes_sentence_by_sentence_and_a_short_one_whole():
    sentences = [["ask", "Mr@@", ".", "Tamm", "."], ["(", "why", "?", "!", ")"], ["好", "。"]]
    line = [subword for sentence in sentences for subword in sentence]
    assert pieces(line) == [line]
    assert pieces(line * 20) == sentences * 20
