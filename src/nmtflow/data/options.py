"""This module defines how one corpus is to be read."""

from typing import Literal

from pydantic import BaseModel

from nmtflow.config.corpus import Repair


class ReadOptions(BaseModel, extra="forbid"):
    """The keys of a corpus that say how its files are read."""

    columns: tuple[int | str, int | str] | None = None
    encoding: str | None = None
    repair: list[Repair] = []
    listed_as: Literal["tsv"] | None = None
    """The format that a catalogue of public corpora gives for it, which need not be guessed."""
