"""What the trainer needs from a toolkit, and the table of the toolkits that supply it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, write_json
from nmtflow.runtime.runner import load
from nmtflow.train.settings import TrainingSettings

Lines = list[tuple[bytes, bytes]]

_MOST_TOKENS = 32_768  # A larger pass is no faster.
_MOST_PADDING = 2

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
Sentences = list[list[str]]
Pairs = list[tuple[list[str], list[str]]]
"""Sources and their targets, in subwords."""

# A backend requires the options that name the data, but opens no file to check them.
NO_DATA = {"data": {}, "src_vocab": "vocab", "share_vocab": True}


def _longest(batch: Lines) -> int:
    return 2 + max(line.count(b" ") for pair in batch for line in pair)


@dataclass(frozen=True)
class PassLimit:
    """How much a model can take in one pass, by which an update's batches are joined.

    Python takes as long to launch the kernels of a small pass as of a large one, and a fast GPU
    waits meanwhile. The update's pairs, and so its gradients, stay the same.
    """

    tokens: float = 0
    """The tokens that fit in memory, with their padding. With 0, each batch is its own pass."""
    packs: bool = False
    """Whether it puts several pairs in one row. Else it pads each pair to the longest."""
    is_fixed: bool = False
    """Whether `loss` runs the same kernels for each update, so that it can be a CUDA graph."""

    def _holds(self, sizes: list[tuple[int, int]]) -> bool:
        """Whether one pass should take batches that have these lengths and numbers of pairs."""
        apart = sum(length * pairs for length, pairs in sizes)
        joined = apart if self.packs else max(sizes)[0] * sum(pairs for _, pairs in sizes)
        return joined <= min(self.tokens, _MOST_TOKENS, _MOST_PADDING * apart)

    def grouped(self, batches: list[Lines]) -> list[list[Lines]]:
        """Return the batches of each pass. Those of similar length go together."""
        if not self.tokens or len(batches) < 2:
            return [[batch] for batch in batches]
        sizes = [(_longest(batch), len(batch)) for batch in batches]
        groups: list[list[int]] = []
        for number in sorted(range(len(batches)), key=sizes.__getitem__):
            if groups and self._holds([sizes[each] for each in [*groups[-1], number]]):
                groups[-1].append(number)
            else:
                groups.append([number])
        return [[batches[number] for number in group] for group in groups]


class Precision(NamedTuple):
    """How a process computes. The weights are always kept in fp32."""

    dtype: Any
    """The type in which it multiplies."""
    scaler: Any
    """A `GradScaler`, which is enabled only for fp16."""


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

    def translate(self, sources: Sentences) -> Sentences:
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

    def build(
        self, options: dict[str, Any], device: Any, precision: Precision, added: list[str]
    ) -> Model:
        """Return a new model. torch has been seeded already.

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


def _fault(backend: Backend, options: dict[str, object]) -> str | None:
    try:
        backend.settings(NO_DATA | options)
    except UserError as error:
        return str(error)
    except Exception as error:  # A parser raises all sorts for a value of the wrong shape.
        return f"train.options: {error or type(error).__name__}.\nMend the config and run again."
    return None


def probe(settings: Path, faults: Path, backend: str) -> None:
    """Write a JSON list with the fault, or null, of each set of options in the list `settings`."""
    toolkit = load_backend(backend)
    write_json(faults, [_fault(toolkit, each) for each in read_json(settings)])
