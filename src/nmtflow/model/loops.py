"""Removes the repetitions into which a model falls, most often on a line of one word."""

import re

_THRICE = re.compile(r"(\D{2,60}?)\1{2,}", re.IGNORECASE)
_WORDS_TWICE = re.compile(r"(?<!\S)(\D{1,60}? )\1+", re.IGNORECASE)


def without_loops(translation: str, source: str) -> str:
    """Return the translation with each repeated part once, unless the source repeats one too."""
    text = f"{translation} "
    for loop in (_THRICE,) if " " in source else (_THRICE, _WORDS_TWICE):
        if not _THRICE.search(f"{source} ") and (found := list(loop.finditer(text))):
            last = found[-1]
            # The length limit cuts a loop anywhere.
            if last[1].lower().startswith(text[last.end() :].strip().lower()):
                text = text[: last.end()]
            text = loop.sub(r"\1", text)
    return text.strip() if text != f"{translation} " else translation
