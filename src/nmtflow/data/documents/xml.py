"""A tree of XML that is written again letter for letter, as lxml's and ElementTree's are not."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from xml.parsers import expat

from nmtflow.data.documents.flow import Part

escape = partial(html.escape, quote=False)


@dataclass(eq=False, slots=True)
class Node:
    """An element, or with no name all that stands between two tags."""

    name: str = ""
    attributes: dict[str, str] = field(default_factory=dict)
    opening: str = ""
    children: list["Node"] = field(default_factory=list)
    closing: str = ""
    text: str = ""
    added: list[Part] = field(default_factory=list)
    """What is written after its children."""

    @property
    def local(self) -> str:
        return self.name.rpartition(":")[2]

    def find(self, local: str) -> "Node | None":
        return next((child for child in self.children if child.local == local), None)

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def all_text(self) -> str:
        return "".join(node.text for node in self.walk())

    def set(self, name: str, value: str) -> None:
        others = re.sub(rf"""\s{name}\s*=\s*("[^"]*"|'[^']*')""", "", self.opening)
        self.opening = re.sub(r"\s*(/?>)$", rf' {name}="{value}"\1', others)

    def fill(self, parts: list[Part]) -> None:
        """Replace all that the element holds."""
        if not self.closing:
            self.opening, self.closing = re.sub(r"\s*/>$", ">", self.opening), f"</{self.name}>"
        self.children, self.added = [], parts

    def parts(self) -> Iterator[Part]:
        yield self.opening
        for child in self.children:
            yield from child.parts()
        yield from (*self.added, self.closing)


def parse(text: str) -> Node:
    """Return a node that holds the root element, and what stands before and after that."""
    data, parser, opened = text.encode(), expat.ParserCreate("utf-8"), [Node()]
    tokens: list[tuple[int, Node, str]] = []

    def start(name: str, attributes: dict[str, str]) -> None:
        opened[-1].children.append(node := Node(name, attributes))
        opened.append(node)
        tokens.append((parser.CurrentByteIndex, node, "opening"))

    def between(text: str) -> None:
        if not tokens or tokens[-1][1].name:
            start("", {})
            opened.pop()
        tokens[-1][1].text += text

    def refuse(name: str, *_: object) -> None:
        raise ValueError(f"it defines the entity `{name}`, and nmtflow expands none")

    parser.StartElementHandler, parser.CharacterDataHandler = start, between
    parser.EndElementHandler = lambda _: tokens.append(
        (parser.CurrentByteIndex, opened.pop(), "closing")
    )
    parser.DefaultHandler, parser.EntityDeclHandler = lambda _: between(""), refuse
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        raise ValueError(f"its XML is not well-formed ({error})") from None
    for (first, node, role), (end, _, _) in pairwise([*tokens, (len(data), Node(), "")]):
        setattr(node, role, data[first:end].decode())
    return opened[0]
