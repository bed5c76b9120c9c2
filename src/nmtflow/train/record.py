"""Decides whether the training in a folder can be used or resumed, and which files it needs."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from zipfile import is_zipfile

import yaml

from nmtflow.config import migrations
from nmtflow.config.trainer_options import ABOUT_DATA, ENDING, INCIDENTAL
from nmtflow.model.archive import ModelArchive
from nmtflow.runtime import console
from nmtflow.runtime.files import digest, read_json, sha256, write_json
from nmtflow.runtime.paths import TrainingFolder
from nmtflow.train import checkpoints
from nmtflow.train.corpus import IndexedText, ParallelCorpus, saved_index
from nmtflow.train.parent import parent_identity
from nmtflow.train.settings import TrainingSettings

FORMAT = 1


def _deciding(given: dict[str, Any], batch_size: int, accum_count: list[int]) -> dict[str, Any]:
    left_out = (*ENDING, *INCIDENTAL, "accum_count")
    deciding = {k: v for k, v in given.items() if k not in left_out}
    # Only the product counts, so that a training can move to a GPU with less memory.
    return deciding | {"batch_size": [batch_size * count for count in accum_count]}


def identity(
    given: dict[str, Any],
    settings: TrainingSettings,
    corpora: dict[str, ParallelCorpus],
    vocab: str,
) -> str:
    """Return a digest of the `given` options and the data that decide a training's updates."""
    texts = [[corpus.source.sha256, corpus.target.sha256] for corpus in corpora.values()]
    deciding = _deciding(given, settings.batch_size, settings.accum_count)
    return digest([deciding, texts, sha256(Path(vocab))])


def _has_its_snapshots(folder: TrainingFolder, result: dict[str, Any]) -> bool:
    files = (checkpoints.files_to_average(folder, each) for each in result["candidates"].values())
    return all(checkpoints.is_intact(path) for paths in files for path in paths)


class EarlierTraining:
    """What a training folder holds, as far as can be told without the trainer's environment."""

    def __init__(self, folder: TrainingFolder, made_with: dict[str, Any]) -> None:
        self._folder = folder
        self._record = migrations.training_record(read_json(folder.record), made_with)
        options = yaml.safe_load(folder.options.read_bytes())
        self._given = {k: v for k, v in options.items() if k not in ABOUT_DATA}
        self._parent = parent_identity(options)
        self.mixing = options.get("mixture", {}).get("asked", [])
        self.tags = options.get("directions", [])
        self.made_with = self._record["made_with"]
        self.data_digest = self._record.get("data")
        self.has_ended = bool(self._record.get("result"))
        # Reading a checkpoint whole is left to the job. One that is cut short shows at once.
        saved = checkpoints.updates_in(folder.checkpoints)
        whole = (n for n in saved if is_zipfile(checkpoints.path_in(folder.checkpoints, n)))
        self.reached = max(whole, default=0)

    def has_settings(self, given: dict[str, Any]) -> bool:
        """Whether these options make the same updates as its own."""

        def deciding(options: dict[str, Any]) -> str:
            counts = options["accum_count"]
            counts = list(map(int, counts if isinstance(counts, list) else [counts]))
            kept = {k: v for k, v in options.items() if k not in ABOUT_DATA}
            return digest(_deciding(kept, int(options["batch_size"]), counts))

        return deciding(given) == deciding(self._given)

    def has_texts(self, paths: list[str]) -> bool:
        """Whether these files hold the source and the target of its train, and then of its dev."""
        known = saved_index(self._folder.corpus_index)
        return [IndexedText.of(path, known).sha256 for path in paths] == [t.sha256 for t in known]

    def has_parent(self, data: Path) -> bool:
        """Whether it started from the model that this YAML file names."""
        return parent_identity(yaml.safe_load(data.read_bytes())) == self._parent

    def is_finished(self, given: dict[str, Any]) -> bool:
        """Whether it has ended where a training with these options would, and can be exported."""
        same_end = all(given.get(name) == self._given.get(name) for name in ENDING)
        result = self._record.get("result")
        return bool(same_end and result and _has_its_snapshots(self._folder, result))


class TrainingRecord:
    """The file `record.json`, which says which training a folder holds, and how it ended.

    Snakemake never deletes this file, unlike the step's output.
    """

    def __init__(
        self,
        folder: TrainingFolder,
        settings: TrainingSettings,
        identity: str,
        made_with: dict[str, Any],
        data_digest: str,
    ) -> None:
        """`made_with` has the version of the stage, and a hash of each file that options name.

        `data_digest` lets a plan know the data again before it has been made anew.
        """
        self._folder, self._last = folder, settings.train_steps
        self._own = {"format": FORMAT, "identity": identity, "made_with": made_with}
        self._ending = [getattr(settings, name) for name in ENDING]
        try:
            found = migrations.training_record(read_json(folder.record), made_with)
        except (FileNotFoundError, ValueError):
            found = {}
        self._found = found if found.items() >= self._own.items() else {}
        self._own["data"] = data_digest

    def result(self) -> dict[str, Any] | None:
        """Return the result, if this very training is finished and its snapshots are intact."""
        if self._found.get("ending") != self._ending:
            return None
        result: dict[str, Any] = self._found["result"]
        return result if _has_its_snapshots(self._folder, result) else None

    def withdraw_result(self) -> None:
        """Keep the next plan from expecting the folder's result to be reused."""
        with suppress(FileNotFoundError, ValueError):
            found = read_json(self._folder.record)
            write_json(self._folder.record, found | {"ending": None, "result": None})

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


@dataclass(frozen=True)
class FinishedTraining:
    """Says which checkpoints and snapshots a finished training can spare.

    It keeps what `export` chooses from, and all with which a raised `steps` gives the model of an
    unbroken training: the last checkpoint, the best weights, and the snapshots of the last fifth.
    """

    folder: TrainingFolder
    last: int
    best: frozenset[int]
    """The updates that are the best now, or may be so once the training goes on."""
    averaged: list[int]
    wants_checkpoints: bool
    """Whether `keep_checkpoint` asks for more than the two that guard against damage."""

    @classmethod
    def of(cls, folder: TrainingFolder) -> Self | None:
        """Return None unless the folder's own files show that its training has finished."""
        try:
            record, options = read_json(folder.record), yaml.safe_load(folder.options.read_bytes())
            result, every = record["result"], int(options["valid_steps"])
            # A training that goes on forgets a validation that was made only because it ended.
            dev = [each for each in read_json(folder.progress)["dev"] if each["step"] % every == 0]
            lowest = min((each["loss"] for each in dev), default=0)
            best = {each["step"] for each in dev if each["loss"] == lowest}
            candidates = result["candidates"]
            wants_more = not 0 <= int(options["keep_checkpoint"]) <= 2
            best.update(candidates["best"])
            found = cls(folder, result["step"], frozenset(best), candidates["average"], wants_more)
            return found if record["format"] == FORMAT else None
        except (FileNotFoundError, LookupError, TypeError, ValueError, yaml.YAMLError):
            return None

    def _earlier(self, folder: Path, but: set[int]) -> list[Path]:
        """Leave later updates alone, which only a job that has gone on can have written."""
        updates = (n for n in checkpoints.updates_in(folder) if n < self.last and n not in but)
        return [checkpoints.path_in(folder, update) for update in updates]

    def spare_files(self) -> list[Path]:
        """Return the files without which nothing changes, even if the training goes on."""
        folder = self.folder
        spare = self._earlier(folder.snapshots, but={*self.best, *self.averaged})
        if not self.wants_checkpoints:
            spare += self._earlier(folder.checkpoints, but=set())
        means = (updates for updates in checkpoints.means_in(folder) if updates[-1] < self.last)
        spare += [checkpoints.mean_of(folder, updates) for updates in means]
        # They are what a damaged last checkpoint falls back on.
        last = checkpoints.path_in(folder.checkpoints, self.last)
        return spare if spare and checkpoints.is_intact(last) else []

    def averaged_files(self) -> list[Path]:
        """Return the snapshots that `export` does without, if it has their mean."""
        updates = (n for n in self.averaged if n < self.last and n not in self.best)
        paths = (checkpoints.path_in(self.folder.snapshots, update) for update in updates)
        return [path for path in paths if path.exists()]
