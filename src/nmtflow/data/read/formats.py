"""This module chooses the reader for a corpus, by its content where its name may mislead."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from nmtflow.data.archives import File, binary_format, damaged, members
from nmtflow.data.block import Block, Record, in_blocks
from nmtflow.data.names import BINARY, TABLES, XLIFF, Languages, parse
from nmtflow.data.options import ReadOptions
from nmtflow.data.read import (
    columnar,
    decode,
    jsonl,
    markup,
    po,
    sides,
    table,
    tmx,
    wmt,
    xliff,
    xlsx,
)
from nmtflow.runtime.errors import UserError

_JSON = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:|\s*\[\s*".*"\s*\]\s*\n')


def read_records(
    file: File, options: ReadOptions, languages: Languages, reference: int = 0
) -> Iterator[Record]:
    """Return the pairs of a text file that holds both sides, one record at a time."""
    inside = None if file.member else members(file.path)
    kind = parse((inside or [file])[0].name, languages).kind or parse(file.name, languages).kind
    head = decode.head(file, options.encoding)
    lines = decode.text_lines(file, options.encoding)
    if options.listed_as == "tsv":
        return table.read_listed(lines, list(map(int, options.columns or (1, 2))))
    if kind in BINARY and (not head or "\0" in head or "\ufffd" in head):
        raise damaged(file, f"it does not start as {BINARY[kind]} does")
    root = "" if kind in TABLES and "<?xml" not in head[:10] else markup.root_of(head)
    chunks = decode.utf8_chunks(file, options.encoding)
    if root == "xliff":
        return xliff.read(file, head, chunks, languages)
    if root in ("tmx", "dataset"):
        reader = tmx.read if root == "tmx" else partial(wmt.read_xml, reference=reference)
        return reader(file, chunks, languages)
    if root in wmt.SGML_ROOTS:
        raise UserError(
            f"{file} holds one side of a corpus.\nGive both, as {{source: FILE, target: FILE}}."
        )
    if head.strip() and (kind in ("tmx", "xml", *XLIFF) or head.lstrip().startswith("<?xml")):
        raise UserError(
            f"{file} is neither TMX nor XLIFF nor WMT's XML: it starts with "
            f"{f'<{root}>' if root else repr(head.lstrip()[:40])}.\n"
            "Download or export it again as TMX, or move it away if it is no corpus."
        )
    if kind == "po" or (kind not in TABLES and po.is_catalogue(head)):
        return po.read(file, options.encoding, languages)
    if kind in ("jsonl", "ndjson") or (kind not in TABLES and _JSON.match(head)):
        return jsonl.read(file, lines, options.columns, languages)
    return table.read(file, lines, kind, options.columns, languages)


def read_files(
    files: Sequence[File],
    options: ReadOptions,
    languages: Languages,
    threads: int = 1,
    reference: int | None = None,
) -> Iterator[Block]:
    """Return the pairs of a corpus of one or two files, in blocks.

    For a held-out set, `reference` chooses among the translations that a file may hold.
    """
    if len(files) == 2:
        return sides.read(files, options, languages, threads, reference)
    if (binary := binary_format(files[0])) == "xlsx":
        return in_blocks(xlsx.read(files[0], options.columns, languages))
    if binary:
        return columnar.read(files[0], binary, options.columns, languages)
    return in_blocks(read_records(files[0], options, languages, reference or 0))
