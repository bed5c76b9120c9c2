"""What a user may choose when translating, beside the model. This imports nothing heavy."""

import re
from dataclasses import dataclass
from pathlib import Path

from nmtflow.model import layout
from nmtflow.runtime.errors import UserError

_MOST_LENGTH_PENALTY = 5  # As for the config key.


def parse_device(device: str) -> tuple[str, int]:
    """Return the kind of a device and its number."""
    if not re.fullmatch(r"cpu|cuda(:[0-9]+)?", device):
        raise UserError(f"there is no device {device!r}.\nChoose cpu, cuda or cuda:NUMBER.")
    kind, _, number = device.partition(":")
    return kind, int(number or 0)


@dataclass(frozen=True)
class Options:
    """The first three default to what the model was scored with."""

    beam: int | None = None
    length_penalty: float | None = None
    split_sentences: bool | None = None
    n_best: int | None = None
    threads: int | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        parse_device(self.device)
        for name, number in {"beam": self.beam, "threads": self.threads}.items():
            if number is not None and number < 1:
                raise UserError(f"`{name}` needs a whole number from 1, not {number}.")
        if not 0 <= (self.length_penalty or 0) <= _MOST_LENGTH_PENALTY:
            raise UserError(
                f"the length penalty needs a number from 0 to {_MOST_LENGTH_PENALTY}, "
                f"not {self.length_penalty}."
            )
        if self.beam and self.n_best and self.beam < self.n_best:
            raise UserError(
                f"a beam of {self.beam} cannot find {self.n_best} translations.\n"
                "Leave out --beam, or make it at least as large as --n-best."
            )

    def search(self, folder: Path) -> layout.Search:
        """Return how a model is to search with these options."""
        search = layout.read_search(folder)
        search = search._replace(beam=self.beam or max(search.beam, self.n_best or 1))
        if self.length_penalty is not None:
            search = search._replace(length_penalty=self.length_penalty)
        if self.split_sentences is not None:
            search = search._replace(split_sentences=self.split_sentences)
        return search
