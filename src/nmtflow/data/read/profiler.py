"""Estimates the size, the vocabulary and the cost of reading the corpora, from a sample."""

import math
import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nmtflow.config.corpus import Repair
from nmtflow.data import lines
from nmtflow.data.archives import (
    File,
    binary_format,
    is_tar,
    opened,
    packing,
    stored_bytes,
    unpacked_bytes,
)
from nmtflow.data.block import DropReason
from nmtflow.data.corpora import Corpus
from nmtflow.data.damage import DAMAGE
from nmtflow.data.encoding import encode
from nmtflow.data.names import Languages
from nmtflow.data.profile import Profile
from nmtflow.data.read import decode, po
from nmtflow.data.read.corpus import CorpusReader, readers
from nmtflow.data.read.formats import read_records
from nmtflow.runtime.errors import UserError

SAMPLE_BYTES = 12_000_000
_MOST_CORPORA = 24
_LINES_JUDGED = 200
# A narrow sample finds few new words, and the rest of a corpus is seldom as narrow.
_LEAST_GROWTH = 0.5
# Marks stay in their word, as in Moses' tokenizer. `re` has no class for them, so list the breaks.
_PUNCTUATION = re.compile("[!-,./:-@[-`{-\xbf\u2010-\u2bff\u3000-\u3004\u3008-\u3020\uff01-\uff0f]")
_SENTENCE_END = re.compile(r"(?<=\w\w[.!?।؟]) |(?<=[。！？])(?=.)")
_UNREADABLE = (UserError, OSError)
_PIECE_BYTES = 1 << 15
# A packed file cannot be read from its middle. This many times the sample is unpacked.
_REACH = 4

# What the fitted jobs did not do, in seconds for a million bytes on a 2.1 GHz Intel Xeon.
_FORMAT_SECONDS = {"xlsx": 0.4, "po": 0.17}
# A workbook's distinct texts are held in memory. This is an estimate from Python's strings.
_BYTES_PER_BYTE = {"xlsx": 2.5}
_REPAIR_SECONDS: dict[Repair, float] = {
    "fix-encoding": 0.26,
    "unquote": 0.01,
    "join-subwords": 0.03,
    "unescape": 0.01,
    "detokenize": 0.12,
}
_UNPACKING_SECONDS = {"gz": 0.002, "zst": 0.002, "xz": 0.014, "bz2": 0.06}
_PASSES_OVER_A_TAR = 3  # One lists it, and each side is reached from its start.


def _cost_of_format(name: str, text_bytes: float) -> dict[str, float]:
    return {
        "further_seconds": _FORMAT_SECONDS.get(name, 0) * text_bytes / 1e6,
        "further_bytes": _BYTES_PER_BYTE.get(name, 0) * text_bytes,
    }


def _needed_repairs(texts: list[str], language: str) -> list[Repair]:
    side = lines.from_strings(texts[:: len(texts) // _LINES_JUDGED + 1])
    return [repair for repair, damage in DAMAGE.items() if texts and damage.find(side, language)]


def _seconds_of_repairs(repairs: Iterable[Repair], text_bytes: float) -> float:
    return sum(_REPAIR_SECONDS.get(each, 0) for each in set(repairs)) * text_bytes / 1e6


def _seconds_of_tars(paths: Iterable[Path]) -> float:
    """Return the seconds for the archives among these files, of which only a part may be wanted."""
    seconds = 0.0
    for path in filter(is_tar, set(paths)):
        with path.open("rb") as stream:
            per_million = _UNPACKING_SECONDS.get(packing(stream) or "", 0)
        seconds += _PASSES_OVER_A_TAR * per_million * unpacked_bytes(path) / 1e6
    return seconds


@dataclass(frozen=True)
class _Excerpt:
    """Some of a file's bytes, with the size and the compression of the file."""

    data: bytes
    whole_bytes: float
    """The size of the whole file once it is unpacked."""
    packing: str | None

    @property
    def is_xml(self) -> bool:
        return self.data[:100].translate(None, b"\0\xef\xbb\xbf\xfe\xff").lstrip()[:1] == b"<"


def _pieces(stream: Any, count: int, stride: int, seeks: bool) -> Iterator[bytes]:
    """Yield whole lines from several places, since a large file often joins many corpora."""
    for number in range(count):
        piece = stream.read(_PIECE_BYTES)
        start = piece.find(b"\n") + 1 if number else 0
        yield piece[start : piece.rfind(b"\n") + 1]
        if seeks:
            stream.seek((number + 1) * stride)
        else:
            stream.read(stride - _PIECE_BYTES)


def _rough_bytes(file: File) -> int:
    """Return a quick estimate of the file's unpacked size."""
    return stored_bytes(file) if file.member else unpacked_bytes(file.path)


def _excerpt(file: File, share: float) -> _Excerpt:
    """Return an excerpt that holds about this share of the file."""
    size = _rough_bytes(file)
    count = 1 + int(share * size) // _PIECE_BYTES
    with opened(file) as (_, stream):
        head = _Excerpt(stream.read(_PIECE_BYTES), 0, None)
    # UTF-16 and XML cannot be cut at any LF, nor can lines that outrun a piece.
    in_lines = not (head.is_xml or b"\0" in head.data or head.data.count(b"\n") < 4)
    with opened(file) as (stored, stream):
        seeks = stream is stored and not file.member
        if in_lines and share < 1 and count > 1:
            stride = size // count if seeks else min(size // count, _REACH * _PIECE_BYTES)
            data = b"".join(_pieces(stream, count, max(stride, _PIECE_BYTES), seeks))
        else:
            data = stream.read(count * _PIECE_BYTES)
        unpacked, taken = stream.tell(), stored.tell()
        if stream is stored:
            return _Excerpt(data, size, "zip" if file.member else None)
        if not stream.read(1):
            whole: float = unpacked
        elif file.member:
            whole = size * unpacked / taken
        else:
            whole = unpacked_bytes(file.path, unpacked / taken)
        stored.seek(0)
        return _Excerpt(data, whole, packing(stored))


def _uncut_format(reading: CorpusReader) -> str | None:
    """Return the format of a corpus of which no excerpt can be read, or else None."""
    file = reading.files[0]
    found = binary_format(file)
    return found or ("po" if po.is_catalogue(decode.head(file, reading.options.encoding)) else None)


def _of_all_pairs(
    reading: CorpusReader, share: float, languages: Languages
) -> tuple[list[list[str]], float]:
    """Read a whole corpus, and return that share of each side with how much more it all is."""
    found: list[list[str]] = [[], []]
    count = 0
    for block in reading.raw_blocks(languages, training=True):
        usable = block.drop_reason == DropReason.NONE
        before, count = count, count + int(usable.sum())
        wanted = math.ceil(share * count) - math.ceil(share * before)
        for sample, side in zip(found, (block.source, block.target), strict=True):
            sample += lines.to_strings(side.filter(usable)[:wanted], "surrogateescape")
    return found, count / max(len(found[0]), 1)


def _of_documents(
    reading: CorpusReader, share: float, languages: Languages
) -> tuple[list[list[str]], float]:
    """Return about that share of the sentences of two documents, with how much more they have."""
    from nmtflow.data.read.documents import segments  # Slow to import.

    found, stride = segments(reading.options, languages), int(1 / share)
    sample = ([each.plain for each in side[::stride]] for side in found)
    sides = [[x for text in own for x in _SENTENCE_END.split(text)] for own in sample]
    return sides, sum(map(len, found)) / (sum(len(side[::stride]) for side in found) or 1)


def _sentences(
    reading: CorpusReader, side: int, data: bytes, languages: Languages
) -> tuple[list[str], list[str]]:
    """Return the source and target sentences in `data`, an excerpt of `reading.files[side]`."""
    found: tuple[list[str], list[str]] = ([], [])
    # An excerpt ends anywhere, which a reader may refuse. What it gave until then stands.
    with TemporaryDirectory() as folder, suppress(UserError):
        file = File(Path(folder) / reading.files[side].name)
        file.path.write_bytes(data)
        if len(reading.files) == 2:
            found[side].extend(decode.text_lines(file, reading.options.encoding))
        else:
            for _, source, target, drop_reason in read_records(file, reading.options, languages):
                if drop_reason == DropReason.NONE:
                    found[0].append(source)
                    found[1].append(target)
    return found


def _readers(corpora: Sequence[Corpus], languages: Languages) -> Iterator[tuple[CorpusReader, int]]:
    for corpus in corpora:
        with suppress(*_UNREADABLE):
            for reading in readers([corpus], languages):
                yield reading, sum(map(_rough_bytes, reading.files))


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


def _vocabulary(texts: set[str], scale: float) -> dict[str, float]:
    """Estimate the vocabulary of a text that is `scale` times as long as these lines."""
    chunks = Counter(chain.from_iterable(map(str.split, texts)))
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
        if reading.options.align:
            yield *_of_documents(reading, share, languages), {}
            return
        if uncut := _uncut_format(reading):
            whole, scale = _of_all_pairs(reading, share, languages)
            text = scale * sum(len(encode("\n".join(side))) for side in whole)
            yield whole, scale, _cost_of_format(uncut, text)
            return
    for side, file in enumerate(reading.files):
        sides: Sequence[list[str]] = ()
        with suppress(*_UNREADABLE):
            part = _excerpt(file, share)
            sides = _sentences(reading, side, part.data, languages)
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
            for texts, distinct, language in zip(sides, seen, languages, strict=True):
                text = encode("\n".join(texts))
                distinct.update(texts)
                sums["sampled"] += len(text)
                sums["text"] += scale * len(text)
                sums["pairs"] += scale * len(texts) / 2
                sums["running_words"] += scale * (text.count(b" ") + len(texts))
                repairs = [*reading.options.repair, *_needed_repairs(texts, language)]
                sums["further_seconds"] += _seconds_of_repairs(repairs, scale * len(text))
    with suppress(*_UNREADABLE):
        sums["further_seconds"] += _seconds_of_tars(r.files[0].path for r, _ in found)
    for distinct in seen if sums["sampled"] else ():
        for name, value in _vocabulary(distinct, max(1, sums["text"] / sums["sampled"])).items():
            sums[name] += value
    for name, value in _usual(unread).items():
        sums[name] += value
    growth = sums.pop("growth", 0) / max(sums["chunks"], 1)
    return Profile(**{name: value / 1e6 for name, value in sums.items()}, growth=growth)
