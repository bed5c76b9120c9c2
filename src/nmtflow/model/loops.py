"""Removes the repetitions into which a model falls, most often on a line of one word."""

import re

import regex

_UNSPACED = regex.compile(r"[\p{Line_Break=Ideographic}\p{Line_Break=Complex_Context}]")
# Words three times over, or a part of a word four times, which is more than in "hahaha".
_THRICE = re.compile(r"(?=\W{0,3}[^\W\d_])(\D{2,60}?)(?:(?<= )\1{2,}|\1{3,})", re.I)
_WORDS_TWICE = re.compile(r"(?<!\S)(\D{1,60}? )\1+", re.IGNORECASE)


def without_loops(translation: str, source: str) -> str:
    """Return the translation with each repeated part once, unless the source repeats one too."""
    text = f"{translation} "
    is_one_word = " " not in source and not _UNSPACED.search(source)
    for loop in (_THRICE, _WORDS_TWICE) if is_one_word else (_THRICE,):
        if (found := list(loop.finditer(text))) and not _THRICE.search(f"{source} "):
            last = found[-1]
            # The length limit cuts a loop anywhere.
            if last[1].lower().startswith(text[last.end() :].strip().lower()):
                text = text[: last.end()]
            text = loop.sub(r"\1", text)
    return text.strip() if text != f"{translation} " else translation
