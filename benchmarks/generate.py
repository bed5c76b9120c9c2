"""Writes a seeded parallel corpus of any size, whose vocabulary keeps growing as real text's does.

A word's rank follows Zipf's law up to a bend, and a steeper power law after it, with no end. The
number of distinct words then grows as a power of the text's length (Heaps' law). The sides agree
in length and in which lines repeat; they are no translations.
"""

import argparse
import random
import zlib
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nmtflow.runtime import files
from nmtflow.tokenizers.moses_bpe import strings

LINES_PER_BLOCK = 20_000
STEMS = 200_000  # Rarer words are compounds of two.
REPEATED = 0.03
# What follows a word, and how often, inside a line and at its end.
BETWEEN = {" ": 900, ", ": 62, ". ": 8, ": ": 4, "; ": 2, "-": 6, "/": 1, "'s ": 4, " – ": 2}
BETWEEN |= {" (": 3, ") ": 3, ' "': 2, '" ': 1, " “": 1, "” ": 1}
ENDINGS = {".\n": 720, "\n": 130, "?\n": 70, "!\n": 40, "...\n": 15, '."\n': 15, ").\n": 10}


@dataclass(frozen=True)
class Language:
    code: str
    vowels: str
    consonants: str
    relative_length: float
    syllables_per_decade: float  # Of rank: rare words are longer.
    bend: int
    heaps: float  # The exponent with which the vocabulary grows.


@dataclass(frozen=True)
class Style:
    words: float = 20  # In a line, on average.
    growth: float = 0  # Added to each language's `heaps`.
    script: str = "latin"  # Of the first language. `han` has no spaces between words.


LANGUAGES = (
    Language("et", "aeiuoäõüö", "stlkmndrvgphjbfšž", 0.88, 0.68, 20_000, 0.63),
    Language("en", "eaoiuy", "tnsrhldcmfpgwbvkxjqz", 1.12, 0.58, 6_000, 0.58),
)


def stems(language: Language, rng: random.Random) -> list[str]:
    def letter(letters: str) -> str:
        return letters[int(len(letters) * rng.random() ** 1.8)]

    shapes = ["cv", "cv", "cvc", "cvc", "vc", "cvv", "v"]
    kinds = {"c": language.consonants, "v": language.vowels}
    syllables = ["".join(letter(kinds[k]) for k in rng.choice(shapes)) for _ in range(3000)]
    weights = list(accumulate(1 / rank for rank in range(5, len(syllables) + 5)))
    found: dict[str, None] = {}
    while len(found) < STEMS:
        decades = np.log10(len(found) + 1)
        count = max(1, round(0.4 + language.syllables_per_decade * decades + rng.gauss(0, 0.6)))
        word = "".join(rng.choices(syllables, cum_weights=weights, k=count))
        kind = rng.random() if len(found) > 100 else 1
        number = rng.randrange(10 ** int(decades + 1))
        if kind < 0.05:
            word = rng.choice([f"{number}", f"{number}", f"{number:,}", f"{number / 10}"])
        elif kind < 0.07:
            word = word.upper()
        elif kind < 0.2:
            word = word.capitalize()
        found[word] = None
    return list(found)


def ranks(language: Language, rng: np.random.Generator, count: int) -> np.ndarray:
    """From 0, by inverting the distribution. An offset of 2 flattens the very top."""
    slope = 1 / language.heaps - 1
    head, tail = np.log(language.bend / 2), 1 / slope
    drawn = rng.random(count) * (head + tail)
    logs = np.where(
        drawn < head, drawn, head - np.log((head + tail - drawn) / tail + 1e-12) / slope
    )
    return np.minimum(2 * np.exp(logs) - 2, float(STEMS) ** 2 / 2).astype(np.int64)


def in_script(word: str, script: str) -> str:
    if script == "latin" or not word.isalpha():
        return word
    if script == "cyrillic":
        return "".join(chr(0x430 - 32 * c.isupper() + ord(c.lower()) % 32) for c in word)
    syllables = (word[start : start + 4].lower().encode() for start in range(0, len(word), 4))
    return "".join(chr(0x4E00 + zlib.crc32(syllable) % 4000) for syllable in syllables)


def write_side(folder: Path, pairs: int, seed: int, style: Style, side: int) -> None:
    language = replace(LANGUAGES[side], heaps=LANGUAGES[side].heaps + style.growth)
    script = "latin" if side else style.script
    words = [in_script(word, script) for word in stems(language, random.Random(f"{seed} {side}"))]
    marks = [*BETWEEN, *ENDINGS]
    capitals = [word[0].upper() + word[1:] for word in words]
    written = [mark.replace(" ", "") for mark in marks] if script == "han" else marks
    pieces = pa.array([*words, *capitals, *map(str.lower, words), *written], strings.TYPE)
    between, endings = (
        np.repeat([3 * STEMS + marks.index(mark) for mark in table], list(table.values()))
        for table in (BETWEEN, ENDINGS)
    )
    with files.publish(folder / f"generated.{language.code}") as draft, draft.open("wb") as file:
        for start in range(0, pairs, LINES_PER_BLOCK):
            count = min(LINES_PER_BLOCK, pairs - start)
            shared, rng = (np.random.default_rng([seed, start, key]) for key in (2, side))
            lengths = shared.gamma(2, style.words / 2, count) * language.relative_length
            lengths = np.maximum(1, lengths * rng.normal(1, 0.12, count)).round().astype(np.int64)
            ends = lengths.cumsum()
            rank = ranks(language, rng, ends[-1])
            compounds = np.flatnonzero(rank >= STEMS)
            second, first = np.divmod(rank[compounds] - STEMS, STEMS)
            rank[compounds] = first

            ids = np.stack([rank, rng.choice(between, len(rank))], axis=1)
            ids[ends - 1, 1] = rng.choice(endings, count)
            capital = rng.random(len(rank)) < 0.02
            capital[ends - lengths] = rng.random(count) < 0.95
            capital[1:] |= ids[:-1, 1] == 3 * STEMS + marks.index(". ")
            ids[:, 0] += STEMS * capital
            ids = np.insert(ids.ravel(), 2 * compounds + 1, 2 * STEMS + second)

            offsets, data = strings.to_buffers(pc.take(pieces, ids))
            line_ends = 2 * ends + compounds.searchsorted(ends)
            lines = strings.from_buffers(offsets.take(np.append(0, line_ends)), data)
            repeats = shared.random(count) < REPEATED
            chosen = np.where(repeats, shared.integers(count, size=count), np.arange(count))
            file.write(strings.to_buffers(lines.take(chosen))[1].data)


def generate(folder: Path, pairs: int, seed: int, **style: float | str) -> None:
    """Writes `generated.et` and `generated.en`."""
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(partial(write_side, folder, pairs, seed, Style(**style)), range(2)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("pairs", type=int)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--words", type=float, default=Style.words, help="in a line, on average")
    parser.add_argument("--growth", type=float, default=0, help="0.1 gives far more distinct words")
    parser.add_argument("--script", choices=["latin", "cyrillic", "han"], default="latin")
    generate(**vars(parser.parse_args()))
