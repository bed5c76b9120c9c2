"""Chooses the columns or keys that hold our two languages, for every format that names them.

A table's header, a JSON record's keys and a Parquet file's schema are all a list of names. A
`Chooser` picks the two texts among them, and a `Selection` makes a pair of each row's values.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from langcodes.registry_parser import parse_registry

from nmtflow.data.archives import File
from nmtflow.data.block import DropReason, Record
from nmtflow.data.names import ANOTHER_COUNTRY, Languages
from nmtflow.data.normalize import normalize, unquoted
from nmtflow.runtime.errors import NoCorpus, UserError
from nmtflow.runtime.languages import base_language, english_name

MAX_NAMES = 1000

_TEXT_NAME = re.compile(r"(?i)text|sentence|segment|source|target|src|tgt|translation|reference")
_ID_NAME = re.compile(r"(?i)(\w+[ _])?(id|idx|index|no|nr|num|number|key|line)|#|")
_LONGEST_NAME = 60
_ROLES = {"source": 0, "src": 0, "target": 1, "tgt": 1, "trg": 1}
# Among many columns, these may as well be notes or machine output.
_LOOSE_ROLES = {"original": 0, "input": 0, "translation": 1, "reference": 1, "ref": 1, "output": 1}
_FILLERS = {"text", "sentence", "sentences", "segment", "phrase", "string", "term", "terms"}
_NUMBERED = re.compile(r"(text|sentence|sent|segment|col|column|lang|language)[ _]?[12ab]")
# How loosely a name fits, beyond what `Languages.match` says of a code.
_NATIVE, _NATIVE_AND_A_WORD, _ROLE, _LOOSE_ROLE = range(ANOTHER_COUNTRY + 1, ANOTHER_COUNTRY + 5)
_NATIVE_NAMES = Path(__file__).with_name("language_names.tsv")

_LANGUAGE_WORD = re.compile(r"(lang|language|locale|lng)[12]?")
_JOINED_ROLE = re.compile(r"(?i)(src|source|tgt|trg|target)(?=lang)")
_PAIR_NAME = re.compile(r"(.* )?((lang|language) ?pair|lp|direction|pair)")
_PAIR_SEPARATORS = ("->", "→", ">", "-", "2", "_", "/", ":", " ")
_BOTH_ROLES, _OTHER_LANGUAGE = 2, -1
_UNPAIRED = (DropReason.MISSING_LANGUAGE, DropReason.MALFORMED)
_MOST_SHOWN = 20


def _words(name: str) -> list[str]:
    """Return the words of a column's name, without those like `text` that say nothing."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:_LONGEST_NAME])
    words = re.split(r"[\s_.:()\[\]-]+", normalize(spaced).lower())
    return [word for word in words if word and word not in _FILLERS]


@cache
def _english_names() -> dict[str, str]:
    """Return a map from the English names of languages, such as `estonian`, to their codes."""
    names: dict[str, str] = {}
    for item in parse_registry():
        if item["Type"] == "language":
            for name in item["Description"]:
                plain = name.lower().split(" (")[0].removeprefix("modern ")
                names.setdefault(plain, item["Subtag"])
    return names


@cache
def _native_names(languages: Languages) -> dict[str, int]:
    """Return the side of each name that our two languages have for themselves and each other."""
    _, header, *rows = (line.split("\t") for line in _NATIVE_NAMES.read_text("utf-8").splitlines())
    ours = [base_language(language) for language in languages]
    return {
        " ".join(_words(name)): ours.index(code)
        for row in rows
        if row[0] in ours and ours[0] != ours[1]
        for code, name in zip(header, row, strict=True)
        if code in ours and name
    }


def _code_spelt_out(name: str) -> str:
    """Return `en` for `English`, `English (US)` or `Source text: English`, and else nothing."""
    words = _words(re.sub(r"(?<=\w) \([\w -]{2,5}\)", "", name[:_LONGEST_NAME]))
    words = [word for word in words if word not in _ROLES]
    return _english_names().get(" ".join(words), "") if 0 < len(words) <= 2 else ""


def language_in(name: str) -> str | None:
    """Return the code of a well-known language, if `name` is such a code or its English name.

    Nearly every word of three letters is the code of some language.
    """
    tag = "-".join(word for word in _words(name) if word not in _ROLES)
    is_code = re.fullmatch(r"[a-z]{2,3}(-[a-z]{4})?(-[a-z]{2})?", tag) and english_name(tag)
    code = tag if is_code else _code_spelt_out(name)
    return code if code and english_name(code) else None


def side_named(name: str, languages: Languages) -> int | None:
    """Return the side whose language a text gives, by its code or its English name."""
    found = languages.match(name) or languages.match(_code_spelt_out(name))
    return found[0] if found else None


@lru_cache(maxsize=1000)
def _meaning(name: str, languages: Languages) -> tuple[int, int] | None:
    """Return the side that a column's name stands for and how loosely, or None."""
    words = _words(name)
    if len(words) == 1 and words[0] in _ROLES:
        return _ROLES[words[0]], _ROLE
    if len(words) == 1 and words[0] in _LOOSE_ROLES:
        return _LOOSE_ROLES[words[0]], _LOOSE_ROLE
    return language_named(name, languages)


@lru_cache(maxsize=1000)
def language_named(name: str, languages: Languages) -> tuple[int, int] | None:
    """Return the side of a language's code, or its English or native name, and how loosely."""
    words = [word for word in _words(name) if word not in _ROLES and word not in _LOOSE_ROLES]
    if found := languages.match("-".join(words)) or languages.match(_code_spelt_out(name)):
        return found
    native = _native_names(languages)
    if (side := native.get(" ".join(words))) is not None:
        return side, _NATIVE
    for rest in (words[:-1], words[1:]):  # Without the word for "language", as in `eesti keel`.
        if (side := native.get(" ".join(rest))) is not None:
            return side, _NATIVE_AND_A_WORD
    return None


def _role(name: str) -> int | None:
    """Return 0 for a name like `src_text` or `sentence1`, 1 for its counterpart, and else None."""
    if numbered := re.search(r"\D([12])$", name):
        return int(numbered[1]) - 1
    roles = _ROLES | _LOOSE_ROLES
    return next((roles[word] for word in reversed(_words(name)) if word in roles), None)


def language_role(name: str) -> int | None:
    """Return whose language a field gives: 0 for `src_lang`, 1 for `tl`, 2 for `lang_pair`."""
    words = _words(spaced := _JOINED_ROLE.sub(r"\1_", name))
    # `original_language` says which of the two texts was written first.
    is_about_language = any(map(_LANGUAGE_WORD.fullmatch, words)) and "original" not in words
    if is_about_language and (role := _role(spaced)) is not None:
        return role
    if _PAIR_NAME.fullmatch(" ".join(words)):
        return _BOTH_ROLES
    return {"sl": 0, "tl": 1}.get(words[-1]) if words else None


def is_id(field: str) -> bool:
    """Return whether a field may be the id of a sentence, such as `17` or `GEN.1.1`."""
    return bool(re.fullmatch(r"(?=\D*\d)[!-~]{1,60}", field.strip()))


def names_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(unquoted(name.strip())))


def is_foreign_header(names: Sequence[str]) -> bool:
    """Return whether these two fields name columns, though not for the config's languages."""
    plain = {name.strip().lower() for name in names}
    if len(plain) < len(names):
        return False
    if all(map(_NUMBERED.fullmatch, plain)):
        return True
    codes = set(map(language_in, names))
    return len(codes) == len(names) and all(codes)


def _place_of(column: int | str, names: Sequence[str]) -> int | None:
    """Return the index of one of the config's `columns`, or None unless it is there just once."""
    if isinstance(column, int):
        return column - 1 if column <= len(names) else None
    wanted = f".{normalize(column).casefold()}"  # `en` matches the nested key `translation.en`.
    plain = (f".{normalize(name[:1000]).casefold()}" for name in names)
    places = [place for place, name in enumerate(plain) if name.endswith(wanted)]
    return places[0] if len(places) == 1 else None


def _listed(names: Sequence[str]) -> str:
    return "".join(f"\n  {i}: {name[:50]!r}" for i, name in enumerate(names[:_MOST_SHOWN], 1))


@dataclass(frozen=True)
class Chooser:
    """Finds our two languages in one file, by the config's `columns` or else by name."""

    file: File
    columns: tuple[int | str, int | str] | None
    languages: Languages
    sheet: str = ""
    seen: set[str] = field(default_factory=set)
    """The languages of the entries that lack ours, for the message if all of them do."""

    def __str__(self) -> str:
        return f"{self.file} (sheet `{self.sheet}`)" if self.sheet else str(self.file)

    @property
    def is_given_names(self) -> bool:
        return any(isinstance(column, str) for column in self.columns or ())

    def _best(self, names: Sequence[str], loosest: int) -> list[list[int]]:
        """Return, for each side, the columns whose names fit it best."""
        meanings = [_meaning(name[:_LONGEST_NAME], self.languages) for name in names[:MAX_NAMES]]
        best = []
        for side in range(2):
            fits = {i: m[1] for i, m in enumerate(meanings) if m and m[0] == side}
            closest = min([loosest, *fits.values()])
            best.append([i for i, looseness in fits.items() if looseness == closest])
        return best

    def is_header(self, names: Sequence[str]) -> bool:
        """Return whether these fields name a column for each side."""
        if self.is_given_names:
            return bool(self.choose(names))
        return all(self._best(names, _LOOSE_ROLE))

    def may_name_one(self, names: Sequence[str]) -> bool:
        """Return whether these fields may be a header that names just one of our languages."""
        named = any(self.languages.match(_code_spelt_out(name)) for name in names)
        plain = (name.strip().lower() for name in names)
        codes = [name for name in plain if re.fullmatch(r"[a-z]{2,3}([-_]\w+)?", name)]
        bases = {base_language(code) for code in codes}
        return named or (len(bases) == len(names) and any(map(self.languages.match, codes)))

    def choose(self, names: Sequence[str]) -> tuple[int, int] | None:
        """Return the places of the source and the target, or None if there is doubt."""
        if self.columns:
            first, second = (_place_of(column, names) for column in self.columns)
            is_clash = first == second and self.columns[0] != self.columns[1]
            return None if first is None or second is None or is_clash else (first, second)
        few = sum(1 for name in names if name.strip()) == 2
        # A language and a role are never paired: beside `en`, `source` may well be a web address.
        for loosest in (_NATIVE_AND_A_WORD, _LOOSE_ROLE if few else _ROLE):
            source, target = self._best(names, loosest)
            if source and target:
                return (source[0], target[0]) if len(source) == len(target) == 1 else None
            if (source or target) and not few:
                break
        return None

    def ask(self, names: Sequence[str]) -> NoCorpus:
        """Return the error that shows the columns and asks the user for the `columns` key."""
        problem = (
            f"{self} does not have the columns {list(self.columns)}, once each"
            if self.columns
            else f"cannot tell which columns of {self} hold `{'` and `'.join(self.languages)}`"
        )
        advice = (
            "Export it with a column for each language. If"
            if len(names) == 1
            else "Name the source's and then the target's with the `columns` key, by number or by "
            "header: {path: ..., columns: [1, 2]}. But if"
        )
        return NoCorpus(
            f"{problem}. It starts with:{_listed(names)}\n{advice} it has only one language, give "
            "it with the other's file as {source: FILE, target: FILE}."
        )

    def names_text(self, name: str) -> bool:
        name = unquoted(name.strip())
        return bool(_TEXT_NAME.fullmatch(name)) or side_named(name, self.languages) is not None

    def choose_side(self, side: int, names: Sequence[str], varying: Sequence[bool] = ()) -> int:
        """Return the place of the text in a file of one side: by its name, or as the only one.

        Only fields that are `varying` count, since `source` may as well say where a text is from.
        """
        if self.columns:
            place = _place_of(self.columns[side], names)
            found = [] if place is None else [place]
        else:
            last = {place: name.rpartition(".")[2] for place, name in enumerate(names)}
            others = [place for place in last if varying[place] and not names_id(last[place])]
            named = [place for place in last if side_named(last[place], self.languages) == side]
            found = named or [p for p in others if _TEXT_NAME.fullmatch(last[p])] or others
        if len(found) != 1:
            raise self.ask_side(names)
        return found[0]

    def ask_side(self, names: Sequence[str]) -> UserError:
        return UserError(
            f"{self} is one side of a corpus, but its lines have several columns or keys, and it "
            f"is not clear which holds the text. It starts with:{_listed(names)}\nName that of "
            "each file: {source: FILE, target: FILE, columns: [2, 2]}."
        )

    def lacks_ours(self, tags: Iterable[str]) -> DropReason:
        """Note the languages of an entry that lacks one of ours, and return why it is dropped."""
        if len(self.seen) < _MOST_SHOWN:
            self.seen.update(tags, [""])
        return DropReason.MISSING_LANGUAGE

    def checked(self, records: Iterator[Record]) -> Iterator[Record]:
        """Yield the file's records, and refuse it if they are all in other languages."""
        for record in records:
            yield record
            _, source, target, reason = record
            if (source or target) and reason not in _UNPAIRED:
                yield from records
                return
        # A member cannot be left out of its archive, so its entries are only counted as dropped.
        if self.seen and not self.file.member:
            found = ", ".join(sorted(self.seen - {""})[:_MOST_SHOWN]) or "none"
            raise NoCorpus(
                f"{self} has no text in both `{'` and `'.join(self.languages)}`. Its languages: "
                f"{found}.\nCheck `source` and `target`, or leave the file out."
            )


def _halves(pair: str) -> list[str]:
    """Return the two codes in a text like `et-en` or `est_Latn-eng_Latn`."""
    for separator in _PAIR_SEPARATORS:
        if len(parts := pair.strip().split(separator)) in (2, 4):
            half = len(parts) // 2
            return ["-".join(parts[:half]), "-".join(parts[half:])]
    return ["", ""]


@lru_cache(maxsize=1000)
def _side_of_tag(tag: str, languages: Languages) -> int | None:
    """Return a language's side, `_OTHER_LANGUAGE`, or None for a text like `auto`."""
    if (side := side_named(tag, languages)) is not None:
        return side
    is_code = re.fullmatch(r"(?i)(?!und|unk|mul|nan)[a-z]{2,3}([-_]\w+)*", tag.strip())
    return _OTHER_LANGUAGE if is_code or language_in(tag) else None


class Selection:
    """The fields that hold the two texts, and any that say in which language each text is.

    With such fields, `source` and `target` may hold both directions, or many pairs of languages.
    """

    def __init__(self, chooser: Chooser, names: Sequence[str], texts: tuple[int, int]) -> None:
        self._chooser = chooser
        roles = [_role(names[place]) for place in texts] if names else []
        self._roles = [role or 0 for role in roles]
        self.tags: dict[int, int] = {}
        """The place of each field that gives a language, by `language_role`."""
        words = (word for place in texts for word in _words(names[place]))
        if set(roles) == {0, 1} and not any(map(chooser.languages.match, words)):
            for place, name in enumerate(names):
                if place not in texts and (role := language_role(name)) is not None:
                    self.tags[role] = place
        if len(self.tags) > 1:
            self.tags.pop(_BOTH_ROLES, None)
        self.places = [*texts, *self.tags.values()]

    def record(self, line: int, values: Sequence[Any]) -> Record:
        """Return the pair in the values at `places`, turned so that its source comes first."""
        if not self.tags:
            return line, values[0], values[1], DropReason.NONE
        first, second, *written = values
        given = {r: tag for r, tag in zip(self.tags, written, strict=True) if isinstance(tag, str)}
        tags = [given.get(role, "") for role in (0, 1)]
        tags = _halves(given[_BOTH_ROLES]) if _BOTH_ROLES in given else tags
        one, other = (_side_of_tag(tags[role], self._chooser.languages) for role in self._roles)
        if _OTHER_LANGUAGE in (one, other) or (one == other and one is not None):
            return line, first, second, self._chooser.lacks_ours(tags)
        if one == 1 or other == 0:
            return line, second, first, DropReason.NONE
        return line, first, second, DropReason.NONE
