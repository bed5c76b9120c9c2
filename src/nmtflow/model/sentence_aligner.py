"""Finds which sentences of two documents translate each other, in time linear in their length.

The sentences' vectors give a rough path. Along it, a window at a time, links are chosen by how well
each word finds a partner. The encoder gives the words' vectors in the same pass, so no run of
sentences has to be embedded again.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import regex
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Matrix = NDArray[Any]
Shape = tuple[int, int]

_ROUGH_BAND = 20
# A window has so many sentences of both sides. Only the links at its start are kept.
_WINDOW, _SETTLED = 60, 44
_SIZES = range(1, 6)
_SHAPES = [(a, b) for a in _SIZES for b in _SIZES if a + b <= 7]
_WORD_WIDTH, _SHARPNESS, _UNTRANSLATED_WORDS = 256, 25, 0.1
# The weights of a link's features. A sentence that is left alone scores 0. They were fitted, for
# LaBSE and the default encoder at once, to Text+Berg's dev article: whole, with gaps, and with
# fewer links of several sentences.
_LINK, _ONE_TO_ONE, _FURTHER_SENTENCE, _UNEVEN = 2.17, 1.01, 0.83, -0.63
_UNENDED_INSIDE, _UNLIKE_ENDS = 0.54, -1.81
_WORD_ODDS, _MUTUAL_WORDS, _FIRST_WORDS = 0.033, 0.42, 2.8
# What subtitles gain by being on the screen together, in score and in similarity.
_TOGETHER_SCORE, _TOGETHER_SIMILARITY, _OFFSET_REACH = 6, 0.3, 15
_ENDED = regex.compile(r"""[\p{Sentence_Terminal}…][\s\p{Pe}\p{Pf}\p{Pi}"']*$""")


class Sentence(NamedTuple):
    text: str
    vector: Matrix
    words: Matrix
    seconds: tuple[float, float] | None = None
    """When a subtitle appears and goes."""


class Link(NamedTuple):
    sources: range
    targets: range
    similarity: float
    """About 0 for unrelated text, whatever the encoder, and at most about 1."""


def _unit(vectors: Matrix) -> Matrix:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9))


def _centred(vectors: Matrix) -> Matrix:
    """Take away what all have in common, such as their language. A few tell little of that."""
    return _unit(vectors - vectors.sum(0) / (len(vectors) + 5))


def word_vectors(states: Matrix) -> Matrix:
    """Return what is kept of an encoder's last states for one sentence, in 8 bits."""
    words = (states[1:-1] if len(states) > 2 else states)[:, :_WORD_WIDTH]
    words = words - words.mean(0) / 2  # All of a sentence's words hold much of its meaning.
    return np.asarray(np.rint(127 * words / abs(words).max(1, keepdims=True).clip(1e-9)), np.int8)


def _rough_path(one: Matrix, other: Matrix) -> Matrix:
    """Return a staircase from (0, 0) to the ends, which passes the sentences that match best."""
    rows, columns = len(one), len(other)
    first, last = np.zeros(rows + 1, int), np.full(rows + 1, columns)
    if min(rows, columns) > 10 * _ROUGH_BAND:  # Search only near the path of pairs of sentences.
        halves = (_unit(np.add.reduceat(x, range(0, len(x), 2))) for x in (one, other))
        coarse, every = 2 * _rough_path(*halves), np.arange(rows + 1)
        before = coarse[:, 0].searchsorted(every - _ROUGH_BAND)
        after = coarse[:, 0].searchsorted(every + _ROUGH_BAND).clip(0, len(coarse) - 1)
        first = (coarse[before, 1] - _ROUGH_BAND).clip(0, columns)
        last = (coarse[after, 1] + _ROUGH_BAND).clip(0, columns)
    totals, steps = np.zeros(columns + 1), []
    for row in range(1, rows + 1):
        start, end = first[row], last[row]
        totals[last[row - 1] : end + 1] = totals[last[row - 1]]
        old, gains = totals[start : end + 1], np.square((other[start:end] @ one[row - 1]).clip(0))
        matched = np.concatenate([old[:1], old[:-1] + gains])
        new = np.maximum.accumulate(np.maximum(old, matched))
        steps.append(np.where(new == old, 0, np.where(new == matched, 1, 2)).astype(np.int8))
        old[:] = new
    path, row, column = [(rows, columns)], rows, columns
    while row or column:  # A step goes up, both up and left, or left.
        step = 2 if not row or column > last[row] else int(steps[row - 1][column - first[row]])
        path += [(row - 1, column)] * (step == 1)
        row, column = row - (step < 2), column - (step > 0)
        path.append((row, column))
    return np.array(path[::-1])


def _in_step(sources: list[Sentence], targets: list[Sentence], matches: Matrix) -> list[Sentence]:
    """Return the target's subtitles with their times by the clock of the source.

    The offset is the median of the matches nearby, so it may drift, and jump where a scene is cut.
    """
    one, other = (np.array([each.seconds for each in side]) for side in (sources, targets))
    offsets = (one[matches[:, 0]] - other[matches[:, 1]]).mean(1)
    near = sliding_window_view(np.pad(offsets, _OFFSET_REACH, "reflect"), 2 * _OFFSET_REACH + 1)
    other = other + np.interp(range(len(other)), matches[:, 1], np.median(near, 1))[:, None]
    return [each._replace(seconds=tuple(own)) for each, own in zip(targets, other, strict=True)]


def _together(sides: Sequence[Sequence[Sentence]], a: int, b: int) -> Matrix:
    """Return the share of its time that each link's sides are both on the screen, less a half."""
    one, other = (np.array([each.seconds for each in side]) for side in sides)
    starts = one[: len(one) - a + 1, :1], other[: len(other) - b + 1, 0]
    ends = one[a - 1 :, 1:], other[b - 1 :, 1]
    both, either = np.minimum(*ends) - np.maximum(*starts), np.maximum(*ends) - np.minimum(*starts)
    return np.asarray((both / either.clip(0.01)).clip(0) - 0.5)


def _sums(values: Matrix, size: int) -> Matrix:
    """Return the sums of each run of so many rows."""
    return np.asarray(sum(values[n : len(values) - size + 1 + n] for n in range(size)))


def _word_odds(shares: Matrix, own: Matrix, other: Matrix) -> dict[int, Matrix]:
    """Return how much likelier each sentence's words are, given each run of the other side.

    `shares` says how a word's partner is spread over the other side's sentences.
    """
    found, chance = {}, other.sum(1, keepdims=True) / other.sum()
    for size in _SIZES[: len(other)]:
        odds = _sums(shares, size) / _sums(chance, size)
        found[size] = own @ np.log(_UNTRANSLATED_WORDS + (1 - _UNTRANSLATED_WORDS) * odds).T
    return found


def _scores(
    sides: Sequence[Sequence[Sentence]], ratio: float
) -> tuple[dict[Shape, Matrix], dict[Shape, Matrix]]:
    """Return each possible link's score and similarity, by its shape and its first sentences."""
    words = [_unit(np.concatenate([x.words for x in side], dtype=np.float32)) for side in sides]
    # These say which words each sentence has.
    one, other = (
        np.eye(len(side), dtype=np.float32).repeat([len(x.words) for x in side], axis=1)
        for side in sides
    )
    cosines = _centred(words[0]) @ _centred(words[1]).T
    first = cosines[np.ix_(one.argmax(1), other.argmax(1))]
    alike = np.exp(_SHARPNESS * cosines, out=cosines)
    rows, columns = alike.sum(1), alike.sum(0)
    forward = _word_odds(other @ alike.T / rows, one, other)
    backward = _word_odds(one @ alike / columns, other, one)
    mutual = (one / rows) @ np.square(alike, out=alike) @ (other / columns).T
    unended = [np.array([not _ENDED.search(x.text[-9:]) for x in side], float) for side in sides]
    scales = max(ratio, 1), max(1 / ratio, 1)
    lengths = [n * np.array([len(x.text) for x in s]) for s, n in zip(sides, scales, strict=True)]
    vectors = [np.stack([x.vector * len(x.text) ** 0.5 for x in side]) for side in sides]
    runs = [{n: _unit(_sums(own, n)) for n in _SIZES[: len(own)]} for own in vectors]
    found, similar = {}, {}
    for a, b in ((a, b) for a, b in _SHAPES if a <= len(one) and b <= len(other)):
        x, y = _sums(lengths[0], a)[:, None], _sums(lengths[1], b)
        ends = unended[0][a - 1 :, None], unended[1][b - 1 :]
        similar[a, b] = runs[0][a] @ runs[1][b].T
        found[a, b] = (
            _LINK
            + _ONE_TO_ONE * (a == b == 1)
            + _FURTHER_SENTENCE * (a + b - 2)
            + _UNEVEN * abs(x - y) / np.sqrt(x + y + 20)
            + _UNENDED_INSIDE * (_sums(unended[0], a)[:, None] + _sums(unended[1], b) - sum(ends))
            + _UNLIKE_ENDS * np.not_equal(*ends)
            + _WORD_ODDS * (_sums(forward[b], a) + _sums(backward[a], b).T)
            + _MUTUAL_WORDS * _sums(_sums(mutual, a).T, b).T
            + _FIRST_WORDS * first[: len(x), : len(y)]
        )
        if sides[0][0].seconds and sides[1][0].seconds:
            found[a, b] += _TOGETHER_SCORE * (together := _together(sides, a, b))
            similar[a, b] += _TOGETHER_SIMILARITY * together
    return found, similar


def _best_shapes(scores: dict[Shape, Matrix], rows: int, columns: int) -> list[Shape]:
    """Return the shapes of the links that have the highest sum of scores."""
    shapes = [(1, 0), *scores, (0, 1)]
    totals, taken = np.zeros((rows + 1, columns + 1)), np.full((rows + 1, columns + 1), -1)
    for row in range(1, rows + 1):
        ways = np.full((len(shapes) - 1, columns + 1), -np.inf)
        ways[0] = totals[row - 1]
        for way, ((a, b), own) in enumerate(scores.items(), 1):
            if a <= row:
                ways[way, b:] = totals[row - a, :-b] + own[row - a]
        totals[row] = np.maximum.accumulate(best := ways.max(0))
        taken[row] = np.where(best == totals[row], ways.argmax(0), -1)
    found = []
    while rows or columns:
        found.append(shape := shapes[taken[rows, columns]])
        rows, columns = rows - shape[0], columns - shape[1]
    return found[::-1]


def align(sources: Sequence[Sentence], targets: Sequence[Sentence]) -> Iterator[Link]:
    """Yield links that hold each sentence once, in order. Each side must have a sentence."""
    sides, vectors = [], []
    for side in (sources, targets):
        vectors.append(_centred(np.stack([each.vector for each in side])))
        sides.append([x._replace(vector=v) for x, v in zip(side, vectors[-1], strict=True)])
    steps = np.diff(path := _rough_path(*vectors), axis=0)
    matches = path[:-2][(steps[:-1, 1] & steps[1:, 0]).astype(bool)]
    if len(matches) and sources[0].seconds and targets[0].seconds:
        sides[1] = _in_step(sides[0], sides[1], matches)
    lengths = [50 + sum(len(sides[side][n].text) for n in matches[:, side]) for side in (0, 1)]
    row = column = 0
    while row + column < len(path) - 1:
        end = path[min(row + column + _WINDOW, len(path) - 1)]
        window = sides[0][row : end[0]], sides[1][column : end[1]]
        scores, similar = _scores(window, lengths[1] / lengths[0]) if all(window) else ({}, {})
        i = j = 0
        for a, b in _best_shapes(scores, *map(len, window)):
            if i + j >= _SETTLED and sum(end) < len(path) - 1:
                break
            similarity = float(similar[a, b][i, j]) if a and b else 0
            yield Link(range(row, row + a), range(column, column + b), similarity)
            i, j, row, column = i + a, j + b, row + a, column + b
