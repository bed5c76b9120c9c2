"""This module reads translation memories in the TMX format."""

from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

from nmtflow.corpus.block import DropReason, Record
from nmtflow.corpus.formats import markup
from nmtflow.corpus.names import Languages
from nmtflow.corpus.unpack import File

# These elements hold the formatting codes of the original document.
_CODES = ("bpt", "ept", "ph", "it", "ut")


def _text(element: Element | None) -> str:
    if element is None or element.tag in _CODES:
        return ""
    return "".join([element.text or "", *(_text(child) + (child.tail or "") for child in element)])


def read(file: File, chunks: Iterable[bytes], languages: Languages) -> Iterator[Record]:
    """Yield a record for each translation unit, and refuse a file in other languages."""
    seen: set[str] = set()
    paired = False
    for unit in markup.units(file, chunks, "tu"):
        variants = unit.findall("tuv")
        sides = markup.by_side(variants, languages)
        source, target = (_text(side[0].find("seg")) if side else "" for side in sides)
        paired = paired or all(sides)
        if not paired:
            seen.update(map(markup.language_of, variants), [""])
        drop_reason = DropReason.NONE if all(sides) else DropReason.MISSING_LANGUAGE
        yield int(unit.attrib["line"]), source, target, drop_reason
    if seen and not paired:
        markup.refuse_other_languages(file, seen, languages)
