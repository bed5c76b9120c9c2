"""Chooses the reader for a corpus, by its content where its name may mislead."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from nmtflow.data import lines
from nmtflow.data.archives import File, binary_format, check_growth, damaged, members
from nmtflow.data.block import Block, Record, in_blocks
from nmtflow.data.names import BINARY, TABLES, XLIFF, Languages, parse
from nmtflow.data.options import ReadOptions
from nmtflow.data.read import decode, markup, po, records, sides, table, xlsx
from nmtflow.data.read.columns import Chooser
from nmtflow.runtime.errors import UserError

_JSON = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:|\s*\[\s*".*"\s*\]\s*\n')


def _records(chooser: Chooser, options: ReadOptions, reference: int) -> Iterator[Record]:
    file, languages, encoding = chooser.file, chooser.languages, options.encoding
    inside = None if file.member else members(file.path)
    kind = parse((inside or [file])[0].name, languages).kind or parse(file.name, languages).kind
    if kind in BINARY and re.search("^$|[\0\ufffd]", decode.head(file, encoding or "utf-8")):
        raise damaged(file, f"it does not start as {BINARY[kind]} does")
    head, texts = decode.head(file, encoding), decode.text_lines(file, encoding)
    if options.listed_as == "tsv":
        return table.read_listed(texts, list(map(int, options.columns or (1, 2))))
    root = "" if kind in TABLES and "<?xml" not in head[:10] else markup.root_of(head)
    if root == "tmx":
        return markup.read_tmx(chooser, encoding or markup.declared_encoding(head))
    if root == "xliff":
        return markup.read_xliff(chooser, encoding or markup.declared_encoding(head), head)
    if root in ("martif", "tbx"):
        return markup.read_tbx(chooser, encoding or markup.declared_encoding(head), root)
    if root == "dataset":
        return markup.read_wmt(chooser, encoding or markup.declared_encoding(head), reference)
    if root in markup.SGML_ROOTS:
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
        return po.read(file, encoding, languages)
    if kind in ("jsonl", "ndjson") or (kind not in TABLES and _JSON.match(head)):
        return records.read_jsonl(chooser, texts)
    return table.read(chooser, texts, kind)


def read_records(
    file: File, options: ReadOptions, languages: Languages, reference: int = 0
) -> Iterator[Record]:
    """Return the pairs of a text file that holds both sides, one record at a time."""
    chooser = Chooser(file, options.columns, languages)
    return chooser.checked(_records(chooser, options, reference))


def _within_growth(file: File, blocks: Iterable[Block]) -> Iterator[Block]:
    """Yield the blocks of a format that stores a text once, however many rows hold it."""
    size = 0
    for block in blocks:
        size += len(lines.to_bytes(block.source)) + len(lines.to_bytes(block.target))
        check_growth(file, size)
        yield block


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
    if options.backwards:
        forwards = options.model_copy(update={"backwards": None})
        blocks = read_files(files, forwards, languages.reverse, threads, reference)
        return (replace(each, source=each.target, target=each.source) for each in blocks)
    if len(files) == 2:
        return sides.read(files, options, languages, threads, reference)
    chooser = Chooser(files[0], options.columns, languages)
    if (binary := binary_format(files[0])) == "xlsx":
        return _within_growth(files[0], in_blocks(chooser.checked(xlsx.read(chooser))))
    if binary:
        return _within_growth(files[0], records.read_columnar(chooser, binary))
    return in_blocks(read_records(files[0], options, languages, reference or 0))
