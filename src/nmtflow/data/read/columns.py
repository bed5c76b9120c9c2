"""This module tells by their names which two columns, keys or units hold our languages."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import TypeAlias

from langcodes.registry_parser import parse_registry

from nmtflow.data.archives import File
from nmtflow.data.names import Languages
from nmtflow.data.normalize import normalize
from nmtflow.runtime.errors import NoCorpus
from nmtflow.runtime.languages import base_language, english_name

Columns: TypeAlias = tuple[int | str, int | str]

_ROLES = {"source": 0, "src": 0, "target": 1, "tgt": 1, "trg": 1}
# Among many columns, these may as well be notes or machine output.
_LOOSE_ROLES = {"original": 0, "input": 0, "translation": 1, "reference": 1, "ref": 1, "output": 1}
_FILLERS = {"text", "sentence", "sentences", "segment", "phrase", "string"}
_EXACT, _RELATED, _ROLE, _LOOSE_ROLE = range(4)
_LONGEST_NAME = 60


@cache
def _language_names() -> dict[str, str]:
    """Return a map from the English names of languages, such as `estonian`, to their codes."""
    names: dict[str, str] = {}
    for item in parse_registry():
        if item["Type"] == "language":
            for name in item["Description"]:
                plain = name.lower().split(" (")[0].removeprefix("modern ")
                names.setdefault(plain, item["Subtag"])
    return names


def words_in(name: str) -> list[str]:
    """Return the words of a column's name, without those like `text` that say nothing."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:_LONGEST_NAME])
    words = re.split(r"[\s_.:()\[\]-]+", normalize(spaced).lower())
    return [word for word in words if word and word not in _FILLERS]


@lru_cache(maxsize=1000)
def _meaning(name: str, languages: Languages) -> tuple[int, int] | None:
    """Return the side that a column's name stands for and how loosely, or None."""
    words = words_in(name)
    if len(words) == 1 and words[0] in _ROLES:
        return _ROLES[words[0]], _ROLE
    if len(words) == 1 and words[0] in _LOOSE_ROLES:
        return _LOOSE_ROLES[words[0]], _LOOSE_ROLE
    words = [word for word in words if word not in _ROLES and word not in _LOOSE_ROLES]
    if found := languages.match("-".join(words)):
        return found
    return languages.match(_language_named(name) or "")


def _language_named(name: str) -> str | None:
    """Return the code of the language that a column's name spells out, or None.

    `English`, `English (US)` and `Source text: English` all give `en`.
    """
    words = [w for w in words_in(re.sub(r"(?<=\w) \([\w -]{2,5}\)", "", name)) if w not in _ROLES]
    return _language_names().get(" ".join(words)) if 0 < len(words) <= 2 else None


def language_in(name: str) -> str | None:
    """Return the code of a well-known language, if `name` is such a code or its English name.

    Nearly every word of three letters is the code of some language.
    """
    tag = "-".join(word for word in words_in(name) if word not in _ROLES)
    is_code = re.fullmatch(r"[a-z]{2,3}(-[a-z]{4})?(-[a-z]{2})?", tag) and english_name(tag)
    code = tag if is_code else _language_named(name[:_LONGEST_NAME])
    return code if code and english_name(code) else None


def side_named(name: str, languages: Languages) -> int | None:
    """Return the side whose language a text gives, by its code or its English name."""
    if (side := languages.side_of(name)) is not None:
        return side
    return languages.side_of(_language_named(name[:_LONGEST_NAME]) or "")


def role_of(name: str) -> int | None:
    """Return 0 for a name like `src_text` or `sentence1`, 1 for its counterpart, and else None."""
    if numbered := re.search(r"\D([12])$", name):
        return int(numbered[1]) - 1
    roles = _ROLES | _LOOSE_ROLES
    return next((roles[word] for word in reversed(words_in(name)) if word in roles), None)


def is_id(field: str) -> bool:
    """Return whether a field may be the id of a sentence, such as `17` or `GEN.1.1`."""
    return bool(re.fullmatch(r"(?=\D*\d)[!-~]{1,60}", field.strip()))


def _same(name: str, wanted: str) -> bool:
    """Return whether `name` is the `wanted` one. `en` matches the nested key `translation.en`."""
    name, wanted = (normalize(text).casefold() for text in (name[:1000], wanted))
    return name == wanted or name.endswith(f".{wanted}")


def as_given(names: Sequence[str], columns: Columns) -> tuple[int, int] | None:
    """Return the indices of the config's `columns`, or None unless each is there just once."""
    places = [
        [i for i, name in enumerate(names) if _same(name, column)]
        if isinstance(column, str)
        else [column - 1] * (column <= len(names))
        for column in columns
    ]
    if len(places[0]) == len(places[1]) == 1 and (
        places[0] != places[1] or columns[0] == columns[1]
    ):
        return places[0][0], places[1][0]
    return None


def _best(names: Sequence[str], languages: Languages, loosest: int) -> list[list[int]]:
    """Return, for each side, the columns whose names fit it best."""
    meanings = [_meaning(name[:_LONGEST_NAME], languages) for name in names]
    best = []
    for side in range(2):
        fits = {i: m[1] for i, m in enumerate(meanings) if m and m[0] == side and m[1] <= loosest}
        best.append([i for i, looseness in fits.items() if looseness == min(fits.values())])
    return best


def is_header(names: Sequence[str], languages: Languages) -> bool:
    """Return whether these fields name a column for each side."""
    return all(_best(names, languages, _LOOSE_ROLE))


def by_name(names: Sequence[str], languages: Languages) -> tuple[int, int] | None:
    """Return the indices of the source's and the target's column, or None if there is doubt."""
    few = sum(1 for name in names if name.strip()) == 2
    # A language and a role are never paired: beside `en`, `source` may well be a web address.
    for loosest in (_RELATED, _LOOSE_ROLE if few else _ROLE):
        source, target = _best(names, languages, loosest)
        if source and target:
            return (source[0], target[0]) if len(source) == len(target) == 1 else None
        if (source or target) and not few:
            break
    return None


def names_a_language(names: Sequence[str], languages: Languages) -> bool:
    """Return whether these fields may be a header that names just one of the two languages."""
    named = any(languages.match(_language_named(name[:_LONGEST_NAME]) or "") for name in names)
    plain = (name.strip().lower() for name in names)
    codes = [name for name in plain if re.fullmatch(r"[a-z]{2,3}([-_]\w+)?", name)]
    bases = {base_language(code) for code in codes}
    return named or (len(bases) == len(names) and any(map(languages.match, codes)))


def is_foreign_header(names: Sequence[str]) -> bool:
    """Return whether these fields name columns, though not for the config's languages."""
    if len(codes := {language_in(name) for name in names}) == len(names) and all(codes):
        return True
    numbered = r"(?i)(text|sentence|sent|segment|col|column|lang|language)[ _]?[12ab]"
    return all(re.fullmatch(numbered, name.strip()) for name in names)


def listed(names: Sequence[str]) -> str:
    return "".join(f"\n  {i}: {name[:50]!r}" for i, name in enumerate(names[:20], 1))


def ask(
    place: object, names: Sequence[str], columns: Columns | None, languages: Languages
) -> NoCorpus:
    """Return the error that shows the columns and asks the user for the `columns` key."""
    problem = (
        f"{place} does not have the columns {list(columns)}, once each"
        if columns
        else f"cannot tell which columns of {place} hold `{'` and `'.join(languages)}`"
    )
    advice = (
        "Export it with a column for each language. If"
        if len(names) == 1
        else "Name the source's and then the target's with the `columns` key, by number or by "
        "header: {path: ..., columns: [1, 2]}. But if"
    )
    return NoCorpus(
        f"{problem}. It starts with:{listed(names)}\n{advice} it has only one language, give it "
        "with the other's file as {source: FILE, target: FILE}."
    )


def refuse_other_languages(file: File, seen: set[str], languages: Languages) -> None:
    """Refuse a file that has no pair in our languages, and name those that it has."""
    if file.member:  # It cannot be left out of its archive. Its units are counted as dropped.
        return
    found = ", ".join(sorted(seen - {""})[:20]) or "none"
    raise NoCorpus(
        f"{file} has no text in both `{languages.source}` and `{languages.target}`. "
        f"Its languages: {found}.\nCheck `source` and `target`, or leave the file out."
    )
