"""Scores a converted model on dev, to choose between the best snapshot and the average."""

from collections.abc import Callable
from itertools import islice
from pathlib import Path

import ctranslate2
from sacrebleu import BLEU

from nmtflow.runtime.files import read_lines

# With greedy search, these keep `export` a short job for any model and any dev set.
MOST_LINES = 1000
_MOST_SUBWORDS = 200
_BATCH_SUBWORDS = 1024

Pair = tuple[list[str], list[str]]


def sample(source: Path, target: Path) -> list[Pair]:
    """Evenly spaced, since a user's own dev set may be sorted by topic."""
    stride = -(-sum(1 for _ in read_lines(source)) // MOST_LINES)
    lines = islice(zip(read_lines(source), read_lines(target), strict=True), 0, None, stride)
    return [(one.split(" ")[:_MOST_SUBWORDS], other.split(" ")) for one, other in lines]


def bleu(model: Path, pairs: list[Pair], join: Callable[[list[str]], str], threads: int) -> float:
    """Of tokenized text, so it is not the score that the workflow reports."""
    translator = ctranslate2.Translator(
        str(model), compute_type="int8", inter_threads=threads, intra_threads=1
    )
    sources = [source for source, _ in pairs]
    results = translator.translate_batch(
        sources,
        beam_size=1,
        batch_type="tokens",
        max_batch_size=_BATCH_SUBWORDS,
        max_decoding_length=2 * max(map(len, sources)) + 10,
        disable_unk=True,
    )
    translations = [join(result.hypotheses[0]) for result in results]
    # "zh" parts Chinese characters, which have no spaces between them, and suits the rest too.
    metric = BLEU(tokenize="zh", force=True)
    score: float = metric.corpus_score(translations, [[join(t) for _, t in pairs]]).score
    return round(score, 2)
