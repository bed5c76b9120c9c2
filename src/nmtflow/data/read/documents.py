"""Pairs documents with their translations by their names, and reads their text for aligning."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import and_
from pathlib import Path

from nmtflow.data import documents
from nmtflow.data.corpora import Corpus
from nmtflow.data.documents.flow import Segment
from nmtflow.data.names import PACKINGS, Languages
from nmtflow.data.read.columns import language_named
from nmtflow.runtime.errors import UserError

_KINDS = [kind for kind in documents.KINDS if kind not in documents.CATALOGUES]
WHICH = "nmtflow aligns " + ", ".join(f".{kind.suffixes[0]}" for kind in _KINDS)
_ENDINGS = {*PACKINGS, *(suffix for kind in _KINDS for suffix in kind.suffixes)}


def is_document(path: Path, languages: Languages) -> bool:
    """Return whether a file is named as a document, or as text in one of the languages."""
    return documents.kind_by_name(path) in _KINDS or bool(
        languages.match(documents.suffix_of(path))
    )


def _words(name: Path, languages: Languages) -> list[str]:
    """Return the words of a path, without its format. `pt-BR` is one word, but `pt-01` is two."""
    while name.suffix[1:].lower() in _ENDINGS:
        name = name.with_suffix("")
    exact = (re.sub("[-_]", "[-_]", code) for code in languages)
    bases = "|".join(re.split("[-_]", code)[0] for code in languages)
    tag, letter = rf"(?:{bases})[-_](?:[A-Z]{{2}}|Han[st])|(?i:{'|'.join(exact)})", r"[^][\s/._()-]"
    return re.findall(rf"(?:{tag})(?!{letter})|{letter}+", unicodedata.normalize("NFC", str(name)))


def paired(files: Iterable[tuple[Path, Path]], languages: Languages) -> Iterator[list[Path]]:
    """Yield each source with its target, given each file with its name below the folder.

    Two names may differ only in the words that name a language. One may have no such word.
    """
    alike = defaultdict(list)
    for path, name in (each for each in files if is_document(each[0], languages)):
        words = _words(name, languages)
        tags = [language_named(word, languages) for word in words]
        rest = tuple(word.casefold() for word, tag in zip(words, tags, strict=True) if not tag)
        alike[rest].append((Counter(filter(None, tags)), path))
    for named in alike.values():
        common = reduce(and_, (tags for tags, _ in named))  # French has the words `de` and `et`.
        ranked = defaultdict(list)
        for counted, path in named:
            own = counted - common
            rank = max(own, default=()), documents.suffix_of(path)
            ranked[frozenset(side for side, _ in own)].append((rank, path))
        sides = [ranked.get(frozenset({side})) or ranked.get(frozenset()) for side in (0, 1)]
        if sides[0] and sides[1] and sides[0] is not sides[1]:
            yield [min(sides[0])[1], min(sides[1])[1]]


def kind_of(path: Path, languages: Languages) -> documents.Kind:
    if (kind := documents.kind_of(path, languages) or documents.TEXT) not in _KINDS:
        raise UserError(f"{path} is {kind.name}, which holds pairs already.\nLeave out `align`.")
    return kind


def segments(pair: Corpus, languages: Languages) -> Sequence[list[Segment]]:
    """Return the segments of a document and of its translation."""
    paths = (file.path for file in pair.files)
    return [documents.read(p, kind_of(p, languages), languages, pair.encoding)[0] for p in paths]
