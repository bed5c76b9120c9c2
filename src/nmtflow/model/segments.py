"""Turns a line into the segments that a model reads, and what the model writes into a line.

A line is cut into sentences, each loses the spans that must be copied exactly, and gets its usual
case. After the model, loops are removed, and the case and the spans are put back.
"""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import regex
from sentencex import segment

from nmtflow.config.search import Search
from nmtflow.data.words import HAN_AND_KANA
from nmtflow.model.layout import Manifest
from nmtflow.runtime.languages import WITHOUT_SENTENCE_SPACES, base_language
from nmtflow.tokenizers import PLACEHOLDERS, Piece, Tokenizer, placeholder_subwords
from nmtflow.tokenizers.vocabulary import Segmenter

# sentencex cuts after the number of an item, and where no space follows, as in www.Example.org.
_NO_END = re.compile(r"^\d{1,2}\.\s*$|[.!?]$")
# It also cuts after most ordinals, in the languages that write them with a dot.
_ORDINAL = re.compile(r"(?<![\w.,:])\d{1,2}\.\s*$")
_WITH_ORDINAL_DOTS = re.compile("bs|cs|da|de|et|eu|fi|fo|hr|hu|is|lb|lv|n[bno]|pl|s[hklr]|tr")

_IN_URL = rf"""[^\s<>"()\[\]«»“”„‘’。，、！？；：（）「」{HAN_AND_KANA}]"""
_IN_NAME = rf"(?:(?![{HAN_AND_KANA}])[\w.+-])"
_PATH = rf"(?:{_IN_URL}|(?<=[/=#_])[{HAN_AND_KANA}]++|\({_IN_URL}*\))+(?<![.,;:!?'])"
_SPAN = re.compile(
    rf"""
      (?<![A-Za-z0-9])(?: (?:[a-z]{{2,8}}://|www\.){_PATH}
        | (?<!{_IN_NAME}){_IN_NAME}++@{_IN_NAME}+\.{_IN_NAME}+(?<![.+-])
        | (?<![.-])(?:[A-Za-z0-9-]+\.)+
          (?:(?:com|org|net|edu|gov)\b(?:/{_PATH})?|[a-z]{{2}}/{_PATH})
      )
    | \$?\{{\{{?[\w.:!$\ -]{{0,40}}\}}\}}?
    | (?<!\d)%(?:[1-9](?![\d$]|\.\d)
        | (?:\d\$|\(\w+\))?[-+\#0]?\d*(?:\.\d+)?l{{0,2}}[sdifuxc](?![a-z]))
    | </?[A-Za-z][A-Za-z0-9]*(?:\ [\w:-]+=(?:"[^"<>]*"|'[^'<>]*'))*\ ?/?>
    | [{PLACEHOLDERS}]
    | (?<![A-Za-z0-9])(?P<number>
        (?: \+\d{{1,3}}(?:\ \(\d{{1,4}}\))?(?:[\ -]\d+)+ | \d{{1,4}}(?:\ \d{{2,4}}){{2,}} )
          (?![A-Za-z0-9]|[-.,:/]\d)
        | [-−+\#$€£¥]?[A-Za-z]{{0,8}}\d+(?:[-.,:/]\d+)*(?:[A-Za-z]+\d+)*
      )
    """,
    re.VERBOSE | re.IGNORECASE,
)
# The model translates other numbers, since a language may inflect them or write them its own way.
_LONG_NUMBER = re.compile(r"\d{5}|(?:\d\D*){6}|^(?!1[0-9]{3}|20[0-9]{2})\d{4}$")
_ANY_PLACEHOLDER = re.compile(f"[{PLACEHOLDERS}]")
_END_MARKS = ".!?…。！？।։።؟۔"
_UNSPACED = re.compile(f"[{HAN_AND_KANA}]")

_WORD = regex.compile(r"[\p{Lu}\p{Ll}][\p{Lu}\p{Ll}\p{M}]*")
_WORD_START = regex.compile(r"(?<![\w'’-])\p{Ll}[\w'’-]*")
_AFTER_APOSTROPHE = regex.compile(r"(?<=\w['’])")
_CASELESS = regex.compile(rf"(?![{PLACEHOLDERS}ªº])\p{{Lo}}")
_SMALL_WORD = 4  # A headline may leave words of up to this many letters in lower case.
_DOTTED_I = frozenset({"tr", "az", "crh", "gag"})

_WITHOUT_SPACES = regex.compile(r"[\p{Line_Break=Ideographic}\p{Line_Break=Complex_Context}]")
# Words three times over, or a part of a word four times, which is more than in "hahaha".
_THRICE = re.compile(r"(?=\W{0,3}[^\W\d_])(\D{2,60}?)(?:(?<= )\1{2,}|\1{3,})", re.I)
_WORDS_TWICE = re.compile(r"(?<!\S)(\D{1,60}? )\1+", re.IGNORECASE)

Subwords = tuple[str, ...]
_REMEMBERED_WORDS = 100_000


def split_sentences(line: str, language: str) -> list[str]:
    """Return the sentences of a line, since a model drops or merges all but the first."""
    found, end, has_capitals = list[list[str]](), "", not line.islower()
    for each in segment(language, line):
        # Georgian's letters count as lower case, but never start a sentence with a capital.
        goes_on = each[:1].title() != each[:1] and has_capitals
        is_ordinal = _WITH_ORDINAL_DOTS.fullmatch(language) and _ORDINAL.search(end)
        if not (found and (goes_on or is_ordinal or _NO_END.search(end))):
            found.append([])
            end = ""
        found[-1].append(each)
        end = (end + each)[-8:]
    return [sentence for parts in found if (sentence := "".join(parts).strip())]


class Span(NamedTuple):
    text: str
    before: str
    after: str
    """These two are the characters beside it in the source."""
    place: float
    """Where it stands among the other words, from 0 to 1."""


def _spans(sentence: str) -> list[re.Match[str]]:
    found = _SPAN.finditer(sentence)
    return [each for each in found if not each["number"] or _LONG_NUMBER.search(each[0])]


class Masked:
    """A sentence without its spans. The first `slots` of them have a placeholder in `text`.

    A model that was trained with `train.augment` says where each placeholder goes. A span that has
    no place in the translation goes where it stood in the source.
    """

    def __init__(self, sentence: str, slots: int) -> None:
        matches, self._slots = _spans(sentence), slots
        ends = [0, *(match.end() for match in matches)]
        starts = [*(match.start() for match in matches), len(sentence)]
        between = [sentence[end:start] for end, start in zip(ends, starts, strict=True)]
        self.has_words = any(map(str.isalpha, "".join(between)))
        total, passed = len("".join(between).rstrip(_END_MARKS).strip()) or 1, 0
        self.text, self._spans = between[0], []
        for number, match in enumerate(matches):
            passed += len(between[number])
            beside = sentence[max(0, match.start() - 1) : match.start()], between[number + 1][:1]
            self._spans.append(Span(match[0], *beside, min(1, passed / total)))
            gap = " " * between[number + 1][:1].isalnum()
            mark = f" {PLACEHOLDERS[number]}" if number < slots else ""
            self.text = self.text.rstrip() + mark + gap + between[number + 1]
        self.text = self.text.strip()

    def is_copied_in(self, translation: str) -> bool:
        """Whether a translation of the whole sentence has each span as often as the source."""
        return sorted(each[0] for each in _spans(translation)) == sorted(
            span.text for span in self._spans
        )

    def restore(self, translation: str) -> str:
        """Return the translation with each span in it exactly once."""
        if not (self._spans or _ANY_PLACEHOLDER.search(translation)):
            return translation
        left = dict(enumerate(self._spans))
        # Spans and text alternate here, so that no span is searched for placeholders.
        parts: list[str | Span] = []
        for part in re.split(f"({_ANY_PLACEHOLDER.pattern})", translation):
            if not _ANY_PLACEHOLDER.fullmatch(part):
                parts += re.findall(r"\s*\S+|\s+", part)
            elif (number := PLACEHOLDERS.index(part)) < self._slots and number in left:
                parts.append(left.pop(number))
            elif parts and parts[-1] == " ":
                parts.pop()
        if left and parts and isinstance(last := parts[-1], str):
            word = last.rstrip(_END_MARKS)
            parts[-1:] = [word, last[len(word) :]]
        room = len(parts) - 1
        for span in reversed(left.values()):
            at = round(span.place * max(0, room))
            parts[at:at] = [" ", span, " " * (at < room)]
        return _joined(parts)


def _joined(parts: list[str | Span]) -> str:
    """Join text and spans. What touched a span in the source does so again, if a sign or a tag."""
    text, previous = "", None
    for part in filter(None, parts):
        if isinstance(part, Span):
            touches = _is_sign(part.before) and text.rstrip().endswith(part.before)
            touches |= bool(_UNSPACED.match(text.rstrip()[-1:]))
            touches |= part.text.startswith("</") and bool(part.before.strip())
            gap = " " * (bool(text) and (text[-1].isspace() or text[-1].isalnum()) and not touches)
            text, previous = text.rstrip() + gap + part.text, part
        elif previous and _closes(part.lstrip(), previous):
            text, previous = text.rstrip() + part.lstrip(), None
        else:
            gap = " " * bool(previous and part[0].isalnum() and not text[-1].isspace())
            text, previous = text + gap + part, previous if part.isspace() else None
    return " ".join(text.split())


def _closes(text: str, span: Span) -> bool:
    opens = span.text.startswith("<") and not span.text.startswith("</") and span.after.isalnum()
    always = opens or text[:1] in (".", ",") or bool(_UNSPACED.match(text))
    return always or (_is_sign(span.after) and text.startswith(span.after))


def _is_sign(character: str) -> bool:
    return bool(character) and not (character.isalnum() or character.isspace())


def _upper(text: str, language: str) -> str:
    return (text.replace("i", "İ") if language in _DOTTED_I else text).upper()


class Recased:
    """A sentence, and in `text` the same with its words in their usual case.

    A model meets few sentences in capitals or in Title Case, and splits their words into letters.
    """

    def __init__(self, sentence: str, language: str, usual_case: Callable[[str], str]) -> None:
        self.text, self._capitals, self._title_from = sentence, False, 0
        found = _WORD.finditer(sentence)
        words = [w[0] for w in found if not _AFTER_APOSTROPHE.match(sentence, w.start())]
        small = [word for word in words if word[0].islower()]
        if not words or words[0] in small or any(len(word) > _SMALL_WORD for word in small):
            return
        if _CASELESS.search(sentence):  # Its few Latin words are names and acronyms.
            return

        def usual(word: str) -> str:
            dotted = language in _DOTTED_I
            return usual_case(word.replace("İ", "i").replace("I", "ı") if dotted else word)

        if sentence.isupper():
            self._capitals = len(words) > 1 or (len(words[0]) > 1 and not usual(words[0]).isupper())
        else:
            # Names, and nouns in German, have their capitals in any sentence.
            later = [word for word in words[1:] if word.istitle() and len(word) > 1]
            raised = sum(usual(word).islower() for word in later)
            runs = sum(is_title for is_title, _ in groupby(words[1:], str.istitle))
            is_one_name = bool(small) and runs == 1  # As in `I love New York`.
            if raised > len(small) and 3 * raised >= len(later) and not is_one_name:
                self._title_from = _SMALL_WORD if small else 1
        if self._capitals or self._title_from:
            text = _WORD.sub(
                lambda w: usual(w[0]) if self._capitals or w[0].istitle() else w[0], sentence
            )
            self.text = _WORD.sub(lambda w: _upper(w[0][0], language) + w[0][1:], text, count=1)

    def restore(self, translation: str, language: str) -> str:
        """Return the translation, which is in this language, in the case of the source."""

        def raised(word: regex.Match[str]) -> str:
            is_long = len(word[0]) >= self._title_from
            return str(_upper(word[0][0], language) + word[0][1:] if is_long else word[0])

        if self._capitals:
            return _upper(translation, language)
        return str(_WORD_START.sub(raised, translation)) if self._title_from else translation


def without_loops(translation: str, source: str) -> str:
    """Return the translation with each repeated part once, unless the source repeats one too."""
    text = f"{translation} "
    is_one_word = " " not in source and not _WITHOUT_SPACES.search(source)
    for loop in (_THRICE, _WORDS_TWICE) if is_one_word else (_THRICE,):
        if (found := list(loop.finditer(text))) and not _THRICE.search(f"{source} "):
            last = found[-1]
            # The length limit cuts a loop anywhere.
            if last[1].lower().startswith(text[last.end() :].strip().lower()):
                text = text[: last.end()]
            text = loop.sub(r"\1", text)
    return text.strip() if text != f"{translation} " else translation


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
        self._tokenizer, self._search = tokenizer, search
        self._splits_unknown = manifest.split_unknown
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
            return list(map(self._sentence, split_sentences(line, self._source)))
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
