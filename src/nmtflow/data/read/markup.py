"""Reads TMX, XLIFF, TBX and WMT's test sets, as a stream. Nothing outside the file is loaded."""

import html
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from html.entities import html5
from operator import itemgetter
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from nmtflow.data.archives import File
from nmtflow.data.block import DropReason, Record
from nmtflow.data.encoding import UNDECODABLE, decode
from nmtflow.data.names import ANOTHER_COUNTRY, Languages
from nmtflow.data.options import MAX_DEPTH, MAX_LINE_BYTES, too_deep, too_long
from nmtflow.data.read.columns import Chooser
from nmtflow.data.read.decode import usable, utf8_chunks
from nmtflow.data.spans import Kind, Span, find_spans
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.languages import country_of

SGML_ROOTS = ("srcset", "refset", "tstset", "mteval")
# A segment's document, its own id, and a count that tells repeated ids apart.
SgmlKey = tuple[str, str, int]
_Match = Callable[[str], tuple[int, int] | None]

# The parser refuses surrogates, so this stands in for `UNDECODABLE` there. Unicode reserves it for
# such private use.
_STAND_IN = "\ufdd0"
_MAX_ENTITY_CHARACTERS = 100
# XML forbids controls even as references, but translation tools write them.
_CONTROL = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
    r"|&#(?:x0*([0-8bcef]|1[0-9a-f])|0*([0-8]|1[124-9]|2\d|3[01]));",
    re.IGNORECASE,
)
_ROOT = re.compile(
    r"(?:\s|<\?.*?\?>|<!--.*?-->|<!(?!--)[^>]*>|\]\s*>)*+<(?:\w+:)?([\w.-]+)", re.DOTALL
)
_TEXT_LANGUAGE = re.compile(
    rb"""(?:<(?:tuv|src|ref|source|target)\s[^<>]*?lang|(?:source|target)-language)=["']([\w-]+)"""
)

# These elements hold the formatting codes of the original document.
_CODES, _PAIRS = ("bpt", "ept", "ph", "it", "ut", "x"), ("g", "pc")
_SPACE_TYPE = re.compile(r"(?i)(x-|xlf:)?(lb|pb|cb|br|tab|nbsp|(line-?)?break|(soft|hard)-?return)")
# How HTML, Word, OpenDocument, memoQ and RTF write a break, a tab or a space.
_SPACE_CODE = re.compile(
    r"(?i)<(\w+:)?(br|cr|tab|line-break)\b|</?(p|li|div|td)\b|<mq:ch val=.\s"
    r"|\\(~|(n|r|t|tab|line|par|cell|emspace|enspace)\b)"
)

_XLIFF_LANGUAGES = ("source-language", "srcLang"), ("target-language", "trgLang")
_INHERITED = (*_XLIFF_LANGUAGES[0], *_XLIFF_LANGUAGES[1], "translate")
_FINISHED = ("translated", "reviewed", "final", "signed-off")
_UNFINISHED = re.compile("new|initial|needs-.*")
_SUGGESTED = ("fuzzy-match", "mt-suggestion", "leveraged-mt", "tm-suggestion")
_TRADOS_FINISHED = ("Translated", "ApprovedTranslation", "ApprovedSignOff")
_MEMOQ_UNFINISHED = re.compile(
    "NotStarted|PreTranslated|PartiallyEdited|Edited|Assembled.*|MachineTranslated|Rejected|Auto.*"
)

_SGML_TAG = re.compile(r"<(/?)(seg|doc)(?=[\s/>])([^<>]*)>", re.IGNORECASE)
_SGML_ATTRIBUTE = re.compile(r"""\b(\w{1,20})\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+))""")
# SGML is not XML: a bare `&` or `<` is text.
_SGML_ENTITY = re.compile(r"&(amp|lt|gt|quot|apos|#\d{1,7}|#[xX][0-9a-fA-F]{1,6});")


def root_of(head: str) -> str:
    """Return the name of the first element in `head`, or "" if `head` is not markup."""
    found = _ROOT.match(head)
    return found[1].lower() if found else ""


def declared_encoding(head: str) -> str | None:
    declared: list[str | None] = [None]
    parser = expat.ParserCreate()
    parser.XmlDeclHandler = lambda _version, encoding, _standalone: declared.append(encoding)
    with suppress(expat.ExpatError):  # Reading the file will say what is wrong with it.
        parser.Parse(head.lstrip().partition(">")[0] + ">")
    return usable(declared[-1])


def _space_or_nothing(match: re.Match[str]) -> str:
    code = int(match[1], 16) if match[1] else int(match[2]) if match[2] else ord(match[0])
    return " " if chr(code).isspace() else ""


def _parsable(chunks: Iterable[bytes]) -> Iterator[str]:
    """Yield the text of UTF-8 chunks without the controls and leading spaces that XML forbids."""
    rest, started = "", False
    for chunk in decode(chunks):
        text = rest + chunk.replace(UNDECODABLE, _STAND_IN)
        if not started:
            text = text.lstrip()
            started = bool(text)
        cut = text.rfind("&", -12)  # A reference may go on in the next chunk.
        text, rest = (text, "") if cut < 0 else (text[:cut], text[cut:])
        yield _CONTROL.sub(_space_or_nothing, text)
    yield _CONTROL.sub(_space_or_nothing, rest)


class _Collector:
    """Parses XML, and gathers in `found` a tree for each element that is called `unit`."""

    def __init__(self, file: File, unit: str) -> None:
        self.found: list[Element] = []
        self._file, self._unit = file, unit
        self._depth = self._unit_depth = 0
        self._above = [dict[str, str]()]
        self._builder: TreeBuilder | None = None
        self.parser = parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._text
        parser.EntityDeclHandler = self._declared
        parser.SkippedEntityHandler = self._undeclared

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise too_deep(self._file, self.parser.CurrentLineNumber)
        name = name.rpartition(":")[2].lower()
        if name == self._unit and not self._builder:
            self._builder, self._unit_depth = TreeBuilder(), self._depth
            attributes = self._above[-1] | attributes
        if self._builder:
            attributes["line"] = str(self.parser.CurrentLineNumber)
            self._builder.start(name, attributes)
        else:
            own = {key: value for key, value in attributes.items() if key in _INHERITED}
            self._above.append(self._above[-1] | own)

    def _end(self, name: str) -> None:
        if self._builder:
            element = self._builder.end(name.rpartition(":")[2].lower())
            if self._depth == self._unit_depth:
                self.found.append(element)
                self._builder = None
        else:
            self._above.pop()
        self._depth -= 1

    def _text(self, text: str) -> None:
        if self._builder:
            self._builder.data(text.replace(_STAND_IN, UNDECODABLE))

    def _declared(self, name: str, _: bool, value: str | None, *rest: str | None) -> None:
        if value is None or len(value) > _MAX_ENTITY_CHARACTERS or re.search("[&<]", value):
            raise self._entity(name, "is not a short, plain text")

    def _undeclared(self, name: str, _: bool) -> None:
        if f"{name};" not in html5:
            raise self._entity(name, "is not declared in the file")
        self._text(html5[f"{name};"])

    def _entity(self, name: str, problem: str) -> UserError:
        return UserError(
            f"{self._file}, line {self.parser.CurrentLineNumber:,}: the entity `{name}` {problem}, "
            "and nmtflow expands no other kind.\nWrite its text in its place."
        )


def _units(file: File, encoding: str | None, unit: str) -> Iterator[Element]:
    """Yield each element that is called `unit`, with lower-case tags and the attribute `line`.

    It also gets those attributes of the elements around it that are in `_INHERITED`.
    """
    collector, since_last = _Collector(file, unit), 0
    try:
        for text in _parsable(utf8_chunks(file, encoding)):
            collector.parser.Parse(text)
            since_last = 0 if collector.found else since_last + len(text)
            if since_last > MAX_LINE_BYTES:
                raise too_long(file, f"an element at line {collector.parser.CurrentLineNumber:,}")
            yield from collector.found
            collector.found.clear()
        collector.parser.Parse("", True)
    except expat.ExpatError as error:
        raise UserError(
            f"{file} is not well-formed XML at line {error.lineno:,}, column {error.offset + 1:,}: "
            f"{expat.ErrorString(error.code)}.\n"
            "If it was cut short, download or export it again; otherwise mend that line."
        ) from None
    yield from collector.found


def _language_of(element: Element) -> str:
    return element.get("xml:lang") or element.get("lang") or ""


def _matcher(file: File, encoding: str | None, languages: Languages) -> _Match:
    """Return `languages.match` for one file: `en-GB` does for `en-US` only if that is absent."""

    @cache
    def sides_in_our_country() -> set[int]:
        found = (_TEXT_LANGUAGE.findall(chunk) for chunk in utf8_chunks(file, encoding))
        tags = {tag.decode() for each in found for tag in each}
        matches = (languages.match(tag) for tag in tags if country_of(tag))
        return {each[0] for each in matches if each and each[1] < ANOTHER_COUNTRY}

    @lru_cache(maxsize=1000)
    def match(tag: str) -> tuple[int, int] | None:
        found = languages.match(tag)
        is_outdone = found and found[1] == ANOTHER_COUNTRY and found[0] in sides_in_our_country()
        return None if is_outdone else found

    return match


def _by_side(elements: Iterable[Element], match: _Match) -> list[list[Element]]:
    """Return, for each side, the elements in its language, with the best match first."""
    matches = [(match(_language_of(element)), element) for element in elements]
    ranked = sorted(((m, element) for m, element in matches if m), key=lambda item: item[0])
    return [[element for (side, _), element in ranked if side == wanted] for wanted in (0, 1)]


def _of_tool(element: Element, name: str) -> str:
    """Return a translation tool's own attribute, whichever prefix the file gives that tool."""
    return next((value for key, value in element.items() if key.endswith(f":{name}")), "")


def _stands_for_a_space(code: Element) -> bool:
    if any(_SPACE_TYPE.fullmatch(code.get(name, "")) for name in ("ctype", "type", "subType")):
        return True
    native = html.unescape(code.get("equiv-text") or code.get("equiv") or code.text or "")
    return native.isspace() or bool(_SPACE_CODE.search(native))


def _code(element: Element, numbers: dict[str, int]) -> str:
    """Return an inline code as it is if it is a placeholder, and else as a numbered tag."""
    if _stands_for_a_space(element):
        return " "
    native = element.get("equiv-text") or element.get("equiv") or element.text or ""
    is_whole = find_spans(native) == [Span(Kind.CODE, 0, len(native))] and "<" not in native
    if element.tag in ("it", "ut") or (is_whole and element.tag in ("ph", "x")):
        return native * is_whole
    # TMX joins the two ends by `i` and the two sides by `x`. XLIFF has `rid` and `id` for that.
    ends = f"g{element.get('i') or element.get('rid') or element.get('id')}"
    if element.tag != "ept":
        own = element.get("x") or element.get("id") or element.get("i") or ""
        numbers["last"] = numbers.get("last", 0) + 1
        number = int(own) if re.fullmatch("[0-9]{1,4}", own) else numbers["last"]
        if element.tag in ("ph", "x"):
            return f"<x{number}/>"
        numbers[ends] = number
    return f"<{'/' * (element.tag == 'ept')}g{numbers[ends]}>" if ends in numbers else ""


def _text(element: Element | None, numbers: dict[str, int] | None = None) -> str:
    """Return the text of a segment with its codes, but not what a tracked change has deleted."""
    if element is None:
        return ""
    numbers = {} if numbers is None else numbers
    if element.tag in _CODES:
        return _code(element, numbers)
    if element.tag == "cp":
        with suppress(ValueError, OverflowError):
            return chr(int(element.get("hex", ""), 16))
    if element.tag == "mrk" and (
        element.get("mtype", "").endswith("-deleted") or _of_tool(element, "tctype") == "del"
    ):
        return ""
    opening = _code(Element(element.tag, element.attrib), numbers) if element.tag in _PAIRS else ""
    inside = (_text(child, numbers) + (child.tail or "") for child in element)
    return "".join([opening, element.text or "", *inside, opening.replace("<", "</")])


def read_tmx(chooser: Chooser, encoding: str | None) -> Iterator[Record]:
    """Yield a record for each translation unit."""
    match = _matcher(chooser.file, encoding, chooser.languages)
    for unit in _units(chooser.file, encoding, "tu"):
        sides = _by_side(variants := unit.findall("tuv"), match)
        source, target = (_text(side[0].find("seg") if side else None) for side in sides)
        reason = DropReason.NONE if all(sides) else chooser.lacks_ours(map(_language_of, variants))
        yield int(unit.attrib["line"]), source, target, reason


def _terms(language: Element) -> list[str]:
    """Return a concept's terms in one language that are not deprecated, the preferred first."""
    found = []
    for entry in (each for each in language.iter() if each.find("term") is not None):
        notes = (
            each for each in entry.iter() if "status" in f"{each.tag}{each.get('type')}".lower()
        )
        status = " ".join(each.text or "" for each in notes).lower()
        if not re.search("deprecated|superseded|notrecommended|forbidden", status):
            found.append(("preferred" not in status, _text(entry.find("term"))))
    return [term for _, term in sorted(found, key=itemgetter(0))]


def read_tbx(chooser: Chooser, encoding: str | None, root: str) -> Iterator[Record]:
    """Yield a record for each source term of each concept, with the concept's best target term."""
    match = _matcher(chooser.file, encoding, chooser.languages)
    for unit in _units(chooser.file, encoding, "termentry" if root == "martif" else "conceptentry"):
        languages, line = (
            [e for e in unit if e.tag in ("langset", "langsec")],
            int(unit.attrib["line"]),
        )
        sources, targets = (_terms(side[0]) if side else [] for side in _by_side(languages, match))
        if not (sources and targets):
            yield line, "", "", chooser.lacks_ours(map(_language_of, languages))
        yield from (
            (line, each, target, DropReason.NONE) for each in sources for target in targets[:1]
        )


def _marked(element: Element | None) -> dict[str | None, Element]:
    marks = () if element is None else element.iter("mrk")
    return {mark.get("mid"): mark for mark in marks if mark.get("mtype") == "seg"}


def _xliff_segments(unit: Element) -> list[tuple[Element, Element | None, Element | None]]:
    """Return the element that stands for each pair of a unit, with its source and its target.

    A unit is a paragraph if its tool has cut it into sentences.
    """
    if unit.tag == "unit":
        natives = {data.get("id"): data.text for data in unit.iter("data")}
        for code in unit.iter("ph") if natives else ():
            code.text = natives.get(code.get("dataRef"))
        return [(s, s.find("source"), s.find("target")) for s in unit.findall("segment")]
    sources, targets = _marked(unit.find("seg-source")), _marked(unit.find("target"))
    if sources and targets:
        return [(source, source, targets.get(mid)) for mid, source in sources.items()]
    return [(unit, unit.find("source"), unit.find("target"))]


def _is_fuzzy(unit: Element, segment: Element, trados: dict[str | None, str | None]) -> bool:
    """Return whether a translation is unfinished. `trados` has that tool's state of each id."""
    if (key := segment.get("mid", "").replace("_x0020_", " ")) in trados:
        return trados[key] not in _TRADOS_FINISHED
    is_unconfirmed = _of_tool(unit, "confirmed") in ("0", "false")  # Phrase says so.
    if is_unconfirmed or _MEMOQ_UNFINISHED.fullmatch(_of_tool(unit, "status")):
        return True
    target = unit.find("target")
    says = segment if target is None else target  # Version 2 has the state in the segment.
    state = says.get("state", "")
    if says.get("state-qualifier") in _SUGGESTED and state not in _FINISHED:
        return True
    return bool(_UNFINISHED.fullmatch(state)) and unit.get("approved") != "yes"


def _xliff_tags(unit: Element) -> list[str]:
    """Return the languages of the unit's source and target, or "" for one that is not given."""
    own = (unit.find(name) for name in ("source", "target"))
    return [
        ("" if side is None else _language_of(side)) or unit.get(old) or unit.get(new) or ""
        for side, (old, new) in zip(own, _XLIFF_LANGUAGES, strict=True)
    ]


def read_xliff(chooser: Chooser, encoding: str | None, head: str) -> Iterator[Record]:
    """Yield a record for each segment of XLIFF 1.2 or 2."""
    is_second = re.search(r"""xliff:document:2|<(\w+:)?xliff\b[^>]*\sversion=["']2""", head)
    match = _matcher(chooser.file, encoding, chooser.languages)
    for unit in _units(chooser.file, encoding, "unit" if is_second else "trans-unit"):
        if unit.get("restype") == "x-gettext-domain-header":
            continue
        first, second = map(match, tags := _xliff_tags(unit))
        is_ours = first and (second[0] != first[0] if second else not tags[1])
        trados = {each.get("id"): each.get("conf") for each in unit.iter("seg")}
        for segment, *sides in _xliff_segments(unit):
            source, target = map(_text, sides)
            if not is_ours:
                reason = chooser.lacks_ours(tags)
            elif unit.get("translate") == "no" or not target.strip():
                reason = DropReason.UNTRANSLATED
            else:
                reason = DropReason.FUZZY if _is_fuzzy(unit, segment, trados) else DropReason.NONE
            if is_ours and first and first[0]:
                source, target = target, source
            yield int(segment.attrib["line"]), source, target, reason


def _wmt_segments(version: Element) -> dict[tuple[str, int], Element]:
    seen: Counter[str] = Counter()
    found = {}
    for segment in version.iter("seg"):
        seen[name := segment.get("id", "").strip()] += 1
        found[name, seen[name]] = segment
    return found


def read_wmt(chooser: Chooser, encoding: str | None, reference: int) -> Iterator[Record]:
    """Yield a record for each segment of WMT's XML. The outputs of systems are ignored.

    `reference` chooses among those that have text. Where it lacks a segment, the first stands in.
    """
    match = _matcher(chooser.file, encoding, chooser.languages)
    for document in _units(chooser.file, encoding, "doc"):
        versions = [version for version in document if version.tag in ("src", "ref")]
        versions.sort(key=lambda version: not _text(version).strip())
        by_side = _by_side(versions, match)
        sources, targets = (_wmt_segments(side[0]) if side else {} for side in by_side)
        for version in by_side[1][reference : reference + 1] if reference else ():
            own = {key: each for key, each in _wmt_segments(version).items() if _text(each).strip()}
            targets = {key: own.get(key, first) for key, first in targets.items()}
        for key, segment in (sources | targets).items():
            whole = key in sources and key in targets
            reason = DropReason.NONE if whole else chooser.lacks_ours(map(_language_of, versions))
            line = int(sources.get(key, segment).attrib["line"])
            yield line, _text(sources.get(key)), _text(targets.get(key)), reason


def _sgml_attributes(text: str) -> dict[str, str]:
    return {name.lower(): "".join(value) for name, *value in _SGML_ATTRIBUTE.findall(text)}


def read_sgml(file: File, text: str, translator: int = 0) -> dict[SgmlKey, str]:
    """Return the segments of one side of WMT's test sets before 2021, in order.

    Of a document that several translators did, only this one's version is returned.
    """
    segments: dict[SgmlKey, str] = {}
    seen: Counter[tuple[str, str]] = Counter()
    translators: dict[str, dict[str, int]] = defaultdict(dict)
    document, wanted = "", not translator
    opened: re.Match[str] | None = None

    def close(start: re.Match[str], end: int) -> None:
        if end - start.end() > MAX_LINE_BYTES:
            raise too_long(file, "a segment")
        if wanted:
            seen[key := (document, _sgml_attributes(start[3]).get("id", "").strip("/ "))] += 1
            content = text[start.end() : end]
            segments[*key, seen[key]] = _SGML_ENTITY.sub(lambda m: html.unescape(m[0]), content)

    for tag in _SGML_TAG.finditer(text):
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
            attributes = _sgml_attributes(tag[3])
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
