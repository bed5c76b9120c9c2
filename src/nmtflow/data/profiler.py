"""This module estimates the profile of the corpora, their size and vocabulary, from a sample."""

import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, chain

from nmtflow.data import slow_reading
from nmtflow.data.corpora import Corpus
from nmtflow.data.decode import encode
from nmtflow.data.names import Languages
from nmtflow.data.profile import Profile
from nmtflow.data.read import CorpusReader, readers
from nmtflow.data.sample import excerpt, of_all_pairs, rough_bytes, sentences, uncut_format
from nmtflow.runtime.errors import UserError

SAMPLE_BYTES = 12_000_000
_MOST_CORPORA = 24
# A narrow sample finds few new words, and the rest of a corpus is seldom as narrow.
_LEAST_GROWTH = 0.5
# Marks stay in their word, as in Moses' tokenizer. `re` has no class for them, so list the breaks.
_PUNCTUATION = re.compile("[!-,./:-@[-`{-\xbf\u2010-\u2bff\u3000-\u3004\u3008-\u3020\uff01-\uff0f]")
_UNREADABLE = (UserError, OSError)


def _readers(corpora: Sequence[Corpus], languages: Languages) -> Iterator[tuple[CorpusReader, int]]:
    for corpus in corpora:
        with suppress(*_UNREADABLE):
            for reading in readers([corpus], languages):
                yield reading, sum(map(rough_bytes, reading.files))


def _weights(sizes: list[int]) -> dict[int, float]:
    """Choose the corpora to sample, and return by index how many bytes each one stands for."""
    if len(sizes) <= _MOST_CORPORA:
        return {index: size for index, size in enumerate(sizes) if size}
    ends, stride = list(accumulate(sizes)), sum(sizes) / _MOST_CORPORA
    hits = Counter(bisect(ends, (slot + 0.5) * stride) for slot in range(_MOST_CORPORA))
    return {index: count * stride for index, count in hits.items() if stride}


def _grown(counts: Counter[str], scale: float) -> tuple[float, float, float, float]:
    """Estimate the distinct items in a text that is `scale` times as long as the sample.

    Return their number, their bytes, their characters and the exponent of their growth. That
    exponent is the share of items that were seen only once (Good-Turing).
    """
    once = [item for item, count in counts.items() if count == 1]
    growth = max(len(once) / max(len(counts), 1), _LEAST_GROWTH)
    new = len(counts) * (scale**growth - 1)
    known, rare = "".join(counts), "".join(once or counts)
    repeats = new / max(len(once or counts), 1)
    size = len(encode(known)) + repeats * len(encode(rare))
    return len(counts) + new, size, len(known) + repeats * len(rare), growth


def _vocabulary(lines: set[str], scale: float) -> dict[str, float]:
    """Estimate the vocabulary of a text that is `scale` times as long as these lines."""
    chunks = Counter(chain.from_iterable(map(str.split, lines)))
    words: Counter[str] = Counter()
    for chunk, count in chunks.items():
        for word in _PUNCTUATION.split(chunk):
            words[word] += count
    found: dict[str, float] = {}
    found["chunks"], found["chunk_bytes"], _, growth = _grown(chunks, scale)
    found["words"], found["word_bytes"], found["word_characters"], _ = _grown(words, scale)
    found["characters"] = len(set("".join(chunks)))
    return found | {"growth": growth * found["chunks"]}


def _usual(size: float) -> dict[str, float]:
    """Return typical figures for `size` bytes of text that could not be sampled.

    They assume sentences of 20 words, in a language with many word forms.
    """
    words = 10 * size**0.62
    found = {"text": size, "pairs": size / 250, "running_words": size / 6.5, "words": words}
    found |= {"word_bytes": 10 * words, "word_characters": 10 * words, "growth": words}
    return found | {"chunks": 1.6 * words, "chunk_bytes": 16 * words}


def _samples(
    reading: CorpusReader, share: float, languages: Languages
) -> Iterator[tuple[Sequence[list[str]], float, dict[str, float]]]:
    """Yield, for each file, its sampled sides, how much more it holds, and what is slow in it."""
    with suppress(*_UNREADABLE):
        if uncut := uncut_format(reading):
            as_it_is = replace(reading, options=reading.options.model_copy(update={"repair": []}))
            whole, scale = of_all_pairs(as_it_is, share, languages)
            text = scale * sum(len(encode("\n".join(side))) for side in whole)
            yield whole, scale, slow_reading.of_format(uncut, text)
            return
    for side, file in enumerate(reading.files):
        sides: Sequence[list[str]] = ()
        with suppress(*_UNREADABLE):
            part = excerpt(file, share)
            sides = sentences(reading, side, part.data, languages)
        if not any(sides):
            yield (), 0, {}
            continue
        slow = {}
        if part.packing:
            slow[part.packing if part.packing in ("xz", "bz2") else "gz"] = part.whole_bytes
        if len(reading.files) == 1:
            slow["xml" if part.is_xml else "table"] = part.whole_bytes
        yield sides, part.whole_bytes / len(part.data), slow


def estimate_profile(corpora: Sequence[Corpus], languages: Languages) -> Profile:
    """Sample the corpora, and return the profile that the sample suggests for all of them."""
    found = list(_readers(corpora, languages))
    total = sum(size for _, size in found)
    sums: dict[str, float] = defaultdict(float)
    seen: tuple[set[str], set[str]] = (set(), set())
    unread = 0.0
    for index, weight in _weights([size for _, size in found]).items():
        reading, size = found[index]
        share = min(1, SAMPLE_BYTES / total * weight / size)
        for sides, scale, slow in _samples(reading, share, languages):
            if not any(sides):
                unread += weight / len(reading.files)
                continue
            scale *= weight / size
            for name, value in slow.items():
                sums[name] += value * weight / size
            for lines, distinct in zip(sides, seen, strict=True):
                text = encode("\n".join(lines))
                distinct.update(lines)
                sums["sampled"] += len(text)
                sums["text"] += scale * len(text)
                sums["pairs"] += scale * len(lines) / 2
                sums["running_words"] += scale * (text.count(b" ") + len(lines))
                if repairs := reading.options.repair:
                    sums["further_seconds"] += slow_reading.of_repairs(repairs, scale * len(text))
    with suppress(*_UNREADABLE):
        sums["further_seconds"] += slow_reading.of_tars(r.files[0].path for r, _ in found)
    for distinct in seen if sums["sampled"] else ():
        for name, value in _vocabulary(distinct, max(1, sums["text"] / sums["sampled"])).items():
            sums[name] += value
    for name, value in _usual(unread).items():
        sums[name] += value
    growth = sums.pop("growth", 0) / max(sums["chunks"], 1)
    return Profile(**{name: value / 1e6 for name, value in sums.items()}, growth=growth)
