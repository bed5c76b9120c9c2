"""The language and the format that a code or the name of a file gives."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from nmtflow.runtime.languages import base_language, country_of, have_other_scripts

PACKINGS = ("gz", "bz2", "xz", "zst", "zstd", "zip")
TARS = ("tar", "tgz", "tbz", "tbz2", "txz", "tzst")
SGML = ("sgm", "sgmm", "sgml")
TABLES = ("tsv", "tab", "csv")
XLIFF = ("xlf", "xliff", "sdlxliff", "mqxliff", "mxliff")
BINARY = {"parquet": "Parquet", "arrow": "Arrow", "feather": "Arrow", "xlsx": "xlsx"}
MAYBE_CORPORA = (*TARS, *XLIFF, *BINARY, "po")
"""Beside corpora, such a file may as well be a backup or a note, or be in other languages."""
BOTH_SIDES = (*TABLES, "jsonl", "ndjson", "tmx", "xml", *XLIFF, *BINARY, "po")

EXACT, VARIANT, ANOTHER_COUNTRY = range(3)
"""How loosely a code fits a language: for `en-US`, `en` is a variant, and `en-GB` is further."""

_CLUTTER = re.compile(
    r"(^|/)(__MACOSX/|(\.|~\$|_about\.|(readme|licen[cs]e|copying)(\.|$))[^/]*$"
    # The library `datasets` keeps these beside its text.
    r"|((dataset_info|dataset_dict|state)\.json|cache-[0-9a-f]{16}\w*\.arrow)$)",
    re.IGNORECASE,
)
_TAG = re.compile(r"[a-z]{2,3}([-_][a-z]{4})?([-_]([a-z]{2}|\d{3}))?")


def is_clutter(path: str) -> bool:
    """Return whether this is a file to ignore beside corpora, such as a README or a hidden file."""
    return bool(_CLUTTER.search(path))


def _plain(tag: str) -> str:
    return tag.strip().lower().replace("_", "-")


class Languages(NamedTuple):
    """The codes of the source and the target language, as the config has them."""

    source: str
    target: str

    @lru_cache(maxsize=1000)  # noqa: B019
    def match(self, tag: str) -> tuple[int, int] | None:
        """Return the side that `tag` names and how loosely, or None if it names neither.

        The side is 0 for the source and 1 for the target. A looser code will do if there is nothing
        better, but not one of another script.
        """
        tag, own = _plain(tag), [_plain(language) for language in self]
        if tag in own:
            return own.index(tag), EXACT
        bases = [base_language(language) for language in own]
        if not _TAG.fullmatch(tag) or base_language(tag) not in bases:
            return None
        fitting = [
            side
            for side, base in enumerate(bases)
            if base == base_language(tag) and not have_other_scripts(tag, own[side])
        ]
        # Of `pt` and `pt-BR`, it is not known which one `pt-PT` is meant for.
        is_clear = bases[0] != bases[1] or all("-" in each for each in own)
        if len(fitting) != 1 or not is_clear:
            return None
        countries = {country_of(tag), country_of(own[fitting[0]])} - {None}
        return fitting[0], ANOTHER_COUNTRY if len(countries) == 2 else VARIANT

    @property
    def reverse(self) -> "Languages":
        return Languages(self.target, self.source)

    @property
    def as_pair(self) -> "Languages":
        """The two in alphabetical order, in which a project of more languages prepares them."""
        return Languages(*sorted(self, key=str.lower))

    @property
    def dashed(self) -> str:
        return "-".join(self)

    @property
    def arrow(self) -> str:
        return ">".join(self)

    def side_of(self, tag: str) -> int | None:
        """Return the side that `tag` names, however loosely."""
        found = self.match(tag)
        return found[0] if found else None


@dataclass(frozen=True)
class Name:
    """The parts of a file's name.

    `News.ET.txt.gz` has the stem `News`, the tag `ET` and the kind `txt`.
    """

    stem: str
    kind: str
    zipped: bool
    tag: str = ""
    side: int | None = None
    looseness: int = 0


def parse(name: str, languages: Languages) -> Name:
    """Split a file's name into its parts, and find the side that it names, if any."""
    parts = name.split(".")
    zipped = parts[-1].lower() == "zip"
    while len(parts) > 1 and parts[-1].lower() in PACKINGS:
        parts.pop()
    kind = ""
    # `tar` is a language too.
    if len(parts) > 1 and parts[-1].lower() in TARS and not languages.match(parts[-1]):
        return Name(".".join(parts[:-1]), "tar", zipped)
    if len(parts) > 1 and parts[-1].lower() in (*BOTH_SIDES, *SGML, "txt"):
        kind = parts.pop().lower()
    found = None if kind in BOTH_SIDES else languages.match(parts[-1])
    # In `opus.en-fr.txt.zip`, `en-fr` is a pair of languages, not the English of France.
    if found and found[1]:
        further = filter(None, map(languages.match, re.split("[-_]", parts[-1])[1:]))
        found = None if any(side != found[0] for side, _ in further) else found
    if not found:
        return Name(".".join(parts), kind, zipped)
    stem = ".".join(parts[:-1])
    if kind in SGML:
        stem = re.sub(r"(?i)[-.](src|ref)$", "", stem)
    return Name(stem, kind, zipped, parts[-1], *found)
