"""What the trainer needs from a toolkit, and the table of the toolkits that supply it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from nmtflow.runtime.imports import load
from nmtflow.train.passes import Lines, PassLimit
from nmtflow.train.settings import TrainingSettings

DEFAULT, PUBLISHED = "opennmt", "huggingface"
# Named and not imported, because each backend's libraries are installed only where it is used.
CLASSES = {DEFAULT: "opennmt.backend:OpenNmt", PUBLISHED: "huggingface.backend:HuggingFace"}

Arrays = dict[str, Any]
"""A batch as NumPy arrays, which all have the same number of rows. A pair lies within one row.

They are not tensors, which a loader worker would pass through /dev/shm and a file descriptor each.
"""
Tensors = dict[str, Any]
"""What `Model.inputs` returns, as tensors on the process's device."""
Collator = Callable[[Lines], Arrays | None]
"""A picklable function that turns pairs of lines into a batch, or into None if it drops all."""
Pairs = list[tuple[list[str], list[str]]]
"""Sources and their targets, in subwords."""


class Model(Protocol):
    """A toolkit's network, with its loss and its optimizer, in one training process."""

    module: Any
    """The `torch.nn.Module`, on the process's device."""
    optimizer: Any
    """An object with `step()`, `learning_rate()`, `state_dict()` and `load_state_dict(state)`.

    `step` unscales, clips and applies the gradients, and advances the schedule. It must not replace
    the `grad` tensors, which are views of the trainer's own buffer.
    """
    pass_limit: PassLimit
    """If it `packs`, small passes become CUDA graphs, so `loss` must be alike for each `update`."""

    def collator(self, training: bool) -> Collator:
        """Return the collator for the training set, or else for dev."""

    def inputs(self, batch: Arrays) -> dict[str, Any]:
        """Return the NumPy arrays that `loss` needs for a batch.

        `batch` may be every second row of one that the collator made, and so have more padding
        than it needs.
        """

    def loss(self, inputs: Tensors, update: int | None) -> tuple[Any, Any]:
        """Return the summed loss, and a tensor with the figures [loss, tokens, correct tokens].

        `update` is the number of the update, or None in a validation. It must not wait for the GPU.
        """

    def translate(self, sources: list[list[str]]) -> list[list[str]]:
        """Return a greedy translation of each list of subwords. The module is in `eval` mode."""

    def snapshot(self) -> dict[str, Any]:
        """Return what `Backend.convert` needs, with the weights in dicts of tensors by name."""

    def restore(self, snapshot: dict[str, Any]) -> None:
        """Copy the weights of a snapshot into the module's existing tensors."""


class Backend(Protocol):
    """A toolkit that builds models and converts them to CTranslate2."""

    package: str
    """Its name on PyPI, for messages and for the versions that a model records."""

    def settings(self, options: dict[str, Any]) -> TrainingSettings:
        """Return the loop's settings. Raise a `UserError` if any of the options is unusable."""

    def build(self, options: dict[str, Any], device: Any, scaler: Any, added: list[str]) -> Model:
        """Return a new model whose optimizer uses `scaler`. torch has been seeded already.

        Its vocabulary has the subwords `added` beside those of the corpus. If `options` name a
        `parent`, it starts from the weights of that.
        """

    def convert(
        self, snapshot: dict[str, Any] | None, options: dict[str, Any], dev: Pairs, folder: Path
    ) -> dict[str, Any]:
        """Write a snapshot, or else the parent, to a model folder: for itself and for CTranslate2.

        It may try the result on some of `dev`, and returns what it found.
        """


def load_backend(name: str) -> Backend:
    """Import the backend that has this name, and with it its toolkit."""
    backend: Backend = load(f"train.backends.{CLASSES[name]}")()
    return backend
