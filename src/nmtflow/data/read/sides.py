"""Reads a corpus of two files, in which line N of one translates line N of the other.

A line may hold more than its sentence: an id, the keys of a JSON record, or further references.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from nmtflow.data import lines
from nmtflow.data.archives import File
from nmtflow.data.block import Block, DropReason, in_blocks
from nmtflow.data.encoding import encode
from nmtflow.data.names import Languages, parse
from nmtflow.data.normalize import unquoted
from nmtflow.data.options import ReadOptions
from nmtflow.data.parallel import read_ahead
from nmtflow.data.read import decode, markup, po, records
from nmtflow.data.read.columns import Chooser, is_id, names_id
from nmtflow.data.read.table import FEWEST_ROWS, Dialect, is_number, usual_width
from nmtflow.runtime.errors import UserError

_Segments = dict[markup.SgmlKey, str]

_NEARLY_ALL, _HALF, _A_FEW = 0.9, 0.5, 0.1
_AFTER_ID = {"\t": r"[^\t]+", "|||": r" *\d+ *", **dict.fromkeys("|;,", r'"?\d+"? *')}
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


def _sgml(file: File, head: str, encoding: str | None, reference: int) -> _Segments | None:
    """Return the segments of a file in WMT's SGML, or None if it is not that.

    Where this `reference` lacks a segment, the first stands in.
    """
    root = markup.root_of(head)
    if root == "xliff" or (root in ("tmx", "dataset") and "<seg" in head):
        raise UserError(
            f"{file} is XML that is meant to hold both sides.\nName it alone, as `path`."
        )
    is_sgml = root in (*markup.SGML_ROOTS, "doc", "seg")
    if not (is_sgml and re.search(r"(?i)<seg\s+id|<(src|ref|tst)set", head)):
        return None
    text = "\n".join(decode.text_lines(file, encoding or markup.declared_encoding(head)))
    own = markup.read_sgml(file, text, reference) if reference else {}
    return {key: own.get(key) or first for key, first in markup.read_sgml(file, text).items()}


def _in_source_order(files: Sequence[File], source: _Segments, target: _Segments) -> _Segments:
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


class _Fields(NamedTuple):
    """How the lines of one side are taken apart."""

    extract: Callable[[str], tuple[str, str | None]]
    """Returns a line's id, which may be empty, and its text, which is None if it is broken."""
    header: str | None = None


_PLAIN = _Fields(lambda line: ("", line))


def _most(sample: Sequence[str], test: Callable[[str], object], share: float = _NEARLY_ALL) -> bool:
    return bool(sample) and sum(map(bool, map(test, sample))) >= share * len(sample)


def _has_tab(line: str) -> bool:
    return "\t" in line.strip()


class _Side:
    """One file of two, which is judged by a `sample` of its first lines that are not blank."""

    def __init__(self, chooser: Chooser, side: int, sample: list[str]) -> None:
        self._chooser, self._file, self._side, self._sample = chooser, chooser.file, side, sample
        self._column = chooser.columns[side] if chooser.columns else None
        self._kind = parse(chooser.file.name, chooser.languages).kind

    def _of_json(self) -> _Fields | None:
        """Return what takes the text out of each record, if most lines are records."""
        is_named_so = self._kind in ("jsonl", "ndjson")
        if not (is_named_so or self._sample[0].lstrip().startswith(('{"', "{ ", '["'))):
            return None
        kinds = (dict, list, str) if is_named_so else (dict, list)
        parsed = (records.parse_json(self._file, *each) for each in enumerate(self._sample, 1))
        values = [value for value in parsed if isinstance(value, kinds)]
        if 2 * len(values) < len(self._sample):
            return None
        keys: records.Keys = ()
        if not isinstance(values[0], str):
            names = records.dotted(leaves := records.leaves_of(values[0]))
            distinct = [len({str(records.at(each, leaf)) for each in values}) for leaf in leaves]
            varying = [len(values) < FEWEST_ROWS or 2 * n > len(values) for n in distinct]
            place = self._chooser.choose_side(self._side, names, varying)
            keys = leaves[place]

        def extract(line: str) -> tuple[str, str | None]:
            record = records.parse_json(self._file, 1, line)
            key = None if self._column else records.at(record, ("id",))
            text = records.at(record, keys)
            return key if isinstance(key, str) else "", text if isinstance(text, str) else None

        return _Fields(extract)

    def _dialect(self) -> Dialect | None:
        """Return how the lines are cut into columns, or None if they have only one."""
        if _most(self._sample, _has_tab, _HALF):
            return Dialect("\t")
        for separator in ",;" if self._kind == "csv" else "":
            _, even = usual_width((dialect := Dialect(separator, csv=True)).rows(self._sample))
            # A comma or a semicolon that is punctuation has a space after it.
            if even == 1 and _most(self._sample, re.compile(rf"{separator}\S").search):
                return dialect
        return None

    def _of_column(self, dialect: Dialect, column: int | str) -> _Fields:
        first = dialect.fields(self._sample[0])
        place = self._chooser.choose_side(self._side, first)
        width, _ = usual_width(dialect.rows(self._sample))

        def extract(line: str) -> tuple[str, str | None]:
            found = dialect.fields(line)
            return "", found[place] if place < len(found) == width else None

        is_headed = isinstance(column, str) or self._chooser.names_text(first[place])
        return _Fields(extract, self._sample[0] if is_headed else None)

    def _after_ids(self, separator: str) -> _Fields | None:
        """Return what takes the id off each line, if the lines have just an id and a text."""

        def extract(line: str) -> tuple[str, str]:
            first, found, text = line.partition(separator)
            if found and is_id(first) and re.fullmatch(_AFTER_ID[separator], first):
                return first.strip('" '), unquoted(text) if separator in ";," else text
            return "", line

        first, _, second = self._sample[0].partition(separator)
        is_headed = names_id(first) and self._chooser.names_text(second)
        rows = self._sample[is_headed:]
        if len(rows) < (1 if separator == "\t" else FEWEST_ROWS):
            return None
        if not all(extract(line)[0] for line in rows):
            return None
        rests = [line.partition(separator)[2] for line in rows]
        are_amounts = separator == "," and _most(rests, lambda rest: rest[:3].isdecimal(), _HALF)
        if are_amounts or _most(rests, _has_tab, _HALF):
            return None
        return _Fields(extract, self._sample[0] if is_headed else None)

    def _references(self, sources: Sequence[str], number: int) -> _Fields | None:
        """Return what takes one of a line's references, if tabs part several as in sacreBLEU."""
        if not (several := sum(map(_has_tab, self._sample))):
            return None
        if not _most(self._sample, lambda line: "\t" in line, _HALF):
            if several < max(2, _A_FEW * len(self._sample)):
                return None
            raise UserError(
                f"{self._file} has a tab inside {several} of its first {len(self._sample)} lines.\n"
                "If a second reference follows it, end the other lines with a tab. If not, make "
                "the tabs spaces: `tr '\\t' ' '` does that."
            )
        rows = list(Dialect("\t").rows(self._sample))
        for column in zip(*(row.fields for row in rows), strict=False):
            is_no_text = _most(column, lambda field: is_number(field) or is_id(field))
            if is_no_text or _most(column, set(sources).__contains__, _HALF):
                raise self._chooser.ask_side(rows[0].fields)
        width, _ = usual_width(rows)

        def extract(line: str) -> tuple[str, str | None]:
            found = line.rstrip().split("\t")
            own = found[number].strip() if number < len(found) else ""
            return "", None if len(found) > width else own or next(filter(str.strip, found), "")

        return _Fields(extract)

    def fields(self, other: Sequence[str], reference: int | None) -> _Fields:
        """Return how to find the text in each line. `other` is the other side's sample."""
        if not self._sample:
            return _PLAIN
        if found := self._of_json():
            return found
        if (dialect := self._dialect()) and self._column:
            return self._of_column(dialect, self._column)
        if found := next(filter(None, map(self._after_ids, _AFTER_ID)), None):
            return found
        other_is_plain = not _most(other, _has_tab, _A_FEW)
        may_be_references = self._side and reference is not None and other_is_plain
        if may_be_references and (found := self._references(other, reference or 0)):
            return found
        is_table = dialect and (other_is_plain or dialect.csv or _most(self._sample, _has_tab))
        # Text for a model to translate is read as both sides, and is named as plain text.
        if dialect and is_table and len(self._sample) >= FEWEST_ROWS and self._sample != other:
            raise self._chooser.ask_side(dialect.fields(self._sample[0]))
        return _Fields(lambda line: ("", unquoted(line))) if self._kind == "csv" else _PLAIN


def _texts(
    files: Sequence[File], blocks: Iterable[Block], fields: Sequence[_Fields]
) -> Iterator[Block]:
    """Yield the blocks with only the text of each line, and refuse sides whose ids differ."""
    first, second = fields
    for block in blocks:
        kept, reasons, pairs = np.ones(len(block), bool), block.drop_reason, []
        written = (lines.to_strings(s, "surrogateescape") for s in (block.source, block.target))
        for row, (one, other) in enumerate(zip(*written, strict=True)):
            (source_id, source), (target_id, target) = first.extract(one), second.extract(other)
            if one.lstrip("\ufeff") == first.header and other.lstrip("\ufeff") == second.header:
                kept[row] = False
            elif (source is None and one.strip()) or (target is None and other.strip()):
                reasons[row] = DropReason.MALFORMED
            elif source_id and target_id and source_id != target_id:
                raise UserError(
                    f"line {block.line[row]:,} has the id {source_id} in {files[0]}, but "
                    f"{target_id} in {files[1]}.\nPut both in one order. If the lines do belong "
                    "together, name the column of each text: {source: FILE, target: FILE, "
                    "columns: [2, 2]}."
                )
            pairs.append((one if source is None else source, other if target is None else target))
        sides = (lines.from_strings(side).filter(kept) for side in zip(*pairs, strict=True))
        yield Block(block.line[kept], next(sides), next(sides), reasons[kept])


def _up_to_last_text(parts: Iterable[lines.Lines], before: int) -> int:
    last = 0
    for part in parts:
        if count := lines.count_to_last_text(part):
            last = before + count
        before += len(part)
    return last


def _aligned(files: Sequence[File], sides: Sequence[Iterator[bytes]], unit: str) -> Iterator[Block]:
    """Pair up the lines of two sides, and refuse them if their counts differ.

    `sides` yield blocks of whole lines. One may be longer than the other only by blank lines.
    `unit` is the word for a line in the error message.
    """
    parts = [map(lines.from_bytes, side) for side in sides]
    nothing = lines.from_bytes(b"")
    waiting, done = [nothing, nothing], 0
    while True:
        waiting = [w if len(w) else next(p, nothing) for w, p in zip(waiting, parts, strict=True)]
        if not (count := min(map(len, waiting))):
            break
        yield Block.of_lines(done + 1, waiting[0][:count], waiting[1][:count])
        waiting, done = [side[count:] for side in waiting], done + count
    counts = [
        _up_to_last_text(chain([rest], more), done) or done
        for rest, more in zip(waiting, parts, strict=True)
    ]
    if counts[0] == counts[1]:
        return
    if not done:
        raise UserError(f"{files[counts.index(0)]} is empty.\nDownload or copy it again.")
    raise UserError(
        f"{files[0]} has {counts[0]:,} {unit}s but {files[1]} has {counts[1]:,}.\n"
        f"{unit.capitalize()} N of one file must translate {unit} N of the other. If they "
        "are translated documents, give the corpus the key `align: true`."
    )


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
        target = _in_source_order(files, source, target)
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
        return _aligned(files, sides, "segment")
    choosers = [Chooser(file, options.columns, languages) for file in files]
    fields = [_Side(choosers[n], n, samples[n]).fields(samples[1 - n], reference) for n in (0, 1)]
    blocks = _aligned(files, sides, "line")
    return blocks if fields == [_PLAIN, _PLAIN] else _texts(files, blocks, fields)
