"""This module finds the sentence in a side's line that has several fields.

The others may be an id, the keys of a JSON record, or further references.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from nmtflow.data.archives import File
from nmtflow.data.names import Languages, parse
from nmtflow.data.normalize import unquoted
from nmtflow.data.read import columns as naming
from nmtflow.data.read import jsonl, records
from nmtflow.data.read.columns import Columns
from nmtflow.data.read.dialect import is_number
from nmtflow.runtime.errors import UserError

_FEWEST_LINES = 3
_NEARLY_ALL, _A_FEW = 0.9, 0.1
_AFTER_ID = {"\t": r"[^\t]+", "|||": r" *\d+ *", **dict.fromkeys("|;,", r'"?\d+"? *')}
_ID_NAME = re.compile(r"(?i)(\w+[ _])?(id|idx|index|no|nr|num|number|key|line)|#|")
_TEXT_NAME = re.compile(r"(?i)text|sentence|segment|source|target|src|tgt|translation|reference")


class Field(NamedTuple):
    text: str
    id: str = ""
    is_broken: bool = False
    is_header: bool = False


Extractor = Callable[[str], Field]


def whole(line: str) -> Field:
    return Field(line)


def _ask(file: File, what: str, names: Sequence[str]) -> UserError:
    shown = naming.listed(names)
    return UserError(
        f"{file} is one side of a corpus, but its lines have several {what}, and it is not clear "
        f"which holds the text. It starts with:{shown}\nName that of the source's file and that of "
        "the target's: {source: FILE, target: FILE, columns: [2, 2]}."
    )


def _most(sample: Sequence[str], test: Callable[[str], object], share: float = _NEARLY_ALL) -> bool:
    return bool(sample) and sum(map(bool, map(test, sample))) >= share * len(sample)


def _text_key(
    leaves: list[records.Keys], sample: Sequence[Any], side: int, languages: Languages
) -> int | None:
    """Return the place of the one key that holds the text: by its name, or as the only one."""

    def varies(keys: records.Keys) -> bool:  # `source` may as well say where the text is from.
        distinct = {str(records.at(each, keys)) for each in sample}
        return len(sample) < _FEWEST_LINES or 2 * len(distinct) > len(sample)

    names = {place: str(keys[-1]) for place, keys in enumerate(leaves)}
    others = {p: n for p, n in names.items() if varies(leaves[p]) and not _ID_NAME.fullmatch(n)}
    found = (
        [place for place, name in names.items() if naming.side_named(name, languages) == side]
        or [place for place, name in others.items() if _TEXT_NAME.fullmatch(name)]
        or list(others)
    )
    return found[0] if len(found) == 1 else None


def _json_values(file: File, sample: Sequence[str], is_named_so: bool) -> list[Any]:
    """Return the records in the sampled lines, or nothing unless most lines are records."""
    if not (is_named_so or sample[0].lstrip().startswith(('{"', "{ ", '["'))):
        return []
    kinds = (dict, list, str) if is_named_so else (dict, list)
    values = (jsonl.parse(file, number, line) for number, line in enumerate(sample, 1))
    found = [value for value in values if isinstance(value, kinds)]
    return found if 2 * len(found) >= len(sample) else []


def _of_json(
    file: File, values: Sequence[Any], column: int | str | None, side: int, on: Languages
) -> Extractor:
    keys: records.Keys = ()
    if not isinstance(values[0], str):
        names = records.dotted(leaves := records.leaves_of(values[0]))
        if column:
            place = (naming.as_given(names, (column, column)) or [None])[0]
        else:
            place = _text_key(leaves, values, side, on)
        if place is None:
            raise _ask(file, "keys", names)
        keys = leaves[place]

    def extract(line: str) -> Field:
        record = jsonl.parse(file, 1, line)
        if not isinstance(text := records.at(record, keys), str):
            return Field(line, is_broken=bool(line.strip()))
        key = None if column else records.at(record, ("id",))
        return Field(text, key if isinstance(key, str) else "")

    return extract


def _is_heading(first: str, second: str, languages: Languages) -> bool:
    name = unquoted(second.strip())
    is_named = _TEXT_NAME.fullmatch(name) or naming.side_named(name, languages) is not None
    return bool(is_named and _ID_NAME.fullmatch(unquoted(first.strip())))


def _after_ids(sample: Sequence[str], languages: Languages) -> Extractor | None:
    """Return what takes the id off each line, if the lines have just an id and a text."""
    for separator, pattern in _AFTER_ID.items():
        rows = [line.partition(separator) for line in sample]
        is_headed = _is_heading(rows[0][0], rows[0][2], languages)
        ids = [first for first, found, _ in rows[is_headed:] if found]
        if len(ids) < max(len(rows) - is_headed, 1 if separator == "\t" else _FEWEST_LINES):
            continue
        are_ids = all(naming.is_id(each) and re.fullmatch(pattern, each) for each in ids)
        are_amounts = separator == "," and _most([row[2][:3] for row in rows], str.isdecimal, 0.5)
        has_more = _most([row[2].strip() for row in rows], lambda rest: "\t" in rest, 0.5)
        if are_ids and not are_amounts and not has_more:
            break
    else:
        return None

    def extract(line: str) -> Field:
        first, found, text = line.partition(separator)
        if found and naming.is_id(first) and re.fullmatch(pattern, first):
            return Field(unquoted(text) if separator in ";," else text, first.strip('" '))
        return Field(line, is_header=is_headed and line.lstrip("\ufeff") == sample[0])

    return extract


def _split(line: str, separator: str) -> list[str]:
    if separator == "\t":
        return line.split("\t")
    return next(csv.reader([line.replace("\r", " ")], delimiter=separator), [])


def _of_column(file: File, sample: Sequence[str], separator: str, column: int | str) -> Extractor:
    first = _split(sample[0], separator)
    if not (chosen := naming.as_given(first, (column, column))):
        raise _ask(file, "columns", first)
    width = Counter(len(_split(line, separator)) for line in sample).most_common(1)[0][0]
    is_headed = isinstance(column, str) or bool(_TEXT_NAME.fullmatch(first[chosen[0]].strip()))

    def extract(line: str) -> Field:
        if len(found := _split(line, separator)) != width or width <= chosen[0]:
            return Field(line, is_broken=bool(line.strip()))
        return Field(found[chosen[0]], is_header=is_headed and found == first)

    return extract


def _references(
    file: File, sample: Sequence[str], sources: Sequence[str], number: int
) -> Extractor | None:
    """Return what takes one of the references on a line, if tabs part several as in sacreBLEU."""
    if not (several := sum(map(_has_tab, sample))):
        return None
    if not _most(sample, lambda line: "\t" in line, 0.5):
        if several < max(2, _A_FEW * len(sample)):
            return None
        raise UserError(
            f"{file} has a tab inside {several} of its first {len(sample)} lines.\nIf a second "
            "reference follows it, end the other lines with a tab. If not, make the tabs spaces: "
            "`tr '\\t' ' '` does that."
        )
    rows = [line.split("\t") for line in sample]
    for column in zip(*rows, strict=False):
        is_no_text = _most(column, lambda field: is_number(field) or naming.is_id(field))
        if is_no_text or _most(column, set(sources).__contains__, 0.5):
            raise _ask(file, "columns", rows[0])
    width = max(Counter(map(len, rows)).most_common(1)[0][0], 2)

    def extract(line: str) -> Field:
        found = [*line.rstrip().split("\t"), *[""] * (number + 1)]
        first = next(filter(str.strip, found), "")
        too_many = len(found) - number - 1 > width
        return Field(found[number].strip() or first, is_broken=too_many)

    return extract


def _has_tab(line: str) -> bool:
    return "\t" in line.strip()


def _separator_of_csv(sample: Sequence[str]) -> str | None:
    """Return the separator of a file that is named as CSV, or None if it has one column."""
    for separator in ",;":
        widths = {len(_split(line, separator)) for line in sample}
        # A comma or a semicolon that is punctuation has a space after it.
        if (
            len(widths) == 1
            and widths != {1}
            and _most(sample, re.compile(rf"{separator}\S").search)
        ):
            return separator
    return None


def _extractor(
    file: File,
    samples: Sequence[Sequence[str]],
    side: int,
    column: int | str | None,
    languages: Languages,
    reference: int | None,
) -> Extractor | None:
    sample, kind = samples[side], parse(file.name, languages).kind
    if not sample:
        return None
    if values := _json_values(file, sample, kind in ("jsonl", "ndjson")):
        return _of_json(file, values, column, side, languages)
    has_tabs = _most(sample, _has_tab, 0.5)
    separator = "\t" if has_tabs else _separator_of_csv(sample) if kind == "csv" else None
    if column and separator:
        return _of_column(file, sample, separator, column)
    if after_ids := _after_ids(sample, languages):
        return after_ids
    other_is_plain = not _most(samples[1 - side], _has_tab, _A_FEW)
    may_be_references = side and reference is not None and other_is_plain
    if may_be_references and (references := _references(file, sample, samples[0], reference or 0)):
        return references
    is_table = other_is_plain or not has_tabs or _most(sample, _has_tab)
    # Text for a model to translate is read as both sides, and is named as plain text.
    if separator and is_table and len(sample) >= _FEWEST_LINES and samples[0] != samples[1]:
        raise _ask(file, "columns", _split(sample[0], separator))
    return (lambda line: Field(unquoted(line))) if kind == "csv" else None


def extractors(
    files: Sequence[File],
    samples: Sequence[Sequence[str]],
    columns: Columns | None,
    languages: Languages,
    reference: int | None,
) -> list[Extractor | None]:
    """Return what finds the text in each side's lines, or None for a side that is plain text.

    `samples` has each side's first lines that are not blank.
    """
    return [
        _extractor(file, samples, side, columns and columns[side], languages, reference)
        for side, file in enumerate(files)
    ]
