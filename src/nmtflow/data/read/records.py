"""This module finds the two texts in nested records, such as those of JSONL and Parquet."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from nmtflow.data.archives import File
from nmtflow.data.block import DropReason, Record
from nmtflow.data.names import Languages
from nmtflow.data.read import columns as naming
from nmtflow.data.read.columns import Columns
from nmtflow.data.read.direction import Direction

Keys = tuple[str | int, ...]
_MAX_KEYS = 1000


def items(value: Any) -> Iterable[tuple[str | int, Any]]:
    return value.items() if isinstance(value, dict) else enumerate(value)


def _leaves(value: Any, above: Keys) -> Iterator[Keys]:
    for key, inner in items(value):
        if isinstance(inner, dict | list):
            yield from _leaves(inner, (*above, key))
        else:
            yield (*above, key)


def leaves_of(record: Any) -> list[Keys]:
    """Return the path of keys to each value that is neither an object nor an array."""
    return list(islice(_leaves(record, ()), _MAX_KEYS))


def dotted(leaves: Iterable[Keys]) -> list[str]:
    return [".".join(str(k + 1 if isinstance(k, int) else k) for k in keys) for keys in leaves]


def choose(
    leaves: Sequence[Keys], columns: Columns | None, languages: Languages
) -> tuple[int, int] | None:
    """Return the places of the source and the target, or None if there is doubt."""
    if columns:
        return naming.as_given(dotted(leaves), columns)
    if leaves == [(0,), (1,)]:
        return 0, 1
    # The language may be the last key, as in `translation.en`, or not, as in `en.text`.
    last = [str(keys[-1]) for keys in leaves]
    return naming.by_name(last, languages) or naming.by_name(dotted(leaves), languages)


def at(record: Any, keys: Keys) -> Any:
    try:
        for key in keys:
            if isinstance(record, str):
                return None
            record = record[key]
    except (LookupError, TypeError):
        return None
    return record


class RecordReader:
    """The first record that has both sides decides their keys."""

    def __init__(self, file: File, columns: Columns | None, languages: Languages) -> None:
        self._file, self._columns, self._languages = file, columns, languages
        self.first: list[Keys] | None = None
        """The keys of the first record."""
        self._tried: list[Keys] | None = None
        self._chosen: list[Keys] = []
        self._width = 0
        self._direction: Direction | None = None
        self._language_keys: list[Keys] = []

    def _decide(self, record: Any) -> None:
        if (leaves := leaves_of(record)) == self._tried:
            return
        self.first, self._tried = self.first or leaves, leaves
        if places := choose(leaves, self._columns, self._languages):
            self._chosen, self._width = [leaves[place] for place in places], len(record)
            if direction := Direction.among(dotted(leaves), places, self._languages):
                self._direction = direction
                self._language_keys = [leaves[place] for place in direction.places]

    def read(self, line: int, record: Any, written: object) -> Record:
        """Return the pair in a record. `written` is shown if it has none."""
        if not self._chosen:  # In a file of many languages, the first records may lack ours.
            self._decide(record)
        source, target = [at(record, keys) for keys in self._chosen] or (None, None)
        if self._chosen and isinstance(record, list) and len(record) != self._width:
            return line, str(written), "", DropReason.MALFORMED
        if not (isinstance(source, str) and isinstance(target, str)):
            lacking = source is None or target is None
            reason = DropReason.MISSING_LANGUAGE if lacking else DropReason.MALFORMED
            return line, str(written), "", reason
        if not self._direction:
            return line, source, target, DropReason.NONE
        tags = [at(record, keys) for keys in self._language_keys]
        return self._direction.record(line, source, target, tags)

    def check(self) -> None:
        """Raise an error if no record had our two languages."""
        if self.first is not None and not self._chosen:
            raise naming.ask(self._file, dotted(self.first), self._columns, self._languages)
        if self._direction:
            self._direction.check(self._file)
