"""The filters that score each pair in jobs of their own: a sentence encoder, or a command."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from nmtflow.config.corpus import Clean
from nmtflow.data.corpora import content_digest
from nmtflow.model import sentence_encoder
from nmtflow.model.pretrained import SCHEME
from nmtflow.model.sentence_encoder import EncoderCard
from nmtflow.plan.command_files import files_of
from nmtflow.plan.steps.data import RUN_FILTER, SCORE_PAIRS
from nmtflow.plan.steps.declaration import Step
from nmtflow.runtime.files import digest
from nmtflow.runtime.languages import base_language
from nmtflow.runtime.paths import Output

WHOLE = "all"
"""What stands for the shard in the name of a command's scores."""


@dataclass(frozen=True)
class Scorer:
    step: Step
    written: str
    """The encoder's name, or the command, as the config has it."""
    digest: str | None
    """It changes whenever the scores may. It is None for an encoder that is not fetched yet."""
    folder: Path = Path()
    encoder: EncoderCard = EncoderCard()  # noqa: RUF009 (it is frozen)
    reads: str = ""
    """A digest of the files that a command reads without naming them."""

    @property
    def pinned(self) -> str | None:
        """The name of a pretrained encoder with its commit."""
        is_pretrained = self.step is SCORE_PAIRS and self.written.startswith(SCHEME)
        return f"{self.written.partition('@')[0]}@{self.digest}" if is_pretrained else None

    def unknown(self, languages: tuple[str, str]) -> list[str]:
        """Return those of the languages that an encoder's card leaves out of its list."""
        listed = sentence_encoder.languages_of(self.folder) if self.step is SCORE_PAIRS else []
        known = set(map(base_language, listed))
        return [each for each in languages if known and base_language(each) not in known]


def _encoder(written: str, output: Output, fetch: bool) -> Scorer:
    return Scorer(SCORE_PAIRS, written, *sentence_encoder.find_encoder(written, output, fetch))


def _command(written: str) -> Scorer:
    """Return a command. Any file that it reads, such as its script, counts as a part of it."""
    named, further = (list(map(content_digest, each)) for each in files_of(written))
    return Scorer(RUN_FILTER, written, digest([written, named]), reads=digest(further))


class Scorers:
    """The scorers of a project. Each is looked at once, however many experiments name it."""

    def __init__(self, output: Output, fetch: bool) -> None:
        self._encoder = cache(lambda written: _encoder(written, output, fetch))
        self._command = cache(_command)

    def of(self, clean: Clean) -> list[Scorer]:
        similarity = [] if clean.min_similarity is None else [self._encoder(clean.similarity_model)]
        return similarity + ([self._command(clean.command)] if clean.command else [])
