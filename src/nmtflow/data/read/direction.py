"""This module reads records that say in which language each of their two texts is.

Such a file may hold both directions, or many pairs of languages, under `source` and `target`.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Self

from nmtflow.data.archives import File
from nmtflow.data.block import DropReason, Record
from nmtflow.data.names import Languages
from nmtflow.data.read import columns as naming

_LANGUAGE = re.compile(r"(lang|language|locale|lng)[12]?")
_JOINED = re.compile(r"(?i)(src|source|tgt|trg|target)(?=lang)")
_SHORT = {"sl": 0, "tl": 1}
_PAIR = re.compile(r"(.* )?((lang|language) ?pair|lp|direction|pair)")
_SEPARATORS = ("->", "→", ">", "-", "2", "_", "/", ":", " ")
_OTHER = -1
_MOST_REMEMBERED = 20


def _language_role(name: str) -> int | None:
    """Return 0 for a name like `src_lang`, 1 for one like `target.language`, and else None."""
    words = naming.words_in(spaced := _JOINED.sub(r"\1_", name))
    # `original_language` says which of the two texts was written first.
    if any(map(_LANGUAGE.fullmatch, words)) and "original" not in words:
        return naming.role_of(spaced)
    return _SHORT.get(words[-1]) if words else None


def _is_pair_field(name: str) -> bool:
    return bool(_PAIR.fullmatch(" ".join(naming.words_in(name))))


def is_language_field(name: str) -> bool:
    """Return whether a field of this name says which language a text is in."""
    return _language_role(name) is not None or _is_pair_field(name)


def _halves(pair: str) -> list[str]:
    """Return the two codes in a text like `et-en` or `est_Latn-eng_Latn`."""
    for separator in _SEPARATORS:
        if len(parts := pair.strip().split(separator)) in (2, 4):
            half = len(parts) // 2
            return ["-".join(parts[:half]), "-".join(parts[half:])]
    return ["", ""]


@lru_cache(maxsize=1000)
def _side(tag: str, languages: Languages) -> int | None:
    """Return the side of a language, `_OTHER`, or None for a text like `auto` that names none."""
    if (side := naming.side_named(tag, languages)) is not None:
        return side
    is_code = re.fullmatch(r"(?i)(?!und|unk|mul|nan)[a-z]{2,3}([-_]\w+)*", tag.strip())
    return _OTHER if is_code or naming.language_in(tag) else None


class Direction:
    """This turns each record so that its source comes first, and drops those of other languages."""

    def __init__(self, places: dict[int | None, int], roles: list[int], on: Languages) -> None:
        """`places` has the field with the language of each role, or under None that with both."""
        self._places, self._roles, self._languages = places, roles, on
        self._seen: set[str] = set()
        self._paired = False

    @classmethod
    def among(cls, names: Sequence[str], texts: Sequence[int], on: Languages) -> Self | None:
        """Return the direction of records with these fields, or None if none names a language.

        `texts` are the places of the two texts. One that is named for its language needs no more.
        """
        roles = [naming.role_of(names[place]) for place in texts]
        named = (naming.words_in(names[place]) for place in texts)
        if set(roles) != {0, 1} or any(on.match(word) for words in named for word in words):
            return None
        others = {place: name for place, name in enumerate(names) if place not in texts}
        places = {_language_role(name): place for place, name in others.items()}
        places.pop(None, None)
        for place, name in () if places else others.items():
            if _is_pair_field(name):
                places[None] = place
        return cls(places, [role or 0 for role in roles], on) if places else None

    @property
    def places(self) -> list[int]:
        """The fields whose values `record` needs."""
        return list(self._places.values())

    def record(self, line: int, first: str, second: str, values: Sequence[Any]) -> Record:
        given = {r: v for r, v in zip(self._places, values, strict=True) if isinstance(v, str)}
        by_role = _halves(given[None]) if None in given else [given.get(r, "") for r in (0, 1)]
        one, other = (_side(by_role[role], self._languages) for role in self._roles)
        if _OTHER in (one, other) or (one == other and one is not None):
            self._seen.update(by_role if len(self._seen) < _MOST_REMEMBERED else ())
            return line, first, second, DropReason.MISSING_LANGUAGE
        self._paired = True
        if one == 1 or other == 0:
            return line, second, first, DropReason.NONE
        return line, first, second, DropReason.NONE

    def check(self, file: File) -> None:
        """Raise an error if every record was in other languages."""
        if self._seen and not self._paired:
            naming.refuse_other_languages(file, self._seen, self._languages)
