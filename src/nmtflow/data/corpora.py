"""The corpora of a run and their files, as they are handed to its jobs.

A file is known by its content, so that a job can tell whether it has changed.
"""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import BaseModel, Field
from xxhash import xxh3_128

from nmtflow.data.archives import member_like, stored_bytes, unpacked_bytes
from nmtflow.data.options import ReadOptions
from nmtflow.runtime.cache import Cache
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import stamp

VALIDATION = "train/dev"
"""The name of the set that `train.dev` gives. No extra test can have it."""

_WORTH_REMEMBERING_BYTES = 2**16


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
    """The hash that it had when the run was started. See `data.corpora`."""


class SacrebleuSet(NamedTuple):
    """A test set as sacreBLEU's catalogue has it."""

    name: str
    pair: str
    """The direction as sacreBLEU writes it, such as `et-en`."""
    urls: list[str]
    md5: list[str]


class Extraction(BaseModel):
    """One of sacreBLEU's test sets, and the downloads out of which its two files are taken."""

    listing: SacrebleuSet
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
    align: bool | None = None
    """Whether its files are a document and its translation, or the pairs found in such files."""
    entry: int = Field(default=0, exclude=True)
    """The place in `corpora` of the item that names it."""
    made_from: list["Corpus"] = Field(default=[], exclude=True)
    """The text that is translated or aligned to make it. That exists, and is about as large."""
    extracted_from: Extraction | None = Field(default=None, exclude=True)

    @property
    def is_made(self) -> bool:
        return any(file.made for file in self.files)

    @property
    def is_synthetic(self) -> bool:
        return self.is_made and not self.align

    @property
    def is_public_test(self) -> bool:
        """Whether it is one of sacreBLEU's sets, whose scores compare only on the text as it is."""
        return [file.path.suffix for file in self.files if file.url] == [".src", ".ref"]


def existing(corpora: Sequence[Corpus]) -> list[Corpus]:
    """Return the corpora, with the text that it is made from in place of each that a job makes."""
    return [each for corpus in corpora for each in corpus.made_from or [corpus]]


class Corpora(BaseModel):
    """Every corpus of a run: those for training, and the user's own dev and test sets by name."""

    train: list[Corpus] = []
    own: dict[str, list[Corpus]] = {}
    validation: list[Corpus] = []
    """What `train.dev` names."""

    @classmethod
    def of_pairs(cls, pairs: Sequence["Corpora"]) -> Self:
        """Return those of several pairs of languages together, to be counted but not to be read."""
        names = dict.fromkeys(name for each in pairs for name in each.own)
        return cls(
            train=[corpus for each in pairs for corpus in each.train],
            own={name: [c for each in pairs for c in each.own.get(name, [])] for name in names},
            validation=[corpus for each in pairs for corpus in each.validation],
        )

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

    cache = Cache("members", stamp(file.path), pattern)
    with suppress(UserError):  # Reading it will say what is wrong.
        return cache.answer(lambda: stored_bytes(member_like(file.path, pattern)))
    return 0


def text_bytes(corpora: Sequence[Corpus]) -> int:
    files = [file for c in corpora for file in (c.files if c.side is None else c.files * 2)]
    return sum(_unpacked_bytes(file) for file in files if file.path.exists())


def local_files(corpora: Sequence[Corpus]) -> list[str]:
    """List the files, without the downloads, which a dry run does not have yet."""
    return [str(file.path) for corpus in corpora for file in corpus.files if not file.url]


def _hashed(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxh3_128).hexdigest()


def content_digest(path: Path) -> str | None:
    """Hash a file, or return None if it is missing. A large one is read only if it has changed."""
    if not path.exists():
        return None
    if path.stat().st_size < _WORTH_REMEMBERING_BYTES:
        return xxh3_128(path.read_bytes()).hexdigest()
    return Cache("contents", stamp(path)).answer(lambda: _hashed(path))


def content_of(file: Source) -> str | None:
    """Return what stands for the content of a corpus file, even before a job has made it.

    The first answer is kept in `file`, so the digests and the jobs agree on it.
    """
    if file.made:
        return file.made
    file.content = file.content or content_digest(file.path)
    return file.content


@contextmanager
def as_submitted(corpora: Iterable[Corpus]) -> Iterator[None]:
    """Raise an error unless the files have their submitted content all through the block."""
    files = [file for corpus in corpora for file in corpus.files if file.content]
    stamps = [stamp(file.path) for file in files]
    changed = next((f for f in files if content_digest(f.path) != f.content), None)
    if not changed:
        yield
        changed = next((f for f, s in zip(files, stamps, strict=True) if stamp(f.path) != s), None)
    if changed:
        raise UserError(
            f"{changed.path} has changed or gone since this job was submitted.\n"
            "Run again. That takes the file as it is then, and repeats what depends on it."
        )
