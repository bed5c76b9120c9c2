"""This module reads XLIFF 1.2 and 2, in which translation tools exchange their work."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from xml.etree.ElementTree import Element

from nmtflow.data.archives import File
from nmtflow.data.block import DropReason, Record
from nmtflow.data.names import Languages
from nmtflow.data.read import markup
from nmtflow.data.read.columns import refuse_other_languages

# These elements hold the formatting codes of the original document.
_CODES = ("bpt", "ept", "ph", "it", "x")
_LANGUAGES = ("source-language", "srcLang"), ("target-language", "trgLang")
_INHERITED = (*_LANGUAGES[0], *_LANGUAGES[1], "translate")
_FINISHED = ("translated", "reviewed", "final", "signed-off")
_UNFINISHED = re.compile("new|initial|needs-.*")
_SUGGESTED = ("fuzzy-match", "mt-suggestion", "leveraged-mt", "tm-suggestion")

# The element that stands for a pair, its source and its target.
_Segment = tuple[Element, Element | None, Element | None]


def _marked(element: Element | None) -> dict[str | None, Element]:
    marks = () if element is None else element.iter("mrk")
    return {mark.get("mid"): mark for mark in marks if mark.get("mtype") == "seg"}


def _segments(unit: Element) -> list[_Segment]:
    """Return the pairs of a unit, which is a paragraph if its tool has cut it into sentences."""
    if unit.tag == "unit":
        return [(s, s.find("source"), s.find("target")) for s in unit.findall("segment")]
    sources, targets = _marked(unit.find("seg-source")), _marked(unit.find("target"))
    if sources and targets:
        return [(source, source, targets.get(mid)) for mid, source in sources.items()]
    return [(unit, unit.find("source"), unit.find("target"))]


def _text(element: Element | None) -> str:
    for character in () if element is None else element.iter("cp"):
        with suppress(ValueError, OverflowError):
            character.text = chr(int(character.get("hex", ""), 16))
    return markup.text_without(element, _CODES)


def _is_fuzzy(unit: Element, segment: Element) -> bool:
    target = unit.find("target")
    says = segment if target is None else target  # Version 2 has the state in the segment.
    state = says.get("state", "")
    if says.get("state-qualifier") in _SUGGESTED and state not in _FINISHED:
        return True
    return bool(_UNFINISHED.fullmatch(state)) and unit.get("approved") != "yes"


def _tags(unit: Element) -> list[str]:
    """Return the languages of the unit's source and target, or "" for one that is not given."""
    own = (unit.find(name) for name in ("source", "target"))
    return [
        ("" if side is None else markup.language_of(side)) or unit.get(old) or unit.get(new) or ""
        for side, (old, new) in zip(own, _LANGUAGES, strict=True)
    ]


def _first_side(tags: list[str], languages: Languages) -> int | None:
    """Return our side of the unit's source, or None if the unit is in other languages."""
    source, target = map(languages.match, tags)
    if source and (target[0] != source[0] if target else not tags[1]):
        return source[0]
    return None


def read(file: File, head: str, chunks: Iterable[bytes], languages: Languages) -> Iterator[Record]:
    """Yield a record for each segment, and refuse a file in other languages."""
    is_second = re.search(r"""xliff:document:2|<(\w+:)?xliff\b[^>]*\sversion=["']2""", head)
    seen: set[str] = set()
    paired = False
    for unit in markup.units(file, chunks, "unit" if is_second else "trans-unit", _INHERITED):
        if unit.get("restype") == "x-gettext-domain-header":
            continue
        first = _first_side(tags := _tags(unit), languages)
        paired = paired or first is not None
        seen.update(() if paired else tags)
        for segment, *sides in _segments(unit):
            source, target = map(_text, sides)
            if first is None:
                reason = DropReason.MISSING_LANGUAGE
            elif unit.get("translate") == "no" or not target.strip():
                reason = DropReason.UNTRANSLATED
            else:
                reason = DropReason.FUZZY if _is_fuzzy(unit, segment) else DropReason.NONE
            source, target = (target, source) if first else (source, target)
            yield int(segment.attrib["line"]), source, target, reason
    if seen and not paired:
        refuse_other_languages(file, seen, languages)
