"""Counts words, also in scripts without spaces, and says when two sentences are the same."""

import html
import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from itertools import islice

HAN_AND_KANA = "\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
THAI_AND_ALIKE = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff"
"""Thai, Lao, Tibetan, Burmese and Khmer."""

MOST_WORDS_BY_CHANCE, MOST_LETTERS_BY_CHANCE = 3, 24

_ABOUT_SPACES = "is written without spaces between words"
NO_SPACES = (
    f"{_ABOUT_SPACES}, so the tokenizer `moses-bpe` cannot split it, and "
    "the length filter may drop many good pairs. Set `tokenizer: sentencepiece`."
)
FILTER_THEM = "`clean: {min_similarity: 0.5}` finds such pairs by their meaning."

UNSPACED = re.compile(f"[{HAN_AND_KANA}{THAI_AND_ALIKE}]")
# No dictionary is needed for a count: a word averages about two characters in Chinese and
# Japanese, and about four in Thai.
_WORD = re.compile(
    f"[{HAN_AND_KANA}]{{1,2}}|[{THAI_AND_ALIKE}]{{1,4}}|[^ {HAN_AND_KANA}{THAI_AND_ALIKE}]+"
)
# As the readers and OmegaT write a memory's codes.
_INLINE_TAG = re.compile(r"</?[a-z]{1,2}\d+/?>")
_ENTITY = re.compile(r"&#?\w+;")
# Unicode counts these as letters or marks: the dot that "İ" keeps in lower case, the modifier
# apostrophe, the tatweel, which only stretches an Arabic word, and the selectors of a glyph.
_NO_LETTER = re.compile("[\u0307\u02bc\u0640\ufe00-\ufe0f\U000e0100-\U000e01ef]")


def count_words(line: str) -> int:
    """Count what stands between the spaces of a normalised line, or estimate where it has none."""
    if line.isascii() or not UNSPACED.search(line):
        return line.count(" ") + bool(line)
    return len(_WORD.findall(line))


def _is_letter(character: str) -> bool:
    # Marks count, since they are the vowels of Hindi and Thai.
    return unicodedata.category(character)[0] in "LNM" and not _NO_LETTER.match(character)


@cache
def folded(character: str) -> str:
    """Return a letter or a digit without its case or width, and nothing for other characters."""
    if not _is_letter(character):
        return ""
    # By way of upper case, in which Turkish "ı" is "i" too.
    upper = unicodedata.normalize("NFKC", character).casefold().upper()
    return "".join(filter(_is_letter, unicodedata.normalize("NFC", upper).casefold()))


def _folded(text: str) -> str:
    return "".join(map(folded, text))


def unescaped(text: str) -> str:
    """Return `text` in NFC and without inline tags, or the entities that Moses writes for signs."""
    text = _INLINE_TAG.sub("", text)
    return unicodedata.normalize("NFC", _ENTITY.sub(lambda found: html.unescape(found[0]), text))


def letters(text: str) -> str:
    """Return the letters and digits of a sentence, without case.

    Two sentences are the same if these are. A line that has none is known by its other characters.
    `lines.letters` does the same for many lines at once.
    """
    text = unescaped(text)
    return _folded(text) or "".join(text.split())


def is_distinctive(text: str) -> bool:
    """Return whether a sentence is too long to be in two corpora by chance, as "Thank you" is."""
    found = filter(None, map(_folded, _WORD.findall(unescaped(text))))
    first = list(islice(found, MOST_WORDS_BY_CHANCE + 1))
    return len(first) > MOST_WORDS_BY_CHANCE or sum(map(len, first)) > MOST_LETTERS_BY_CHANCE


def relevant(warnings: Iterable[str], needs_spaces: bool, filters: bool = False) -> list[str]:
    """Leave out the warnings whose advice the config follows already.

    `filters` says whether it has `min_similarity`.
    """
    heeded = [_ABOUT_SPACES] * (not needs_spaces) + [FILTER_THEM] * filters
    return [warning for warning in warnings if not any(each in warning for each in heeded)]
