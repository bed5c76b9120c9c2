"""Word's documents. Only the paragraphs that are translated are written anew."""

import io
import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field

from nmtflow.data.archives import DAMAGE
from nmtflow.data.documents import xml
from nmtflow.data.documents.flow import Flow, Part, Segment, written
from nmtflow.data.documents.xml import Node
from nmtflow.data.names import Languages
from nmtflow.data.options import MAX_DOCUMENT_BYTES
from nmtflow.runtime.languages import base_language

_WITH_TEXT = re.compile(r"word/(document|footnotes|endnotes|header|footer|comments|styles)\d*\.xml")
_AROUND_RUNS = {"w:hyperlink", "w:ins", "w:moveTo", "w:smartTag", "w:fldSimple", "w:customXml"}
_AROUND_RUNS |= {"w:sdt", "w:sdtContent", "w:bdo", "w:dir"}
_BREAKS = {"w:pPr", "w:tab", "w:ptab", "w:br", "w:cr"}
# Word cuts a sentence, and even a word, wherever one of these applies.
_LEFT_OUT = {"w:proofErr", "w:lastRenderedPageBreak", "w:softHyphen", "w:rPr", ""}
_UNSEEN_STYLE = re.compile(r'<w:(lang|noProof|rFonts w:hint="\w+")( [^>]*)?/>|</?w:rPr ?/?>')
_UNREADABLE: tuple[type[Exception], ...] = (*DAMAGE, RuntimeError)
_LANGUAGE = re.compile(r'(<w:lang [^>]*?w:val=")([\w-]+)')


@dataclass(frozen=True)
class _Style:
    look: str
    properties: str = field(compare=False)

    def run(self, *content: Part) -> list[Part]:
        return [f"<w:r>{self.properties}", *content, "</w:r>"]

    def __call__(self, text: str) -> str:
        return written(self.run(f'<w:t xml:space="preserve">{xml.escape(text)}</w:t>'))


def _add_run(run: Node, flow: Flow) -> None:
    properties = written(own.parts()) if (own := run.find("rPr")) else ""
    style = _Style(_UNSEEN_STYLE.sub("", properties), properties)
    for node in (each for each in run.children if each.name not in _LEFT_OUT):
        parts, edge = style.run(*node.parts()), node.attributes.get("w:fldCharType")
        if node.name in ("w:t", "w:noBreakHyphen"):
            text = node.all_text() if node.name == "w:t" else "\u2011"
            flow.text(written(parts), text, style)
        elif node.name in _BREAKS:
            flow.keep(*parts)
        elif edge in ("begin", "end"):
            (flow.open if edge == "begin" else flow.close)("field", *parts)
        else:
            flow.code(parts)


def _add(parent: Node, flow: Flow) -> None:
    # Word marks the place of the last edit, which is often within a word.
    last_edit = {
        n.attributes["w:id"] for n in parent.children if "_GoBack" in n.attributes.values()
    }
    for node in parent.children:
        mark, edge = re.fullmatch(r"(.*?)(Start|End)?", node.name).groups()  # type: ignore[union-attr]
        number = node.attributes.get("w:id")
        if node.name in _LEFT_OUT or (mark == "w:bookmark" and number in last_edit):
            continue
        if node.name == "w:r":
            _add_run(node, flow)
        elif node.name in _AROUND_RUNS:
            flow.open(node.name, node.opening)
            _add(node, flow)
            flow.close(node.name, node.closing)
        elif node.name in _BREAKS:
            flow.keep(*node.parts())
        elif edge:
            (flow.open if edge == "Start" else flow.close)(f"{mark}{number}", *node.parts())
        else:
            flow.code(list(node.parts()))


def _read_paragraphs(node: Node, segments: list[Segment]) -> None:
    first = len(segments)
    for child in node.children:  # A text box has paragraphs within a paragraph.
        _read_paragraphs(child, segments)
    if node.name == "w:p" and node.children:
        _add(node, flow := Flow(segments))
        new, old = flow.parts(), [part for child in node.children for part in child.parts()]
        own = segments[first:]
        node.fill([lambda: written(new if any(each.is_changed for each in own) else old)])


def read(data: bytes, segments: list[Segment], languages: Languages) -> Callable[[], bytes]:
    """Add the document's segments, and return what writes it."""
    try:
        members = (archive := zipfile.ZipFile(io.BytesIO(data))).infolist()
        if sum(each.file_size for each in members) > MAX_DOCUMENT_BYTES:
            raise ValueError(f"unpacked, it has over {MAX_DOCUMENT_BYTES >> 20} MB")
        contents = {each.filename: archive.read(each) for each in members}
    except _UNREADABLE as error:
        raise ValueError(f"it is damaged, too large, or has a password ({error})") from None
    names = sorted(filter(_WITH_TEXT.fullmatch, contents))
    trees = {name: xml.parse(contents[name].decode()) for name in names}
    if not any(node.name == "w:document" for tree in trees.values() for node in tree.children):
        raise ValueError("it is a zip with no Word document in it")
    for tree in trees.values():
        _read_paragraphs(tree, segments)

    def language(found: re.Match[str]) -> str:
        """Word would mark every word of the translation as misspelt."""
        is_ours = base_language(found[2]) == base_language(languages.source)
        is_new = is_ours and any(each.is_changed for each in segments)
        return found[1] + (languages.target.replace("_", "-") if is_new else found[2])

    def write() -> bytes:
        new = {name: _LANGUAGE.sub(language, written(each.parts())) for name, each in trees.items()}
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as copy:
            for member in members:
                copy.writestr(member, new.get(member.filename) or contents[member.filename])
        return buffer.getvalue()

    return write
