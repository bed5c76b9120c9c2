"""Requests of the text steps.

Memory follows the number of distinct words. The figures are about 1.6 times what
`benchmarks/scale.py` measures, on generated text with a large vocabulary: 9M words in 5 GB.
"""

from math import ceil

from nmtflow.config.schema import Config
from nmtflow.sizing.request import Request

SHARD_BYTES = 1_000_000_000


def shard_count(text_bytes: int) -> int:
    """How many jobs tokenize the corpus. No result depends on it."""
    return max(1, ceil(text_bytes / SHARD_BYTES))


def _million_words(megabytes: float) -> float:
    """Distinct ones, in both languages together, by Heaps' law."""
    return float(0.05 * megabytes**0.62)


def requests(config: Config, text_bytes: int) -> dict[str, Request]:
    """By rule name, for training corpora of `text_bytes` once unpacked, both sides together."""
    size = text_bytes / 1e6
    shard = size / shard_count(text_bytes)
    words = _million_words(size)
    threads = 1 if size < 10 else 2
    # A corpus runs out of pairs to merge at about two for each distinct word.
    merges = min(config.bpe.merges, 2e6 * words)

    def request(threads: int, megabytes: float, minutes: float) -> Request:
        return Request(threads, 50 * ceil(megabytes / 50), 5 + ceil(minutes))

    # The fixed parts of `tokenize` and `apply_bpe` leave room for a 10 MB line in dev or test.
    tokenize = 200 + 250 * threads + 330 * _million_words(shard) + 0.4 * shard
    return {
        "tokenize": request(threads, tokenize, shard / 200),
        "train_truecaser": request(threads, 300 + 240 * words + 0.05 * size, size / 500),
        "truecase": request(threads, 350 + 240 * words + 0.05 * size, size / 500),
        "filter": request(1, 150 + 20 * words, size / 2000),
        "learn_bpe": request(threads, 250 + 300 * words + merges / 300, size / 300 + merges / 5e4),
        "apply_bpe": request(threads, 500 + 140 * words, size / 400),
        "preprocess": request(1, 250 + 75 * words, size / 2000),
        "stage_text": request(1, 300 + 80 * words, size / 500),
    }
