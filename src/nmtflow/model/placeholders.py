"""Takes out of a sentence what must be copied exactly, and puts it into the translation.

A model that was trained with `train.augment` gets a placeholder for each such span, and says where
it goes. A span that has no place in the translation goes where it stood in the source.
"""

import re
from typing import NamedTuple

from nmtflow.data.words import HAN_AND_KANA
from nmtflow.tokenizers import PLACEHOLDERS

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
    """A sentence without its spans. The first `slots` of them have a placeholder in `text`."""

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
