"""This module chooses the reader for a corpus, by its content where its name may mislead."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

from nmtflow.corpus import decode
from nmtflow.corpus.block import Block, Record, in_blocks
from nmtflow.corpus.find import Corpus
from nmtflow.corpus.formats import aligned, jsonl, table, tmx, wmt
from nmtflow.corpus.names import TABLES, Languages, parse
from nmtflow.corpus.parallel import read_ahead
from nmtflow.corpus.unpack import File, members
from nmtflow.errors import UserError

_ROOT = re.compile(
    r"(?:\s|<\?.*?\?>|<!--.*?-->|<!(?!--)[^>]*>|\]\s*>)*+<(?:\w+:)?([\w.-]+)", re.DOTALL
)
_SGML_ROOTS = ("srcset", "refset", "tstset", "mteval", "doc", "seg")
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:|\s*\[\s*".*"\s*\]\s*\n')


def _root(head: str) -> str:
    """Return the name of the first element in `head`, or "" if `head` is not markup."""
    found = _ROOT.match(head)
    return found[1].lower() if found else ""


def _sgml(file: File, encoding: str | None, reference: int) -> dict[wmt.Key, str] | None:
    """Return the segments of a file in WMT's SGML, or None if it is plain text.

    Where this `reference` lacks a segment, the first stands in.
    """
    head = decode.head(file, encoding)
    if (root := _root(head)) in ("tmx", "dataset") and "<seg" in head:
        raise UserError(
            f"{file} is XML that is meant to hold both sides.\nName it alone, as `path`."
        )
    if root not in _SGML_ROOTS or not re.search(r"(?i)<seg\s+id|<(src|ref|tst)set", head):
        return None
    text = "\n".join(decode.text_lines(file, encoding))
    own = wmt.read_sgml(file, text, reference) if reference else {}
    return {key: own.get(key) or first for key, first in wmt.read_sgml(file, text).items()}


def _as_blocks(texts: Iterable[str]) -> Iterator[bytes]:
    ended = (text.replace("\n", " ") + "\n" for text in texts)
    while block := "".join(islice(ended, 10_000)):
        yield decode.encode(block)


def _two_files(
    files: Sequence[File], encoding: str | None, threads: int, reference: int
) -> Iterator[Block]:
    marked = [_sgml(files[0], encoding, 0), _sgml(files[1], encoding, reference)]
    if marked[0] and marked[1]:
        marked[1] = wmt.in_source_order(files, marked[0], marked[1])
    sides = [
        decode.text_blocks(file, encoding) if segments is None else _as_blocks(segments.values())
        for file, segments in zip(files, marked, strict=True)
    ]
    if threads > 1:  # Unpacking is the slowest part, and a side cannot be shared out.
        sides = [read_ahead(side) for side in sides]
    return aligned.read(files, sides, "line" if marked == [None, None] else "segment")


def read_records(
    file: File, options: Corpus, languages: Languages, reference: int = 0
) -> Iterator[Record]:
    """Return the pairs of a file that holds both sides, one record at a time."""
    inside = None if file.member else members(file.path)
    kind = parse((inside or [file])[0].name, languages).kind or parse(file.name, languages).kind
    head = decode.head(file, options.encoding)
    root = "" if kind in TABLES and "<?xml" not in head[:10] else _root(head)
    if root in ("tmx", "dataset"):
        reader = tmx.read if root == "tmx" else partial(wmt.read_xml, reference=reference)
        return reader(file, decode.utf8_chunks(file, options.encoding), languages)
    if root in _SGML_ROOTS[:4]:
        raise UserError(
            f"{file} holds one side of a corpus.\nGive both, as {{source: FILE, target: FILE}}."
        )
    if head.strip() and (kind in ("tmx", "xml") or head.lstrip().startswith("<?xml")):
        raise UserError(
            f"{file} is neither TMX nor WMT's XML: it starts with "
            f"{f'<{root}>' if root else repr(head.lstrip()[:40])}.\n"
            "Download or export it again as TMX, or move it away if it is no corpus."
        )
    lines = decode.text_lines(file, options.encoding)
    if kind in ("jsonl", "ndjson") or (kind not in TABLES and _JSON.match(head)):
        return jsonl.read(file, lines, options.columns, languages)
    return table.read(file, lines, kind, options.columns, languages)


def read_files(
    files: Sequence[File], options: Corpus, languages: Languages, threads: int, reference: int = 0
) -> Iterator[Block]:
    """Return the pairs of a corpus of one or two files, in blocks.

    `reference` chooses among the translations that one of WMT's files may hold.
    """
    if len(files) == 2:
        return _two_files(files, options.encoding, threads, reference)
    return in_blocks(read_records(files[0], options, languages, reference))
