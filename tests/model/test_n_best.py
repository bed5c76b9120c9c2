"""`--n-best` and `--length-penalty`."""

import itertools
import random

import pytest

from nmtflow import Translator, UserError
from nmtflow.config.search import Search
from nmtflow.model.translator import LineTranslator, Options, best_sums
from nmtflow.runtime.files import read_lines


@pytest.fixture
def sources(finished_demo):
    return list(read_lines(finished_demo.results / "data/split/test.et"))[:20]


def candidates(translator, lines, most):
    """The (score, text) of each line's rows."""
    rows = [row.removesuffix("\n").split("\t") for row in translator.output(lines, most, 0)]
    grouped = [(int(n), list(own)) for n, own in itertools.groupby(rows, lambda row: row[0])]
    assert [number for number, _ in grouped] == list(range(1, len(lines) + 1))
    return [[(float(score), text) for _, score, text in own] for _, own in grouped]


def test_the_best_sums_are_those_of_trying_every_way():
    draw = random.Random(1)
    choices = [[(n, -draw.random()) for n in range(size)] for size in (4, 1, 3, 5)]
    ways = sorted(itertools.product(*choices), key=lambda way: -sum(score for _, score in way))
    assert [taken for taken, _ in best_sums(choices, 6)] == [[n for n, _ in w] for w in ways[:6]]


def test_the_best_sums_of_very_many_choices():
    [(best, _), (second, total)] = best_sums([[("a", 0), ("b", -1)]] * 100_000, 2)
    assert (best.count("b"), second.count("b"), total) == (0, 1, -1)


def test_candidates_are_distinct_and_start_with_the_usual_translation(finished_demo, sources):
    translator = LineTranslator(finished_demo.model, Search(), 1, "cpu")
    copied = f"{sources[0][:-1]} https://a.ee/b."
    lines = [*sources, sources[1].upper(), f"{sources[2]} {sources[2]}", copied, "", "12:30"]
    found = candidates(translator, lines, 3)
    assert [each[0][1] for each in found] == list(translator.lines(lines))
    assert found[-2:] == [[(0, "")], [(0, "12:30")]]
    assert all(text.count("https://a.ee/b") == 1 for _, text in found[-3])
    assert max(map(len, found)) == 3
    for each in found:
        scores, texts = zip(*each, strict=True)
        assert len(set(texts)) == len(texts) and list(scores) == sorted(scores, reverse=True)


def test_the_score_of_a_line_is_the_sum_of_its_sentences(finished_demo, sources):
    translator = LineTranslator.load(finished_demo.model, Options(split_sentences=True, n_best=6))
    first, second = [line for line in sources if line.endswith(".") and '"' not in line][:2]
    one, other, both = candidates(translator, [first, second, f"{first} {second}"], 6)
    sums = {f"{a} {b}": x + y for x, a in one for y, b in other}
    assert len(both) == 6  # More than the model's own beam of 4.
    assert [score for score, _ in both] == pytest.approx([sums[text] for _, text in both], abs=2e-4)


def test_a_higher_length_penalty_gives_longer_translations(finished_demo, sources):
    puzzling = "\n".join(" ".join(reversed(line.split())) for line in sources)
    short, long = (
        Translator(finished_demo.model, length_penalty=each).translate(puzzling) for each in (0, 5)
    )
    assert len(short) < len(long)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"beam": 2, "n_best": 3}, "a beam of 2 cannot find 3"),
        ({"length_penalty": -1}, "from 0 to 5"),
        ({"length_penalty": float("nan")}, "from 0 to 5"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(UserError, match=words):
        Options(**options)
