"""Turns a line into what the model reads, and what the model writes into a line."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from nmtflow.model import sentences
from nmtflow.model.casing import Recased
from nmtflow.model.layout import Manifest, Search
from nmtflow.model.loops import without_loops
from nmtflow.model.placeholders import Masked
from nmtflow.runtime.languages import WITHOUT_SENTENCE_SPACES, base_language
from nmtflow.tokenizers import PLACEHOLDERS, Piece, Tokenizer, placeholder_subwords
from nmtflow.tokenizers.vocabulary import Segmenter

Subwords = tuple[str, ...]
_REMEMBERED_WORDS = 100_000


class Sentence(NamedTuple):
    text: str
    """What the tokenizer was given. If there are no segments, this is copied."""
    segments: list[Subwords]
    masked: Masked | None = None
    recased: Recased | None = None
    unmasked: "Sentence | None" = None
    """For a model without placeholders: the sentence with its spans, which the model may copy."""

    def to_translate(self) -> list[Subwords]:
        return self.segments + (self.unmasked.segments if self.unmasked else [])


class TextProcessor:
    """Does all that the `translate` keys ask for, before and after the model."""

    def __init__(
        self, tokenizer: Tokenizer, vocabulary: list[str], manifest: Manifest, search: Search
    ) -> None:
        self._tokenizer, self._search, self._splits_unknown = (
            tokenizer,
            search,
            manifest.split_unknown,
        )
        self._source, self._target = base_language(manifest.source), base_language(manifest.target)
        self._segmenter = Segmenter(type(tokenizer), vocabulary)
        self._usual_case = lru_cache(_REMEMBERED_WORDS)(tokenizer.usual_case)
        subwords = placeholder_subwords(type(tokenizer))
        self._slots = len(subwords) * self._segmenter.knows(subwords)
        # The tokenizer was learnt without the placeholders, and so spells them in other ways.
        self._spellings = {
            f" {spelling} ": f" {subword} "
            for each, subword in zip(PLACEHOLDERS[: self._slots], subwords, strict=False)
            for spelling in (
                " ".join(tokenizer.encode(each)[0]),
                tokenizer.marked(Piece(each, True, False)),
            )
        }

    def _segments(self, text: str, has_placeholders: bool) -> list[Subwords]:
        segments = self._tokenizer.encode(text)
        for spelling, subword in self._spellings.items() if has_placeholders else ():
            segments = [f" {' '.join(s)} ".replace(spelling, subword).split() for s in segments]
        return [tuple(self._segmenter.known(s) if self._splits_unknown else s) for s in segments]

    def _encoded(self, text: str, has_placeholders: bool) -> Sentence:
        recased = Recased(text, self._source, self._usual_case) if self._search.match_case else None
        text = recased.text if recased else text
        return Sentence(text, self._segments(text, has_placeholders), recased=recased)

    def _sentence(self, text: str) -> Sentence:
        masked = Masked(text, self._slots) if self._search.copy_through else None
        if masked and not masked.has_words:
            return Sentence(text, [])
        if not masked or masked.text == text:
            return self._encoded(text, has_placeholders=False)._replace(masked=masked)
        unmasked = None if self._slots else self._encoded(text, has_placeholders=False)
        found = self._encoded(masked.text, has_placeholders=True)
        return found._replace(masked=masked, unmasked=unmasked)

    def sentences(self, line: str) -> list[Sentence]:
        """Return the parts of a normalised line that are translated one by one."""
        if self._search.split_sentences and any(map(str.isalpha, line)):
            return list(map(self._sentence, sentences.split(line, self._source)))
        return [self._sentence(line)] if line else []

    def _translation(self, sentence: Sentence, translated: Mapping[Subwords, list[str]]) -> str:
        if not sentence.segments:
            return sentence.text
        if sentence.masked and sentence.unmasked:
            whole = self._translation(sentence.unmasked, translated)
            if sentence.masked.is_copied_in(whole):
                return whole
        text = self._tokenizer.decode([translated[s] for s in sentence.segments], sentence.text)
        text = without_loops(text, sentence.text) if self._search.drop_loops else text
        text = sentence.recased.restore(text, self._target) if sentence.recased else text
        return sentence.masked.restore(text) if sentence.masked else text

    def line(self, parts: list[Sentence], translated: Mapping[Subwords, list[str]]) -> str:
        """Return the translation of a line, from that of each segment of its `sentences`."""
        between = "" if self._target in WITHOUT_SENTENCE_SPACES else " "
        return between.join(filter(None, (self._translation(each, translated) for each in parts)))
