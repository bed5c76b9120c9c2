"""This module learns how a corpus is spaced and capitalised."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

from nmtflow.runtime.files import write_json
from nmtflow.runtime.languages import base_language
from nmtflow.tokenizers.moses_bpe.detokenize import capitals, quotes, spaces
from nmtflow.tokenizers.moses_bpe.detokenize.corrections import Examples, learn_layers
from nmtflow.tokenizers.moses_bpe.detokenize.spacing_model import VERSION, SpacingModel
from nmtflow.tokenizers.moses_bpe.detokenize.tokens import is_word, plain_tokens
from nmtflow.tokenizers.moses_bpe.moses import WordTokenizer

SAMPLE_BYTES = 1_500_000
# Longer lines are not sentences, and one of them could fill the sample.
MAX_LINE_BYTES = 4000
# Where the truecaser keeps case, a capital must be this many times as common to overrule the model.
_TRUST_IN_MODEL = 5


class SpacedLine(NamedTuple):
    """This is a line's tokens, with the spacing that its writer used."""

    tokens: list[str]
    # Whether a space or an end of the line comes before each token, and after the last.
    spaced: list[bool]


def _head(text: Path) -> Iterator[str]:
    room = SAMPLE_BYTES
    with text.open("rb") as file:
        for line in file:
            room -= min(len(line), MAX_LINE_BYTES)
            if room < 0:
                return
            if len(line) <= MAX_LINE_BYTES:
                yield line.decode().removesuffix("\n")


def _sample(text: Path, language: str) -> Iterator[SpacedLine]:
    """Yield the first lines of `text`, except those whose characters the tokenizer changes."""
    tokenizer = WordTokenizer(language)
    for line in _head(text):
        tokens, chunks = plain_tokens(" ".join(tokenizer.tokenize(line))), line.split()
        if tokens and "".join(tokens) == "".join(chunks):
            breaks = set(accumulate(map(len, chunks), initial=0))
            starts = accumulate(map(len, tokens), initial=0)
            yield SpacedLine(tokens, [at in breaks for at in starts])


def _without_tokenized(lines: list[SpacedLine]) -> list[SpacedLine]:
    """Leave out lines that came already tokenized, unless they are how this corpus is written."""
    telling = [line for line in lines if not {".", ","}.isdisjoint(line.tokens[1:])]
    tokenized = {id(line) for line in telling if _is_tokenized(line)}
    if 2 * len(tokenized) > len(telling):
        return lines
    return [line for line in lines if id(line) not in tokenized]


def _is_tokenized(line: SpacedLine) -> bool:
    return all(space for token, space in zip(*line, strict=False) if token in (".", ","))


def _common_words(lines: list[SpacedLine]) -> set[str]:
    """Return the words that are mostly in lower case inside a sentence.

    Only these show where a capital is called for, since a name has one everywhere.
    """
    balance: Counter[str] = Counter()
    for tokens, _ in lines:
        for before, token in pairwise(tokens):
            if is_word(before):
                balance[token.lower()] += 1 if token[0].islower() else -1
    return {word for word, lead in balance.items() if lead > 0}


class _Evidence:
    """This counts, for each context, what was guessed and what the corpus really has."""

    def __init__(self, language: str, common_words: set[str]) -> None:
        self.language = language
        self.common_words = common_words
        self.quotes: Examples = Counter()
        self.capitals: Examples = Counter()
        self.spaces: Examples = Counter()
        self.lower_case_lines = self.cased_lines = 0

    def add(self, tokens: list[str], spaced: list[bool]) -> None:
        def as_written(at: int, quote: quotes.Quote, guess: str) -> str:
            role = quotes.observed(tokens, spaced, at)
            if role:
                self.quotes[quote, guess, role] += 1
            return role or guess

        kinds = quotes.kinds_with_roles(tokens, self.language, as_written)
        for at, gap, guess in spaces.gaps(tokens, kinds):
            self.spaces[gap, guess, spaces.SPACE if spaced[at] else spaces.JOIN] += 1
        for at, start, guess in capitals.starts(tokens, kinds):
            lower, upper = tokens[at][0].islower(), tokens[at][0].istitle()
            if start.marks == "^" and (lower or upper):
                self.cased_lines += 1
                self.lower_case_lines += lower
            if lower:
                weight = 1 if capitals.case_was_lost(start) else _TRUST_IN_MODEL
                self.capitals[start, guess, capitals.KEEP] += weight
            elif tokens[at][1:].isupper() and start.word in self.common_words:
                self.capitals[start, guess, capitals.ALL_CAPITALS] += 1
            elif upper and (start.word in self.common_words or start.marks == "^"):
                self.capitals[start, guess, capitals.CAPITAL] += 1


def learn(text: Path, language: str, out: Path) -> None:
    """Learn a spacing model from the start of `text`, which is raw and shuffled, and write it."""
    lines = _without_tokenized(list(_sample(text, language)))
    evidence = _Evidence(base_language(language), _common_words(lines))
    for line in lines:
        evidence.add(*line)
    model = SpacingModel(
        version=VERSION,
        language=evidence.language,
        lower_case_lines=round(evidence.lower_case_lines / max(evidence.cased_lines, 1), 4),
        quotes=learn_layers(evidence.quotes, quotes.TEMPLATES),
        capitals=learn_layers(evidence.capitals, capitals.TEMPLATES),
        spaces=learn_layers(evidence.spaces, spaces.TEMPLATES, spaces.WORDING),
    )
    write_json(out, model)
