"""The corpora of a run and their files, as they are handed to its jobs."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field

from nmtflow.data.archives import member_like, stored_bytes, unpacked_bytes
from nmtflow.data.options import ReadOptions
from nmtflow.data.public import sacrebleu
from nmtflow.data.remember import remembered
from nmtflow.runtime.errors import UserError

VALIDATION = "train/dev"
"""The name of the set that `train.dev` gives. No extra test can have it."""


class Source(BaseModel):
    """One file of a corpus. It is on the disk already, or is fetched from a URL, or is made."""

    path: Path
    url: str | None = None
    sha256: str | None = None
    md5: str | None = None
    """The checksum that a catalogue gives for the download. A `sha256` takes its place."""
    member: str | None = None
    """A glob for the one file in this archive that is meant."""
    made: str | None = None
    """If a job of the same run makes it: that job's digest, which stands for its content."""
    content: str | None = None
    """The hash that it had when the run was started. See `data.content`."""


class Extraction(BaseModel):
    """One of sacreBLEU's test sets, and the downloads out of which its two files are taken."""

    listing: sacrebleu.Listing
    downloads: list[Source]


class Corpus(ReadOptions):
    """One file with both sides, or a file for each. An archive is looked into when it is read.

    Any files after the second are further references of a held-out set.
    """

    name: str
    files: list[Source]
    hold_out: bool = True
    side: int | None = None
    """For text to translate, the one side that is wanted. Plain text is then read as both."""
    entry: int = Field(default=0, exclude=True)
    """The place in `corpora` of the item that names it."""
    made_from: list["Corpus"] = Field(default=[], exclude=True)
    """The text that a model translates to make it. That exists already, and is about as large."""
    extracted_from: Extraction | None = Field(default=None, exclude=True)

    @property
    def is_made(self) -> bool:
        return any(file.made for file in self.files)


def existing(corpora: Sequence[Corpus]) -> list[Corpus]:
    """Return the corpora, with the text that it is made from in place of each synthetic one."""
    return [each for corpus in corpora for each in corpus.made_from or [corpus]]


class Corpora(BaseModel):
    """Every corpus of a run: those for training, and the user's own dev and test sets by name."""

    train: list[Corpus] = []
    own: dict[str, list[Corpus]] = {}
    validation: list[Corpus] = []
    """What `train.dev` names."""

    def held_out(self) -> dict[str, list[Corpus]]:
        return self.own | ({VALIDATION: self.validation} if self.validation else {})

    def without(self, sets: Collection[str]) -> Self:
        own = {name: each for name, each in self.own.items() if name not in sets}
        return self.model_copy(update={"own": own})

    def own_corpora(self) -> list[Corpus]:
        return [corpus for corpora in self.held_out().values() for corpus in corpora]

    def users_own(self) -> list[Corpus]:
        """Return every corpus that is read and that no job makes."""
        return [*existing(self.train), *self.own_corpora()]

    def of_entry(self, place: int) -> list[Corpus]:
        return [corpus for corpus in self.train if corpus.entry == place]

    def text_bytes(self) -> int:
        """Return about how large the training text is once unpacked, both sides together."""
        return text_bytes(existing(self.train))


def _unpacked_bytes(file: Source) -> int:
    if not (pattern := file.member):
        return unpacked_bytes(file.path)

    def of_member() -> str:
        return str(stored_bytes(member_like(file.path, pattern)))

    with suppress(UserError):  # Reading it will say what is wrong.
        return int(remembered("members", file.path, of_member, pattern))
    return 0


def text_bytes(corpora: Sequence[Corpus]) -> int:
    files = [file for c in corpora for file in (c.files if c.side is None else c.files * 2)]
    return sum(_unpacked_bytes(file) for file in files if file.path.exists())


def local_files(corpora: Sequence[Corpus]) -> list[str]:
    """List the files, without the downloads, which a dry run does not have yet."""
    return [str(file.path) for corpus in corpora for file in corpus.files if not file.url]
