"""Requests of the corpus steps."""

from math import ceil

from nmtflow.config.schema import Config
from nmtflow.sizing.request import Request


def requests(config: Config, text_bytes: int) -> dict[str, Request]:
    """By rule name, for training corpora of `text_bytes` once unpacked, both sides together."""
    megabytes = text_bytes / 1e6
    # Reading is the work of one thread, so a third would mostly wait.
    threads = 1 if megabytes < 20 else 2
    drawn = sum(size for size in (config.dev, config.test) if isinstance(size, int))
    # The blocks in hand or one line at the limit, and a few bytes a pair for the drift warning.
    reading_mb = 250 + min(8 * megabytes, 250) + 0.05 * megabytes
    # A few buckets, which grow only from 6 GB to 25 GB, and the candidates for dev and test.
    splitting_mb = 300 + min(8 * megabytes, 400) + min(0.04 * megabytes, 1000) + drawn / 500
    # Enough for the slowest cases, TMX and lines of one word. Most corpora take a tenth of it.
    reading_seconds = 0.3 * megabytes
    splitting_seconds = (0.6 if config.clean.drop_wrong_language else 0.15) * megabytes
    return {
        "concatenate": Request(threads, ceil(reading_mb), 5 + ceil(reading_seconds / 60)),
        "split": Request(threads, ceil(splitting_mb), 5 + ceil(splitting_seconds / 60)),
    }
