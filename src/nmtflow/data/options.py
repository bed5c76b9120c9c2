"""The keys that say how a corpus is read, and the limits that no real corpus comes near."""

from typing import Literal

from pydantic import BaseModel

from nmtflow.config.corpus import Repair
from nmtflow.runtime.errors import UserError

# Beyond these, a pair is dropped from training.
MAX_TRAINING_LINE_BYTES = 100_000
MAX_WORD_CHARACTERS = 1000

# Beyond these, the file is refused.
MAX_LINE_BYTES = 32 << 20
MAX_DOCUMENT_BYTES = 200 << 20
MAX_DEPTH = 100
MAX_LAYERS = 3
MAX_SHEET_ROWS = 1 << 20
MAX_GROWTH = 200
"""How many times its own size a workbook or a Parquet or Arrow file may be once it is read."""
# Faults on this share of a training file's lines mean that the file is being misread.
TOO_MANY_FAULTS = 0.01

MENDS: dict[Repair, str] = {
    "remove-colors": "with a terminal's colour codes",
    "remove-accelerators": "with the accelerator marks of a menu",
    "fix-encoding": "with garbled letters",
    "unquote": "with CSV's quoting",
    "join-subwords": "split into subwords",
    "unescape": "with entities",
    "swap-sides": "with swapped sides",
    "detokenize": "already tokenized",
}
"""Describes the lines that each repair mends."""


class ReadOptions(BaseModel, extra="forbid"):
    """The keys of a corpus that say how its files are read."""

    columns: tuple[int | str, int | str] | None = None
    encoding: str | None = None
    repair: list[Repair] = []
    trust: bool | None = None
    backwards: bool | None = None
    """Whether its source is the second language of the pair that it is read for."""
    listed_as: Literal["tsv"] | None = None
    """The format that a catalogue of public corpora gives for it, which need not be guessed."""


def too_long(file: object, what: str) -> UserError:
    """Return the error for a line or an element that is over `MAX_LINE_BYTES`."""
    return UserError(
        f"{file} has {what} that is over the limit of {MAX_LINE_BYTES >> 20} MB.\n"
        "A corpus holds single sentences: check that this is the right file."
    )


def too_deep(file: object, line: int) -> UserError:
    """Return the error for XML or JSON that is nested beyond `MAX_DEPTH`."""
    return UserError(
        f"{file} is nested more than {MAX_DEPTH} levels deep at line {line:,}.\n"
        "No corpus needs that: check that this is the right file."
    )
