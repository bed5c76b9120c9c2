"""Decides what the training in a folder is worth to the one that is now asked for."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from nmtflow import console
from nmtflow.model.archive import ModelArchive
from nmtflow.runtime.files import digest, read_json, sha256, write_json
from nmtflow.trainer.checkpoints import Store, is_whole
from nmtflow.trainer.corpus import Corpus

FORMAT = 1

# These decide where a training ends.
_ENDING = ("train_steps", "valid_steps", "early_stopping", "early_stopping_criteria")
# With any value of these, it takes the same steps on the way there, but for rounding.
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


def _identity(settings: dict[str, Any], parsed: Namespace, corpora: list[Corpus]) -> str:
    deciding = {k: v for k, v in settings.items() if k not in (*_ENDING, *_INCIDENTAL)}
    # Only their product, so that a training can move to a GPU with less memory.
    deciding |= {"batch_size": [parsed.batch_size * count for count in parsed.accum_count]}
    deciding.pop("accum_count", None)
    texts = [[corpus.source.sha256, corpus.target.sha256] for corpus in corpora]
    return digest([deciding, texts, sha256(Path(parsed.src_vocab))])


class Record:
    """`record.json`, which Snakemake never deletes, unlike the step's output."""

    def __init__(
        self, folder: Path, settings: dict[str, Any], parsed: Namespace, corpora: list[Corpus]
    ) -> None:
        self._folder, self._path, self._steps = folder, folder / "record.json", parsed.train_steps
        self._own = {"format": FORMAT, "identity": _identity(settings, parsed, corpora)}
        self._ending = [getattr(parsed, name) for name in _ENDING]
        try:
            found = read_json(self._path)
        except (FileNotFoundError, ValueError):
            found = {}
        self._found = found if found.items() >= self._own.items() else None

    def result(self) -> dict[str, Any] | None:
        """Of this very training, if it is over and `export` would find its snapshots."""
        if not self._found or self._found.get("ending") != self._ending:
            return None
        result: dict[str, Any] = self._found["result"]
        snapshots = Store(self._folder).snapshots
        paths = [snapshots.path(step) for each in result["candidates"].values() for step in each]
        return result if all(path.exists() and is_whole(path) for path in paths) else None

    def make_way(self) -> int:
        """Move what is stale to `replaced/`. Returns the step to go on from."""
        store, shelf = Store(self._folder), ModelArchive.of(self._folder)
        step = store.newest_whole() if self._found else 0
        if step > self._steps:
            console.tell(f"The training in {self._folder} is past step {self._steps:,} already.")
            step = 0
        if step:
            console.tell(f"Going on from step {step:,}")
            shelf.retire_model()
        else:
            shelf.retire_training()
        # Reading every snapshot is too slow for each job of a chain.
        store.rewind(step, damage="result" in (self._found or {}))
        write_json(self._path, self._own)
        return step

    def finish(self, result: dict[str, Any]) -> None:
        write_json(self._path, self._own | {"ending": self._ending, "result": result})
