"""The steps `learn_bpe`, `apply_bpe` and `preprocess`: the merges, the subwords, the vocabulary."""

import gc
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nmtflow.config import mixing
from nmtflow.data.parallel import Workers
from nmtflow.runtime import console
from nmtflow.tokenizers.moses_bpe import MosesBpe, store, strings
from nmtflow.tokenizers.moses_bpe.merges import Codes, Symbols, learn, write_codes
from nmtflow.tokenizers.moses_bpe.store import PARTS, IdText
from nmtflow.tokenizers.moses_bpe.strings import Array, Strings
from nmtflow.tokenizers.vocabulary import Segmenter, read_vocabulary, write_for_trainer

Segment = Callable[[list[str]], list[str]]


def learn_bpe(
    texts: list[Path],
    keep: list[Path],
    merges: int,
    codes: Path,
    segments: list[Path],
    threads: int,
    temperature: float = 1,
) -> None:
    """Learn up to `merges` merges from all languages together, and write them to `codes`.

    `texts` has both sides of each pair of languages, and `keep` their filters. Each side's file
    in `segments` gets the words of train in subwords, their ids and counts. The words of a small
    pair count as much more as `temperature` has them drawn in training.
    """
    sides = [IdText(path, keep[place // 2]) for place, path in enumerate(texts)]
    boosts = mixing.boosts([side.line_count("train") for side in sides], temperature)
    total = sum(side.line_count("train") for side in sides)
    with Workers(threads).showing("count words", total, "lines") as workers:
        counted = workers.each_side(partial(_count, workers), sides)
    symbols = Symbols([text for _, _, pieces in counted for text in pieces], merges)
    evened = [np.rint(boost * each[1]) for boost, each in zip(boosts, counted, strict=True)]
    chosen = _choose(symbols, np.concatenate(evened).astype(np.int64), merges)
    segmented = map(strings.from_text, symbols.segmented())
    for path, (ids, counts, pieces) in zip(segments, counted, strict=True):
        with store.create(path) as writer:
            writer.write_words(strings.concatenate(list(islice(segmented, len(pieces)))))
            writer.append("ids", ids)
            writer.append("counts", counts)
    write_codes(codes, chosen)
    console.log(f"{len(chosen):,} merges from {sum(len(ids) for ids, _, _ in counted):,} words")
    if len(chosen) < merges:
        console.tell(
            f"Learnt {len(chosen):,} of the {merges:,} BPE merges asked for: "
            "no other pair of subwords occurs twice."
        )


def _choose(symbols: Symbols, counts: Array, merges: int) -> list[tuple[str, str]]:
    chosen = []
    gc.disable()  # The learner makes no cycles, and looking for them takes a fifth of its time.
    try:
        with console.progress("learn BPE", merges, "merges") as advance:
            for pair in islice(learn(symbols, symbols.per_cell(counts)), merges):
                chosen.append(pair)
                advance(1)
    finally:
        gc.enable()
    return chosen


def _count(workers: Workers, text: IdText) -> tuple[Array, Array, list[str]]:
    """Return the ids of the words in train, their counts, and their text, one word to a line."""
    counts = np.zeros(text.word_count(), np.int64)
    for block, lines in enumerate(workers.map(partial(text.lines, "train"), text.blocks("train"))):
        np.add.at(counts, lines.ids, 1)
        workers.advance(text.lines_in("train", block))
    ids = np.flatnonzero(counts)
    words = text.words()
    pieces = [strings.to_text(words.take(ids[rows])) for rows in strings.slices(len(ids))]
    return ids, counts.take(ids), pieces


def apply_bpe(
    texts: list[Path],
    keep: Path,
    codes: Path,
    segments: list[Path],
    train: list[Path],
    dev: list[Path],
    test: list[Path],
    threads: int,
    split_unknown: bool,
    vocab: list[Path] = [],  # noqa: B006 (never changed)
) -> None:
    """Write `train`, `dev` and `test` as text in subwords. Each list has an item per language.

    `vocab` has the vocabulary, if other pairs of languages share it.
    """
    sides = [IdText(path, keep) for path in texts]
    total = sum(side.line_count(*PARTS) for side in sides)
    segment: Segment = Codes(codes).segment
    if split_unknown:
        known = read_vocabulary(vocab[0]) if vocab else _subword_counts(segments, True)
        segment = partial(_known, segment, Segmenter(MosesBpe, known))
    with Workers(threads).showing("apply BPE", total, "lines") as workers:
        apply = partial(_apply_side, workers, segment)
        workers.each_side(apply, sides, segments, train, dev, test)


def _known(segment: Segment, segmenter: Segmenter, words: list[str]) -> list[str]:
    return [" ".join(segmenter.known(word.split(" "))) for word in segment(words)]


def _subwords(text: IdText, segments: store.Reader, segment: Segment) -> Strings:
    """Return each word in subwords, by id. A word that stands only in dropped lines is empty."""
    learnt, ids = segments.words(), segments.block("ids")
    is_new = np.zeros(text.word_count(), bool)
    for part in ("dev", "test"):
        for block in text.blocks(part):
            is_new[text.lines(part, block).ids] = True
    is_new[ids] = False
    new = segment(pc.filter(text.words(), is_new).to_pylist())
    places = np.full(text.word_count(), len(ids) + len(new))
    places[ids] = np.arange(len(ids))
    places[is_new] = len(ids) + np.arange(len(new))
    return strings.concatenate([learnt, pa.array([*new, ""], strings.TYPE)]).take(places)


def _apply_side(
    workers: Workers, segment: Segment, text: IdText, segments: Path, *outputs: Path
) -> None:
    spelling = store.Spelling(_subwords(text, store.Reader(segments), segment))
    for part, output in zip(PARTS, outputs, strict=True):
        store.write_part(workers, [(text, spelling)], part, output)


def _subword_counts(segments: list[Path], with_characters: bool) -> Counter[str]:
    """Count the subwords of train. `with_characters` adds each character in both its forms."""
    counts: Counter[str] = Counter()
    for path in segments:
        reader = store.Reader(path)
        words, weights = reader.words(), reader.block("counts")
        for rows in strings.slices(len(words), 500_000):
            pieces = pc.split_pattern(words[rows], " ")
            subwords, [ids] = strings.number([pieces.values])
            sums = np.bincount(ids, weights[rows].repeat(pieces.value_lengths().to_numpy()))
            counts.update(dict(zip(subwords.to_pylist(), map(int, sums), strict=True)))
    if with_characters:
        characters = {each for subword in counts for each in subword.removesuffix("@@")}
        # The truecaser and `train.augment` may change the case of any letter.
        characters |= {other for c in characters for other in c.swapcase() if other.isalpha()}
        counts.update({each + mark: 0 for each in characters for mark in ("", "@@")})
    return counts


def preprocess(
    segments: list[Path],
    train: list[Path],
    dev: list[Path],
    vocab: Path,
    config: Path,
    split_unknown: bool,
) -> None:
    write_for_trainer(_subword_counts(segments, split_unknown), train, dev, vocab, config)
