"""The normal form of all text, both in training and in translation."""

import re
import unicodedata

# Controls that are not whitespace, the soft hyphen, zero-width spaces and marks of writing
# direction. The joiners U+200C and U+200D are not among them: they are part of spelling.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f"
    "\xad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]"
)
# OpenNMT-py would read what follows it as a feature of the word.
_FEATURE_MARK = "\uffe8"
QUOTED = re.compile(r'"(?:[^"]|"")*+"')


def normalize(line: str) -> str:
    """Return `line` in NFC, with no invisible characters and single spaces between its words."""
    line = " ".join(line.split())
    if not line.isprintable():
        line = " ".join(_INVISIBLE.sub("", line).split())
    return unicodedata.normalize("NFC", line.replace(_FEATURE_MARK, "\u2502"))


def unquoted(field: str) -> str:
    """Return a field without CSV's quoting, if it has that."""
    return field[1:-1].replace('""', '"') if QUOTED.fullmatch(field) else field
