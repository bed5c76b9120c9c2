"""Where each result lies under the `output` folder.

This module is the one home of every folder there, and of every file that more than one part of
nmtflow needs. A file that only the rules use is named once, in the rule that makes it. The files
inside a model folder are in `model.layout`, because that folder also stands alone.

Rules put wildcards in these paths, and Snakemake compares them as text. So they are strings.
"""

from pathlib import Path
from typing import Self


class DataFolder:
    """`data/`, or the `data-XXXXXXXX/` of experiments that prepare their data differently."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.stats = f"{root}/stats.json"
        self.split = f"{root}/split"
        self.tokenized = f"{root}/tokenized"
        self.truecased = f"{root}/truecased"
        self.truecaser = f"{self.truecased}/model"
        self.filtered = f"{root}/filtered"
        self.filter_stats = f"{self.filtered}/stats.json"
        # What the steps pass to each other. None of it is a result.
        self.work = f"{root}/work"
        self.pairs = f"{self.work}/corpus/pairs.arrow"
        self.contents = f"{self.work}/corpus/contents.json"
        self.token_ids = f"{self.work}/tokenized"
        self.truecased_ids = f"{self.work}/truecased/ids"
        self.keep = f"{self.work}/filtered/keep"

    def spacing_model(self, language: str) -> str:
        return f"{self.work}/restore.{language}.json"

    def subwords(self, kind: str, size: int | str) -> "SubwordFolder":
        return SubwordFolder(f"{self.root}/{kind}-{size}")


class SubwordFolder:
    """`bpe-MERGES/` or `sentencepiece-SIZE/`: the files that every tokenizer gives the trainer."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.train, self.dev, self.test = (f"{root}/{part}" for part in ("train", "dev", "test"))
        self.vocab = f"{root}/vocab"
        self.config = f"{root}/onmt.yaml"


class TrainingFolder:
    """`training/NAME/`: the checkpoints of one training, and its record of how far it has come."""

    def __init__(self, root: str | Path) -> None:
        self.root = Path(root)
        self.trained = f"{root}/trained.json"
        self.record = self.root / "record.json"
        self.progress = self.root / "progress.json"
        self.corpus_index = self.root / "corpus.json"
        self.options = self.root / "onmt.yaml"
        self.checkpoints = self.root / "checkpoints"
        self.snapshots = self.root / "snapshots"
        self.tensorboard = self.root / "tensorboard"
        self.kept_model = self.root / "model"


class Output:
    """The folder that the config's `output` names."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.downloads = Path(root, "downloads")
        self.replaced = Path(root, "replaced")
        self.usage = Path(root, "usage")
        self.models = f"{root}/models"
        self.comparison = f"{root}/comparison.json"
        self.report = f"{root}/report.html"

    @classmethod
    def around(cls, folder: Path) -> Self:
        """Return the output folder that holds this model folder or training folder."""
        return cls(str(folder.parent.parent))

    def data(self, variant: str = "") -> DataFolder:
        return DataFolder(f"{self.root}/data{variant}")

    def training(self, name: str) -> TrainingFolder:
        return TrainingFolder(f"{self.root}/training/{name}")

    def model(self, name: str) -> str:
        return f"{self.models}/{name}"

    def log(self, job: str) -> str:
        return f"{self.root}/logs/{job}.log"

    def usage_of(self, job: str) -> Path:
        return self.usage / f"{job}.json"
