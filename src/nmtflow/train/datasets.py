"""What the steps that train and export are told of each direction. The plan imports it too."""

from collections.abc import Sequence
from typing import NamedTuple


class Dataset(NamedTuple):
    source: str
    target: str
    tag: str
    """The token by which each of its sources asks for this direction, if the model needs one."""
    train: list[str]
    """Its two files in subwords. A zero-shot direction has none."""
    dev: list[str]
    """There are none if it is not validated."""
    mixture: str = ""
    """The file that the step `mix` wrote for its pair, if the corpora are mixed."""

    @property
    def name(self) -> str:
        return f"{self.source}>{self.target}"


def as_data(datasets: Sequence[Dataset]) -> dict[str, dict[str, str]]:
    """Return OpenNMT's option `data`: each direction's train, and then each one's dev."""
    trains = enumerate((each.train for each in datasets if each.train), 1)
    devs = enumerate((each.dev for each in datasets if each.dev), 1)
    named = {f"corpus_{n}": paths for n, paths in trains}
    named |= {f"valid_{n}" if n > 1 else "valid": paths for n, paths in devs}
    return {name: {"path_src": paths[0], "path_tgt": paths[1]} for name, paths in named.items()}


def tags_of(datasets: Sequence[Dataset]) -> list[str]:
    return [each.tag for each in datasets if each.tag and each.train]
