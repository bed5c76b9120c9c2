"""Decides whether the training in a folder can be used, resumed, or must be replaced."""

from pathlib import Path
from typing import Any

from nmtflow import console
from nmtflow.model.archive import ModelArchive
from nmtflow.paths import TrainingFolder
from nmtflow.runtime.files import digest, read_json, sha256, write_json
from nmtflow.trainer import checkpoints
from nmtflow.trainer.corpus import ParallelCorpus
from nmtflow.trainer.settings import TrainingSettings

FORMAT = 1

# These options decide only where a training ends.
_ENDING = ("train_steps", "valid_steps", "early_stopping", "early_stopping_criteria")
# With any value of these, it makes the same updates on the way there, but for rounding.
_INCIDENTAL = (
    "keep_checkpoint",
    "model_dtype",
    "num_workers",
    "prefetch_factor",
    "report_every",
    "save_checkpoint_steps",
    "tensorboard",
    "use_ckpting",
    "valid_batch_size",
)


def identity(
    given: dict[str, Any],
    settings: TrainingSettings,
    corpora: dict[str, ParallelCorpus],
    vocab: str,
) -> str:
    """Return a digest of the `given` options and the data that decide a training's updates."""
    deciding = {k: v for k, v in given.items() if k not in (*_ENDING, *_INCIDENTAL)}
    # Only the product counts, so that a training can move to a GPU with less memory.
    deciding |= {"batch_size": [settings.batch_size * count for count in settings.accum_count]}
    deciding.pop("accum_count", None)
    texts = [[corpus.source.sha256, corpus.target.sha256] for corpus in corpora.values()]
    return digest([deciding, texts, sha256(Path(vocab))])


class TrainingRecord:
    """The file `record.json`, which says which training a folder holds, and how it ended.

    Snakemake never deletes this file, unlike the step's output.
    """

    def __init__(self, folder: TrainingFolder, settings: TrainingSettings, identity: str) -> None:
        self._folder, self._last = folder, settings.train_steps
        self._own = {"format": FORMAT, "identity": identity}
        self._ending = [getattr(settings, name) for name in _ENDING]
        try:
            found = read_json(folder.record)
        except (FileNotFoundError, ValueError):
            found = {}
        self._found = found if found.items() >= self._own.items() else {}

    def result(self) -> dict[str, Any] | None:
        """Return the result, if this very training is finished and its snapshots are intact."""
        if self._found.get("ending") != self._ending:
            return None
        result: dict[str, Any] = self._found["result"]
        updates = [update for each in result["candidates"].values() for update in each]
        paths = [checkpoints.path_in(self._folder.snapshots, update) for update in updates]
        return result if all(map(checkpoints.is_intact, paths)) else None

    def prepare_to_resume(self) -> int:
        """Move what is stale to `replaced/`, and return the update to resume from, or 0."""
        folder, archive = self._folder, ModelArchive.of(self._folder.root)
        update = checkpoints.latest_intact(folder) if self._found else 0
        if update > self._last:
            console.tell(f"The training in {folder.root} is past step {self._last:,} already.")
            update = 0
        if update:
            console.tell(f"Going on from step {update:,}")
            archive.retire_model()
        else:
            archive.retire_training()
        # Reading every snapshot is too slow for each job of a chain.
        checkpoints.roll_back(folder, update, verify="result" in self._found)
        write_json(folder.record, self._own)
        return update

    def finish(self, result: dict[str, Any]) -> None:
        write_json(self._folder.record, self._own | {"ending": self._ending, "result": result})
