"""This module reads a corpus of two files, whose lines may hold more than their sentences."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from nmtflow.data import lines
from nmtflow.data.archives import File
from nmtflow.data.block import Block, DropReason, in_blocks
from nmtflow.data.encoding import encode
from nmtflow.data.names import Languages
from nmtflow.data.options import ReadOptions
from nmtflow.data.parallel import read_ahead
from nmtflow.data.read import aligned, decode, fields, markup, po, wmt
from nmtflow.data.read.fields import Extractor
from nmtflow.runtime.errors import UserError

_LINES_JUDGED = 200
_TALK = "url|keywords|speaker|talkid|reviewer|translator"
# IWSLT's talks and Europarl's sittings have such lines between their sentences.
_SURE_MARKUP = re.compile(
    rf"\s*<(({_TALK}|title|description)>.*</\2>|(CHAPTER|SPEAKER) ID=.*>|doc docid=.*>)\s*"
)
_MARKUP_LINE = re.compile(
    rf"(?m)^[ \t]*<(({_TALK})\b[^>\n]*(/>|>.*</\2>)"
    r"|/?(doc|transcript|CHAPTER|SPEAKER|P)\b[^>\n]*>)[ \t]*\n".encode()
)
_MARKED_TEXT = re.compile(rb"(?m)^[ \t]*<(title|description)>(.*)</\1>[ \t]*$")
_NOT_SIDES = {
    r"\s*(WEBVTT\b|\[Script Info\]|(\d+\s+)?[\d:]{5,9}[.,]\d+ *--> *\d)": (
        "holds subtitles, and two languages seldom cut theirs alike.\n"
        "Align them first, and name the result: a TSV file, or two files with a line for each pair"
    ),
    r"\s*<\?xml": (
        "is XML, whose markup would be learnt as text.\n"
        "Export both languages as TMX, XLIFF or TSV, or each as plain text"
    ),
    r'\s*(\[\s*)?[\[{][ \t\r]*\n\s*("|\{)': (
        "is a JSON document, whose syntax would be learnt as text.\n"
        "Save its texts with one on each line: `jq -r '.[]'` does that for a plain list or object"
    ),
    r'(?s:\s|/\*.*?\*/)*+("[^"\n]*" *= *".*";\s*(?s:\s|/\*.*?\*/)*+){3}'
    r"|(\s|#.*\n)*+([\w-]+[._][\w.-]+ ?=.*\n(\s|#.*\n)*+){5}": (
        "has a key before each text, which would be learnt too.\n"
        "Export both languages as XLIFF, gettext's .po or TSV"
    ),
}


def _sgml(file: File, head: str, encoding: str | None, reference: int) -> dict[wmt.Key, str] | None:
    """Return the segments of a file in WMT's SGML, or None if it is not that.

    Where this `reference` lacks a segment, the first stands in.
    """
    root = markup.root_of(head)
    if root == "xliff" or (root in ("tmx", "dataset") and "<seg" in head):
        raise UserError(
            f"{file} is XML that is meant to hold both sides.\nName it alone, as `path`."
        )
    is_sgml = root in (*wmt.SGML_ROOTS, "doc", "seg")
    if not (is_sgml and re.search(r"(?i)<seg\s+id|<(src|ref|tst)set", head)):
        return None
    text = "\n".join(decode.text_lines(file, encoding))
    own = wmt.read_sgml(file, text, reference) if reference else {}
    return {key: own.get(key) or first for key, first in wmt.read_sgml(file, text).items()}


def _as_blocks(texts: Iterable[str]) -> Iterator[bytes]:
    ended = (text.replace("\n", " ") + "\n" for text in texts)
    while block := "".join(islice(ended, 10_000)):
        yield encode(block)


def _text_blocks(file: File, head: str, encoding: str | None, has_markup: bool) -> Iterator[bytes]:
    """Return the blocks of a side that has a line for each sentence."""
    if po.is_catalogue(head):
        raise UserError(
            f"{file} is a gettext catalogue, but the other side is not.\n"
            "Name it alone, as `path`: it holds both languages."
        )
    for pattern, what in _NOT_SIDES.items():
        if re.match(pattern, head):
            raise UserError(f"{file} {what}.")
    blocks = decode.text_blocks(file, encoding)
    if not has_markup:
        return blocks
    return filter(None, (_MARKED_TEXT.sub(rb"\2", _MARKUP_LINE.sub(b"", b)) for b in blocks))


def _have_markup(samples: Sequence[Sequence[str]]) -> bool:
    """Return whether both sides have markup in one place. On one side alone, it is a sentence."""
    return any(all(map(_SURE_MARKUP.fullmatch, row)) for row in zip(*samples, strict=False))


def _first_lines(head: str) -> list[str]:
    found = head.replace("\r\n", "\n").split("\n" if "\n" in head else "\r", _LINES_JUDGED)
    is_cut = len(found) > _LINES_JUDGED or len(head.encode()) >= decode.HEAD_BYTES - 3
    return [line for line in found[: -1 if is_cut else None] if line.strip()]


def _texts(
    files: Sequence[File], blocks: Iterable[Block], extractors: Sequence[Extractor | None]
) -> Iterator[Block]:
    """Yield the blocks with only the text of each line, and refuse sides whose ids differ."""
    for block in blocks:
        found = [
            list(map(each or fields.whole, lines.to_strings(side, "surrogateescape")))
            for each, side in zip(extractors, (block.source, block.target), strict=True)
        ]
        kept, reasons = np.ones(len(block), bool), block.drop_reason
        for row, (source, target) in enumerate(zip(*found, strict=True)):
            if source.is_header and target.is_header:
                kept[row] = False
            elif source.is_broken or target.is_broken:
                reasons[row] = DropReason.MALFORMED
            elif source.id and target.id and source.id != target.id:
                raise UserError(
                    f"line {block.line[row]:,} has the id {source.id} in {files[0]}, but "
                    f"{target.id} in {files[1]}.\nPut both in one order. If the lines do belong "
                    "together, name the column of each text: {source: FILE, target: FILE, "
                    "columns: [2, 2]}."
                )
        sides = (lines.from_strings(each.text for each in side).filter(kept) for side in found)
        yield Block(block.line[kept], next(sides), next(sides), reasons[kept])


def read(
    files: Sequence[File],
    options: ReadOptions,
    languages: Languages,
    threads: int,
    reference: int | None,
) -> Iterator[Block]:
    """Return the pairs of two files. `reference` is as for `read_files`."""
    encoding = options.encoding
    heads = [decode.head(file, encoding) for file in files]
    if all(map(po.is_catalogue, heads)):
        return in_blocks(po.read_two(files, encoding, languages))
    source = _sgml(files[0], heads[0], encoding, 0)
    target = _sgml(files[1], heads[1], encoding, reference or 0)
    if source and target:
        target = wmt.in_source_order(files, source, target)
    has_markup = _have_markup(samples := list(map(_first_lines, heads)))
    sides = [
        _text_blocks(file, head, encoding, has_markup)
        if segments is None
        else _as_blocks(segments.values())
        for file, head, segments in zip(files, heads, (source, target), strict=True)
    ]
    if threads > 1:  # Unpacking is the slowest part, and a side cannot be shared out.
        sides = [read_ahead(side) for side in sides]
    if source is not None or target is not None or has_markup:
        return aligned.read(files, sides, "segment")
    extractors = fields.extractors(files, samples, options.columns, languages, reference)
    blocks = aligned.read(files, sides, "line")
    return _texts(files, blocks, extractors) if any(extractors) else blocks
