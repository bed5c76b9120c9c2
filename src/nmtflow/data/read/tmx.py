"""This module reads translation memories in the TMX format."""

from collections.abc import Iterable, Iterator

from nmtflow.data.archives import File
from nmtflow.data.block import DropReason, Record
from nmtflow.data.names import Languages
from nmtflow.data.read import markup
from nmtflow.data.read.columns import refuse_other_languages

# These elements hold the formatting codes of the original document.
_CODES = ("bpt", "ept", "ph", "it", "ut")


def read(file: File, chunks: Iterable[bytes], languages: Languages) -> Iterator[Record]:
    """Yield a record for each translation unit, and refuse a file in other languages."""
    seen: set[str] = set()
    paired = False
    for unit in markup.units(file, chunks, "tu"):
        variants = unit.findall("tuv")
        sides = markup.by_side(variants, languages)
        segments = (side[0].find("seg") if side else None for side in sides)
        source, target = (markup.text_without(segment, _CODES) for segment in segments)
        paired = paired or all(sides)
        if not paired:
            seen.update(map(markup.language_of, variants), [""])
        drop_reason = DropReason.NONE if all(sides) else DropReason.MISSING_LANGUAGE
        yield int(unit.attrib["line"]), source, target, drop_reason
    if seen and not paired:
        refuse_other_languages(file, seen, languages)
