"""XLIFF and gettext's catalogues. Only empty targets are filled, and each is marked for review.

polib would wrap every entry anew, and so change the lines that a team has under version control.
"""

import codecs
import gettext
import re
from collections.abc import Callable, Iterator, Sequence

from babel import UnknownLocaleError
from babel.messages.plurals import get_plural

from nmtflow.data.documents import xml
from nmtflow.data.documents.flow import Flow, Part, Segment, written
from nmtflow.data.documents.xml import Node
from nmtflow.data.names import Languages
from nmtflow.runtime.languages import base_language

_AROUND_TEXT = ("g", "pc", "mrk")
_OPENING, _CLOSING = ("bpt", "bx", "sc"), ("ept", "ex", "ec")

_STRING = r'\s*(?:"(?:[^"\\\n]++|\\.)*+"(?:\s*+(?="))?)++[ \t]*+(?:\r?\n|\Z)'
_ENTRY = re.compile(
    r"(?P<before>(?:[ \t]*+(?:#~.*|\r?)\n|(?:#(?!~).*\n)++(?=#~|\r?\n))*+)(?P<comments>(?:#.*\n)*+)"
    rf"(?P<source>(?:msgctxt{_STRING})?msgid(?P<one>{_STRING})(?:msgid_plural(?P<many>{_STRING}))?)"
    rf"(?P<targets>(?:msgstr(?:\[\d+\])?{_STRING})+)"
)
_PLACEHOLDER = re.compile(r"[%{]")
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\t": r"\t", "\r": r"\r"})


def _check_language(found: str | None, wanted: str, role: str) -> None:
    if found and base_language(re.split("[@.]", found)[0]) != base_language(wanted):
        raise ValueError(f"its {role} language is `{found}`, and the model's is `{wanted}`")


def _note(segments: Sequence[Segment], form: Callable[[str], str]) -> Part:
    """Return a note with the segments' flags, or nothing if they have none."""

    def note() -> str:
        flags = dict.fromkeys(flag for each in segments for flag in each.flags)
        return form(" ".join("; ".join(flags).split())) if flags else ""

    return note


def _add_inline(parent: Node, flow: Flow) -> None:
    for node in parent.children:
        own = node.attributes
        is_fixed = own.get("translate") == "no" or own.get("mtype") == "protected"
        pair = own.get("rid") or own.get("startRef") or own.get("id", "")
        if not node.name:
            flow.lines(node.text, xml.escape)
        elif own.get("mtype") == "seg":
            flow.keep(node.opening)
            _add_inline(node, flow)
            flow.keep(node.closing)
        elif node.local in _AROUND_TEXT and not is_fixed:
            flow.open(node.name, node.opening)
            _add_inline(node, flow)
            flow.close(node.name, node.closing)
        elif node.local in (*_OPENING, *_CLOSING):
            (flow.open if node.local in _OPENING else flow.close)(f"#{pair}", *node.parts())
        else:
            flow.code(list(node.parts()), written(node.parts()))


def _marks(node: Node) -> dict[str | None, Node]:
    return {n.attributes.get("mid"): n for n in node.walk() if n.attributes.get("mtype") == "seg"}


def _insert(parent: Node, beside: Node, name: str, after: bool) -> Node:
    """Add an empty element beside another, with the same prefix and indentation."""
    place, name = parent.children.index(beside), beside.name.removesuffix(beside.local) + name
    before = parent.children[place - 1].opening if place else ""
    new, space = Node(name, opening=f"<{name}/>"), Node(opening=before * before.isspace())
    parent.children[place + after : place + after] = [space, new] if after else [new, space]
    return new


def _fill(parent: Node, segments: list[Segment]) -> Node | None:
    """Fill what is empty of the target of a unit or a segment, and return that target if so."""
    source, target = parent.find("seg-source") or parent.find("source"), parent.find("target")
    if not source or not source.all_text().strip():
        return None
    target = target or _insert(parent, source, "target", after=True)
    sources, targets = _marks(source), _marks(target)
    pairs = [(sources[mid], targets[mid]) for mid in sources if mid in targets]
    # Some programs export what is still to be translated with a copy of the source as its target.
    is_new = target.attributes.get("state") in ("new", "needs-translation")
    empty = [
        (own, into)
        for own, into in pairs or [(source, target)]
        if into.all_text().strip() in ("", own.all_text().strip() * is_new)
    ]
    for own, into in empty:
        _add_inline(own, flow := Flow(segments))
        into.fill(flow.parts())
    return target if empty else None


def _units(node: Node, is_wanted: bool = True) -> Iterator[Node]:
    is_wanted = node.attributes.get("translate", "yes" if is_wanted else "no") != "no"
    if node.local not in ("trans-unit", "unit"):
        for child in node.children:
            yield from _units(child, is_wanted)
    elif is_wanted and node.attributes.get("restype") != "x-gettext-domain-header":
        yield node


def _fill_unit(unit: Node, segments: list[Segment]) -> None:
    first, prefix = len(segments), unit.name.removesuffix(unit.local)

    def note(by: str, around: str = "{}") -> Part:
        form = around.format(f'<{prefix}note {by}="nmtflow">{{}}</{prefix}note>')
        return _note(segments[first:], lambda flags: form.format(xml.escape(flags)))

    if unit.local == "trans-unit" and (target := _fill(unit, segments)):
        target.set("state", "needs-review-translation")
        target.set("state-qualifier", "mt-suggestion")
        unit.children.insert(unit.children.index(target) + 1, Node(added=[note("from")]))
    for segment in (each for each in unit.children if each.local == "segment"):
        if _fill(segment, segments):
            segment.set("state", "initial")  # XLIFF 2 has no other state for what is unconfirmed.
            segment.set("subState", "nmtflow:needs-review")
    if unit.local == "unit" and (notes := unit.find("notes")):
        notes.added.append(note("category"))
    elif unit.local == "unit" and segments[first:]:
        names = [each.local in ("originalData", "segment", "ignorable") for each in unit.children]
        added = [note("category", f"<{prefix}notes>{{}}</{prefix}notes>")]
        unit.children.insert(names.index(True), Node(added=added))


def read_xliff(text: str, flow: Flow, languages: Languages) -> None:
    if not (root := (tree := xml.parse(text)).find("xliff")):
        raise ValueError("its first element is not <xliff>")
    is_second = root.attributes.get("version", "").startswith("2")
    source, target = ("srcLang", "trgLang") if is_second else ("source-language", "target-language")
    for file in [root] if is_second else [each for each in root.children if each.local == "file"]:
        _check_language(file.attributes.get(source), languages.source, "source")
        _check_language(file.attributes.get(target), languages.target, "target")
        if not file.attributes.get(target):
            file.set(target, languages.target.replace("_", "-"))
    for unit in _units(root):
        _fill_unit(unit, flow.segments)
    flow.keep(*tree.parts())


def _unquoted(strings: str) -> str:
    joined = "".join(re.findall(r'"((?:[^"\\]|\\.)*)"', strings))
    return codecs.escape_decode(joined.encode())[0].decode()


def _statement(keyword: str, text: str, end: str) -> str:
    lines = re.findall(r".*\n|.+", text)
    quoted = (f'"{line.translate(_ESCAPES)}"{end}' for line in [""] * (len(lines) != 1) + lines)
    return f"{keyword} {''.join(quoted)}"


def _header(old: str, language: str, has_plurals: bool) -> str:
    """Return the header with the language, UTF-8 and the plural forms, which a template lacks."""
    fields = dict(re.findall(r"(?m)^([\w-]+): *(.*)", old))
    _check_language(fields.get("Language"), language, "target")
    new = {} if fields.get("Language") else {"Language": language.replace("-", "_")}
    if "utf-8" not in fields.get("Content-Type", "").lower():
        new["Content-Type"] = "text/plain; charset=UTF-8"
    if has_plurals and not re.search(r"nplurals\s*=\s*\d", fields.get("Plural-Forms", "")):
        try:
            new["Plural-Forms"] = get_plural(base_language(language)).plural_forms
        except (UnknownLocaleError, ValueError):
            raise ValueError("its header lacks `Plural-Forms`, which `msginit` adds") from None
    for name, value in new.items():
        old, found = re.subn(rf"(?m)^{name}:.*", f"{name}: {value}", old)
        old += "" if found else f"{name}: {value}\n"
    return old


def _sources(one: str, many: str, header: str) -> list[str]:
    """Return the msgid that each plural form translates."""
    rule = re.search(r"nplurals\s*=\s*(\d)\s*;\s*plural\s*=([^;\n]+)", header)
    if not rule:
        raise ValueError("the `Plural-Forms` of its header cannot be read")
    form = gettext.c2py(rule[2])
    # A form that serves other numbers too, as Russian's does 21, needs the `%d` that `One` lacks.
    is_alone = all(form(n) != form(1) for n in range(2, 200))
    fits = len(_PLACEHOLDER.findall(one)) >= len(_PLACEHOLDER.findall(many)) and int(rule[1]) > 1
    return [one if n == form(1) and (is_alone or fits) else many for n in range(int(rule[1]))]


def _fill_entry(entry: re.Match[str], header: str, flow: Flow, end: str) -> None:
    sources, first = [_unquoted(entry["one"])], len(flow.segments)
    old = list(map(_unquoted, re.findall(f'msgstr[^ \t"]*({_STRING})', entry["targets"])))
    if all(old) or not sources[0]:
        return flow.keep(entry[0])
    if entry["many"]:
        sources = _sources(sources[0], _unquoted(entry["many"]), header)
    targets: list[list[Part]] = []
    for source, target in zip(sources, old + [""] * len(sources), strict=False):
        (own := Flow(flow.segments)).lines("" if target else source, str)
        targets.append([target, *own.parts()])
    comments = entry["comments"]
    if not re.search(r"(?m)^#,.*\bfuzzy\b", comments):
        comments, found = re.subn(r"(?m)^#, *", "#, fuzzy, ", comments, count=1)
        place = re.search(r"(?m)^#\||\Z", comments).start()  # type: ignore[union-attr]
        comments = comments if found else f"{comments[:place]}#, fuzzy{end}{comments[place:]}"
    keywords = [f"msgstr[{n}]" for n in range(len(targets))] if entry["many"] else ["msgstr"]
    flow.keep(
        entry["before"],
        _note(flow.segments[first:], lambda flags: f"# nmtflow: {flags}{end}"),
        comments + entry["source"],
        lambda: "".join(map(_statement, keywords, map(written, targets), [end] * len(targets))),
    )


def read_po(text: str, flow: Flow, languages: Languages) -> None:
    entries, done, end = list[re.Match[str]](), 0, "\r\n" if "\r\n" in text else "\n"
    while found := _ENTRY.match(text, done):
        entries.append(found)
        done = found.end()
    if fault := re.compile(r"(?m)^[ \t]*[^#\s]").search(text, done):
        raise ValueError(
            f"the entry at line {text.count(chr(10), 0, fault.start()) + 1:,} is broken"
        )
    has_header = entries and not _unquoted(entries[0]["source"])
    old = _unquoted(entries[0]["targets"]) if has_header else ""
    header = _header(old, languages.target, any(each["many"] for each in entries))
    if not has_header:
        flow.keep(f'msgid ""{end}', _statement("msgstr", header, end), end)
    elif header != old:
        flow.keep(text[: entries.pop(0).start("targets")], _statement("msgstr", header, end))
    for entry in entries:
        _fill_entry(entry, header, flow, end)
    flow.keep(text[done:])
