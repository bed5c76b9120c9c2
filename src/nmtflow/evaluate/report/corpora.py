"""Reports how the corpora were cleaned, and the checksums of their files."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from xxhash import xxh3_128

from nmtflow.evaluate.report.run import CorpusFile, ReportedModel, grouped

REASONS = {
    "malformed": "with a broken row",
    "missing_language": "lacking one language",
    "untranslated": "not translated",
    "fuzzy": "with a translation that is marked as unfinished",
    "merged_cell": "with one side in a cell that is merged over several rows",
    "bad_encoding": "with bytes that cannot be decoded",
    "lost_letters": "with letters that some program has lost",
    "misaligned": "with sides that are not aligned",
    "unknown_direction": "of unknown direction, among swapped ones",
    "unpaired": "with no partner in the other document",
    "doubtful": "not surely translations",
    "unrelated_documents": "in documents that are no translations of each other",
    "held_out_document": "in a document that gave dev or test",
    "too_long": "too long",
    "too_short": "too short",
    "empty": "with an empty side",
    "copy": "the same on both sides",
    "duplicate": "repeating an earlier pair",
    "in_dev_or_test": "repeating a dev or test sentence",
    "wrong_language": "in another language",
    "mismatched": "with different numbers or URLs",
    "dissimilar": "with sides unlike in meaning",
    "command": "refused by your filter",
    "empty_translation": "with an empty translation",
    "looping_translation": "with a translation that repeats itself",
    "chatter": "where the language model wrote more than a translation",
    "refusal": "that the language model declined to translate",
    "ratio": "with sides too unequal in length",
    "long_word": "with an over-long word",
}


@dataclass(frozen=True)
class Account:
    """What became of each corpus's pairs, for the models that share a length filter."""

    cleaned: dict[str, Any]
    filtering: dict[str, Any]
    models: list[ReportedModel]

    @property
    def corpora(self) -> dict[str, Any]:
        """The counts after the length filter, or before it where it did not count by corpus."""
        return dict(self.filtering.get("corpora", self.cleaned))

    def total(self, field: str) -> int:
        """Return the sum of one count over all corpora."""
        return sum(corpus[field] for corpus in self.corpora.values())

    def for_length(self, name: str) -> Counter[str]:
        """Return what the length filter dropped of one corpus, by reason."""
        return Counter(self.corpora[name]["dropped"]) - Counter(self.cleaned[name]["dropped"])


@dataclass(frozen=True)
class Preparation:
    """A preparation is one choice of corpora and cleaning, with the models that share it."""

    stats: dict[str, Any]
    models: list[ReportedModel]

    @property
    def accounts(self) -> list[Account]:
        """Return the counts for each length filter, or those of cleaning alone if none has run."""
        groups = grouped([each for each in self.models if each.filtering], "filtering")
        return [Account(self.stats["corpora"], each[0].filtering, each) for each in groups] or [
            Account(self.stats["corpora"], {}, self.models)
        ]

    def by_yield(self, corpus: str) -> list[dict[str, Any]]:
        documents = self.stats["corpora"][corpus]["documents"]
        return sorted(documents, key=lambda each: each["pairs"] / (each["read"] or 1))

    @property
    def mixtures(self) -> list[list[ReportedModel]]:
        """Return the models that mix their corpora, in groups that do so alike."""
        return grouped([each for each in self.models if each.parts], "parts")


def preparations(models: list[ReportedModel]) -> list[Preparation]:
    """Return one for each split of each pair of languages."""
    by_pair = (each for model in models for each in model.on_each_pair())
    return [Preparation(group[0].stats, group) for group in grouped(by_pair, "splits")]


def _sha256(file: CorpusFile) -> str | None:
    """Return the file's SHA-256, or None if it has changed or gone since the run started."""
    hashes = hashlib.sha256(), xxh3_128()
    try:
        with file.path.open("rb") as stream:
            while block := stream.read(1 << 20):
                for each in hashes:
                    each.update(block)
    except OSError:
        return None
    return hashes[0].hexdigest() if hashes[1].hexdigest() == file.content else None


def checksums(files: list[CorpusFile]) -> dict[Path, tuple[str, str | None]]:
    """Return the SHA-256 and any URL of each file that is as it was when the run started."""
    return {file.path: (found, file.url) for file in files if (found := _sha256(file))}


def as_sha256sum(path: Path, checksum: str) -> tuple[str, str]:
    """Return a file's checksum and name as `sha256sum` prints them."""
    name = str(path).replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
    return "\\" * (name != str(path)) + checksum, name
