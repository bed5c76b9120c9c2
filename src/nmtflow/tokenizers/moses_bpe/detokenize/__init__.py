"""Turns a model's subwords into text as people write it.

Three questions are asked in turn: whether a quotation mark opens or closes (`quotes`), whether a
word takes a capital (`capitals`), and whether a space separates two tokens (`spaces`). Each has a
guess that suits most languages, and `corrections` to it that are learnt from the training text.

Saved corrections amend those guesses, and name the fields of those modules' contexts. Fields may be
added, but a change to what a guess or a field means needs a new version of the saved file.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, write_json
from nmtflow.runtime.languages import base_language
from nmtflow.tokenizers.moses_bpe.detokenize import capitals, quotes, spaces
from nmtflow.tokenizers.moses_bpe.detokenize.corrections import (
    Examples,
    Layer,
    correct,
    learn_layers,
)
from nmtflow.tokenizers.moses_bpe.detokenize.tokens import (
    EDGE,
    is_word,
    join_subwords,
    plain_tokens,
)
from nmtflow.tokenizers.moses_bpe.moses import WordTokenizer

VERSION = 1

SAMPLE_BYTES = 1_500_000
# Longer lines are not sentences, and one of them could fill the sample.
MAX_LINE_BYTES = 4000
# Where the truecaser keeps case, a capital must be this many times as common to overrule the model.
_TRUST_IN_MODEL = 5

# A corpus is taken to use a way of starting a line if this share of its lines does.
_IN_USE = 0.01
_ESCAPED_AGAIN = re.compile(r"(?<=&amp;)(?:amp;)+")


class SpacingModel(TypedDict):
    """Holds what was learnt about how a corpus is spaced and capitalised."""

    version: int
    language: str
    # Of the lines that start with a letter that has case, the share in lower case.
    lower_case_lines: float
    quotes: list[Layer]
    capitals: list[Layer]
    spaces: list[Layer]


def _too_new(path: Path, reason: str) -> UserError:
    return UserError(
        f"{path} comes from a later release of nmtflow: {reason}.\n"
        "Upgrade nmtflow to use this model."
    )


def _layers(
    path: Path, stored: Any, context: type[quotes.Quote | capitals.Start | spaces.Gap]
) -> list[Layer]:
    layers = [Layer(fields=list(layer["fields"]), rules=dict(layer["rules"])) for layer in stored]
    if unknown := {field for layer in layers for field in layer["fields"]} - set(context._fields):
        raise _too_new(path, f"its rules use {', '.join(sorted(unknown))}")
    return layers


def _read_spacing_model(path: Path) -> SpacingModel:
    """Read a spacing model, and refuse one that is missing, damaged or from a later release."""
    try:
        stored = read_json(path)
        if stored["version"] != VERSION:
            raise _too_new(path, f"its format is version {stored['version']}, not {VERSION}")
        return SpacingModel(
            version=VERSION,
            language=str(stored["language"]),
            lower_case_lines=float(stored["lower_case_lines"]),
            quotes=_layers(path, stored["quotes"], quotes.Quote),
            capitals=_layers(path, stored["capitals"], capitals.Start),
            spaces=_layers(path, stored["spaces"], spaces.Gap),
        )
    except FileNotFoundError:
        raise UserError(f"{path} is missing.\nCopy the whole of the model's folder.") from None
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} is damaged.\nCopy the model's folder again.") from None


class _SpacedLine(NamedTuple):
    """A line's tokens, with the spacing that its writer used."""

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


def _sample(text: Path, language: str) -> Iterator[_SpacedLine]:
    """Yield the first lines of `text`, except those whose characters the tokenizer changes."""
    tokenizer = WordTokenizer(language)
    for line in _head(text):
        tokens, chunks = plain_tokens(" ".join(tokenizer.tokenize(line))), line.split()
        if tokens and "".join(tokens) == "".join(chunks):
            breaks = set(accumulate(map(len, chunks), initial=0))
            starts = accumulate(map(len, tokens), initial=0)
            yield _SpacedLine(tokens, [at in breaks for at in starts])


def _without_tokenized(lines: list[_SpacedLine]) -> list[_SpacedLine]:
    """Leave out lines that came already tokenized, unless they are how this corpus is written."""
    telling = [line for line in lines if not {".", ","}.isdisjoint(line.tokens[1:])]
    tokenized = {id(line) for line in telling if _is_tokenized(line)}
    if 2 * len(tokenized) > len(telling):
        return lines
    return [line for line in lines if id(line) not in tokenized]


def _is_tokenized(line: _SpacedLine) -> bool:
    return all(space for token, space in zip(*line, strict=False) if token in (".", ","))


def _common_words(lines: list[_SpacedLine]) -> set[str]:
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


class Detokenizer:
    """Writes a model's output as its training text was written.

    `path` is the spacing model that `learn` wrote.
    """

    def __init__(self, path: Path) -> None:
        self._model = _read_spacing_model(path)

    def detokenize(self, subwords: list[str], source: str = "") -> str:
        """Return one line of text, made from the subwords of truecased, escaped Moses tokens.

        `source` is the raw line that was translated. It helps to tell whether the line starts
        with a capital, and which way an unpaired quotation mark faces.
        """
        model = self._model
        tokens = plain_tokens(join_subwords(subwords))

        def role(_at: int, quote: quotes.Quote, guess: str) -> str:
            return correct(guess, quote, model["quotes"])

        kinds = quotes.kinds_with_roles(tokens, model["language"], role, source)
        for at, start, guess in capitals.starts(tokens, kinds):
            answer = correct(guess, start, model["capitals"])
            if start.left == EDGE and answer != capitals.ALL_CAPITALS:
                answer = self._as_source(source, start) or answer
            tokens[at] = capitals.recase(tokens[at], answer, model["language"])
        before = [" "] * len(tokens)
        for at, gap, guess in spaces.gaps(tokens, kinds):
            if correct(guess, gap, model["spaces"]) == spaces.JOIN:
                before[at] = ""
        text = "".join(space + token for space, token in zip(before, tokens, strict=True))
        return _ESCAPED_AGAIN.sub("", text.lstrip())

    def _as_source(self, source: str, start: capitals.Start) -> str | None:
        """Return the case that the source starts in, or None if it should not be followed.

        It is not followed if the corpus hardly ever starts a line in that case.
        """
        first = next(filter(str.isalnum, source), "")
        share = self._model["lower_case_lines"]
        # A whole sentence without a capital was typed in haste, or is from a lower-cased corpus.
        careless = source.islower() and start.last in (".", "?", "!")
        if first.islower() and share >= _IN_USE and not careless:
            return capitals.KEEP
        if first.istitle() and 1 - share >= _IN_USE:
            return capitals.CAPITAL
        return None
