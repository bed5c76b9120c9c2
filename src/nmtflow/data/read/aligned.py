"""This module reads two files in which line N of one translates line N of the other."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from nmtflow.data import lines
from nmtflow.data.archives import File
from nmtflow.data.block import Block
from nmtflow.runtime.errors import UserError


def _up_to_last_text(parts: Iterable[lines.Lines], before: int) -> int:
    last = 0
    for part in parts:
        if count := lines.count_to_last_text(part):
            last = before + count
        before += len(part)
    return last


def read(files: Sequence[File], sides: Sequence[Iterator[bytes]], unit: str) -> Iterator[Block]:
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
        f"{unit.capitalize()} N of one file must translate {unit} N of the other."
    )
