"""This module reads WMT's test sets: one XML file since 2021, and two SGML files before that."""

import html
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from xml.etree.ElementTree import Element

from nmtflow.data.archives import File
from nmtflow.data.block import DropReason, Record
from nmtflow.data.names import Languages
from nmtflow.data.options import MAX_LINE_BYTES, too_long
from nmtflow.data.read import markup
from nmtflow.data.read.columns import refuse_other_languages
from nmtflow.runtime.errors import UserError

# A segment's key: its document's id, its own id, and a count that tells repeated ids apart.
Key = tuple[str, str, int]

SGML_ROOTS = ("srcset", "refset", "tstset", "mteval")
_TAG = re.compile(r"<(/?)(seg|doc)(?=[\s/>])([^<>]*)>", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""\b(\w{1,20})\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+))""")
# The files are not XML: a bare `&` or `<` is text.
_ENTITY = re.compile(r"&(amp|lt|gt|quot|apos|#\d{1,7}|#[xX][0-9a-fA-F]{1,6});")


def _segments(version: Element) -> dict[tuple[str, int], Element]:
    seen: Counter[str] = Counter()
    found = {}
    for segment in version.iter("seg"):
        seen[name := segment.get("id", "").strip()] += 1
        found[name, seen[name]] = segment
    return found


def read_xml(
    file: File, chunks: Iterable[bytes], languages: Languages, reference: int = 0
) -> Iterator[Record]:
    """Yield a record for each segment of WMT's XML. The outputs of systems are ignored.

    `reference` chooses among those that have text. Where it lacks a segment, the first stands in.
    """
    seen: set[str] = set()
    paired = False
    for document in markup.units(file, chunks, "doc"):
        versions = [version for version in document if version.tag in ("src", "ref")]
        seen.update(map(markup.language_of, versions), [""])
        versions.sort(key=lambda version: not "".join(version.itertext()).strip())
        by_side = markup.by_side(versions, languages)
        sides = [_segments(side[0]) if side else {} for side in by_side]
        for version in by_side[1][reference : reference + 1] if reference else ():
            own = {k: v for k, v in _segments(version).items() if "".join(v.itertext()).strip()}
            sides[1] = {key: own.get(key, first) for key, first in sides[1].items()}
        for key, segment in (sides[0] | sides[1]).items():
            source, target = ("".join(s[key].itertext()) if key in s else "" for s in sides)
            whole = key in sides[0] and key in sides[1]
            paired = paired or whole
            drop_reason = DropReason.NONE if whole else DropReason.MISSING_LANGUAGE
            yield int(sides[0].get(key, segment).attrib["line"]), source, target, drop_reason
    if seen and not paired:
        refuse_other_languages(file, seen, languages)


def _attributes(text: str) -> dict[str, str]:
    return {name.lower(): "".join(value) for name, *value in _ATTRIBUTE.findall(text)}


def read_sgml(file: File, text: str, translator: int = 0) -> dict[Key, str]:
    """Return the segments of one side in order.

    Of a document that several translators did, only this one's version is returned.
    """
    segments: dict[Key, str] = {}
    seen: Counter[tuple[str, str]] = Counter()
    translators: dict[str, dict[str, int]] = defaultdict(dict)
    document, wanted = "", not translator
    opened: re.Match[str] | None = None

    def close(start: re.Match[str], end: int) -> None:
        if end - start.end() > MAX_LINE_BYTES:
            raise too_long(file, "a segment")
        if wanted:
            seen[key := (document, _attributes(start[3]).get("id", "").strip("/ "))] += 1
            content = text[start.end() : end]
            segments[*key, seen[key]] = _ENTITY.sub(lambda m: html.unescape(m[0]), content)

    for tag in _TAG.finditer(text):
        closing, name = bool(tag[1]), tag[2].lower()
        if opened and name == "seg":
            if not closing:
                break
            close(opened, tag.start())
            opened = None
        elif name == "seg" and not closing:
            if tag[3].endswith("/"):
                close(tag, tag.end())
            else:
                opened = tag
        elif not opened and not closing:
            attributes = _attributes(tag[3])
            document, system = attributes.get("docid", ""), attributes.get("sysid", "")
            known = translators[document]
            wanted = known.setdefault(system, len(known)) == translator
    if opened:
        line = text.count("\n", 0, opened.start()) + 1
        raise UserError(
            f"{file} has a <seg> at line {line:,} that is never closed.\n"
            "If it was cut short, download it again; otherwise mend that line."
        )
    return segments


def in_source_order(
    files: Sequence[File], source: dict[Key, str], target: dict[Key, str]
) -> dict[Key, str]:
    """Return the target's segments in the source's order.

    WMT sometimes lists the documents of the two sides in different orders.
    """
    if source.keys() == target.keys():
        return {key: target[key] for key in source}
    # Unequal counts are reported as for any two files. Each side may name its documents its way.
    renamed = not {key[0] for key in source} & {key[0] for key in target}
    if len(source) != len(target) or renamed:
        return target
    document, segment, _ = next(key for key in source if key not in target)
    raise UserError(
        f"{files[1]} lacks segment {segment} of the document `{document}` in {files[0]}.\n"
        "Check that the two files belong together."
    )
